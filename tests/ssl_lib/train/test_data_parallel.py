"""Gloo workers against one process on the same global batch."""

import socket
from contextlib import nullcontext
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from torch import distributed as dist
from torch import nn

from ssl_lib.errors import WorkerLost
from ssl_lib.io.storage import Folder
from ssl_lib.registry import METHODS, METRICS
from ssl_lib.train import trainer
from ssl_lib.train.distributed import SINGLE_PROCESS, DistributedContext, detecting_lost_workers
from ssl_lib.train.trial import Trial
from tests.support.samples import OWN_METHOD, SCENES, SHRUNK, cached, figures
from tests.support.simulated_gpu import simulated_gpu

# 17 images divide unevenly, between the workers and among MoCo's BN parts.
BASE = SCENES | {"data.limit": 36, "train.batch_size": 17, "train.precision": "fp32"}
BASE |= {"augment.extra": "cutmix", "train.optimizer": "sgd", "train.lr": 0.05}
OWN = {"moco": {"ssl.label_fraction": 0.5, "ssl.options.bn_splits": 3}} | SHRUNK
CASES = {name: BASE | {"ssl.method": name} | OWN.get(name, {}) for name in [*METHODS, OWN_METHOD]}
CASES["swav"] |= {"augment.small_crops": 2, "ssl.options.prototypes": 10}
CASES["byol"] |= {"data.crop_size": 40}


def trial_for(catalog, folder, distributed, device="cpu"):
    config, dataset = catalog
    return Trial(
        config, dataset, Folder(str(folder)), METRICS["rankme"], torch.device(device), distributed
    )


def two_steps(catalog, folder, distributed, device="cpu"):
    """In float64, where rounding is too small to hide a fault."""

    def in_float64(*arguments, make_method=trainer.make_method):
        return make_method(*arguments).double()

    def make_batch(inputs):
        batch = trial.loader.batch(inputs)
        for views in batch.keys, batch.queries:
            views[:] = [view.double() for view in views]
        return batch

    with patch.multiple(trainer, make_method=in_float64, embedding_width=Mock()):
        trial = trial_for(catalog, folder, distributed, device)
    trial.trainer.make_batch = make_batch
    groups = [{"params": each["params"]} for each in trial.trainer.state.optimizer.param_groups]
    trial.trainer.state.optimizer = torch.optim.SGD(groups, momentum=0.9)
    torch.manual_seed(0)
    steps = trial.loader.load(trial.schedule.batches(1), 0)
    losses = torch.stack([trial.trainer.step(inputs, 0.05, 0.5) for inputs in steps])
    return {k: v.cpu() for k, v in (trial.trainer.method.state_dict() | {"losses": losses}).items()}


def join(rank, root):
    dist.init_process_group("gloo", f"file://{root}/group", world_size=2, rank=rank)
    return DistributedContext.of_process_group()


def worker(rank, root, catalogs):
    distributed = join(rank, root)
    for number, catalog in enumerate(catalogs.values()):
        torch.save(two_steps(catalog, root / "none", distributed), root / f"{number}-{rank}.pt")
    next(trial_for(catalogs["moco"], root / "resumed", distributed).run())
    dist.barrier()
    for name in "resumed", "whole":
        list(trial_for(catalogs["moco"], root / name, distributed).run())


def gpu_worker(rank, root, catalogs):
    distributed, forward, synced = join(rank, root), nn.SyncBatchNorm.forward, []
    nn.SyncBatchNorm.forward = lambda *arguments: synced.append(name) or forward(*arguments)
    for name, catalog in catalogs.items():
        with nullcontext() if torch.cuda.is_available() else simulated_gpu():
            state = two_steps(catalog, root / "none", distributed, "cuda")
        torch.save((state, synced.count(name)), root / f"{name}-{rank}.pt")


def spawn(worker, names, cache, root):
    catalogs = {name: cached("scenes", cache, CASES[name]) for name in names}
    catalogs = {name: (each.config, each.cached_dataset()) for name, each in catalogs.items()}
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
        torch.multiprocessing.spawn(worker, (root, catalogs), nprocs=2)
    return catalogs


@pytest.fixture(scope="module")
def two_workers(shared_cache, tmp_path_factory):
    root = tmp_path_factory.mktemp("workers")
    return root, spawn(worker, CASES, shared_cache, root)


@pytest.mark.parametrize("name", CASES, ids=[*METHODS, "own"])
def test_two_workers_give_the_loss_weights_and_state_of_one(name, two_workers):
    root, catalogs = two_workers
    first, second = (torch.load(root / f"{[*CASES].index(name)}-{rank}.pt") for rank in (0, 1))
    alone = two_steps(catalogs[name], root / "none", SINGLE_PROCESS)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, alone, rtol=1e-7, atol=1e-8)
    untrained = trial_for(catalogs[name], root / "none", SINGLE_PROCESS).trainer.method.backbone
    stem = f"{untrained.stem}.weight"
    assert (first[f"backbone.{stem}"] - untrained.get_parameter(stem)).abs().max() > 1e-4


@pytest.mark.gpu
def test_on_gpus_torchs_sync_batch_norm_serves_all_but_mocos_split_batches(shared_cache, tmp_path):
    """The two workers share one GPU, which gloo allows and NCCL does not."""
    catalogs = spawn(gpu_worker, ["simsiam", "moco"], shared_cache, tmp_path)
    for name, calls in ("simsiam", 13 * 4 * 2), ("moco", 0):  # layers × passes × steps
        alone = two_steps(catalogs[name], tmp_path / "none", SINGLE_PROCESS, "cuda")
        for rank in 0, 1:
            state, synced = torch.load(tmp_path / f"{name}-{rank}.pt")
            torch.testing.assert_close(state, alone, rtol=1e-5, atol=1e-6)
            assert synced == calls


def test_two_workers_resume_exactly_and_one_process_opens_their_checkpoint(two_workers):
    root, catalogs = two_workers
    resumed, whole = (
        trial_for(catalogs["moco"], root / x, SINGLE_PROCESS) for x in ("resumed", "whole")
    )
    assert figures(resumed) == figures(whole) and len(whole.history) == 2
    alone = trial_for(catalogs["moco"], root / "alone", SINGLE_PROCESS)
    next(alone.run())
    assert figures(alone)[0] == pytest.approx(figures(whole)[0], rel=0.02, abs=1e-3)


def test_only_an_error_in_an_exchange_counts_as_a_lost_worker():
    with pytest.raises(RuntimeError, match="must match"), detecting_lost_workers():
        torch.ones(2) + torch.ones(3)
    peer_has_died = Mock(**{"allreduce.side_effect": RuntimeError("Connection closed by peer")})
    with pytest.raises(WorkerLost, match="closed by peer"), detecting_lost_workers():
        dist.all_reduce(torch.ones(1), group=peer_has_died)


def test_shares_cover_any_batch_evenly():
    for size, images in np.random.default_rng(0).integers(1, 70, (200, 2)):
        shares = [
            range(images)[DistributedContext(rank, size).shard(images).rows] for rank in range(size)
        ]
        assert [row for shard in shares for row in shard] == list(range(images))
        assert np.ptp([len(shard) for shard in shares]) <= 1
