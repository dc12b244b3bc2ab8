"""How many trials share a GPU, unless `resources.gpus_per_trial` says.

Processes take turns on a GPU, so sharing gains nothing once one trial's kernels fill it. The
thresholds are estimates; the `packed` stage of `make gpu-check` measures the gain.
"""

import math

from ssl_lib.config.settings import Config
from sweep.cluster.resources import Node, Slots, choose_slots
from sweep.planning.flops import full_size_views, step_flops
from sweep.space.strategy import Resources

SMALL_STEP = 0.8e12  # FLOPs; BYOL on ResNet-18 at batch 256 takes 0.6e12 at 64 px, 2.4e12 at 128
MOST_TRIALS, CPUS_PER_TRIAL = 4, 2  # a trial has a launching thread and a reading one
ASSUMED_MEMORY = 16e9  # of a GPU that the autoscaler has yet to start

FIXED_MEMORY, RENDERING_MEMORY = 3e9, 4e9  # CUDA itself, weights, evaluation; online views


def slots_for(
    asked: Resources, configs: list[Config], nodes: list[Node], trials: int | None
) -> Slots:
    """As `choose_slots`, but trials whose steps are all small get a share of a GPU each."""
    slots = choose_slots(asked, nodes, trials)
    if asked.gpus_per_trial is not None or slots.gpus != 1:
        return slots
    with_gpus = [node for node in nodes if node.gpus and node.cpus]
    wanted = min(asked.max_concurrent or math.inf, trials or math.inf)
    limits = [
        MOST_TRIALS,
        wanted / sum(node.gpus for node in with_gpus),  # so that no GPU is left idle
        *(node.cpus / node.gpus / (asked.cpus_per_trial or CPUS_PER_TRIAL) for node in with_gpus),
        *(trials_that_fit(config, with_gpus) for config in configs),
    ]
    return with_share(asked, 100 // max(1, int(min(limits))) / 100, nodes, trials)


def with_share(asked: Resources, share: float, nodes: list[Node], trials: int | None) -> Slots:
    return choose_slots(asked.model_copy(update={"gpus_per_trial": share}), nodes, trials)


def trials_that_fit(config: Config, nodes: list[Node]) -> float:
    batch = config.train.batch_size
    if batch * step_flops(config) > SMALL_STEP:
        return 1
    pixels = batch * full_size_views(config) * config.data.crop_size**2
    activations = pixels * config.model.architecture.load().cost.activation_bytes_per_pixel
    rendering = RENDERING_MEMORY * (config.views.mode == "online")
    memory = min(node.gpu_memory or ASSUMED_MEMORY for node in nodes)
    return memory / (FIXED_MEMORY + 2 * activations + rendering)  # a graph has a pool of its own
