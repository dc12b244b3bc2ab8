"""One suite for every backbone."""

import math
import socket
from functools import partial

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import distributed as dist
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ssl_lib import load_encoder
from ssl_lib.config.architecture import Architecture
from ssl_lib.device import compile as compile_module
from ssl_lib.device.compile import compiling
from ssl_lib.device.seeding import seeded
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import Backbone, BackboneCost, make_backbone
from ssl_lib.models.initial_weights import find_initial_weights
from ssl_lib.pretrained.export import timm_config, write_export
from ssl_lib.pretrained.frozen import read_encoder
from ssl_lib.registry import BACKBONES
from ssl_lib.train.data_parallel import parallelize
from ssl_lib.train.distributed import SINGLE_PROCESS, DistributedContext
from ssl_lib.train.graphs.gpu_step import make_backbones_compilable
from tests.support.samples import SCENES, as_options, batch_of, invoke, trial_of

SIDE = 32
NAMES = (*BACKBONES, "test_efficientnet")  # that one is timm's, and its BN holds an activation


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


def built(name, channels=3):
    torch.manual_seed(0)
    return make_backbone(Architecture(name), channels)


def images(channels=3, count=2):
    return torch.randn(count, channels, SIDE, SIDE, generator=torch.Generator().manual_seed(1))


def test_its_features_have_the_declared_width_and_its_blocks_hold_every_parameter(name):
    backbone = built(name).eval()
    grid = backbone.feature_map(images())
    assert backbone(images()).shape == grid.shape[:2] == (2, backbone.width) and grid.ndim == 4
    in_blocks = [id(each) for block in backbone.blocks() for each in block.parameters()]
    assert sorted(in_blocks) == sorted(map(id, backbone.parameters()))
    assert any(
        each is backbone.get_submodule(backbone.stem) for each in backbone.blocks()[0].modules()
    )


def test_its_declared_cost_is_near_what_torch_counts(name):
    network, cost = Architecture(name).load().for_inference(3).eval(), built(name).cost
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 128, 128))
    assert cost.parameters == pytest.approx(sum(map(torch.numel, network.parameters())), rel=0.1)
    assert cost.flops_per_pixel == pytest.approx(counter.get_total_flops() / 128**2, rel=0.25)


def test_a_seed_gives_the_same_encoder_and_heads_with_depth_at_zero_as_without_depth(name):
    rgb, drawn_next = built(name).eval(), torch.rand(3)
    rgbd = built(name, 4).eval()
    assert torch.equal(torch.rand(3), drawn_next)
    padded = torch.cat([images(), torch.zeros(2, 1, SIDE, SIDE)], dim=1)
    torch.testing.assert_close(rgbd(padded), rgb(images()), atol=1e-3, rtol=1e-3)


def test_it_trains_exports_and_starts_another_trial(name, shared_cache, tmp_path):
    settings = {"model.backbone": name, "data.limit": 8, "train.epochs": 1, "train.lr": 0.01}
    settings |= {"data.crop_size": SIDE, "train.precision": "fp32", "ssl.method": "moco"}
    trial = trial_of("scenes", shared_cache, tmp_path / "first", SCENES | settings)
    assert list(trial.run()) == [1] and math.isfinite(trial.history[0]["loss"])
    expected = trial.trainer.method.backbone.eval()(images(4))

    write_export(Folder(str(export := tmp_path / "export")), read_encoder(tmp_path / "first"))
    loaded = [load_encoder(export)]
    if Architecture(name).load().timm_name:
        loaded.append(timm.create_model(f"local-dir:{export}", pretrained=True).eval())
    for init in export, tmp_path / "first/last.safetensors":
        loaded.append(built(name, 4).eval())
        find_initial_weights(str(init)).load_into(loaded[-1])
    for network in loaded:
        torch.testing.assert_close(network(images(4)), expected, atol=1e-3, rtol=1e-3)


def test_it_is_compiled_whole_and_so_is_a_copy_of_it(name, monkeypatch):
    graphs = []
    backend = partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    monkeypatch.setattr(torch, "compile", backend)
    monkeypatch.setattr(compile_module, "compiled", compile_module.compiled.__wrapped__)
    torch._dynamo.reset()
    method = nn.ModuleList([built(name), built(name)]).eval()
    with torch.no_grad():
        expected = method[0](images()), method[1].feature_map(images())
        make_backbones_compilable(method)
        with compiling():
            results = method[0](images()), method[1].feature_map(images())
    torch.testing.assert_close(results, expected)
    assert len(graphs) == 2


def one_pass(name, distributed):
    """Features, gradients and buffers in float64, and the rows that the stem was given."""
    backbone, rows = built(name).double(), []
    for layer in backbone.modules():  # only BN is trained, as dropout would differ
        layer.training = isinstance(layer, nn.BatchNorm2d)
    backbone.get_submodule(backbone.stem).register_forward_pre_hook(
        lambda _, given: rows.append(len(given[0]))
    )
    parallelize(backbone, distributed)
    features = backbone(images(count=5).double()), backbone.feature_map(images(count=5).double())
    sum(each.sin().mean() for each in features).backward()
    distributed.average_gradients(backbone.parameters())
    gradients = torch.stack([each.grad.norm() for each in backbone.parameters()])
    return [[each.detach() for each in features], gradients, list(backbone.buffers())], rows


class Dropping(Backbone):
    def blocks(self):
        return [nn.Dropout(0.5)]


def worker(rank, root):
    dist.init_process_group("gloo", f"file://{root}/group", world_size=2, rank=rank)
    for name in NAMES:
        result = one_pass(name, DistributedContext.of_process_group())
        torch.save(result, root / f"{name}-{rank}.pt")
    backbone = Dropping()
    parallelize(backbone, DistributedContext.of_process_group())
    epochs = []
    for seed in 0, 1, 0:
        with seeded(seed, torch.device("cpu")):
            passes = [backbone.feature_map(torch.ones(5, 3, 8, 8)) for _ in range(2)]
            epochs.append((torch.cat(passes).flatten(1), torch.rand(3)))
    torch.save(epochs, root / f"dropout-{rank}.pt")


@pytest.fixture(scope="module")
def from_two_workers(tmp_path_factory):
    root = tmp_path_factory.mktemp("workers")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
        torch.multiprocessing.spawn(worker, (root,), nprocs=2)
    return root


def test_two_workers_divide_its_batch_and_compute_what_one_does(name, from_two_workers):
    expected, _ = one_pass(name, SINGLE_PROCESS)
    for rank, own_rows in (0, 2), (1, 3):
        results, rows = torch.load(from_two_workers / f"{name}-{rank}.pt")
        assert rows == [own_rows, own_rows]
        torch.testing.assert_close(results, expected, rtol=1e-6, atol=1e-7)


def test_each_image_gets_its_own_dropout_and_the_workers_other_draws_stay_alike(from_two_workers):
    first, second = (torch.load(from_two_workers / f"dropout-{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first[0], first[2], rtol=0, atol=0)
    assert len(torch.cat([first[0][0], first[1][0]]).unique(dim=0)) == 20


class Awkward(Backbone):
    """Only one size, a kind of BN that cannot be divided, and statistics of its own."""

    width, stem, size_multiple, fixed_size = 8, "patches", 8, 16
    cost = BackboneCost(1e3, 1e2, 1e1)
    normalization = (0.5, 0.5, 0.5), (0.25, 0.25, 0.25)

    def __init__(self):
        super().__init__()
        self.patches, self.norm = nn.Conv2d(3, 8, 8, 8), nn.BatchNorm2d(8, affine=False)

    def blocks(self):
        return [self.patches, self.norm]


@pytest.fixture
def awkward(monkeypatch):
    monkeypatch.setitem(BACKBONES.paths, "tiny_resnet", f"{__name__}:Awkward")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"augment.small_crops": 1}, "small_crops gives views of 8 px, but tiny_resnet takes only"),
        ({"resources.workers_per_trial": 2}, "several workers supports only nn.BatchNorm2d"),
        ({"ssl.method": "moco"}, "Shuffled BN supports only"),
        ({"transfer.detect": "scenes"}, "tiny_resnet is not one"),
    ],
)
def test_what_a_backbone_cannot_do_is_refused_before_any_work(settings, message, awkward, tmp_path):
    options = as_options({"model.backbone": "tiny_resnet", "data.limit": 18} | settings)
    result = invoke("run", "dropout", "--demo", "--dry-run", "--cache", tmp_path, *options)
    assert result.exit_code == 2 and message in result.stderr, result.output


def test_a_backbones_own_statistics_are_used_everywhere(awkward, shared_cache, tmp_path):
    plain = {f"augment.{name}_prob": 0 for name in ("jitter", "greyscale", "blur")}
    trial = trial_of("scenes", shared_cache, tmp_path, SCENES | plain | {"train.epochs": 0})
    seen = []
    trial.trainer.method.backbone.register_forward_pre_hook(lambda _, given: seen.extend(given))
    list(trial.run())
    encoder = load_encoder(tmp_path)
    encoder.backbone.register_forward_pre_hook(lambda _, given: seen.extend(given))
    encoder.embed([Image.new("RGB", (9, 9), "white")], depth=[np.eye(2)])
    torch.testing.assert_close(seen[-1][:, :3], torch.full((1, 3, 16, 16), 2.0))
    assert all(
        view[:, :3].abs().max() <= 2 + 1e-5 for view in (*seen, *batch_of(trial, [0, 1]).keys)
    )
    assert timm_config(read_encoder(tmp_path))["pretrained_cfg"]["std"] == (0.25, 0.25, 0.25, 1)
