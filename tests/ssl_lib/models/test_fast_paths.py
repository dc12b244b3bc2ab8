"""Each way of going faster computes what the plain way does."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch.nn.functional import conv2d

from ssl_lib.caches.rows import Rows
from ssl_lib.config.architecture import Architecture
from ssl_lib.device.heap import ONE_ARENA
from ssl_lib.errors import StorageError
from ssl_lib.models.backbone import make_backbone
from ssl_lib.models.kernels import winograd


def error(ours, exact):
    return float((ours.double() - exact).norm() / exact.double().norm())


@pytest.mark.parametrize("side", [*range(1, 10), 12, 14, 16])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-13), (torch.float32, 1e-5)])
def test_winograd_and_its_gradients_are_torchs_convolution(side, dtype, tolerance):
    torch.manual_seed(side)
    x, weight = torch.randn(3, 24, side, side).double(), torch.randn(10, 24, 3, 3).double()
    dy = torch.randn(3, 10, side, side).double()
    with torch.inference_mode():  # which must not spoil what it caches
        winograd.convolve(x.to(dtype), weight.to(dtype))

    def results(convolve, dtype):
        inputs = [each.to(dtype).requires_grad_() for each in (x, weight)]
        y = convolve(*inputs)
        return y.detach(), *torch.autograd.grad(y, inputs, dy.to(dtype))

    exact = results(lambda *inputs: conv2d(*inputs, padding=1), torch.float64)
    assert max(map(error, results(winograd.convolve, dtype), exact)) < tolerance


def test_a_backbone_with_winograd_is_torchvisions_but_never_in_half_precision(monkeypatch):
    sides, convolve = [], winograd.convolve
    monkeypatch.setattr(
        winograd, "convolve", lambda x, weight: sides.append(x.shape[2]) or convolve(x, weight)
    )
    torch.manual_seed(0)
    ours, theirs = make_backbone(Architecture("resnet18"), 3), torchvision.models.resnet18()
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(ours.state_dict())
    images, results = torch.randn(32, 3, 32, 32, dtype=torch.float64), []
    for network in ours, theirs:
        features = network.double()(images)
        features.square().mean().backward()
        results.append([features, *(each.grad for each in network.parameters())])
    torch.testing.assert_close(*results)
    assert sides == [4] * 3 + [2] * 3
    with torch.autocast("cpu", torch.bfloat16):
        assert not winograd.pays(torch.empty(32, 128, 4, 4))


@pytest.mark.parametrize("side", [3, 200])  # by one reader, and by several
def test_streamed_rows_are_the_mapped_arrays(side, tmp_path):
    rng = np.random.default_rng(side)
    records = np.zeros(50, [("rgb", "u1", (3, side, side)), ("depth", "u2", (1, side, side))])
    for name in records.dtype.names:
        records[name] = rng.integers(0, 256, records[name].shape)
    np.save(tmp_path / "records.npy", records)
    mapped, wanted = np.load(tmp_path / "records.npy", mmap_mode="r"), rng.integers(0, 50, 77)
    assert (Rows(mapped["rgb"]).read(wanted) == records["rgb"][wanted]).all()
    depth = Rows(mapped["depth"].view("i2"))
    assert (depth.read(wanted) == records["depth"][wanted]).all()

    with (tmp_path / "records.npy").open("r+b") as file:
        file.truncate(records.nbytes // 2)
    with pytest.raises(StorageError, match="cut short"):
        depth.read(wanted)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the heap is tuned only in glibc")
def test_a_kept_heap_is_reused_without_page_faults():
    script = """
import resource
from concurrent.futures import ThreadPoolExecutor
from ssl_lib.device.heap import keep_freed_memory

def faults():
    bytearray(b"x" * 2**26)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    assert bytearray(b"y" * 2**26).count(b"y") == 2**26
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

plain = faults()
keep_freed_memory("cpu")
print(plain, ThreadPoolExecutor().submit(faults).result())  # Tune trains in a thread
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | ONE_ARENA)
    plain, kept = map(int, output.split())
    assert kept < plain / 10


@pytest.mark.parametrize("side", [2, 16, 32, 33])
def test_a_backbone_is_torchvisions_where_its_maps_are_one_pixel(side, device):
    torch.manual_seed(0)
    ours, theirs = make_backbone(Architecture("resnet18"), 3), torchvision.models.resnet18()
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(ours.state_dict())
    images, results = torch.randn(6, 3, side, side, dtype=torch.float64, device=device), []
    for network in ours, theirs:
        features = network.to(device, torch.float64)(images)
        features.square().mean().backward()
        results.append([features, *(each.grad for each in network.parameters())])
    torch.testing.assert_close(*results)


def test_a_timm_backbone_has_its_true_gradients_in_bf16_where_its_maps_are_one_pixel():
    torch.manual_seed(0)
    ours = make_backbone(Architecture("test_resnet"), 3).eval()
    theirs = timm.create_model("test_resnet", num_classes=0).eval()
    for parameter in ours.parameters():  # a block's last scale starts at 0, which hides the block
        parameter.data += 0.1 * (parameter.dim() == 1)
    theirs.load_state_dict(ours.stored_state())
    images = torch.randn(6, 3, 16, 16).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(ours(images), theirs(images))
    with torch.autocast("cpu", torch.bfloat16):
        features = ours.to(memory_format=torch.channels_last)(images)
    features.sum().backward()
    theirs(images).sum().backward()
    for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert (own.grad - other.grad).norm() <= 0.2 * other.grad.norm() + 1e-6
