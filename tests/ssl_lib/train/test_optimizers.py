"""One suite for every optimiser; then warm-up, clipping, parameter groups and a method's hooks."""

import math

import pytest
import torch
from lightly.utils.lars import LARS
from torch import nn

from ssl_lib.config.settings import Train
from ssl_lib.errors import InputError
from ssl_lib.registry import OPTIMIZERS
from ssl_lib.train.graphs.cuda_graph import refusing_waits
from ssl_lib.train.optimizer_state import OptimizerState
from ssl_lib.train.parameter_groups import parameter_groups
from ssl_lib.train.schedule import Schedule
from tests.support.samples import SCENES, figures, inputs_of, trial_of

CPU = torch.device("cpu")


@pytest.fixture(params=OPTIMIZERS)
def name(request):
    return request.param


def network(device=CPU):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6), nn.Linear(6, 2)).to(device)


def backward(model, seed, scale=1.0):
    model.zero_grad()
    inputs = torch.randn(8, 4, generator=torch.Generator().manual_seed(seed))
    loss = scale * model(inputs.to(model[0].weight.device)).square().mean()
    loss.backward()
    return loss.detach()


def stepped(state, model, steps, lr=0.1):
    for seed in steps:
        backward(model, seed)
        state.step(lr, progress=0.5)
    return model.state_dict()


def test_it_lowers_the_loss(name, device):
    model = network(device)
    state, before = OptimizerState(model, Train(optimizer=name), device, "fp32"), backward(model, 0)
    stepped(state, model, [0] * 10, lr=0.02)
    assert backward(model, 0) < 0.9 * before


def test_a_checkpoint_holds_all_of_its_state(name):
    whole, resumed = network(), network()
    states = [OptimizerState(x, Train(optimizer=name), CPU, "fp32") for x in (whole, resumed)]
    stepped(states[0], whole, range(3))
    states[1].restore(states[0].tensors(), {})
    results = [stepped(*each, range(3, 6)) for each in zip(states, (whole, resumed), strict=True)]
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_it_decays_the_parameters_that_it_says(name):
    models = {decay: network() for decay in (0, 0.5)}
    for decay, model in models.items():
        state = OptimizerState(model, Train(optimizer=name, weight_decay=decay), CPU, "fp32")
        for parameter in model.parameters():
            parameter.grad = -0.01 * parameter.detach()
        state.step(0.1, 0)
    changed = {
        k for k, v in models[0].state_dict().items() if not v.equal(models[0.5].state_dict()[k])
    }
    vectors = {"0.bias", "1.weight", "2.bias"} if OPTIMIZERS[name].decays_every_parameter else set()
    assert changed == {"0.weight", "2.weight"} | vectors


def test_every_group_follows_the_schedule_with_its_own_scale_and_decay(name):
    model = network()
    groups = [
        {"params": model[0].parameters(), "lr_scale": 0.5, "weight_decay": lambda done: done},
        {"params": model[2].weight, "lr_scale": lambda done: float(done > 0.3)},
    ]
    state = OptimizerState(model, Train(optimizer=name, weight_decay=0.01), CPU, "fp32", groups)
    watched = model[0].weight, model[1].weight, model[2].weight

    def values(lr, progress):
        backward(model, 0)
        state.step(lr, progress)
        of = {id(x): group for group in state.optimizer.param_groups for x in group["params"]}
        return [of[id(x)]["lr"] for x in watched], of[id(watched[0])]["weight_decay"]

    assert values(0.2, 0.25) == ([0.1, 0.2, 0], 0.25)
    assert torch.equal(model[2].weight, network()[2].weight)
    assert values(0.1, 0.5) == ([0.05, 0.1, 0.1], 0.5)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_trial_resumes_exactly_with_warm_up_and_clipping(name, precision, shared_cache, tmp_path):
    settings = SCENES | {"train.optimizer": name, "train.lr": 0.01, "train.precision": precision}
    settings |= {"train.warmup": 0.4, "train.clip_grad": 0.5, "data.limit": 32}
    whole = trial_of("scenes", shared_cache, tmp_path / "whole", settings)
    list(whole.run())
    next(trial_of("scenes", shared_cache, tmp_path / "parts", settings).run())
    resumed = trial_of("scenes", shared_cache, tmp_path / "parts", settings)
    assert list(resumed.run()) == [2] and figures(resumed) == figures(whole)


@pytest.mark.gpu
def test_a_graphed_step_with_clipping_never_waits(name, shared_cache, tmp_path):
    settings = {"train.optimizer": name, "train.clip_grad": 0.5, "train.gpu_step": "graphed"}
    settings |= SCENES | {"train.precision": "fp32", "train.lr": 0.01}
    trial = trial_of("scenes", shared_cache, tmp_path, settings, "cuda")
    inputs = inputs_of(trial, range(8))
    trial.trainer.step(inputs, 0.01, 0)
    with refusing_waits():
        loss = trial.trainer.step(inputs, 0.01, 0.5)
    assert loss.isfinite() and trial.trainer.gpu_step == "graphed"


def grouped_as_usual(model):
    return [
        {"params": [each for each in model.parameters() if each.ndim > 1], "weight_decay": 0.1},
        {"params": [each for each in model.parameters() if each.ndim == 1], "weight_decay": 0},
    ]


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("sgd", lambda model: torch.optim.SGD(model.parameters(), 0.1, 0.8, weight_decay=0.1)),
        ("adam", lambda model: torch.optim.Adam(model.parameters(), 0.1, weight_decay=0.1)),
        ("adamw", lambda model: torch.optim.AdamW(grouped_as_usual(model), 0.1)),
        ("lars", lambda model: LARS(grouped_as_usual(model), 0.1, 0.8, trust_coefficient=0.02)),
    ],
)
def test_it_takes_the_steps_of_torch_or_lightly(name, reference):
    ours, theirs = network(), network()
    train = Train(optimizer=name, weight_decay=0.1, momentum=0.8, trust_coefficient=0.02)
    optimizer = reference(theirs)
    for seed in range(5):
        backward(theirs, seed)
        optimizer.step()
    result = stepped(OptimizerState(ours, train, CPU, "fp32"), ours, range(5))
    torch.testing.assert_close(result, theirs.state_dict())


def test_lars_adapts_without_weight_decay_too():
    model = nn.Linear(2, 1, bias=False)
    model.weight.data, model.weight.grad = torch.tensor([[3.0, 4]]), torch.tensor([[0, 100.0]])
    OptimizerState(model, Train(optimizer="lars", weight_decay=0), CPU, "fp32").step(1, 0)
    assert model.weight.tolist() == [pytest.approx([3, 4 - 0.001 * 5])]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_clipping_bounds_the_true_gradients_global_norm(precision):
    model, train = network(), Train(clip_grad=0.25, momentum=0.5, weight_decay=0)
    state = OptimizerState(model, train, CPU, precision)
    backward(model, 0, scale=state.scaler.scale(torch.tensor(10.0)))
    state.step(1, 0)
    moved = [
        (x - y).norm() for x, y in zip(model.parameters(), network().parameters(), strict=True)
    ]
    assert torch.stack(moved).norm().item() == pytest.approx(0.25, rel=1e-4)


def test_warm_up_is_linear_and_the_cosine_takes_the_remaining_steps():
    schedule = Schedule(Train(epochs=10, lr=1, warmup=0.4), images=256)
    cosine = [(1 + math.cos(math.pi * step / 6)) / 2 for step in range(6)]
    assert [*map(schedule.lr, range(10))] == pytest.approx([0.25, 0.5, 0.75, 1, *cosine])
    steps = Schedule(Train(epochs=10, lr=1, warmup=0.2, schedule="step"), images=256)
    assert [*map(steps.lr, range(10))] == pytest.approx([0.5, *[1] * 5, 0.1, 0.1, 0.01, 0.01])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (lambda model: [{"params": model.parameters(), "lr": 1}], "but one has params, lr"),
        (lambda model: [{"params": model[0].weight}] * 2, "in two groups"),
        (lambda model: [{"params": network().parameters()}], "not one of the method's own"),
    ],
)
def test_wrong_groups_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        parameter_groups(model := network(), groups(model), Train())
