"""`make gpu-kit`: gathers the wheels and photos that a bare GPU host lacks.

python -m benchmarks.gpu_check.kit [--photos PHOTOS] [--python 3.12] [--to gpu-kit]
"""

import argparse
import io
import math
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from PIL import Image

from benchmarks.speed.bench import CORES, SIDE
from ssl_lib.caches.shards import open_cache
from ssl_lib.data.decode import decode
from ssl_lib.data.files import IMAGE_SUFFIXES
from ssl_lib.data.imagenette import imagenette_folder

WHEELS = (
    *("pydantic", "pydantic-core", "annotated-types", "typing-inspection", "typing-extensions"),
    *("platformdirs", "lightly", "faster-coco-eval"),
)
PLATFORMS = "manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64"
SPLITS = "train", "val"
ROOM = 60 * 2**20  # so that the kit and the code travel in 64 MiB
QUALITIES, SAMPLE, ENTRY_BYTES = range(95, 45, -5), 300, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="with train/ and val/; default: Imagenette")
    parser.add_argument("--python", default="3.12", help="the host's version")
    parser.add_argument("--to", type=Path, default=Path("gpu-kit"))
    options = parser.parse_args()
    root = options.photos or Path(imagenette_folder(open_cache(None) / "downloads").path)
    files = (file for split in SPLITS for file in sorted(root.glob(f"{split}/*/*")))
    photos = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    if {photo.parent.parent.name for photo in photos} != set(SPLITS):
        parser.error(f"--photos: {root} needs images in train/CLASS/ and in val/CLASS/.")

    wheels = gather_wheels(options.to / "wheels", options.python)
    quality = write_photos(root, photos, options.to / "photos.zip", ROOM - wheels)
    print(
        f"{options.to} has {wheels / 2**20:.1f} MiB of wheels, and {len(photos):,} photos "
        f"in {(options.to / 'photos.zip').stat().st_size / 2**20:.1f} MiB, at quality {quality}."
    )


def gather_wheels(folder: Path, python: str) -> int:
    """In the versions that are installed here. Returns their bytes."""
    with tempfile.TemporaryDirectory() as aside:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", aside, "--no-deps"]
        command += ["--only-binary=:all:", f"--python-version={python}"]
        command += [f"--platform={each}" for each in PLATFORMS]
        subprocess.run(command + [f"{name}=={version(name)}" for name in WHEELS], check=True)
        for old in folder.glob("*.whl"):
            old.unlink()
        shutil.copytree(aside, folder, dirs_exist_ok=True)
    return sum(wheel.stat().st_size for wheel in folder.glob("*.whl"))


def write_photos(root: Path, photos: list[Path], archive: Path, room: int) -> int:
    """As WebP, at the highest quality that fits in `room` bytes. Returns that quality."""
    sample = photos[:: math.ceil(len(photos) / SAMPLE)]
    with ThreadPoolExecutor(CORES) as pool:
        for quality in QUALITIES:
            encode = partial(as_webp, quality=quality)
            mean = sum(map(len, pool.map(encode, sample))) / len(sample)
            if (mean + ENTRY_BYTES) * len(photos) > room:
                continue
            with zipfile.ZipFile(archive, "w") as file:
                for photo, content in zip(photos, pool.map(encode, photos), strict=True):
                    file.writestr(f"{photo.relative_to(root)}.webp", content)
            if archive.stat().st_size <= room:
                return quality
    raise SystemExit(f"{len(photos):,} photos do not fit in {room / 2**20:.0f} MiB. Give fewer.")


def as_webp(photo: Path, quality: int) -> bytes:
    """With its shape kept, and no more pixels than the cache will hold."""
    image, content = decode(photo.read_bytes()), io.BytesIO()
    scale = min(1, SIDE / math.sqrt(image.width * image.height))
    size = [max(1, round(side * scale)) for side in image.size]
    image.resize(size, Image.Resampling.LANCZOS).save(content, "WEBP", quality=quality)
    return content.getvalue()


if __name__ == "__main__":
    main()
