"""The simulated GPU fails where a real one would, and counts what it is said to."""

import pytest
import torch

from ssl_lib.augment.transforms.normalize import Normalize
from ssl_lib.methods.byol import Byol
from ssl_lib.methods.queue import Queue
from ssl_lib.train.graphs.cuda_graph import CudaGraphStep, refusing_waits
from tests.support.samples import SCENES, inputs_of, trial_of


@pytest.fixture
def trial(simulated, shared_cache, tmp_path):
    return lambda settings: trial_of("scenes", shared_cache, tmp_path, SCENES | settings, "cuda")


def test_a_planted_host_tensor_fails_a_step(trial, monkeypatch):
    monkeypatch.setattr(Normalize, "apply", lambda view, _: view - torch.zeros(4, 1, 1))
    with pytest.raises(RuntimeError, match="same device"):
        trial({}).train_epoch()


@pytest.mark.parametrize(
    "wait",
    [float, lambda x: x.cpu(), lambda x: x[x < 0], lambda x: x + torch.tensor(1, device="cuda")],
    ids=["value", "download", "mask", "blocking upload"],
)
def test_a_planted_wait_fails_a_step(wait, trial, monkeypatch):
    forward, ours = Byol.forward, trial({})
    monkeypatch.setattr(Byol, "forward", lambda *x: (loss := forward(*x), wait(loss.detach()))[0])
    with pytest.raises(RuntimeError, match="synchronizing"), refusing_waits():
        ours.trainer.step(inputs_of(ours, range(16)), 0.1, 0)


def test_a_planted_rebound_buffer_fails_a_replay(trial, monkeypatch):
    def push(self, keys, *_):
        self.keys = torch.cat([keys, self.keys])[: len(self.keys)]

    monkeypatch.setattr(Queue, "push", push)
    ours = trial({"ssl.method": "moco"})
    inputs = inputs_of(ours, range(16))
    graph = CudaGraphStep(lambda each: ours.trainer.backward(ours.loader.batch(each)), inputs)
    with pytest.raises(RuntimeError, match=r"\(4096, 16\) tensor that has been freed"):
        graph(inputs)


def test_it_counts_a_hand_worked_case(simulated):
    x = torch.ones(4).to("cuda", non_blocking=True)  # an upload
    y = (x.view(2, 2) * 2).sum(dim=0)  # two launches; a view is none
    assert (y.device.type, y.tolist()) == ("cuda", [4, 4])  # a wait
    assert (torch.ones(4) * 2).is_cpu  # nothing
    assert simulated.counts == {"uploads": 1, "launches": 2, "waits": 1}


def test_a_graph_computes_nothing_until_replayed_and_keeps_the_hosts_numbers(simulated):
    total, graph, step = torch.zeros(2, device="cuda"), torch.cuda.CUDAGraph(), torch.tensor(3.0)
    with torch.cuda.graph(graph):
        total += step
        with pytest.raises(RuntimeError, match="capturing"):
            total.sum().item()
    assert total.tolist() == [0, 0]
    step.fill_(100)
    graph.replay(), graph.replay()
    assert total.tolist() == [6, 6]


def test_generators_belong_to_their_devices(simulated):
    before = torch.get_rng_state()
    assert not torch.equal(*(torch.rand(3, device="cuda") for _ in range(2)))
    assert torch.equal(torch.get_rng_state(), before)
    with pytest.raises(RuntimeError, match="another device"):
        torch.rand(3, device="cuda", generator=torch.Generator())
