"""Imagenette, fast.ai's ten classes of ImageNet, downloaded by torchvision."""

import logging
import tarfile
import tempfile
from pathlib import Path

from ssl_lib.errors import InputError

FOLDER = "imagenette2-320"
log = logging.getLogger(__name__)


def is_downloaded(downloads: Path) -> bool:
    return (downloads / FOLDER).is_dir()


def imagenette_folder(downloads: Path) -> Path:
    if not is_downloaded(downloads):
        from torchvision.datasets import Imagenette

        log.warning("Downloading Imagenette to %s", downloads)
        downloads.mkdir(parents=True, exist_ok=True)
        # Unpacked aside, so that an interrupted download is never taken for the data set.
        with tempfile.TemporaryDirectory(dir=downloads) as aside:
            try:
                Imagenette(aside, size="320px", download=True)
            except (OSError, RuntimeError, tarfile.TarError) as error:
                raise InputError(
                    f"data.source: imagenette could not be downloaded ({error}). "
                    "Give a folder of images with --data, or try --demo."
                ) from None
            if not is_downloaded(downloads):
                Path(aside, FOLDER).rename(downloads / FOLDER)
    return downloads / FOLDER
