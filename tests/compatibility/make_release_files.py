"""Makes the files in `release/` by running a release. Those stored now are from commit 6d119ce.

Run it from `tests/`, with a checkout of the release first on Python's path:

    mkdir /tmp/release && git -C .. archive 6d119ce | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release python -m compatibility.make_release_files /tmp/release

It takes about ten minutes and 4 GB of disk. Never run it to make a failing test pass, as the
files stand for those that users have. For a later release, give `--to` another folder.

A ResNet-18's checkpoint takes 45 MB or more, so the stored runs start from a `model.init` that is
zero but for a few channels. Those zeros get no gradient and stay zero, as does the optimiser's
state for them, so the files compress to a few kilobytes. Each archived result is byte for byte
what the release wrote.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torchvision
import yaml
from PIL import Image

import ssl_lib

from . import stored
from .stored import LIVE_CHANNELS, METHODS, read_header, read_json, read_rows

WORK = Path("/tmp/ssl-sweep-release")  # The release writes this path into some of its files.
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ADDRESS": "local",
}
PICTURES = ("samples.png", "corruptions.png", "predictions.png")
LEFT_OUT = ("wandb", "report.html", "arrays", ".lock", *PICTURES)  # Large, and derived.

TINY = {
    "data.source": "scenes",
    "data.limit": 32,
    "data.image_size": 24,
    "data.crop_size": 24,
    "depth.source": "scenes",
    "views.count": 3,
    "views.planes": 4,
    "train.epochs": 3,
    "train.batch_size": 16,
    "train.scale_lr_by_batch": False,
    "train.precision": "fp32",
    "eval.every": 1,
}

# At a usual learning rate, rounding errors grow to 1e-2 within six steps. So the rate is low, and
# the weight decay is high enough to show at that rate.
FOR_CURVES = TINY | {
    "ssl.options.hidden_dim": 32,
    "ssl.options.output_dim": 16,
    "train.lr": 3e-6,
    "train.weight_decay": 1000.0,
}
BARLOW_TWINS = "barlow_twins.py:BarlowTwins"
ADAM = {"train.optimizer": "adam", "train.lr": 1e-5, "train.weight_decay": 100.0}
DEPTH = {"depth.channel": True, "depth.dropout": 0.3}
DEPTH_AND_VIEWS = DEPTH | {"views.mode": "cached", "views.base_prob": 0.7}
SIMSIAM = {"ssl.method": "simsiam", "ssl.options.predictor_dim": 16}
SWAV = {"ssl.method": "swav", "ssl.options.prototypes": 12, "augment.small_crop_size": 0.75}
MOCO = {"ssl.method": "moco", "ssl.options.queue_size": 40, "ssl.options.bn_splits": 2}
CURVES = {
    "byol-depth-views-cutmix-solarize": {
        **DEPTH_AND_VIEWS,
        "augment.extra": "cutmix",
        "augment.solarize_prob": 0.1,
        "augment.solarize_prob_second": 0.4,
        "augment.blur_prob_second": 0.1,
        "ssl.options.momentum": 0.3,
        "ssl.options.final_momentum": 1.0,
        "train.lr_scale": 5.0,
    },
    "simsiam-depth-views-mixup-three-views-step": {
        **SIMSIAM,
        **DEPTH_AND_VIEWS,
        "augment.extra": "mixup",
        "ssl.num_views": 3,
        "train.schedule": "step",
    },
    "swav-depth-views-cutmix-small-crops-adam": {
        **SWAV,
        **DEPTH_AND_VIEWS,
        **ADAM,
        "augment.extra": "cutmix",
        "augment.mix_prob": 0.7,
        "augment.small_crops": 2,
    },
    "moco-depth-views-mixup-labels": {
        **MOCO,
        **DEPTH_AND_VIEWS,
        "augment.extra": "mixup",
        "ssl.label_fraction": 0.5,
        "ssl.options.momentum": 0.5,
    },
    "barlow-twins-depth-views-cutmix-progressive": {
        **DEPTH_AND_VIEWS,
        "ssl.method": BARLOW_TWINS,
        "augment.extra": "cutmix",
        "augment.mix_target": "anchor",
        "train.start_size": 0.6,
        "train.lr_scale": 0.3,
    },
    "byol-rgb-random-erasing": {
        "augment.extra": "random_erasing",
        "ssl.options.momentum": 0.5,
        "train.scale_lr_by_batch": True,
        "train.lr": 2e-4,
        "train.seed": 1,
    },
    "moco-depth-cutout": {
        **MOCO,
        **DEPTH,
        "augment.extra": "cutout",
        "ssl.options.momentum": 0.5,
        "ssl.options.queue_start": "noise",
    },
    "swav-rgb-sgd-batch-of-32": {
        **SWAV,
        "augment.small_crops": 0,
        "train.batch_size": 32,
        "train.optimizer": "sgd",
    },
    "simsiam-depth-online-views": {**SIMSIAM, **DEPTH_AND_VIEWS, "views.mode": "online"},
}

FOR_FILES = TINY | {
    "model.init": "narrow.safetensors",
    "depth.channel": True,
    "ssl.options.hidden_dim": 8,
    "ssl.options.output_dim": 8,
    "train.lr": 1e-3,
    "eval.severities": [3],
    "eval.corrupted_images": 12,
    "eval.probe_epochs": 2,
    "eval.probe_lrs": [0.05, 0.2],
}
QUICK_AVERAGE = {"ssl.options.momentum": 0.1}  # So that losing the stored average would show.
SPACES = {
    "cache": {
        "method": "grid",
        "parameters": {"views.mode": {"values": ["cached", "online"]}},
        "config": FOR_FILES | {"eval.corruptions": ["contrast", "fog_3d"]},
    },
    # One trial at a time, so that the search repeats. The last two trials are TPE's proposals.
    "interrupted": {
        "method": "bayes",
        "run_cap": 5,
        "early_terminate": {"type": "hyperband", "min_iter": 2, "eta": 2},
        "resources": {"max_concurrent": 1, "cpus_per_trial": 1},
        "parameters": {
            "ssl.method": {"values": ["byol", "simsiam"]},
            "depth.dropout": {"min": 0.0, "max": 0.8},
            "train.lr_scale": {"distribution": "log_uniform_values", "min": 0.1, "max": 1},
        },
        "config": FOR_FILES
        | {"ssl.options.predictor_dim": 8, "views.mode": "cached"}
        | {"eval.compare_by": [], "eval.seeds": 1},
        "baseline": {"depth.channel": False},
    },
    "finished": {
        "method": "grid",
        "parameters": {"ssl.method": {"values": ["simsiam", BARLOW_TWINS]}},
        "config": FOR_FILES
        | {"ssl.options.predictor_dim": 8, "train.epochs": 2}
        | {"eval.compare_by": [], "eval.seeds": 2, "eval.corruptions": ["contrast"]}
        | {"transfer": {"semantic": "scenes", "steps": 2, "size": 32, "limit": 4}},
        "baseline": {"depth.channel": False},
    },
    "trial-byol": {"config": FOR_FILES | QUICK_AVERAGE},
    "trial-simsiam": {"config": FOR_FILES | SIMSIAM},
    "trial-swav": {"config": FOR_FILES | SWAV | {"augment.small_crops": 1}},
    "trial-moco": {"config": FOR_FILES | MOCO | QUICK_AVERAGE | {"ssl.label_fraction": 0.5}},
    "trial-barlow_twins": {"config": FOR_FILES | {"ssl.method": BARLOW_TWINS}},
}


def start(command):
    program = [sys.executable, "-c", "from sweep.cli import app; app()"]
    return subprocess.Popen([*program, *command.split()])


def run(command):
    assert start(command).wait() == 0, command


def interrupt(command, when):
    """Starts a command, and stops it as Ctrl-C would as soon as `when()` is true."""
    process = start(command)
    while not when():
        assert process.poll() is None, command
        time.sleep(0.01)
    process.terminate()
    assert process.wait() == 130, command


def has_history(path, rows=1):
    return lambda: Path(path).exists() and len(read_json(path)["history"]) >= rows


def pack(to, name, *paths):
    def anonymous(member):
        if Path(member.name).name in LEFT_OUT:
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(to / f"{name}.tar.xz", "w:xz") as archive:
        for path in paths or [name]:
            archive.add(path, filter=anonymous)


def write_json(path, content):
    path.write_text(json.dumps(content, indent=1) + "\n")


def make_inputs(to, checkout):
    """Writes what a user would bring: spaces, a method, weights, and photos with their depth."""
    shutil.copy(checkout / "docs/barlow_twins.py", ".")
    shutil.copy("barlow_twins.py", to)
    for name, space in SPACES.items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump(space, sort_keys=False))

    torch.manual_seed(0)
    weights = torchvision.models.resnet18().state_dict()
    del weights["fc.weight"], weights["fc.bias"]
    for name, tensor in weights.items():
        if tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor.zero_()[:LIVE_CHANNELS, :LIVE_CHANNELS])
        elif name.endswith("weight"):
            tensor[LIVE_CHANNELS:] = 0
    safetensors.torch.save_file(weights, "narrow.safetensors")

    run("cache cache.yaml --out cached --cache cache")
    keys = [row["key"] for row in read_rows("cached/splits.parquet")[:4]]
    for stage, folder in ("images", "photos"), ("depth", "maps"):
        shards = Path("cache").glob(f"*/{stage}/*/*.parquet")
        pngs = {row["key"]: row["png"] for shard in shards for row in read_rows(shard)}
        Path(folder).mkdir()
        for number, key in enumerate(keys):
            Path(folder, f"{number}.png").write_bytes(pngs[key])
    spaces = (f"{name}.yaml" for name in SPACES)
    pack(to, "inputs", *spaces, "narrow.safetensors", "photos", "maps")
    pack(to, "cache")


def make_curves(to):
    curves = {}
    for name, own in CURVES.items():
        history = ssl_lib.train_trial(ssl_lib.make_config(FOR_CURVES | own), "curve", cache="cache")
        effective = read_header("curve/last.safetensors")["settings"]
        effective.pop("ssl.method_file", None)
        curves[name] = {
            "settings": FOR_CURVES | own,
            "defaults": {k: v for k, v in effective.items() if k not in FOR_CURVES | own},
            "history": stored.without_speed(history),
        }
        shutil.rmtree("curve")
    write_json(to / "loss_curves.json", curves)


def make_interface(to, checkout):
    """The settings are those of the reference page, where each method has a section."""
    settings = {}
    for section in (checkout / "docs/settings.md").read_text().split("\n## ")[1:]:
        method = section.splitlines()[0].partition(" of ")[2] or "byol"
        settings.setdefault(method, []).extend(re.findall(r"^\| `([\w.]+)`", section, re.M))
    interface = {
        "names": stored.public_names(),
        "signatures": stored.public_signatures(),
        "commands": stored.public_commands(),
        "settings": settings,
    }
    write_json(to / "interface.json", interface)


def make_trials(to):
    """Interrupts a trial of each method, and returns how the release carries each on."""
    histories = {}
    for name in METHODS:
        command, out = stored.TRAIN.format(name), f"trial-{name}"
        interrupt(command, has_history(f"{out}/trials/0000/trial.json"))
        assert len(read_header(f"{out}/trials/0000/last.safetensors")["history"]) == 1
        pack(to, out)
        run(command)
        histories[name] = stored.read_trials(out)["0000"]["history"]
        shutil.rmtree(out)
    return histories


def make_interrupted_sweep(to):
    interrupt(stored.RUN_INTERRUPTED, has_history("interrupted/trials/0001/trial.json"))
    statuses = [each["status"] for each in stored.read_trials("interrupted").values()]
    assert statuses == ["completed", "interrupted"], statuses
    assert len(read_header("interrupted/trials/0001/last.safetensors")["history"]) == 1
    pack(to, "interrupted")
    run(stored.RUN_INTERRUPTED)
    return {
        "trials": stored.read_trials("interrupted"),
        "best": read_json("interrupted/summary.json")["best"],
        "figures": stored.read_figures("interrupted"),
    }


def make_finished_sweep(to):
    """Returns the figures of a later evaluation that adds a corruption."""
    run(stored.RUN_FINISHED)
    pack(to, "finished")
    run("export finished --to export")
    pack(to, "export")
    run(stored.EVALUATE)
    return stored.read_figures("finished")


def make_features():
    run(stored.EMBED.format("export"))
    run("export finished --to rgb --rgb")
    maps = [np.array(Image.open(Path("maps", each.name))) for each in stored.photos()]
    features = {
        "embed": torch.tensor([row["embedding"] for row in read_rows("features.parquet")]),
        "with_depth": ssl_lib.load_encoder("export").embed(stored.photos(), maps),
        "rgb": ssl_lib.load_encoder("rgb").embed(stored.photos()),
    }
    assert not any(each[:, LIVE_CHANNELS:].any() for each in features.values())
    return {name: each[:, :LIVE_CHANNELS].tolist() for name, each in features.items()}


def make_fine_tunings(to):
    """Stores an interrupted fine-tuning and its finished self, and returns the latter's state.

    No setting gives the head's weights, and 4 MB of them would be random. So at a first stop,
    those that read dead channels are set to zero, which changes no output. The release then
    carries on, and writes the checkpoint that is stored.
    """
    command, state = stored.FINE_TUNE.format("fine-tuning"), "fine-tuning/transfer.json"
    checkpoint = "fine-tuning/last.safetensors"
    interrupt(command, has_history(state))
    header, tensors = read_header(checkpoint), safetensors.torch.load_file(checkpoint)
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    for tensor in tensors.values():
        if tensor.shape == (128, 512, 3, 3):
            tensor[:, LIVE_CHANNELS:] = 0
    safetensors.torch.save_file(tensors, checkpoint, {"ssl_sweep": json.dumps(header)})

    interrupt(command, has_history(state, len(header["history"]) + 1))
    assert len(header["history"]) < len(read_header(checkpoint)["history"]) < 4
    pack(to, "fine-tuning")
    run(command)
    shutil.move("fine-tuning", "fine-tuned")
    pack(to, "fine-tuned")
    return {name: read_json("fine-tuned/transfer.json")[name] for name in ("history", "figures")}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="A checkout of the release")
    parser.add_argument("--to", type=Path, default=stored.RELEASE, help="The folder to write")
    arguments = parser.parse_args()
    checkout, to = arguments.checkout.resolve(), arguments.to.resolve()
    if not Path(ssl_lib.__file__).resolve().is_relative_to(checkout):
        parser.error(f"Set PYTHONPATH={checkout}, so that the release makes the files.")

    os.environ.update(OFFLINE, PYTHONPATH=str(checkout))
    to.mkdir(exist_ok=True)
    WORK.mkdir()
    with chdir(WORK):
        make_interface(to, checkout)
        make_inputs(to, checkout)
        make_curves(to)
        expected = {
            "trials": make_trials(to),
            "interrupted": make_interrupted_sweep(to),
            "evaluated": make_finished_sweep(to),
            "features": make_features(),
            "fine_tuning": make_fine_tunings(to),
        }
    write_json(to / "expected.json", expected)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
