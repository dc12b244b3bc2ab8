import copy

import pytest
import torch
from lightly.loss import NegativeCosineSimilarity
from lightly.models.modules import BYOLPredictionHead, BYOLProjectionHead
from lightly.models.utils import update_momentum
from torch import nn

from ssl_lib import make_config
from ssl_lib.backbones import make_backbone
from ssl_lib.config.settings import ByolOptions
from ssl_lib.methods.byol import Byol
from ssl_lib.train.learner import Learner


def test_steps_match_a_byol_built_from_lightly():
    settings = {
        "ssl.options.hidden_dim": 64,
        "ssl.options.momentum": 0.9,
        "train.precision": "fp32",
    }
    learner = Learner(make_config(settings), torch.device("cpu"))
    ours = learner.method.double()
    for velocity in learner.optimizer.state.values():
        velocity["momentum_buffer"] = velocity["momentum_buffer"].double()

    projector, predictor = BYOLProjectionHead(512, 64, 256), BYOLPredictionHead(256, 64, 256)
    projector.layers.load_state_dict(ours.projector.state_dict())
    predictor.double().layers.load_state_dict(ours.predictor.state_dict())
    online = nn.Sequential(copy.deepcopy(ours.backbone), projector.double())
    target, criterion = copy.deepcopy(online).requires_grad_(False), NegativeCosineSimilarity()
    theirs = [*online.parameters(), *predictor.parameters()]
    optimizer = torch.optim.SGD(theirs, 0.01, momentum=0.9, weight_decay=5e-4)

    torch.manual_seed(0)
    for _ in range(3):
        a, b = torch.randn(2, 16, 3, 32, 32, dtype=torch.float64)
        loss = criterion(predictor(online(a)), target(b)) + criterion(
            predictor(online(b)), target(a)
        )
        optimizer.zero_grad()
        (loss / 2).backward()
        optimizer.step()
        update_momentum(online, target, 0.9)
        assert float(learner.step([a, b], 0.01, 0)) == pytest.approx(loss.item() / 2, abs=1e-5)

    for mine, other in ((ours.online, online), (ours.predictor, predictor), (ours.target, target)):
        for got, expected in zip(mine.parameters(), other.parameters(), strict=True):
            torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("progress", "tau"), [(0, 0.5), (0.5, 0.75), (1, 1)])
def test_momentum_rises_on_a_cosine(progress, tau):
    byol = Byol(nn.Linear(1, 1), 1, ByolOptions(hidden_dim=2, momentum=0.5, final_momentum=1))
    nn.init.zeros_(byol.backbone.weight)
    nn.init.ones_(byol.target[0].weight)
    byol.after_step(progress)
    assert byol.target[0].weight.item() == pytest.approx(tau)


def test_a_seed_gives_the_same_encoder_with_depth_at_zero_as_without_depth():
    encoders = []
    for depth_channel in (False, True):
        torch.manual_seed(0)
        encoders.append(make_backbone("resnet18", depth_channel, 32)[0].eval())
    rgb = torch.rand(2, 3, 32, 32)
    rgbd = torch.cat([rgb, torch.zeros(2, 1, 32, 32)], dim=1)
    torch.testing.assert_close(encoders[0](rgb), encoders[1](rgbd), atol=1e-4, rtol=0)
