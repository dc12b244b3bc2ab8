"""How often SwAV's loss stays at ln K, with and without its authors' two remedies.

Each run is the start of the 800-epoch schedule, on a network small enough for a CPU.

    python benchmarks/swav_stall.py PHOTOS    # 1,000 photos are taken from PHOTOS/train
"""

import argparse
import math
import tempfile

import torch

from ssl_lib import make_config
from ssl_lib.caches.catalog import Catalog
from ssl_lib.caches.shards import open_cache
from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.device.precision import default_device
from ssl_lib.io.storage import Folder
from ssl_lib.registry import METRICS
from ssl_lib.train.trial import STALLED_WITHIN, Trial

PROTOTYPES, EPOCHS, SCHEDULE = 300, 30, 800  # an epoch has 16 steps
SETTINGS = {
    **{"ssl.method": "swav", "model.backbone": "tiny_resnet", "eval.protocol": "paper"},
    **{"ssl.options.prototypes": PROTOTYPES, "ssl.options.hidden_dim": 512},
    **{"data.limit": 1000, "data.image_size": 40, "data.crop_size": 32},
    **{"train.epochs": SCHEDULE, "train.batch_size": 62},
}
FROZEN = {"ssl.options.freeze_prototypes": 313 / (16 * SCHEDULE)}
REMEDIES = {"none": {}, "frozen": FROZEN, "frozen, ε 0.03": FROZEN | {"ssl.options.epsilon": 0.03}}


def excess_loss(settings: dict[str, object], scratch: str) -> float:
    """The last epoch's loss, less ln K."""
    catalog = Catalog(make_config(SETTINGS | settings), open_cache(scratch))
    if missing := catalog.images.missing(catalog.items):
        catalog.images.build(missing)
    dataset, metric = catalog.cached_dataset(), METRICS["knn_top1"]
    trial = Trial(catalog.config, dataset, Folder(scratch), metric, default_device())
    *_, last = (trial.train_epoch()["loss"] for _ in range(EPOCHS))
    return last - math.log(PROTOTYPES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory(default_device().type)
    with tempfile.TemporaryDirectory() as scratch:
        for name, remedy in REMEDIES.items():
            settings = remedy | {"data.source": arguments.photos}
            seeds = range(arguments.seeds)
            excess = sorted(excess_loss(settings | {"train.seed": x}, scratch) for x in seeds)
            stalled = sum(abs(each) < STALLED_WITHIN for each in excess)
            shown = " ".join(f"{each:+.3f}" for each in excess)
            print(f"{name}: {stalled} of {len(seeds)} stalled; loss − ln K: {shown}", flush=True)


if __name__ == "__main__":
    main()
