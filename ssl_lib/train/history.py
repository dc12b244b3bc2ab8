"""What a trial leaves behind: a row for each evaluation, and two checkpoints."""

from typing import Any

from ssl_lib.evaluate.metrics.base import Metric
from ssl_lib.io.checkpoint_header import read_metadata
from ssl_lib.io.encoder_files import BEST as BEST
from ssl_lib.io.storage import Folder

LAST = "last.safetensors"  # all that is needed to go on training

Evaluation = dict[str, Any]  # epoch, loss, lr, images_per_second and each metric


def saved_step(folder: Folder) -> int:
    """How far a trial had got, if it last saved between two evaluations, and otherwise 0."""
    return (read_metadata(folder.path_of(LAST)) or {}).get("step", 0) if folder.has(LAST) else 0


def best_evaluation(history: list[Evaluation], metric: Metric) -> Evaluation | None:
    """The evaluation with the best score, and the earliest one if several tie."""
    scored = [row for row in history if row[metric.name] is not None]
    return max(scored, key=lambda row: metric.score(row[metric.name]), default=None)
