"""The release's stored files, and the helpers that the tests share with the script."""

import inspect
import json
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import safetensors
import typer.main
from typer.testing import CliRunner

import ssl_lib
import sweep
from sweep.cli import app

RELEASE = Path(__file__).parent / "release"
METHODS = ("byol", "simsiam", "swav", "moco", "barlow_twins")
LIVE_CHANNELS = 4  # In the stored ResNets, every other channel of each layer is zero.
ONE_IMAGE = 1 / 32 + 1e-9  # What one image adds to an accuracy.

# The tests repeat these commands of the release, in a folder that holds the unpacked archives.
RUN_INTERRUPTED = "run interrupted.yaml --out interrupted --cache cache"
RUN_FINISHED = "run finished.yaml --out finished --cache cache"
EVALUATE = "evaluate finished --cache cache --set eval.corruptions=[contrast,fog_3d]"
EMBED = "embed {} --data photos --to features.parquet --cache cache --set depth.source=maps"
TRAIN = "train trial-{0}.yaml --out trial-{0} --cache cache"
FINE_TUNE = (
    "transfer export --task semantic --data scenes --out {} --set train.precision=fp32 "
    "--set transfer.steps=10 --set transfer.batch_size=4 --set transfer.lr=0.001 "
    "--set transfer.size=32 --set transfer.limit=8"
)


def unpack(folder, *archives):
    for name in archives:
        with tarfile.open(RELEASE / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")


def invoke(command):
    """Runs a command in this process, checks that it succeeds, and returns what it printed."""
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_json(path):
    return json.loads(Path(path).read_text())


def read_rows(path):
    return pq.read_table(path).to_pylist()


def read_header(checkpoint):
    with safetensors.safe_open(checkpoint, "pt") as file:
        return json.loads(file.metadata()["ssl_sweep"])


def without_speed(history):
    return [{k: v for k, v in row.items() if k != "images_per_second"} for row in history]


def read_trials(out):
    """The parameters, status and history of each trial of a sweep."""
    records = map(read_json, sorted(Path(out).glob("trials/*/trial.json")))
    return {
        record["trial"]: {
            "params": record["params"],
            "status": record["status"],
            "history": without_speed(record["history"]),
        }
        for record in records
    }


def read_figures(out):
    """The values in a sweep's `final.parquet`, each under a name that says what it measures."""
    columns = "trial", "seed", "benchmark", "corruption", "severity", "depth", "metric"
    rows = read_rows(Path(out, "final.parquet"))
    return {" ".join(str(row[name]) for name in columns): row["value"] for row in rows}


def photos():
    return sorted(Path("photos").iterdir())


def parameters_of(function):
    """A signature without its annotations, which may name internal types."""
    parameters = inspect.signature(function).parameters.values()
    return [
        f"{each.kind.name.lower()} {each.replace(annotation=each.empty)}" for each in parameters
    ]


def public_signatures():
    functions = {
        "sweep.run_sweep": sweep.run_sweep,
        "ssl_lib.make_config": ssl_lib.make_config,
        "ssl_lib.train_trial": ssl_lib.train_trial,
        "ssl_lib.load_encoder": ssl_lib.load_encoder,
        "ssl_lib.Method.forward": ssl_lib.Method.forward,
        "ssl_lib.Method.after_step": ssl_lib.Method.after_step,
        "ssl_lib.Method.check": ssl_lib.Method.check,
        "ssl_lib.Batch.view_loss": ssl_lib.Batch.view_loss,
        "ssl_lib.Batch.cross_loss": ssl_lib.Batch.cross_loss,
    }
    return {name: parameters_of(function) for name, function in functions.items()}


def public_names():
    return [f"{each.__name__}.{name}" for each in (ssl_lib, sweep) for name in each.__all__]


def public_commands():
    """Each command's arguments and flags, as its usage names them."""
    return {
        name: [
            word
            for each in command.params
            for word in (each.opts if each.param_type_name == "option" else [each.metavar])
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }
