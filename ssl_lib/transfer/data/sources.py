"""Recognises a data set by its layout, and checks its annotations against its images."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from ssl_lib.data.scenes.source import VERSION
from ssl_lib.errors import InputError, some
from ssl_lib.io.digests import digest, digest_bytes
from ssl_lib.transfer.data import ade20k, cityscapes, coco, voc
from ssl_lib.transfer.data.benchmark import VOID, Benchmark, Photo, folders_named, lie_within
from ssl_lib.transfer.data.scenes import read_scenes

Format = tuple[Callable[[Path], list[Path]], Callable[[Path, str], Benchmark], tuple[str, ...]]
FORMATS: dict[str, Format] = {  # what marks it, its reader, and its tasks
    "VOC": (voc.years_in, voc.read_voc, ("detect", "semantic")),
    "COCO or LVIS": (coco.training_files, coco.read_coco, ("detect", "instance")),
    "Cityscapes": (
        partial(folders_named, pattern="gtFine"),
        cityscapes.read_cityscapes,
        ("detect", "instance", "semantic"),
    ),
    "ADE20K": (ade20k.tops_in, ade20k.read_ade20k, ("semantic",)),
}
LAYOUTS = (
    "VOC's ImageSets/, COCO's annotations/instances_train*.json, LVIS's lvis_v1_train.json, "
    "Cityscapes' gtFine/ or ADE20K's annotations/training/"
)
AT_ONCE = 512


def read_benchmark(source: str, task: str, limit: int | None) -> Benchmark:
    benchmark = read_scenes(task) if source == "scenes" else read_folder(Path(source), task)

    def limited(photos: Sequence[Photo]) -> Sequence[Photo]:
        return (
            sorted(photos, key=lambda photo: digest(photo.path.name))[:limit] if limit else photos
        )

    return replace(benchmark, train=limited(benchmark.train), test=limited(benchmark.test))


def read_folder(root: Path, task: str) -> Benchmark:
    if not root.exists():
        raise InputError(f"{root} does not exist.")
    if not (found := [name for name, (marks, *_) in FORMATS.items() if marks(root)]):
        raise InputError(f"{root} is not `scenes`, and has none of {LAYOUTS}.")
    if not (fitting := [name for name in found if task in FORMATS[name][2]]):
        tasks = " and ".join(FORMATS[found[0]][2])
        raise InputError(
            f"{root} is laid out as {found[0]}, which is read for {tasks}, not {task}."
        )
    if len(fitting) > 1:
        raise InputError(f"{root} holds {' and '.join(fitting)}; name the folder of one.")
    benchmark = FORMATS[fitting[0]][1](root, task)
    if not (benchmark.train and benchmark.test):
        raise InputError(f"{root} has no {'test' if benchmark.train else 'training'} images.")
    if both := {x.path for x in benchmark.train} & {x.path for x in benchmark.test}:
        raise InputError(f"These are both trained and tested on: {some(sorted(map(str, both)))}.")
    return benchmark


def inspect(benchmark: Benchmark, task: str) -> tuple[str, list[int]]:
    """Reads every file. Returns a fingerprint, and the training photos with nothing to learn."""
    photos = [*benchmark.train, *benchmark.test]
    if benchmark.kind == "scenes":
        return digest("scenes", VERSION, [photo.path.name for photo in photos]), []
    results: list[tuple[str, bool]] = []
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(photos), AT_ONCE):
            results += pool.map(partial(inspect_one, task=task), photos[start : start + AT_ONCE])
    keys, filled = zip(*results, strict=True)
    count = len(benchmark.train)
    for name, split in ("training", filled[:count]), ("test", filled[count:]):
        if not any(split):
            raise InputError(f"Nothing is annotated in the {name} images of {benchmark.title}.")
    rules = benchmark.classes, benchmark.groups, benchmark.eleven_points
    return digest(keys, count, rules), [n for n in range(count) if not filled[n]]


def inspect_one(photo: Photo, task: str) -> tuple[str, bool]:
    width, height = photo.image().size
    content = digest_bytes(photo.content())
    if task == "semantic":
        regions = photo.regions()
        return content + digest_bytes(regions.tobytes()), bool((regions != VOID).any())
    for thing in (things := photo.things()):
        x0, y0, x1, y1 = thing.box
        if not (lie_within((width, height), thing.box) and x0 <= x1 and y0 <= y1):
            raise InputError(
                f"{photo.path} is {width} × {height}, but has a box from ({x0:g}, {y0:g}) to "
                f"({x1:g}, {y1:g})."
            )
    federated = [getattr(photo, name, ()) for name in ("absent", "incomplete")]
    return digest(content, repr(things), federated), any(not thing.crowd for thing in things)
