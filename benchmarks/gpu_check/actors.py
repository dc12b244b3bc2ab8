"""The three steps of each cache that needs the GPU: decoding, the actor's own, and encoding.

The host cannot download models, so they have their real shapes and made-up weights.
"""

import pickle
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from transformers import DPTConfig, DPTForDepthEstimation, DPTImageProcessor

from benchmarks.gpu_check.check import Check
from benchmarks.speed.bench import filled
from benchmarks.speed.dpt import bare_rates
from benchmarks.speed.figures import heading, rates, show
from ssl_lib import make_config
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import open_cache
from ssl_lib.device.precision import default_device
from tests.support.adampi_weights import write_checkpoint

DPT_LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
DPT_LARGE |= {"intermediate_size": 4096, "backbone_out_indices": [5, 11, 17, 23]}
DPT_LARGE |= {"neck_hidden_sizes": [256, 512, 1024, 1024]}
DPT_TINY = {"hidden_size": 24, "num_hidden_layers": 4, "intermediate_size": 24}
DPT_TINY |= {"backbone_out_indices": [0, 1, 2, 3], "neck_hidden_sizes": [8] * 4}
DPT_TINY |= {"fusion_hidden_size": 8}


def measure(check: Check) -> None:
    photos, maps = check.bench.photos
    with tempfile.TemporaryDirectory(dir=check.work) as scratch:

        def catalog(settings: dict[str, Any], images: int) -> Catalog:
            given = {"data.source": photos, "data.limit": images, "eval.protocol": "paper"}
            given |= check.pick({}, {"data.image_size": 24})
            return Catalog(make_config(given | settings), open_cache(Path(scratch, "cache")))

        heading("DPT-large at 384 px")
        with default_device():
            dpt = DPTForDepthEstimation(DPTConfig(**check.pick(DPT_LARGE, DPT_TINY)))
        dpt.cpu().save_pretrained(scratch)
        DPTImageProcessor().save_pretrained(scratch)
        settings = {"depth.model": scratch, "depth.input_size": check.pick(384, 32)}
        depth = catalog(settings | {"depth.channel": True}, count := check.pick(128, 6))
        model, rate = time_stage(depth.depth, depth.items[:count], check.bench.rounds)
        bare = bare_rates(model, depth.depth.input_size, check.bench.rounds)
        show("the bare model", bare, "{:,.1f}/s")
        show("the actor / the bare model", [rate / median(bare)], "{:.0%}", least=0.9)

        weights = write_checkpoint(Path(scratch, "adampi.pth"), check.pick(64, 2))
        adampi = {"views.synthesizer": "adampi", "views.checkpoint": weights}
        adampi |= check.pick({}, {"views.input_height": 128, "views.input_width": 128})
        filled(catalog({"depth.source": maps, "depth.channel": True}, count := check.pick(12, 6)))
        for name, settings in {
            "`layered`, with 50 views of each image": {"views.mode": "cached"},
            "AdaMPI's 64 planes, for online views": adampi | {"views.mode": "online"},
        }.items():
            heading(name)
            views = catalog(settings | {"depth.source": maps}, count)
            due = views.views.stage.missing(views.view_items(views.split()[0].train))
            time_stage(views.views.stage, due, check.bench.rounds)


def time_stage(stage: Any, items: list[Any], rounds: int) -> tuple[Any, float]:
    """Returns the model, and the actor's images a second with its pickling, as under Ray."""
    model, made = stage.load(default_device()), {}

    def decode() -> None:
        made["inputs"] = pickle.dumps(stage.inputs(items))

    def compute() -> None:
        made["outputs"] = pickle.dumps(stage.compute(items, pickle.loads(made["inputs"]), model))

    def encode() -> None:
        stage.publish(items, pickle.loads(made["outputs"]))

    decoding = rates(decode, len(items), 1)
    acting = rates(compute, len(items), 1 + rounds)[1:]
    encoding = rates(encode, len(items), 1)
    show("decoding, on one core", decoding, "{:,.1f}/s")
    show("the actor", acting, "{:,.1f}/s")
    show("encoding, on one core", encoding, "{:,.1f}/s")
    cores = median(acting) * (1 / decoding[0] + 1 / encoding[0])
    show("cores that keep the GPU busy", [cores], "{:.1f}")
    return model, median(acting)
