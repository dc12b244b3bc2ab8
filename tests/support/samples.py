"""Small inputs for the tests, and ways to run the product on them."""

import io
import subprocess
import sys
import zlib
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from typer.testing import CliRunner

from ssl_lib import make_config
from ssl_lib.augment.augmenter import Augmenter
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.needs import needs
from ssl_lib.config.keys import keys_for
from ssl_lib.config.method_code import MethodCode
from ssl_lib.config.settings import Augment
from ssl_lib.data.inputs.base import InputLayout
from ssl_lib.io.storage import Folder
from ssl_lib.registry import METHODS, METRICS
from ssl_lib.train.trial import Trial
from sweep.cli import app
from sweep.space.loading import load_space
from tests.support.downloads import write_timm

ROOT = Path(__file__).parents[2]
TINY = {
    "model.backbone": "tiny_resnet",
    "data.image_size": 20,
    "data.crop_size": 16,
    "ssl.options.hidden_dim": 32,
    "ssl.options.output_dim": 16,
    "train.epochs": 2,
    "train.batch_size": 16,
    "eval.every": 1,
    "eval.corruptions": "none",
}
SCENES = {"data.limit": 48, "depth.channel": True, "depth.source": "scenes"}
# By method: what else has to shrink for its tests to be quick.
SHRUNK = {
    "dino": {"ssl.options.prototypes": 12, "augment.small_crops": 1},
    "lejepa": {"ssl.options.directions": 256, "augment.small_crops": 1},
    "mae": {"model.backbone": "tiny_transformer", "ssl.options.decoder_depth": 1},
}
# To save time, these are not crossed with what a method cannot see, such as masks and 3D views.
BRIEFLY_TESTED = ("simclr", "vicreg", "dino", "lejepa", "mae", "distill")
FULLY_TESTED = [name for name in METHODS if name not in BRIEFLY_TESTED]
OWN_METHOD = f"{ROOT}/docs/barlow_twins.py:BarlowTwins"


def photo(name, size=(40, 30)):
    """A smooth picture that is particular to its name."""
    rng = np.random.default_rng(zlib.crc32(str(name).encode(errors="replace")))
    coarse = Image.fromarray(rng.integers(0, 256, (4, 4, 3), dtype=np.uint8))
    return coarse.resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def write_photos(root, counts):
    for folder, count in counts.items():
        for index in range(count):
            write(root / folder / f"{index}.png", encoded(photo(f"{folder}/{index}")))
    return root


def catalog_of(source, cache, settings=None):
    """A setting of None is left unset, and so is an option of TINY's that the method lacks."""
    settings = settings or {}
    keys = keys_for(MethodCode.read(method := settings.get("ssl.method", "byol")))
    tiny = {name: value for name, value in TINY.items() if name in keys}
    if method == "distill" and "ssl.options.teacher" not in settings:
        teacher = Path(cache.path, "teacher")
        tiny["ssl.options.teacher"] = teacher if teacher.exists() else write_timm(teacher)
    given = {k: v for k, v in (tiny | settings).items() if v is not None or k not in tiny}
    return Catalog(make_config({"data.source": source} | given), cache)


def cached(source, cache, settings=None, with_test=False):
    """A catalog whose caches have been built in this process."""
    catalog = catalog_of(source, cache, settings)
    fill(needs([catalog], with_test))
    return catalog


def fill(needs):
    """Returns how many images each stage computed."""
    computed = Counter()
    for stage, items in needs:
        if missing := stage.missing(items):
            stage.build(missing)
            computed[stage.shards.stage] += len(missing)
    return computed


def sweep_here(request):
    """`run`, with its caches, trials and evaluations all made in this process."""
    from sweep.pipeline.execute import execute_sweep  # here, so that the rest needs no Optuna
    from sweep.pipeline.executors import LocalExecutor

    class Executor(LocalExecutor):
        fill_caches = staticmethod(fill)

    return execute_sweep(request, lambda plan, *_: nullcontext(Executor(plan.data)))


def trial_of(source, cache, folder, settings=None, device="cpu"):
    catalog = cached(source, cache, settings)
    dataset, folder = catalog.cached_dataset(), Folder(str(folder))
    return Trial(catalog.config, dataset, folder, METRICS["rankme"], torch.device(device))


def inputs_of(trial, indices, step=0):
    return trial.loader.read(np.asarray(indices), step).to(trial.loader.device)


def batch_of(trial, indices, step=0):
    return trial.loader.batch(inputs_of(trial, indices, step))


def figures(trial):
    return [{k: v for k, v in row.items() if k != "images_per_second"} for row in trial.history]


def space_of(tmp_path, text, overrides=None, demo=False):
    content = text if isinstance(text, bytes) else text.encode()
    return load_space(write(tmp_path / "space.yaml", content), overrides or {}, demo)


def as_options(settings):
    return [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]


def invoke(*arguments):
    """The command line, in this process. For commands that do not start Ray."""
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)


def launch(*arguments, **options):
    """`python sweep/run.py …` as a process of its own."""
    command = [sys.executable, ROOT / "sweep/run.py", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **pipes, **options)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def trial_lines(output):
    """Without Ray's notice of a lost worker, which may come between any two of them."""
    return "\n".join(line for line in output.splitlines() if line.startswith("Trial "))


def augmenter_of(settings=None, dropout=0.0, size=16, views=2):
    """For RGB with depth."""
    return Augmenter(Augment(**settings or {}), InputLayout.with_channels(4), dropout, size, views)
