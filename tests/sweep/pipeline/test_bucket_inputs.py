"""Maps, views, archives and weights on a real S3 server, with credentials for only a prefix."""

import shutil
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from ssl_lib import InputError, load_encoder
from ssl_lib.caches.corruption_catalog import for_test
from ssl_lib.caches.shards import open_cache
from ssl_lib.errors import StorageError
from ssl_lib.io.addresses import connection
from ssl_lib.io.storage import Folder
from ssl_lib.models.initial_weights import find_initial_weights
from ssl_lib.pretrained.frozen import find_encoder
from sweep.planning.request import Request
from tests.support.downloads import write_timm, write_transformers
from tests.support.s3_policy import PrefixPolicy
from tests.support.samples import (
    TINY,
    as_options,
    cached,
    catalog_of,
    encoded,
    fill,
    finish,
    invoke,
    launch,
    photo,
    sweep_here,
    write,
    write_photos,
)

pytestmark = pytest.mark.slow
FEW = {"train/cat": 5, "train/dog": 5, "val/cat": 2, "val/dog": 2}


@pytest.fixture
def policy(bucket, s3_server, monkeypatch, tmp_path, request):
    """From here on, the credentials reach only `bucket`, which is a prefix."""
    prefix, region = bucket.removeprefix("s3://"), getattr(request, "param", "us-east-1")
    with PrefixPolicy(s3_server.address, prefix, tmp_path / "requests", region) as policy:
        for name in "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
            monkeypatch.setenv(name, policy.url)
        yield policy
    connection.cache_clear()


@pytest.fixture
def here(tmp_path):
    """A folder with a few photos, to which a test adds its inputs before it uploads them."""
    return write_photos(tmp_path / "inputs/photos", FEW).parent


def write_maps(here):
    for path in here.glob("photos/*/*/*.png"):
        name = path.relative_to(here / "photos")
        write(here / "maps" / name, encoded(photo(f"map of {name}").convert("L")))


def rows_in(stage):
    shards = Path(stage.path).glob("*/*.parquet")
    return {
        (x.parent.name, row.key): row.png for x in shards for row in pd.read_parquet(x).itertuples()
    }


def test_the_endpoint_for_s3_comes_before_the_general_one(bucket, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
        Folder.for_writing(bucket, "--out").write("file", b"there")
    assert Folder(bucket).read("file") == b"there"


@pytest.mark.parametrize("policy", ["eu-west-1", "ap-south-1"], indirect=True)
def test_the_named_region_is_used_and_a_bucket_elsewhere_is_followed(bucket, policy, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    Folder.for_writing(bucket, "--out").write("file", b"there")
    assert Folder(bucket).read("file") == b"there"


def test_a_missing_key_is_told_from_a_forbidden_one(bucket, policy):
    folder = Folder.for_writing(bucket, "--out")
    assert not folder.has("a") and folder.names() == []
    (folder / "a").write("b", b"1")
    assert folder.has("a") and folder.has("a/b") and not folder.has("a/c")
    folder.delete("a/c")
    for operation in folder.read, lambda name: folder.rename(name, "d"):
        with pytest.raises(FileNotFoundError):
            operation("a/c")
    folder.rename("a/b", "d")
    assert folder.read("d") == b"1" and not folder.has("a/b")

    with pytest.raises(InputError, match=r"--data: .*-other cannot be opened.*ACCESS_DENIED.*keys"):
        Folder.for_reading(f"{bucket}-other", "--data")
    for operation in Folder(f"{bucket}-other").has, Folder(f"{bucket}-other").read:
        with pytest.raises(StorageError, match="ACCESS_DENIED"):
            operation("file")


def test_depth_and_views_have_the_keys_that_they_have_on_a_disk(
    bucket, policy, here, cache, tiny_dpt, adampi_checkpoint, tmp_path
):
    write_maps(here)
    write_photos(here / "views", {f"train/{x}/{n}": 2 for x in ("cat", "dog") for n in range(5)})
    shutil.copytree(tiny_dpt, here / "dpt")
    shutil.copy(adampi_checkpoint, here / "adampi.pth")
    Folder(bucket).upload(here)

    def settings(root):
        views = {"views.mode": "cached", "views.count": 2}
        yield {"depth.channel": True, "depth.source": f"{root}/maps"}
        yield views | {"views.synthesizer": "imported", "views.folder": f"{root}/views"}
        yield views | {
            **{"depth.channel": True, "depth.model": f"{root}/dpt", "depth.input_size": 32},
            **{"views.synthesizer": "adampi", "views.checkpoint": f"{root}/adampi.pth"},
            **{"views.input_height": 128, "views.input_width": 128, "data.limit": 4},
        }

    other = open_cache(tmp_path / "other")
    for local, remote in zip(settings(here), settings(bucket), strict=True):
        ours, theirs = cached(here / "photos", cache, local), cached(here / "photos", other, remote)
        assert ours.fingerprint == theirs.fingerprint
    for stage in "depth", "views":
        ours, theirs = (rows_in(each / stage) for each in (cache, other))
        assert ours == theirs and len({cache for cache, _ in ours}) == 2

    for key in "depth.source", "views.folder", "depth.model", "views.checkpoint":
        given = next(each for each in settings(bucket) if key in each) | {key: f"{bucket}/nothing"}
        with pytest.raises(InputError, match=f"{key}: {bucket}/nothing is not a f"):
            catalog_of(here / "photos", cache, given)


def test_an_official_archive_is_read_as_from_a_disk(bucket, policy, here, cache):
    for label in "cat", "dog":
        for name in (f"c/weather/fog/1/{label}/unseen-{n}.png" for n in range(2)):
            write(here / name, encoded(photo(name)))
    Folder(bucket).upload(here)
    sets = []
    for root in bucket, here:
        settings = {"eval.corruptions": "fog", "eval.severities": 1, "eval.imagenet_c": f"{root}/c"}
        catalog = cached(here / "photos", cache, settings, with_test=True)
        (part,) = for_test(catalog, catalog.config.depth)
        assert fill(part.needs()) == ({"corruptions": 4} if root == bucket else {})
        sets.append(part.images())
    assert sets[0] == sets[1]


def test_weights_are_those_on_a_disk_and_are_downloaded_once(bucket, policy, here):
    write_timm(here / "timm")
    write_transformers(here / "vit", "vit")
    networks = {name: {"conv1.weight": torch.ones(1)} for name in ("student", "teacher")}
    torch.save(networks, here / "bare.pth")
    write(here / "cut.pth", b"cut")
    Folder(bucket).upload(here)
    for name in "timm", "timm/model.safetensors:48px", "vit":
        ours, theirs = (f"{root}/{name}" for root in (here, bucket))
        assert find_encoder(ours).identity == find_encoder(theirs).identity
        assert torch.equal(*(load_encoder(each).embed(photo(1)) for each in (ours, theirs)))

    ours, theirs = (find_initial_weights(f"{root}/bare.pth#student") for root in (here, bucket))
    assert ours.digest == theirs.digest and theirs.name == f"{bucket}/bare.pth#student"
    assert find_initial_weights(theirs.name) == theirs
    assert sum(key.endswith("bare.pth") for key in policy.requests("GET")) == 1
    Folder(bucket).write("bare.pth", b"other weights")
    assert find_initial_weights(theirs.name).path.read_bytes() == b"other weights"

    with pytest.raises(InputError, match=f"model.init: {bucket}/none.pth does not exist"):
        find_initial_weights(f"{bucket}/none.pth")
    with pytest.raises(InputError, match=f"model.init: {bucket}/cut.pth is damaged"):
        find_initial_weights(f"{bucket}/cut.pth").tensors()


def distillation(here, root):
    """A space with starting weights, a teacher, a reference and maps, which are all in `root`."""
    text = f"parameters: {{train.lr: {{values: [0.01]}}}}\nreferences: [{root}/teacher:16px]"
    settings = {k: v for k, v in TINY.items() if not k.startswith(("ssl.", "model."))}
    settings |= {"train.batch_size": 4, "train.epochs": 1, "eval.seeds": 1, "eval.shots": None}
    settings |= {"ssl.method": "distill", "ssl.options.teacher": f"{root}/teacher"}
    settings |= {"model.init": f"{root}/start", "depth.channel": True}
    return write(here / "space.yaml", text.encode()), settings | {"depth.source": f"{root}/maps"}


@pytest.fixture
def uploaded(bucket, policy, here):
    write_maps(here)
    write_timm(here / "teacher")
    write_timm(here / "start", "test_resnet")
    Folder(bucket).upload(here)


def test_a_whole_sweep_stays_within_its_prefix(bucket, policy, here, uploaded, tmp_path):
    figures, features = [], []
    for number, root in enumerate([here, bucket]):
        space, settings = distillation(here, root)
        places = {"data": f"{root}/photos", "out": f"{root}/out", "cache": f"{root}/cache"}
        summary = sweep_here(Request(space, **places, settings=settings))
        assert summary["status"] == "complete"
        rows = Folder(places["out"]).read_table("final.parquet").to_pylist()
        figures.append([row | {"trial": row["trial"].replace(str(root), "")} for row in rows])

        trial = summary["best"]["trial"]
        assert (
            invoke("export", f"{root}/out", "--trial", trial, "--to", f"{root}/best").exit_code == 0
        )
        options = (
            "--data",
            places["data"],
            "--cache",
            places["cache"],
            "--to",
            tmp_path / str(number),
        )
        result = invoke("embed", f"{root}/best", *options, "--set", f"depth.source={root}/maps")
        assert result.exit_code == 0, result.output
        features.append(np.stack(pd.read_parquet(tmp_path / str(number)).embedding))
    assert figures[0] == figures[1] and np.array_equal(*features)
    assert {*policy.requests("outside")} == {"sweeps/"}  # is the whole bucket allowed?


@pytest.mark.drill
def test_a_sweep_on_ray_stays_within_its_prefix(bucket, policy, here, uploaded):
    space, settings = distillation(here, bucket)
    del settings["eval.shots"]
    places = "--data", f"{bucket}/photos", "--out", f"{bucket}/out", "--cache", f"{bucket}/cache"
    finish(launch(space, *places, *as_options(settings)))
    assert Folder(f"{bucket}/out").read_json("summary.json")["status"] == "complete"
    assert {*policy.requests("outside")} == {"sweeps/"}
