"""What a sweep is said to need on each disk, against what it writes, and what is refused."""

import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml

from ssl_lib.errors import InputError
from sweep.caches.node_disks import disks_to_come, worker_volumes
from sweep.planning.checks import check_plan
from sweep.planning.disk import copies_for_streaming, exact_sizes, out_bytes
from sweep.planning.node_needs import NodeDisk, NodeNeeds
from sweep.planning.plan import make_plan
from sweep.planning.request import Request
from tests.support.downloads import write_timm
from tests.support.samples import (
    ROOT,
    SCENES,
    TINY,
    as_options,
    finish,
    invoke,
    launch,
    sweep_here,
    write,
)

SMALL = TINY | SCENES | {"data.source": "scenes", "train.epochs": 1, "method": "grid"}
SPACE = b"parameters: {train.lr: {values: [0.1, 0.2]}}"
# Its views take 1.5 TB once they are unpacked.
HUGE = {"views.count": 1000, "data.image_size": 2048, "data.limit": 24}


def request_in(root, settings, space=SPACE):
    return Request(write(root / "space.yaml", space), None, root / "out", root / "cache", settings)


def costed(request):
    plan = make_plan(request, request.load_space())
    return plan, check_plan(plan, "run")


def dry_run(root, settings, space):
    folders = "--cache", root / "cache", "--out", root / "out"
    path = write(root / "space.yaml", space)
    result = invoke("run", path, "--dry-run", *as_options(settings), *folders)
    return result.exit_code, " ".join(result.output.split())


@pytest.mark.slow
def test_the_estimates_are_what_a_sweep_writes_and_streaming_writes_no_array(tmp_path):
    settings = SMALL | {"eval.seeds": 1, "eval.probe": "sgd", "eval.probe_epochs": 2}
    settings |= {"eval.corruptions": "contrast", "eval.severities": 1, "eval.shots": 1}
    settings |= {"references": [str(write_timm(tmp_path / "reference"))]}
    plan, cost = costed(request := request_in(tmp_path / "resident", settings))
    expected = out_bytes(plan, cost, exact_sizes)
    sweep_here(request)

    arrays = {x.name: x.stat().st_size for x in tmp_path.glob("resident/cache/v1/arrays/*.npy")}
    for name, size in cost.on_a_node.arrays.items():
        assert size - 256 <= arrays.pop(name) <= size
    assert len(arrays) == 3  # the untrained network's features, and the report's four photos
    sizes = [x.stat().st_size for x in tmp_path.glob("resident/out/*/*/[bl]*st.safetensors")]
    assert len(sizes) == 5 and expected == pytest.approx(sum(sizes) + max(sizes), rel=0.15)
    plan, cost = costed(request)
    assert out_bytes(plan, cost) == 0 == cost.on_a_node.lacking(NodeDisk.here(plan.data.cache))

    sweep_here(request_in(tmp_path / "streamed", settings | {"data.max_unpacked_gb": 0}))
    assert not list(tmp_path.glob("streamed/cache/v1/arrays/*.npy"))
    finals = (pd.read_parquet(tmp_path / x / "out/final.parquet") for x in ("resident", "streamed"))
    pd.testing.assert_frame_equal(*finals, check_exact=True)


def test_too_many_checkpoints_are_refused_unless_most_will_be_pruned(tmp_path):
    space = b"parameters: {train.lr: {min: 0.1, max: 0.2}}"
    settings = {"data.source": "scenes", "data.limit": 48, "ssl.method": "simsiam"}
    settings |= {"ssl.options.hidden_dim": 8, "ssl.options.output_dim": 8}
    settings |= {"method": "random", "run_cap": int(shutil.disk_usage(tmp_path).free / 100e6)}
    status, output = dry_run(tmp_path, settings, space)
    assert status == 2 and "--out: the trials' checkpoints need about" in output, output
    needed = float(re.search(r"need about ([\d,.]+) GB", output)[1].replace(",", ""))
    # ResNet-18's floats, three times: the best weights, the last ones and their momentum.
    assert needed * 1e9 / settings["run_cap"] == pytest.approx(3 * 4 * 11.18e6, rel=0.02)
    status, output = dry_run(tmp_path, settings | {"early_terminate.min_iter": 10}, space)
    assert status == 0, output
    status, output = dry_run(tmp_path, settings | {"max_hours": 1}, space)
    assert status == 0 and "at least 0." in output, output


def test_only_what_will_be_written_is_asked_for(tmp_path):
    settings = SMALL | {"data.limit": 16, "eval.finalists": 0}
    sweep_here(request_in(tmp_path, settings))
    assert out_bytes(*costed(request_in(tmp_path, settings))) == 0
    assert out_bytes(*costed(request_in(tmp_path, settings | {"train.epochs": 2}))) > 0
    assert NodeNeeds({"train": 500, "selection": 5}, 0, cap=100).on(NodeDisk(80)) == 5

    shutil.rmtree(tmp_path / "cache/v1/arrays")
    plan, cost = costed(request_in(tmp_path, settings | {"data.max_unpacked_gb": 0}))
    assert NodeNeeds.of(plan, "cache").on(NodeDisk(0)) == 0
    assert copies_for_streaming(plan, cost.on_a_node, NodeDisk(0)) == 0
    for shard in (shards := [*tmp_path.glob("cache/v1/images/*/*.parquet")]):
        pq.write_table(pq.read_table(shard).replace_schema_metadata(), shard)  # as the release's
    size = sum(shard.stat().st_size for shard in shards)
    assert copies_for_streaming(plan, cost.on_a_node, NodeDisk(0)) == size > 0


def test_arrays_that_do_not_fit_are_refused_unless_they_may_stream(tmp_path, capsys):
    """The shards take three quarters of the free disk, and the arrays about as much again."""
    views = 0.75 * shutil.disk_usage(tmp_path).free / (0.6 * 5 * 2048**2)
    images = max(24, int(views / 500))
    settings = SMALL | {"views.mode": "cached", "views.count": int(views / images)}
    settings |= {"data.image_size": 2048, "data.limit": images, "eval.protocol": "paper"}
    with pytest.raises(InputError, match=r"GB free.*With --set data\.max_unpacked_gb=N"):
        costed(request_in(tmp_path, settings))
    with pytest.raises(InputError, match=r"With a lower data\.max_unpacked_gb"):
        costed(request_in(tmp_path, settings | {"data.max_unpacked_gb": 10**6}))
    costed(request_in(tmp_path, settings | {"data.max_unpacked_gb": 0.001}))
    assert "max_unpacked_gb leaves 0.001 GB" in " ".join(capsys.readouterr().out.split())


def test_a_worker_that_is_yet_to_start_has_its_volume_less_the_system(tmp_path, monkeypatch):
    launched = yaml.safe_load((ROOT / "cluster.yaml").read_bytes())
    volumes = [{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 7000}}]
    launched["available_node_types"]["gpu"]["node_config"]["BlockDeviceMappings"] = volumes
    write(tmp_path / "ray_bootstrap_config.yaml", yaml.safe_dump(launched).encode())
    monkeypatch.setenv("HOME", str(tmp_path))
    ((name, disk),) = disks_to_come().items()
    assert "`gpu` node, with a VolumeSize of 7000 GiB" in name
    assert disk.free == 7000 * 2**30 - 80e9


@pytest.mark.drill
def test_a_node_without_room_for_a_buckets_arrays_is_refused_before_caching(bucket, tmp_path):
    folders = "--cache", f"{bucket}/cache", "--out", tmp_path / "out"
    output = finish(launch("view_range", "--demo", *as_options(HUGE), *folders), status=2)
    refusal = r"each node unpacks it. That needs about 1,5\d\d.\d GB, and the node .* GB free"
    assert re.search(refusal, output) and "data.max_unpacked_gb" in output, output
    assert "computed" not in output


@pytest.mark.parametrize("name", ["view_range", "view_count", "depth_and_views"])
def test_the_spaces_with_cached_views_fit_the_shipped_workers(name, tmp_path):
    """On Imagenette, beside 80 GB for the system's image and the packages."""
    settings = {"data.source": "scenes", "depth.source": "scenes", "data.limit": 20}
    request = Request(name, None, tmp_path / "out", tmp_path / "cache", settings)
    plan = make_plan(request, request.load_space())
    for_imagenette = 9469 / len(plan.data.catalog.split()[0].train)
    needed = NodeNeeds.of(plan, "run").on(NodeDisk(0)) * for_imagenette
    ((_, size),) = worker_volumes(yaml.safe_load((ROOT / "cluster.yaml").read_bytes()))
    assert 30e9 < needed < size * 2**30 - 80e9
