"""Imagenette, fast.ai's ten classes of ImageNet, downloaded by torchvision."""

import logging
import tarfile
import tempfile
from pathlib import Path

from ssl_lib.errors import InputError
from ssl_lib.io.storage import Folder

FOLDER = "imagenette2-320"
UPLOADED = f"{FOLDER}.complete"  # a bucket's folder cannot be renamed into place
log = logging.getLogger(__name__)


def is_downloaded(downloads: Folder) -> bool:
    return downloads.has(UPLOADED if downloads.is_remote else FOLDER)


def imagenette_folder(downloads: Folder) -> Folder:
    if is_downloaded(downloads):
        return downloads / FOLDER
    log.warning("Downloading Imagenette to %s", downloads)
    if downloads.is_remote:
        with tempfile.TemporaryDirectory() as aside:
            (downloads / FOLDER).upload(download(aside))
        downloads.write(UPLOADED, b"")
    else:
        Path(downloads.path).mkdir(parents=True, exist_ok=True)
        # Unpacked aside, so that an interrupted download is never taken for the data set.
        with tempfile.TemporaryDirectory(dir=downloads.path) as aside:
            unpacked = download(aside)
            if not is_downloaded(downloads):
                unpacked.rename(downloads.path_of(FOLDER))
    return downloads / FOLDER


def download(into: str) -> Path:
    from torchvision.datasets import Imagenette

    try:
        Imagenette(into, size="320px", download=True)
    except (OSError, RuntimeError, tarfile.TarError) as error:
        raise InputError(
            f"data.source: imagenette could not be downloaded ({error}). "
            "Give a folder of images with --data, or try --demo."
        ) from None
    return Path(into, FOLDER)
