"""A sweep as its folder has it, finished or not. Neither its images nor its caches are needed."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from ssl_lib.config.corruptions import BENCHMARKS, FOR_TUNING, SEVERITIES
from ssl_lib.errors import InputError, some
from ssl_lib.io.storage import Damaged, Folder
from sweep.final.comparisons import Comparisons
from sweep.final.hits import with_hits
from sweep.final.names import BASELINE, MAJORITY_CLASS, REFERENCE
from sweep.final.scores import Figure, FinalScores
from sweep.records.folder import (
    FIGURES,
    FINALISTS,
    HITS,
    PREDICTIONS,
    REBUILD,
    SUMMARY,
    opened_space,
    read_json,
    read_table,
    search_has_ended,
    stored_summary,
)
from sweep.records.lost import describe_lost, summarize_lost
from sweep.records.ranking import ranked
from sweep.records.trials import Record, load_records
from sweep.space.strategy import MAJORITY, UNTRAINED, Objective
from sweep.terminal import show_params

if TYPE_CHECKING:
    from ssl_lib.pretrained.frozen import FrozenEncoder

METRIC_NAMES = {
    "knn_top1": "kNN top-1",
    "knn_balanced": "kNN balanced",
    "top1": "Linear top-1",
    "balanced": "Linear balanced",
    "top5": "Linear top-5",
}
GROUP_NAMES = {"usual": "the usual 15", "tuning": "the 4 for tuning", "3d": "3D"}
MAX_FEATURED = 4
TUNED = "†"
REFERENCE_TITLES = {UNTRAINED: "an untrained network", MAJORITY: "the majority class"}

StoredCandidate = dict[str, Any]  # as in finalists.json


class StoredSweep:
    def __init__(
        self,
        out: Folder,
        records: list[Record] | None = None,
        summary: dict[str, Any] | None = None,
    ) -> None:
        """A command that has the `records` and the `summary` at hand gives those."""
        self.out, self.space = out, opened_space(out)
        self.records = load_records(out) if records is None else records
        self.summary = summary or stored_summary(out)
        self.name, self.parameters = self.space["name"], self.space["parameters"]
        self.data, self.compared = self.summary.get("data", {}), self.summary.get("compared", [])

        objectives, default = self.space["metric"], self.summary.get("metric", "knn_top1")
        self.metrics = [
            Objective(**x).metric(default)
            for x in (objectives if isinstance(objectives, list) else [objectives])
        ]
        self.metric = self.metrics[0]
        self.ranking = ranked(self.records, self.metric)
        self.best = self.ranking[0] if self.ranking else None
        if self.best and not self.summary:
            raise Damaged(f"{out.path_of(SUMMARY)} is missing. {REBUILD}")

        finalists: dict[str, Any] = {"corruptions": [], "severities": [], "entrants": []}
        self.rows: list[dict[str, Any]] = []
        if out.has(FINALISTS) and out.has(FIGURES):
            finalists, self.rows = read_json(out, FINALISTS), read_table(out, FIGURES).to_pylist()
        with_shots, samples = self.rows, None
        if finalists.get("references") and out.has(HITS):
            with_shots, samples = with_hits(self.rows, read_table(out, HITS))
            self.rows = with_shots[: len(self.rows)]
        self.scores = FinalScores(finalists, with_shots, samples)
        self.comparisons = Comparisons(finalists, self.scores, self.metric)
        self.headline = self.comparisons.figure  # the test figure that the answer rests on
        self.published: list[dict[str, Any]] = finalists.get("published", [])  # for each row
        self.untuned: list[str] = finalists.get("untuned", [])
        self.transfers: dict[str, dict[str, Any]] = finalists.get("transfer", {})
        self.candidates: dict[str, StoredCandidate] = {
            each["trial"]: each for each in finalists["entrants"]
        }
        self.evaluated = [name for name in self.candidates if self.scores.values(name, Figure())]
        self.finalists = [name for name in self.evaluated if not name.startswith(BASELINE)]
        self.references: dict[str, dict[str, Any]] = {
            each["trial"]: each for each in finalists.get("references", ()) if each["selection"]
        }
        self.encoders: dict[str, dict[str, Any]] = finalists.get("encoders", {})  # sizes and times
        self.timed_on: str | None = finalists.get("timed_on")
        self.decision = self.comparisons.decide(self.best.trial if self.best else None) or {}

    @cached_property
    def lost_trials(self) -> list[dict[str, Any]]:
        return summarize_lost(self.out, self.records, self.metric)

    @cached_property
    def losses(self) -> list[str]:
        """What the folder once had, and the answer now lacks."""
        final = [FINALISTS, FIGURES, *[HITS, PREDICTIONS] * bool(self.references)]
        missing = [name for name in final if not self.out.has(name)]
        verb = "evaluate" if self.records else "compare"
        lacks = f"The final evaluation lacks {some(missing)}, which `ssl-sweep {verb}` rebuilds."
        is_partial = 0 < len(missing) < len(final)
        return describe_lost(self.lost_trials, self.metric) + [lacks] * is_partial

    @cached_property
    def featured(self) -> list[str]:
        """The few encoders that the pictures show: those that the answer speaks of."""
        comparisons = self.comparisons
        named = comparisons.subject, *comparisons.rivals
        named += (*self.references,) if self.is_comparison else ()
        return [x for x in dict.fromkeys(named) if x and x != MAJORITY_CLASS][:MAX_FEATURED]

    @property
    def is_comparison(self) -> bool:
        """Whether `compare` wrote it, with references and no trials."""
        return bool(self.references) and not self.records

    def reference_encoder(self, name: str, backbone: str | None = None) -> "FrozenEncoder":
        from ssl_lib.pretrained.frozen import FrozenEncoder

        encoders = {k: each["encoder"] for k, each in self.references.items() if each["encoder"]}
        if name not in encoders:
            allowed = some(list(encoders)) or "none"
            raise InputError(f"--trial: {name} is not an encoder. The references are {allowed}.")
        return FrozenEncoder.from_json(encoders[name], self.out.path_of(FINALISTS), backbone)

    @property
    def is_complete(self) -> bool:
        if self.is_comparison:
            return bool(self.decision)
        running = any(record.status in ("running", "interrupted") for record in self.records)
        return bool(self.records) and search_has_ended(self.out, self.summary) and not running

    @property
    def tunes_robustness(self) -> bool:
        return any(metric.needs_corruptions for metric in self.metrics)

    @property
    def main_figures(self) -> list[Figure]:
        figures = [*map(Figure, self.scores.metrics), Figure("top1", "c", "all")]
        usual = Figure("top1", "c", "usual")
        if usual == self.headline or self.scores.asked(usual) != self.scores.asked(figures[-1]):
            figures.append(usual)
        return [each for each in (*figures, Figure("top1", "3dcc", "all")) if self.scores.has(each)]

    def label(self, figure: Figure, in_brief: bool = False) -> str:
        """A figure's label, which says if it covers only part of a set, or what was tuned on."""
        if not figure.group:
            return METRIC_NAMES[figure.metric]
        group, asked = GROUP_NAMES.get(figure.group, figure.group), self.scores.asked(figure)
        name = BENCHMARKS[figure.benchmark] + (f", {group}" if group != "all" else "")
        if self.tunes_robustness and not {*asked}.isdisjoint(FOR_TUNING):
            name, group = name + TUNED, group + TUNED
        lacks = [f"{len(asked)} of {len(figure.members)}"] * (len(asked) < len(figure.members))
        severities = len(self.scores.severities)
        if severities < len(SEVERITIES) and not (figure.severity or in_brief):
            lacks.append(f"{severities} of {len(SEVERITIES)} severities")
        return (group if in_brief else name) + (f" ({'; '.join(lacks)})" if lacks else "")

    def title_of(self, trial: str) -> str:
        if trial.startswith(REFERENCE):
            name = trial.removeprefix(REFERENCE)
            return REFERENCE_TITLES.get(name, name)
        return "the baseline" if trial == BASELINE else self.heading_of(trial)

    def heading_of(self, trial: str) -> str:
        """Its title in a table."""
        return f"trial {trial}" if trial.isdigit() else trial.removeprefix(REFERENCE)

    def settings_of(self, trial: str) -> str:
        if trial in self.references:
            return "as it is"
        candidate = self.candidates[trial]
        tuned = f"as trial {name}: " if (name := candidate.get("tuned_as")) else ""
        return tuned + (show_params(candidate["params"]) or "as configured")

    def seeds_of(self, trial: str) -> str:
        return str(len(self.scores.values(trial, Figure())))

    def images_behind(self, benchmark: str) -> dict[str, Any]:
        """A row of that benchmark, for the count and origin of its images."""
        return next(row for row in self.rows if row["benchmark"] == benchmark)
