"""Lost processes, full disks and damaged files each end in recovery or in a clear error."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import StorageError
from ssl_lib.io import checkpoint
from ssl_lib.io.addresses import storage_errors
from ssl_lib.io.storage import Folder
from sweep.cluster.retries import KEEPS_DYING, OUT_OF_MEMORY
from sweep.search.worker import TrialUpdate
from tests.support.samples import (
    ROOT,
    SCENES,
    TINY,
    as_options,
    cached,
    figures,
    finish,
    launch,
    trial_lines,
    trial_of,
    write,
)
from tests.support.searches import DROPOUT, advance, run_all, search_of

SMALL = TINY | SCENES | {"data.source": "scenes", "data.limit": 32, "eval.finalists": 0}


def test_any_changed_byte_of_a_checkpoint_is_noticed(tmp_path):
    folder, tensors = Folder(str(tmp_path)), {"w": torch.rand(3, 4), "n": torch.tensor(3)}
    checkpoint.save(folder, "good", tensors, {"history": [0.25]})
    whole, noticed = folder.read("good"), 0
    for place in range(len(whole)):
        changed = bytearray(whole)
        changed[place] ^= 1
        (tmp_path / "bad").write_bytes(changed)
        try:
            loaded, metadata = checkpoint.load(folder, "bad")
        except checkpoint.Damaged:
            noticed += 1
        else:  # a byte that means nothing here
            torch.testing.assert_close(loaded, tensors, rtol=0, atol=0)
            assert metadata == {"format": 1, "history": [0.25]}
    assert noticed > 0.9 * len(whole)


def test_a_damaged_checkpoint_is_made_again(shared_cache, tmp_path):
    def after_damage(name):
        with (tmp_path / f"hurt/{name}.safetensors").open("r+b") as file:
            file.seek(-5000, os.SEEK_END)
            file.write(b"\x01" * 8)
        return trial_of("scenes", shared_cache, tmp_path / "hurt", SMALL)

    next(trial_of("scenes", shared_cache, tmp_path / "hurt", SMALL).run())
    best = checkpoint.load(Folder(str(tmp_path / "hurt")), "best.safetensors")[0]
    hurt = after_damage("best")
    assert hurt.epoch == 1
    torch.testing.assert_close(checkpoint.load(hurt.folder, "best.safetensors")[0], best)

    hurt, whole = after_damage("last"), trial_of("scenes", shared_cache, tmp_path / "whole", SMALL)
    assert "last.safetensors is not a whole checkpoint" in hurt.restart_reason
    assert list(hurt.run()) == list(whole.run()) and figures(hurt) == figures(whole)


def test_a_cut_array_is_unpacked_again(photos, cache, tmp_path):
    images = cached(photos, cache).cached_dataset().train
    before = np.array(images.load().pixels[RGB])
    (array,) = tmp_path.glob("cache/v1/arrays/*.npy")
    for size in array.stat().st_size // 2, 20, 0:
        os.truncate(array, size)
        assert np.array_equal(images.load().pixels[RGB], before)


def test_a_lost_trial_goes_first_until_it_dies_thrice_in_one_place(tmp_path):
    search = search_of(tmp_path, DROPOUT, {"run_cap": 2})
    record = search.start_next()
    for epoch, cause in [(0, "its node has died")] * 5 + [(0, ""), (0, ""), (1, ""), (1, "")]:
        search.report(record, TrialUpdate(1, epoch, [{"epoch": 1, "knn_top1": 0.5}] * epoch))
        search.lost(record, f"The actor died because {cause}.")
        assert search.start_next() is record
    search.lost(record, "No such interface")
    search.lost(other := search.start_next(), "killed due to the node running low on memory")
    assert record.reason.startswith(KEEPS_DYING) and other.reason.startswith(OUT_OF_MEMORY)
    assert (search.out / "trials/0000").read("error.txt") == b"No such interface"
    again = search_of(tmp_path, DROPOUT, {"run_cap": 2})
    assert again.start_next().trial == "0000" and again.start_next() is None


def fail(search, reason):
    record = search.start_next()
    search.report(record, TrialUpdate(outcome="failed", reason=reason.format(record.trial)))


def test_the_search_stops_when_trial_after_trial_fails_alike(tmp_path):
    search = search_of(tmp_path, DROPOUT, {"run_cap": 40})
    for reason in ["KeyError: 'a'"] * 4 + ["No room for {} bytes"] * 5:
        fail(search, reason)
    assert search.start_next() is None
    with pytest.raises(ChildProcessError, match=r"0004, 0005, 0006, 0007, 0008 failed alike.*room"):
        search.check()

    # The same command gets past them, and once a trial has worked it takes ten.
    search = search_of(tmp_path, DROPOUT, {"run_cap": 40})
    for _ in range(9):
        fail(search, "No room")
    search.report(search.start_next(), TrialUpdate(outcome="completed"))
    for _ in range(10):
        fail(search, "No room")
    assert search.start_next() is None and len(search.records) == 20


def test_a_trial_that_gets_further_shows_that_the_fault_is_not_everywhere(tmp_path):
    healthy = (search := search_of(tmp_path, DROPOUT, {"run_cap": 7})).start_next()
    for _ in range(5):
        fail(search, "No room")
    assert search.start_next() is None
    advance(search, healthy, 1, 0.5)
    assert search.start_next().trial == "0006"
    search.check()


def test_a_fault_of_the_storage_ends_the_search_and_no_trial(tmp_path):
    search = search_of(tmp_path, DROPOUT, {"run_cap": 3})
    search.report(
        search.start_next(), TrialUpdate(outcome="interrupted", reason="The disk is full.")
    )
    assert search.start_next() is None and isinstance(search.fault, StorageError)
    records = run_all(search_of(tmp_path, DROPOUT, {"run_cap": 3}), lambda params: 0.5)
    assert [record.status for record in records] == ["completed"] * 3


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk_is_named():
    with pytest.raises(StorageError, match="disk is full"), storage_errors("x"):
        open("/dev/full", "wb", buffering=0).write(b"x")  # noqa: SIM115


FRAIL = b"""
import os, pathlib, signal, sys, time, torch
from ssl_lib.methods.byol import Byol

class Frail(Byol):
    class Options(Byol.Options):
        fate: str = "none"

    def after_step(self, progress):
        super().after_step(progress)
        fate, log = self.options.fate, pathlib.Path(__file__).with_name(self.options.fate)
        if torch.distributed.is_initialized() and torch.distributed.get_rank() == 0:
            return
        if progress >= 0.5 and fate != "none" and not (fate == "once" and log.exists()):
            with log.open("a") as file:
                file.write("x")
            if fate == "memory":
                torch.empty(2**60)
            if fate == "hang":
                time.sleep(3)  # a heartbeat says that it has begun to train
                sum(range(10**18))  # which never lets go of the GIL
            if fate == "exit":
                sys.exit(0)
            if fate == "bytes":
                raise ValueError(os.fsdecode(b"caf\\xe9.png"))
            os.kill(os.getpid(), signal.SIGKILL)
"""


def frail(tmp_path, space):
    """Returns the arguments that run a method which meets the fate that it is given."""
    settings = SMALL | {"ssl.method": f"{write(tmp_path / 'frail.py', FRAIL)}:Frail"}
    arguments = [write(tmp_path / "space.yaml", space), "--cache", tmp_path / "cache"]
    return [*arguments, "--out", tmp_path / "out", *as_options(settings)]


@pytest.mark.slow
def test_a_sweep_mends_a_shard_and_meets_each_death_as_it_should(tmp_path, cache):
    cached("scenes", cache, SMALL)
    (shard,) = tmp_path.glob("cache/v1/images/*/*.parquet")
    with shard.open("r+b") as file:
        file.seek(shard.stat().st_size // 2)
        file.write(b"damage")
    fates = ["hang", "none", "memory", "exit", "bytes", "always", "once"]
    space = {"method": "grid", "parameters": {"ssl.options.fate": {"values": fates}}}
    space = json.dumps(space | {"config": {"train.timeout_minutes": 0.3}}).encode()
    output = finish(launch(*frail(tmp_path, space)))

    results = pd.read_parquet(tmp_path / "out/results.parquet").set_index("ssl.options.fate")
    assert list(results.index[results.status == "completed"]) == ["none", "once"], output
    assert results.loss["once"] == results.loss["none"] and "is damaged" in output
    for fate, reason, attempts in [
        ("hang", "no progress for 0.3 min (train.timeout_minutes)", 1),
        ("memory", "allocate memory", 1),
        ("exit", "sys.exit(0)", 1),
        ("bytes", r"ValueError: caf\udce9.png", 1),
        ("always", KEEPS_DYING, 3),
    ]:
        assert results.status[fate] == "failed" and reason in results.reason[fate], output
        assert len((tmp_path / fate).read_text()) == attempts
    assert re.search(
        r'frail.py", line \d+ in after_step', (tmp_path / "out/trials/0000/error.txt").read_text()
    )


@pytest.mark.drill
def test_asha_stops_a_trial_on_two_workers_and_a_lost_worker_does_not(tmp_path):
    space = b"""
    method: grid
    metric: {name: loss}
    early_terminate: {type: hyperband, min_iter: 1}
    parameters: {train.lr: {values: [1, 1e-9]}}
    config: {ssl.options.fate: once, eval: {seeds: 1, probe_epochs: 1}}
    resources: {workers_per_trial: 2, cpus_per_trial: 2, max_concurrent: 1}
    """
    arguments = frail(tmp_path, space)
    output = finish(launch(*arguments, "--set", "eval.finalists=1"))

    out = tmp_path / "out"
    assert list(pd.read_parquet(out / "results.parquet").status) == ["completed", "pruned"], output
    assert re.search(r"0000 +interrupted.*\nTrial 0000 +resumed", trial_lines(output)), output
    assert re.search(r"0000 +epoch 1: .*paused(?s:.*)0000 +promoted", output), output
    records = [json.loads(path.read_text()) for path in out.glob("*/*/trial.json")]
    assert [record["ran_on"]["workers"] for record in records] == ["2"] * 3
    assert set(pd.read_parquet(out / "final.parquet").seed.dropna()) == {1}  # references have none


ON_A_SMALL_DISK = """
mount -t tmpfs -o size=1g none "$OUT" || exit
# It shrinks once the sweep has begun, which would otherwise be refused.
timeout 200 sh -c 'until [ -e "$OUT/space.yaml" ]; do sleep 0.1; done' &&
    mount -o remount,size=1m "$OUT" &
"$@"; echo "status $?"; ls -A "$OUT"/trials/*
mount -o remount,size=1g "$OUT" && "$@" && cat "$OUT/results.csv"
"""


@pytest.mark.drill
def test_a_full_disk_stops_the_sweep_which_carries_on_once_there_is_room(tmp_path):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("no permission to mount a small disk")
    (out := tmp_path / "out").mkdir()
    space = write(tmp_path / "space.yaml", b"parameters: {train.lr: {values: [0.1, 0.2]}}")
    command = [sys.executable, ROOT / "sweep/run.py", space, "--cache", tmp_path / "cache"]
    command += ["--out", out, *as_options(SMALL | {"train.epochs": 1})]
    output = subprocess.run(
        ["unshare", "-m", "sh", "-c", ON_A_SMALL_DISK, "sh", *command],
        env=os.environ | {"OUT": str(out)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
    assert re.search(r"Error: The disk is full.*carries on.\nstatus 1\n", output), output
    assert "Traceback" not in output and "partial" not in output and "failed" not in output
    assert len(re.findall(r'^"?000\d"?,"?completed', output, re.M)) == 2, output
