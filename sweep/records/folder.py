"""The files of a sweep's folder, and what an earlier command has recorded in them."""

import posixpath
from typing import Any

import pyarrow as pa
import yaml

from ssl_lib.errors import InputError, StorageError, some
from ssl_lib.io.addresses import full_address
from ssl_lib.io.storage import Damaged, Folder
from sweep.records.backups import BACKUPS, if_whole, read_or_backup
from sweep.space.loading import RECORDED

FORMAT = 1
SPACE, DEFAULTS, PRIORS, OWN_METHODS = "space.yaml", "defaults.json", "priors.json", "own-methods"
SUMMARY, SPLITS = "summary.json", "splits.parquet"
RESULTS, HISTORY = "results.parquet", "history.parquet"
FINALISTS, FIGURES, INTERVALS = "finalists.json", "final.parquet", "intervals.parquet"
PREDICTIONS, TIMINGS = "predictions.parquet", "timings.json"
HITS, EXAMPLES = "hits.parquet", "examples.json"
SAMPLES, CORRUPTED = "samples.png", "corruptions.png"
SPENT, STEP_TIME = "spent.json", "step_time.json"
RESULT = "final.json"  # in each evaluated encoder's folder
EARLIER = "earlier"  # holds the sweep as it was before each time that it was given more epochs

BACKED_UP = (SPACE, DEFAULTS, PRIORS)
DERIVED = (
    *(SUMMARY, SPLITS, RESULTS, HISTORY, FINALISTS, FIGURES, INTERVALS, PREDICTIONS, TIMINGS),
    *(HITS, EXAMPLES, SAMPLES, CORRUPTED, SPENT, STEP_TIME),
)
OUTPUTS = (
    *BACKED_UP,
    *DERIVED,
    *("results.csv", "optuna.db", "report.html", "report.md", "report.tex"),
)
PACKAGES = ("ssl-sweep", "torch", "torchvision", "transformers", "ray", "optuna", "numpy", "pillow")
LAST_PACKAGE = "pillow"  # every version has ended space.yaml with it, which shows that it is whole
PNG_END = b"IEND\xaeB`\x82"
REBUILD = (
    "No result is lost. To rebuild it, repeat the `run`, `evaluate` or `compare` command that last "
    "wrote to this folder."
)


def read_json(folder: Folder, name: str) -> Any:
    """This and the next two read a derived file, and say how to rebuild one that is damaged."""
    return folder.read_json(name, REBUILD)


def read_table(folder: Folder, name: str, columns: list[str] | None = None) -> pa.Table:
    try:
        return folder.read_table(name, columns)
    except (pa.ArrowInvalid, OSError) as error:
        if isinstance(error, StorageError | FileNotFoundError) or getattr(error, "errno", None):
            raise  # not the content's fault
        raise Damaged(f"{folder.path_of(name)} is damaged. {REBUILD}") from None


def read_png(folder: Folder, name: str) -> bytes:
    if not (content := folder.read(name)).endswith(PNG_END):
        raise Damaged(f"{folder.path_of(name)} is damaged. {REBUILD}")
    return content


def stored_summary(out: Folder) -> dict[str, Any]:
    return read_json(out, SUMMARY) if out.has(SUMMARY) else {}


def read_space(folder: Folder, name: str) -> dict[str, Any] | None:
    """None unless it is whole. YAML that has been cut at a line's end still parses."""
    try:
        recorded = (space := yaml.safe_load(folder.read(name)))[RECORDED]
        return space if recorded["format"] > FORMAT or recorded["versions"][LAST_PACKAGE] else None
    except (yaml.YAMLError, KeyError, TypeError):
        return None


def space_folder(out: Folder) -> Folder:
    """Where an opened sweep's `space.yaml` is whole."""
    return out if if_whole(read_space, out, SPACE) else out / BACKUPS


def check_not_cut(space: str) -> None:
    """Refuses a sweep's own `space.yaml` as a command's SPACE, if it is only part of its backup."""
    if posixpath.basename(space) != SPACE:
        return
    out = Folder(posixpath.dirname(full_address(space, "SPACE")))
    own, backup = (if_whole(Folder.read, each, SPACE) for each in (out, out / BACKUPS))
    if own is not None and backup and backup.startswith(own) and not read_space(out, SPACE):
        raise Damaged(f"{space} is cut short. Give {(out / BACKUPS).path_of(SPACE)} instead.")


def stored_space(out: Folder) -> dict[str, Any] | None:
    """The space that an earlier command recorded, unless there was none or it is lost.

    A folder of other people's files is refused.
    """
    if stored := read_or_backup(read_space, out, SPACE):
        if stored[RECORDED]["format"] > FORMAT:
            raise InputError(f"--out: {out} is from a newer ssl-sweep; upgrade to open it.")
        return stored
    theirs = [name for name in (*OUTPUTS, "trials", "confirm", OWN_METHODS) if out.has(name)]
    if theirs and not was_a_sweep(out):
        raise InputError(
            f"--out: {out} is not a sweep's folder, and its {some(theirs)} would be "
            "overwritten. Choose another."
        )
    return None


def was_a_sweep(out: Folder) -> bool:
    """Whether another of its files shows that ssl-sweep wrote it."""
    marks = {SUMMARY: {"format", "best_of_groups"}, DEFAULTS: {"is_first_release", "declared"}}
    found = ((if_whole(read_json, out, name), keys) for name, keys in marks.items())
    return any(isinstance(content, dict) and keys <= content.keys() for content, keys in found)


def opened_space(out: Folder) -> dict[str, Any]:
    """As `stored_space`, for a command that needs a sweep to be there."""
    if (out.has(SPACE) or (out / BACKUPS).has(SPACE)) and (stored := stored_space(out)):
        return stored
    if was_a_sweep(out):
        raise Damaged(
            f"{out.path_of(SPACE)} is damaged or missing, and has no backup. No trial is lost. To "
            "rebuild it, repeat the command that began the sweep."
        )
    raise InputError(f"{out} is not a sweep's folder, which has a {SPACE}. Give what was --out.")


def search_has_ended(out: Folder, summary: dict[str, Any] | None = None) -> bool:
    """Whether an earlier command took the search to its end, whatever came after that."""
    summary = summary or stored_summary(out)
    return summary.get("search_ended", summary.get("status") == "complete" and out.has("trials"))
