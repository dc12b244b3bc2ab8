"""A sweep as its folder has it, finished or not. Neither its images nor its caches are needed."""

from statistics import fmean
from typing import TYPE_CHECKING, Any

from ssl_lib.config.corruptions import BENCHMARKS, FOR_TUNING, SEVERITIES
from ssl_lib.errors import InputError, some
from ssl_lib.io.storage import Folder
from sweep.final.candidates import BASELINE
from sweep.final.decision import current_answer, rival_metric
from sweep.final.references import REFERENCE
from sweep.final.scores import Figure, FinalScores
from sweep.records.folder import FIGURES, FINALISTS, opened_space, search_has_ended
from sweep.records.ranking import ranked
from sweep.records.trials import load_records
from sweep.space.strategy import MAJORITY, UNTRAINED, Objective
from sweep.terminal import show_params

if TYPE_CHECKING:
    from ssl_lib.pretrained.frozen import FrozenEncoder

METRIC_NAMES = {"knn_top1": "kNN top-1", "top1": "Linear top-1", "top5": "Linear top-5"}
GROUP_NAMES = {"usual": "the usual 15", "tuning": "the 4 for tuning", "3d": "3D"}
TUNED = "†"
REFERENCE_TITLES = {UNTRAINED: "an untrained network", MAJORITY: "the majority class"}

StoredCandidate = dict[str, Any]  # as in finalists.json


class StoredSweep:
    def __init__(self, out: Folder) -> None:
        self.out, self.space, self.records = out, opened_space(out), load_records(out)
        self.summary = out.read_json("summary.json") if out.has("summary.json") else {}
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

        finalists: dict[str, Any] = {"corruptions": [], "severities": [], "entrants": []}
        self.rows: list[dict[str, Any]] = []
        if out.has(FINALISTS) and out.has(FIGURES):
            finalists, self.rows = out.read_json(FINALISTS), out.read_table(FIGURES).to_pylist()
        self.scores = FinalScores(finalists, self.rows)
        self.transfers: dict[str, dict[str, Any]] = finalists.get("transfer", {})
        self.candidates: dict[str, StoredCandidate] = {
            each["trial"]: each for each in finalists["entrants"]
        }
        self.evaluated = [name for name in self.candidates if self.scores.depth(name)]
        self.finalists = [name for name in self.evaluated if not name.startswith(BASELINE)]
        self.references: dict[str, dict[str, Any]] = {
            each["trial"]: each for each in finalists.get("references", ()) if each["selection"]
        }
        self.encoders: dict[str, dict[str, Any]] = finalists.get("encoders", {})  # sizes and times
        self.timed_on: str | None = finalists.get("timed_on")
        self.decision = current_answer(finalists, self.best.trial if self.best else None) or {}
        self.rival_metric = rival_metric(self.metric)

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

    def on_selection(self, name: str) -> float | None:
        runs = self.candidates[name]["runs"] if name in self.candidates else [self.references[name]]
        values = [run["selection"][self.rival_metric] for run in runs if run.get("selection")]
        return fmean(values) if values else None

    @property
    def is_complete(self) -> bool:
        if self.is_comparison:
            return bool(self.decision)
        running = any(record.status in ("running", "interrupted") for record in self.records)
        return bool(self.records) and search_has_ended(self.out) and not running

    @property
    def tunes_robustness(self) -> bool:
        return any(metric.needs_corruptions for metric in self.metrics)

    @property
    def headline(self) -> Figure:
        """The test figure that the answer rests on. It follows from the search's metric, so it is
        fixed before any test image is read."""
        untuned = Figure("top1", "c", "usual")
        if self.metric.needs_corruptions and self.scores.has(untuned):
            return untuned
        return Figure("top1" if self.metric.name == "linear_top1" else "knn_top1")

    @property
    def main_figures(self) -> list[Figure]:
        figures = [Figure(metric) for metric in METRIC_NAMES] + [Figure("top1", "c", "all")]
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
        return trial if trial.startswith(BASELINE) else f"trial {trial}"

    def settings_of(self, trial: str) -> str:
        if trial in self.references:
            return "as it is"
        return show_params(self.candidates[trial]["params"]) or "as configured"

    def seeds_of(self, trial: str) -> str:
        return str(len(self.scores.values(trial, Figure())))

    def images_behind(self, benchmark: str) -> dict[str, Any]:
        """A row of that benchmark, for the count and origin of its images."""
        return next(row for row in self.rows if row["benchmark"] == benchmark)
