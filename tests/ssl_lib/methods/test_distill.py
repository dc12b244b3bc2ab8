import pytest
import timm
import torch
from PIL import Image
from torch.nn.functional import cosine_similarity, interpolate

from ssl_lib import make_config
from ssl_lib.caches.needs import needs
from tests.support.downloads import features_by_library, write_timm
from tests.support.samples import batch_of, cached, catalog_of, fill, trial_of


@pytest.fixture(scope="module")
def distill(tmp_path_factory):
    teacher = write_timm(tmp_path_factory.mktemp("teacher"))
    return {"ssl.method": "distill", "ssl.options.teacher": teacher, "train.precision": "fp32"}


def expected_loss(method, view, targets):
    return 1 - cosine_similarity(method.projector(method.backbone(view)), targets).mean()


def test_a_cached_teacher_gives_its_librarys_features_once_for_all_trials(
    distill, photos, cache, tmp_path
):
    trial, chosen = trial_of(photos, cache, tmp_path / "trial", distill), [5, 0, 17]
    items = cached(photos, cache, distill).split()[0].train
    originals = [Image.open(photos / items[n].name) for n in chosen]
    targets = features_by_library(distill["ssl.options.teacher"], originals)
    batch, method = batch_of(trial, chosen), trial.trainer.method
    torch.testing.assert_close(batch.cached["features"], targets, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(method(batch), expected_loss(method, batch.queries[0], targets))

    def computed(settings):
        return fill(needs([catalog_of(photos, cache, distill | settings)], False))["features"]

    assert computed({"data.image_size": 24, "model.backbone": "tiny_transformer"}) == 0
    assert computed({"ssl.options.teacher": f"{distill['ssl.options.teacher']}:24px"}) == len(items)


def test_a_pretrained_vit_learns_far_more_slowly_than_a_resnet_or_one_from_scratch(
    distill, tmp_path
):
    vit = write_timm(tmp_path, "test_vit", img_size=32, depth=1)
    starts = {"model.init": vit}, {"model.init": distill["ssl.options.teacher"]}
    configs = (make_config(distill | each) for each in (*starts, {"model.backbone": "test_vit"}))
    assert [config.train.backbone_lr_scale for config in configs] == [0.01, 1, 1]


def test_a_live_teacher_sees_the_students_view_and_stays_out_of_checkpoints(
    distill, photos, cache, tmp_path
):
    trial = trial_of(photos, cache, tmp_path, distill | {"ssl.options.teacher_mode": "live"})
    list(trial.run())
    assert not (cache / "features").names()
    assert not [name for name in trial.trainer.state.tensors() if "teacher" in name]

    def per_channel(values):
        return torch.tensor(values).view(3, 1, 1)

    teacher = timm.create_model(f"local-dir:{distill['ssl.options.teacher']}", True, num_classes=0)
    batch, ours, card = (
        batch_of(trial, [1, 2, 3]),
        trial.loader.augmenter.inputs,
        teacher.default_cfg,
    )
    pixels = batch.keys[0] * per_channel(ours.std) + per_channel(ours.mean)
    pixels = interpolate(pixels, 32, mode="bilinear")
    targets = teacher.eval()((pixels - per_channel(card["mean"])) / per_channel(card["std"]))
    method = trial.trainer.method
    torch.testing.assert_close(method(batch), expected_loss(method, batch.queries[0], targets))
