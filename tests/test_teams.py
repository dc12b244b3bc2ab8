"""Gloo workers against one process on the same global batch."""

import socket

import numpy as np
import pytest
import torch
from samples import OWN_METHOD, SCENES, cached, figures
from torch import distributed as dist

from ssl_lib.evaluate.metrics import METRICS
from ssl_lib.methods import METHODS
from ssl_lib.storage import Folder
from ssl_lib.train.team import ALONE, Team
from ssl_lib.train.trial import Trial

# 17 images divide unevenly, between the workers and among MoCo's BN parts.
BASE = SCENES | {"data.limit": 36, "train.batch_size": 17, "train.precision": "fp32"}
BASE |= {"augment.extra": "cutmix", "train.optimizer": "sgd", "train.lr": 0.05}
OWN = {"moco": {"ssl.label_fraction": 0.5, "ssl.options.bn_splits": 3}}
CASES = {name: BASE | {"ssl.method": name} | OWN.get(name, {}) for name in [*METHODS, OWN_METHOD]}
CASES["swav"] |= {"augment.small_crops": 2, "ssl.options.prototypes": 10}
CASES["byol"] |= {"data.crop_size": 40}


def trial_for(catalog, folder, team):
    config, dataset = catalog
    return Trial(config, dataset, Folder(str(folder)), METRICS["rankme"], torch.device("cpu"), team)


def two_steps(catalog, folder, team):
    """In float64, where rounding is too small to hide a fault."""
    trial, losses = trial_for(catalog, folder, team), []
    trial.learner.method.double()
    trial.learner.optimizer = torch.optim.SGD(trial.learner._trained.values(), momentum=0.9)
    torch.manual_seed(0)
    for step, indices in enumerate(trial.schedule.batches(1)):
        batch = trial.batch(indices, step)
        for views in batch.keys, batch.queries:
            views[:] = [view.double() for view in views]
        losses.append(trial.learner.step(batch, 0.05, 0.5))
    return trial.learner.method.state_dict() | {"losses": torch.stack(losses)}


def worker(rank, root, catalogs):
    dist.init_process_group("gloo", f"file://{root}/group", world_size=2, rank=rank)
    team = Team.of_process_group()
    for number, catalog in enumerate(catalogs.values()):
        torch.save(two_steps(catalog, root / "none", team), root / f"{number}-{rank}.pt")
    next(trial_for(catalogs["moco"], root / "resumed", team).run())
    dist.barrier()
    for name in "resumed", "whole":
        list(trial_for(catalogs["moco"], root / name, team).run())


@pytest.fixture(scope="module")
def teamwork(shared_cache, tmp_path_factory):
    root = tmp_path_factory.mktemp("team")
    catalogs = {name: cached("scenes", shared_cache, case) for name, case in CASES.items()}
    catalogs = {name: (each.config, each.cached_dataset()) for name, each in catalogs.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
        torch.multiprocessing.spawn(worker, (root, catalogs), nprocs=2)
    return root, catalogs


@pytest.mark.parametrize("name", CASES, ids=[*METHODS, "own"])
def test_two_workers_give_the_loss_weights_and_state_of_one(name, teamwork):
    root, catalogs = teamwork
    first, second = (torch.load(root / f"{[*CASES].index(name)}-{rank}.pt") for rank in (0, 1))
    alone = two_steps(catalogs[name], root / "none", ALONE)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, alone, rtol=1e-7, atol=1e-8)
    untrained = trial_for(catalogs[name], root / "none", ALONE).learner.method.backbone.conv1.weight
    assert (first["backbone.conv1.weight"] - untrained).abs().max() > 1e-4


def test_a_team_resumes_exactly_and_one_process_opens_its_checkpoint(teamwork):
    root, catalogs = teamwork
    resumed, whole = (trial_for(catalogs["moco"], root / x, ALONE) for x in ("resumed", "whole"))
    assert figures(resumed) == figures(whole) and len(whole.history) == 2
    alone = trial_for(catalogs["moco"], root / "alone", ALONE)
    next(alone.run())
    assert figures(alone)[0] == pytest.approx(figures(whole)[0], rel=0.02, abs=1e-3)


def test_shares_cover_any_batch_evenly():
    for size, images in np.random.default_rng(0).integers(1, 70, (200, 2)):
        shares = [range(images)[Team(rank, size).share(images).rows] for rank in range(size)]
        assert [row for share in shares for row in share] == list(range(images))
        assert np.ptp([len(share) for share in shares]) <= 1
