"""The peer for the learning check: BYOL built from lightly's parts, with none of ours.

Its settings are those of `benchmarks/learning.yaml`. It prints one JSON line an evaluation.

    python benchmarks/lightly_byol.py PHOTOS    # PHOTOS holds train/ and val/
"""

import argparse
import copy
import json
import time
from pathlib import Path

import torch
from lightly.loss import NegativeCosineSimilarity
from lightly.models.modules import BYOLPredictionHead, BYOLProjectionHead
from lightly.models.utils import deactivate_requires_grad, update_momentum
from lightly.transforms import BYOLTransform, BYOLView1Transform
from lightly.transforms.utils import IMAGENET_NORMALIZE
from lightly.utils.benchmarking import knn_predict
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

CROP, BATCH, EPOCHS, EVAL_EVERY = 64, 128, 40, 2
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def on_device(images: Tensor) -> Tensor:
    return images.to(DEVICE, memory_format=torch.channels_last)


@torch.no_grad()
def knn_top1(backbone: nn.Module, photos: Path) -> float:
    centre = transforms.Compose(
        [
            transforms.Resize(round(CROP / 0.875)),
            transforms.CenterCrop(CROP),
            transforms.ToTensor(),
            transforms.Normalize(**IMAGENET_NORMALIZE),
        ]
    )

    def embed(split: str) -> tuple[Tensor, Tensor]:
        folder = datasets.ImageFolder(photos / split, centre)
        with torch.autocast(DEVICE.type, torch.bfloat16):
            features = torch.cat([backbone(on_device(x)) for x, _ in DataLoader(folder, 256)])
        return nn.functional.normalize(features.float()).cpu(), torch.tensor(folder.targets)

    backbone.eval()
    (bank, bank_labels), (queries, labels) = embed("train"), embed("val")
    backbone.train()
    ranked = knn_predict(queries, bank.T, bank_labels, int(bank_labels.max()) + 1, 200, 0.1)
    return float((ranked[:, 0] == labels).float().mean())


def main(photos: Path, seed: int, workers: int) -> None:
    torch.manual_seed(seed)
    backbone = models.resnet18()
    backbone.fc = nn.Identity()
    online = nn.Sequential(backbone, BYOLProjectionHead(512, 4096, 256))
    predictor = BYOLPredictionHead(256, 4096, 256).to(DEVICE)
    online.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    target = copy.deepcopy(online)
    deactivate_requires_grad(target)

    view = BYOLView1Transform(input_size=CROP, cj_sat=0.4, gaussian_blur=0.5)
    train = datasets.ImageFolder(photos / "train", BYOLTransform(view, view))
    loader = DataLoader(train, BATCH, shuffle=True, drop_last=True, num_workers=workers)
    parameters = [*online.parameters(), *predictor.parameters()]
    optimizer = torch.optim.SGD(parameters, 0.06 * BATCH / 256, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(loader))
    criterion = NegativeCosineSimilarity()

    print(json.dumps({"epoch": 0, "knn_top1": knn_top1(backbone, photos)}), flush=True)
    for epoch in range(1, EPOCHS + 1):
        started, total = time.perf_counter(), 0.0
        for views, _ in loader:
            update_momentum(online, target, m=0.99)
            with torch.autocast(DEVICE.type, torch.bfloat16):
                p0, p1 = (predictor(online(on_device(x))).float() for x in views)
                z0, z1 = (target(on_device(x)).float() for x in views)
            loss = (criterion(p0, z1) + criterion(p1, z0)) / 2
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        rate = len(loader) * BATCH / (time.perf_counter() - started)
        if epoch % EVAL_EVERY == 0:
            row = {"epoch": epoch, "knn_top1": knn_top1(backbone, photos)}
            print(json.dumps({**row, "loss": total / len(loader), "rate": rate}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=0, help="loader processes")
    main(**vars(parser.parse_args()))
