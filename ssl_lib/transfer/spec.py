"""One task on one data set, checked before any training, and small enough to send to a worker."""

from dataclasses import asdict, dataclass
from typing import Any

from ssl_lib.config.architecture import Architecture
from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.config.settings import Train, Transfer
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import local_path
from ssl_lib.io.digests import digest
from ssl_lib.transfer.extra import coco_library
from ssl_lib.transfer.recipes import Recipe, recipe_for

STATE, PICTURE = "transfer.json", "predictions.png"
FORMAT = 1


@dataclass(frozen=True)
class TransferSpec:
    task: str
    source: str  # absolute, or `scenes`
    limit: int | None
    recipe: Recipe
    data: dict[str, Any]  # `title`, `fingerprint`, and the counts `train`, `test` and `classes`
    empty: list[int]  # the training images in which nothing is annotated

    def terms(self, train: Train) -> dict[str, Any]:
        """Everything that affects an encoder's scores on this task."""
        chosen = {"task": self.task, "seed": train.seed, "precision": train.precision}
        recipe = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self.recipe).items()}
        return chosen | recipe | {"data": self.data["fingerprint"]}

    def name(self, train: Train) -> str:
        return f"{self.task}-{digest(self.terms(train))[:8]}"


def make_transfer_spec(task: str, source: str, settings: Transfer) -> TransferSpec:
    from ssl_lib.transfer.data.sources import inspect, read_benchmark

    source = source if source == "scenes" else str(local_path(source, "the data"))
    benchmark = read_benchmark(source, task, settings.limit)
    if task != "semantic" and benchmark.kind != "voc":
        coco_library()  # or its absence would show only after the training
    fingerprint, empty = inspect(benchmark, task)
    data = {
        "title": benchmark.title,
        "fingerprint": fingerprint,
        "train": len(benchmark.train) - len(empty),
        "test": len(benchmark.test),
        "classes": len(benchmark.classes),
    }
    recipe = recipe_for(task, benchmark.kind, settings)
    return TransferSpec(task, source, settings.limit, recipe, data, empty)


def check_backbone(architecture: Architecture, pixels: PixelFormat) -> None:
    from ssl_lib.models.resnet import ResNet

    if not pixels.is_rgb:
        raise InputError(f"Transfer reads RGB images, and this encoder takes {pixels.kind}.")
    if not issubclass(kind := architecture.load(), ResNet) or kind.normalization:
        raise InputError(
            "Transfer builds its networks from a built-in ResNet with ImageNet's normalisation, "
            f"and {architecture.name} is not one."
        )
