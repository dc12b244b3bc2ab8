import os
import shutil
import uuid
from pathlib import Path

import pytest
import torch

# Before any library is imported: no test talks to W&B, a telemetry server or a cloud.
os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="",
    RAY_ADDRESS="local",  # never a cluster that happens to be running here
    COLUMNS="200",
)
os.environ.pop("SSL_SWEEP_STORAGE", None)

from ssl_lib.caches.shards import open_cache
from ssl_lib.io.addresses import connection
from tests.support.s3_server import S3Server
from tests.support.samples import write_photos
from tests.support.simulated_gpu import simulated_gpu

LONG = ("test_sweeps", "test_faults", "test_drill", "test_guide", "test_backbones", "test_transfer")
SLOW = ("test_sweeps", "test_buckets", "test_gpu_resources", "test_gpu_check")


def pytest_itemcollected(item):
    if item.path.stem in SLOW:
        item.add_marker("slow")


def pytest_collection_modifyitems(items):
    """The long files go first, so that no worker is left with one while the other is idle."""
    items.sort(key=lambda item: LONG.index(item.path.stem) if item.path.stem in LONG else len(LONG))


@pytest.fixture
def cache(tmp_path):
    return open_cache(tmp_path / "cache")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """For tests that only need their images to be there."""
    return open_cache(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def photos(tmp_path):
    """Two classes, with 20 training and 4 held-out photos each."""
    layout = {"train/cat": 20, "train/dog": 20, "val/cat": 4, "val/dog": 4}
    return write_photos(tmp_path / "photos", layout)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SSL_SWEEP_TEST_DATA"):
        pytest.skip("SSL_SWEEP_TEST_DATA is not set")
    return Path(os.environ["SSL_SWEEP_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_dpt(tmp_path_factory):
    """The real DPT architecture, small and with random weights."""
    from transformers import DPTConfig, DPTForDepthEstimation, DPTImageProcessor

    torch.manual_seed(0)
    config = DPTConfig(
        hidden_size=32,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=32,
        image_size=64,
        backbone_out_indices=[0, 1, 2, 3],
        neck_hidden_sizes=[8, 8, 16, 16],
        fusion_hidden_size=16,
        initializer_range=0.15,
    )
    model = DPTForDepthEstimation(config)
    model.head.head[-2].weight.data.abs_()  # so that the last ReLU passes something
    folder = tmp_path_factory.mktemp("dpt")
    model.save_pretrained(folder)
    DPTImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def adampi_checkpoint(tmp_path_factory):
    """Four planes, and synthetic weights."""
    from tests.support.adampi_weights import write_checkpoint

    return write_checkpoint(tmp_path_factory.mktemp("adampi") / "adampi_4p.pth", 4)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def simulated():
    """The simulated GPU, even beside a real one."""
    with simulated_gpu() as gpu:
        yield gpu


@pytest.fixture(autouse=True)
def gpu_if_marked(request):
    if not request.node.get_closest_marker("gpu") or torch.cuda.is_available():
        yield
    elif request.node.get_closest_marker("real_gpu"):
        pytest.skip("it needs a real GPU")
    else:
        with simulated_gpu():
            yield


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    """Not for the session: left running, SeaweedFS has been seen to keep a core busy."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, tmp_path, monkeypatch):
    """The address of an empty folder on a real S3 server."""
    for name, value in {**s3_server.environment, "XDG_CACHE_HOME": tmp_path / "node"}.items():
        monkeypatch.setenv(name, str(value))
    connection.cache_clear()
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4().hex[:8]}"
