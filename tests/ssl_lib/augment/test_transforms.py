"""One suite for every transform."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_flatten
from torchvision.transforms.v2 import functional

from ssl_lib.augment.augmenter import SHARING_A_GENERATOR, augment
from ssl_lib.augment.transforms.base import Transform
from ssl_lib.config.settings import Augment
from ssl_lib.device.upload import pack, upload
from ssl_lib.registry import TRANSFORMS
from ssl_lib.train.graphs.cuda_graph import CudaGraphStep
from tests.support.samples import augmenter_of

COUNT, SIDE = 12, 16
TURNED_ON_BY = {  # a transform's own `*_prob` settings are found without being listed here
    "masking": {"extra": "random_erasing"},
    "mixing": {"extra": "cutmix"},
    "rotation": {"rotation": 30},
}
REACH = {"colour": 3, "bands": 3}
ALWAYS_ON = ("crop", "normalize")


@pytest.fixture(params=TRANSFORMS)
def name(request):
    return request.param


def augmenter_with(name, probability):
    fields = TRANSFORMS[name].Settings.model_fields
    settings = {field: probability for field in fields if field.endswith("_prob")}
    settings |= TURNED_ON_BY.get(name, {}) if probability else {}
    return augmenter_of(settings, probability if name == "depth_dropout" else 0.5, SIDE)


def drawn(augmenter, seed=0, **options):
    rng, aspects = np.random.default_rng(seed), np.linspace(0.5, 2, COUNT)
    return [augmenter.draw(rng, aspects, SIDE, view, **options) for view in range(2)]


def images(device="cpu"):
    """Their depth is a copy of their red."""
    rgb = torch.rand(COUNT, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    return torch.cat([rgb, rgb[:, :1]], dim=1).to(device)


def applied(name, params, device="cpu"):
    """The key and the query that this transform alone makes."""
    steps = [(TRANSFORMS[name], upload(params, torch.device(device)))]
    return augment(images(device), steps, REACH)


def is_same(first, second):
    leaves = [tree_flatten(each)[0] for each in (first, second)]
    return len(leaves[0]) == len(leaves[1]) and all(map(np.array_equal, *leaves))


def test_it_has_the_effect_that_it_declares(name):
    key, query = applied(name, drawn(augmenter_with(name, 1))[0][name])
    effect, original = TRANSFORMS[name].effect, images()
    assert query.shape == original.shape and not torch.allclose(query, original)
    assert torch.equal(key, original if effect == "mixing" else query)
    if effect in ("colour", "bands"):
        assert torch.equal(query[:, 3], original[:, 3])
        assert query.min() >= 0 and query.max() <= 1 + 1e-6
    if effect == "geometry":
        torch.testing.assert_close(query[:, 3], query[:, 0])


def test_its_draws_follow_from_the_seed_and_differ_between_views(name):
    augmenter = augmenter_with(name, 0.5)
    first, again, other = ([view[name] for view in drawn(augmenter, seed)] for seed in (0, 0, 1))
    assert is_same(first, again)
    assert name == "normalize" or not (is_same(first, other) or is_same(*first))


def test_turning_it_on_leaves_every_other_draw_alone(name):
    on, off = (drawn(augmenter_with(name, probability)) for probability in (1, 0))
    for with_it, without in zip(on, off, strict=True):
        assert (name in without) == (name in ALWAYS_ON)
        assert is_same(with_it | {name: None}, {k: without.get(k) for k in with_it} | {name: None})


def test_stored_sweeps_do_not_get_it_unless_they_always_have(name):
    assert name in (*SHARING_A_GENERATOR, *ALWAYS_ON) or name not in drawn(augmenter_of())[0]


def test_only_a_colour_transform_skips_the_images_that_base_prob_exempts(name):
    params = drawn(augmenter_with(name, 1), recoloured=np.zeros(COUNT, bool))[0][name]
    is_skipped = TRANSFORMS[name].effect in ("colour", "bands")
    assert torch.equal(applied(name, params)[1], images()) == is_skipped


def test_no_other_part_declares_its_settings(name):
    others = [each.Settings for other, each in TRANSFORMS.items() if other != name]
    taken = {field for each in (Augment, *others) for field in each.model_fields}
    assert taken.isdisjoint(TRANSFORMS[name].Settings.model_fields)


def test_a_cuda_graph_can_replay_it(name, simulated):
    gpu, augmenter = torch.device("cuda"), augmenter_with(name, 0.5)
    first, second = (pack(drawn(augmenter, seed)[0][name], gpu).to(gpu) for seed in (0, 1))
    source = images(gpu)

    def apply(params):
        return augment(source.clone(), [(TRANSFORMS[name], params.unpack())], REACH)[1]

    graph = CudaGraphStep(apply, first)
    assert graph.fits(second)
    assert torch.equal(graph(second), apply(second))


def test_torch_compile_traces_it_whole(name):
    steps = [
        (TRANSFORMS[name], upload(drawn(augmenter_with(name, 1))[0][name], torch.device("cpu")))
    ]
    torch._dynamo.reset()
    traced = torch.compile(augment.__wrapped__, backend="eager", fullgraph=True, dynamic=False)
    torch.testing.assert_close(traced(images(), steps, REACH), augment(images(), steps, REACH))


def test_a_new_transform_leaves_todays_draws_alone(monkeypatch):
    class Greedy(Transform):
        effect = "values"
        draw = staticmethod(lambda rng, *_: (rng.random(1000), rng.spawn(1)[0].random(5)))

    augmenter = augmenter_of({"extra": "mixup"}, 0.5)
    before = drawn(augmenter)
    monkeypatch.setattr(TRANSFORMS, "paths", {"a": "greedy", **TRANSFORMS.paths, "b": "greedy"})
    monkeypatch.setitem(TRANSFORMS._loaded, "greedy", Greedy)
    after = drawn(augmenter)
    own = [view.pop(name)[0][0] for view in after for name in "ab"]
    assert is_same(before, after) and len(set(own)) == 4


def test_flips_turns_and_rotations_are_torchvisions():
    original, turns = images(), np.arange(COUNT) % 4
    assert torch.equal(applied("vflip", np.ones(COUNT, bool))[0], functional.vflip(original))
    expected = [torch.rot90(x, int(k), (1, 2)) for x, k in zip(original, turns, strict=True)]
    assert torch.equal(applied("rotate90", turns)[0], torch.stack(expected))

    ours = applied("rotation", np.full(COUNT, np.radians(25)))[0]
    theirs = functional.rotate(original, 25, functional.InterpolationMode.BILINEAR)
    torch.testing.assert_close(ours[..., 4:12, 4:12], theirs[..., 4:12, 4:12], atol=1e-4, rtol=0)
    assert ours.min() > 0  # the corners are not blank
