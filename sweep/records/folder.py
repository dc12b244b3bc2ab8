"""The files of a sweep's folder, and what an earlier command has recorded in them."""

from typing import Any

import yaml

from ssl_lib.errors import InputError, some
from ssl_lib.io.storage import Folder
from sweep.records.trials import FORMAT
from sweep.space.loading import RECORDED

SPACE, DEFAULTS, OWN_METHODS = "space.yaml", "defaults.json", "own-methods"
SPLITS = "splits.parquet"
OUTPUTS = (
    SPACE,
    "summary.json",
    "results.csv",
    "results.parquet",
    "history.parquet",
    "final.parquet",
    "optuna.db",
    DEFAULTS,
    *("intervals.parquet", "finalists.json", "samples.png", "corruptions.png"),
    *("predictions.parquet", "timings.json", "hits.parquet", "examples.json"),
    *("report.html", "report.md", "report.tex"),
    *("priors.json", "spent.json", "step_time.json"),
)


def stored_space(out: Folder) -> dict[str, Any] | None:
    """The space that an earlier command recorded. A folder of other people's files is refused."""
    try:
        stored = yaml.safe_load(out.read(SPACE))
        stored_format = stored[RECORDED]["format"]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):
        if theirs := [
            name for name in (*OUTPUTS, "trials", "confirm", OWN_METHODS) if out.has(name)
        ]:
            raise InputError(
                f"--out: {out} is not a sweep's folder, and its {some(theirs)} would be "
                "overwritten. Choose another."
            ) from None
        return None
    if stored_format > FORMAT:
        raise InputError(f"--out: {out} is from a newer ssl-sweep; upgrade to open it.")
    return stored


def opened_space(out: Folder) -> dict[str, Any]:
    """As `stored_space`, for a command that needs a sweep to be there."""
    if not (out.has(SPACE) and (stored := stored_space(out))):
        raise InputError(
            f"{out} is not a sweep's folder, which has a {SPACE}. Give what was --out."
        )
    return stored


def search_has_ended(out: Folder, summary: dict[str, Any] | None = None) -> bool:
    """Whether an earlier command took the search to its end, whatever came after that."""
    summary = summary or (out.read_json("summary.json") if out.has("summary.json") else {})
    return summary.get("search_ended", summary.get("status") == "complete" and out.has("trials"))


FINALISTS, FIGURES, INTERVALS = "finalists.json", "final.parquet", "intervals.parquet"
PREDICTIONS, TIMINGS = "predictions.parquet", "timings.json"
HITS, EXAMPLES = "hits.parquet", "examples.json"
PRIORS, SPENT, STEP_TIME = "priors.json", "spent.json", "step_time.json"
EARLIER = "earlier"  # holds the sweep as it was before each time that it was given more epochs
