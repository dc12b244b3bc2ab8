"""The peer for the learning check: each method built from lightly's parts, with none of ours.

Its settings are those of `benchmarks/learning.yaml`. It prints one JSON line an evaluation.

    python benchmarks/lightly_peer.py PHOTOS METHOD    # PHOTOS holds train/ and val/
"""

import argparse
import copy
import json
import time
from pathlib import Path

import torch
from lightly import transforms as views
from lightly.loss import NegativeCosineSimilarity, NTXentLoss, SwaVLoss
from lightly.models import modules as heads
from lightly.models.utils import batch_shuffle, batch_unshuffle, update_momentum
from lightly.transforms.utils import IMAGENET_NORMALIZE
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

CROP, BATCH, EVAL_EVERY = 64, 128, 2
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
cosine = NegativeCosineSimilarity()


def resnet18() -> nn.Module:
    backbone = models.resnet18()
    backbone.fc = nn.Identity()
    return backbone


def byol_views(size: int) -> views.BYOLTransform:
    return views.BYOLTransform(
        *[views.BYOLView1Transform(input_size=size, cj_sat=0.4, gaussian_blur=0.5)] * 2
    )


class Byol(nn.Module):
    transform = byol_views(CROP)

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.online = nn.Sequential(backbone, heads.BYOLProjectionHead(512, 4096, 256))
        self.predictor = heads.BYOLPredictionHead(256, 4096, 256)
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    def forward(self, x: list[Tensor]) -> Tensor:
        update_momentum(self.online, self.target, m=0.99)
        return self.loss(x)

    def loss(self, x: list[Tensor]) -> Tensor:
        p0, p1 = (self.predictor(self.online(view)).float() for view in x)
        z0, z1 = (self.target(view).float() for view in x)
        return (cosine(p0, z1) + cosine(p1, z0)) / 2


class SimSiam(nn.Module):
    transform = views.SimSiamTransform(input_size=CROP, min_scale=0.08)

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.encoder = nn.Sequential(backbone, heads.SimSiamProjectionHead(512, 2048, 2048))
        self.predictor = heads.SimSiamPredictionHead(2048, 512, 2048)

    def forward(self, x: list[Tensor]) -> Tensor:
        z0, z1 = map(self.encoder, x)
        p0, p1 = self.predictor(z0).float(), self.predictor(z1).float()
        return (cosine(p0, z1.detach().float()) + cosine(p1, z0.detach().float())) / 2


class Swav(nn.Module):
    transform = views.SwaVTransform(crop_sizes=(CROP, CROP // 2), gaussian_blur=0)

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.encoder = nn.Sequential(backbone, heads.SwaVProjectionHead(512, 2048, 128))
        self.prototypes, self.loss = heads.SwaVPrototypes(128, 3000), SwaVLoss()

    def forward(self, x: list[Tensor]) -> Tensor:
        self.prototypes.normalize()
        z = [self.encoder(view).float() for view in x]
        with torch.autocast(DEVICE.type, enabled=False):
            scores = [self.prototypes(nn.functional.normalize(each)) for each in z]
            return self.loss(scores[:2], scores[2:])


class Moco(nn.Module):
    """Eight GPUs' BN is emulated by running each eighth of the batch alone."""

    transform = views.MoCoV2Transform(input_size=CROP)

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.online = nn.Sequential(backbone, heads.MoCoProjectionHead(512, 2048, 128))
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.loss = NTXentLoss(temperature=0.1, memory_bank_size=(4096, 128))

    def forward(self, x: list[Tensor]) -> Tensor:
        update_momentum(self.online, self.target, m=0.99)
        shuffled, order = batch_shuffle(x[1])
        q = torch.cat([self.online(part) for part in x[0].chunk(8)]).float()
        k = torch.cat([self.target(part) for part in shuffled.chunk(8)]).float()
        with torch.autocast(DEVICE.type, enabled=False):
            return self.loss(q, batch_unshuffle(k, order))


METHODS = {"byol": Byol, "simsiam": SimSiam, "swav": Swav, "moco": Moco}


def on_device(images: Tensor) -> Tensor:
    return images.to(DEVICE, memory_format=torch.channels_last)


@torch.no_grad()
def knn_top1(backbone: nn.Module, photos: Path) -> float:
    from lightly.utils.benchmarking import knn_predict  # it loads Lightning, which takes seconds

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


def main(photos: Path, method: str, epochs: int, seed: int, workers: int) -> None:
    torch.manual_seed(seed)
    backbone = resnet18()
    model = METHODS[method](backbone).to(DEVICE, memory_format=torch.channels_last)

    train = datasets.ImageFolder(photos / "train", model.transform)
    loader = DataLoader(train, BATCH, shuffle=True, drop_last=True, num_workers=workers)
    parameters, scale = [p for p in model.parameters() if p.requires_grad], BATCH / 256
    if method == "swav":
        optimizer = torch.optim.Adam(parameters, 1e-3 * scale, weight_decay=1e-6)
    else:
        optimizer = torch.optim.SGD(parameters, 0.06 * scale, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(loader))

    print(json.dumps({"epoch": 0, "knn_top1": knn_top1(backbone, photos)}), flush=True)
    for epoch in range(1, epochs + 1):
        started, total = time.perf_counter(), 0.0
        for batch, _ in loader:
            with torch.autocast(DEVICE.type, torch.bfloat16):
                loss = model([on_device(view) for view in batch])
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
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=0, help="loader processes")
    main(**vars(parser.parse_args()))
