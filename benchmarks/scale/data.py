"""Generates the data sets, each of them once. All have ImageNet's names and 1,000 classes."""

import io
import json
import shutil
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

CLASSES = [f"n{number:08}" for number in range(1000)]
THUMBNAIL, PHOTO = 32, 430  # sides that give JPEGs of about 1.2 kB and 110 kB
VALIDATION = 50_000 / 1_281_167  # images for each training image
ROWS_A_FILE, ROWS_A_GROUP = 4358, 100  # as in Hugging Face's ImageNet


def kept(folder: Path, write: Callable[[Path], None]) -> Path:
    """The folder, which is written now unless an earlier run has finished it."""
    if not folder.exists():
        print(f"  Generating {folder}", flush=True)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        write(partial)
        partial.rename(folder)
    return folder


def jpegs(side: int, pictures: int) -> Iterator[bytes]:
    """Endless files of noise. They repeat after so many pictures, but each has its own comment."""
    rng = np.random.default_rng(0)

    def picture(_: int) -> bytes:
        file = io.BytesIO()
        Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)).save(file, "JPEG")
        return file.getvalue()

    for number, content in enumerate(cycle(map(picture, range(pictures)))):
        yield (
            content[:20] + b"\xff\xfe\x00\x0a%08d" % number + content[20:]
        )  # after the JFIF header


def write_files(folder: Path, count: int, side: int, pictures: int) -> None:
    """A folder for each class, and no split folders, so that every split has to be made."""
    classes = CLASSES[: count // 10]
    for name in classes:
        (folder / name).mkdir(parents=True)
    for number, name, content in zip(range(count), cycle(classes), jpegs(side, pictures)):
        (folder / name / f"{name}_{number}.JPEG").write_bytes(content)


def write_parquet(folder: Path, rows: int) -> None:
    """So many training rows, and validation rows besides, as the `datasets` library writes them."""
    features = {"image": {"_type": "Image"}, "label": {"names": CLASSES, "_type": "ClassLabel"}}
    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    schema = pa.schema({"image": image, "label": pa.int64()}, metadata=metadata)
    (folder / "data").mkdir(parents=True)
    contents = jpegs(THUMBNAIL, pictures=1000)
    for split, count in {"train": rows, "validation": round(rows * VALIDATION)}.items():
        starts = range(0, count, ROWS_A_FILE)
        for file, start in enumerate(starts):
            numbers = range(start, min(start + ROWS_A_FILE, count))
            labels = [number % len(CLASSES) for number in numbers]
            paths = [
                f"{CLASSES[y]}_{n}_{CLASSES[y]}.JPEG" for n, y in zip(numbers, labels, strict=True)
            ]
            images = zip(islice(contents, len(paths)), paths, strict=True)
            table = pa.table({"image": [*images], "label": labels}, schema)
            name = f"{split}-{file:05}-of-{len(starts):05}.parquet"
            pq.write_table(table, folder / "data" / name, row_group_size=ROWS_A_GROUP)
