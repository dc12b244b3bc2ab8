"""The settings by which the studies' recipes differ from the usual ones."""

from contextlib import nullcontext

import pytest
import torch
import torchvision

from ssl_lib import Diverged, make_config
from ssl_lib.augment.batch import Batch
from ssl_lib.config.resolve import changed_since, effective_settings
from ssl_lib.methods.queue import EMPTY
from ssl_lib.train.build import make_method
from ssl_lib.train.schedule import Schedule
from tests.support.samples import SCENES, TINY, batch_of, inputs_of, trial_of

NETTE, HUNDRED = "depth-study-imagenette", "depth-study-imagenet100"


def test_the_rates_are_the_studys():
    def schedule(recipe, settings, images):
        return Schedule(make_config(settings, recipe=recipe).train, images)

    for method, peak in ("byol", 0.12), ("simsiam", 0.06):
        assert schedule(NETTE, {"ssl.method": method, "train.batch_size": 512}, 9469).lr(0) == peak
    warming = schedule(HUNDRED, {}, 126_689)
    assert warming.lr(5 * 494 - 1) == pytest.approx(0.1) and warming.lr(10 * 494) == 0.2


def test_a_given_sigma_replaces_the_recipes_blur():
    assert make_config({"augment.blur_sigma_max": 1}, recipe=NETTE).augment.blur_strength is None


def test_a_stored_trial_had_the_defaults_of_options_that_are_newer():
    stored = effective_settings(make_config({}))
    del stored[name := "ssl.options.predictor_hidden_dim"]
    assert changed_since(stored, make_config({})) == {}
    assert changed_since(stored, make_config({name: 8})) == {name: (None, 8)}


def test_only_byols_predictor_is_widened():
    byol = make_method(make_config({"model.backbone": "tiny_resnet"}, recipe=HUNDRED))
    assert (byol.projector[0].out_features, byol.predictor[0].out_features) == (4096, 8192)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_residual_branches_start_at_zero_as_in_torchvision(name):
    def zeros(network):
        return {k for k, v in network.named_parameters() if k.endswith("weight") and not v.any()}

    settings = {"ssl.method": "simsiam", "model.backbone": name}
    expected = zeros(torchvision.models.get_model(name, zero_init_residual=True))
    assert (
        expected and zeros(make_method(make_config(settings, recipe=HUNDRED)).backbone) == expected
    )
    settings["model.backbone"] = "tiny_transformer"
    assert "model.zero_init_residual" not in effective_settings(
        make_config(settings, recipe=HUNDRED)
    )


def test_simsiams_predictor_keeps_the_peak_rate(shared_cache, tmp_path):
    settings = {"ssl.method": "simsiam", "ssl.options.fix_predictor_lr": True, "train.warmup": 0.9}
    trial = trial_of("scenes", shared_cache, tmp_path, SCENES | settings)
    trial.train_epoch()
    predictor, rest = trial.trainer.state.optimizer.param_groups
    assert predictor["params"] == [*trial.trainer.method.predictor.parameters()]
    assert (predictor["lr"], rest["lr"]) == pytest.approx((0.06 / 16, 0.06 / 16 * 3 / 5))


def test_swavs_prototypes_are_frozen_at_first(shared_cache, tmp_path):
    settings = {
        "ssl.method": "swav",
        "ssl.options.freeze_prototypes": 0.5,
        "augment.small_crops": 0,
    }
    trial = trial_of("scenes", shared_cache, tmp_path, SCENES | settings)
    start, moved = trial.trainer.method.prototypes.clone(), []
    for _ in range(2):
        trial.train_epoch()
        moved.append((trial.trainer.method.prototypes - start).abs().max())
    assert moved[0] < 1e-6 and moved[1] > 1e-5


@pytest.mark.parametrize("labelled", [0, 3, 10])
def test_mocos_two_queues_share_their_size_as_they_share_the_images(labelled):
    def trained(shares):
        options = {"ssl.options.queue_size": 20, "ssl.options.share_queue": shares}
        moco = make_method(make_config(TINY | {"ssl.method": "moco"} | options))
        torch.manual_seed(0)
        labels = torch.arange(10).where(torch.arange(10) < labelled, -1)
        for _ in range(4):
            views = [*torch.rand(2, 10, 3, 16, 16)]
            loss = moco(Batch(views, views, labels))
        return [int((x.labels != EMPTY).sum()) for x in (moco.labelled_queue, moco.queue)], loss

    (sizes, loss), (_, apart) = trained(True), trained(False)
    assert sizes == [2 * labelled, 20 - 2 * labelled]
    assert torch.equal(loss, apart) == (labelled != 3)


def test_the_plan_names_a_queue_that_outlasts_the_unlabelled_images():
    def notes(recipe):
        config = make_config({"ssl.method": "moco", "ssl.label_fraction": 0.7}, recipe=recipe)
        return [*config.ssl.code.load().plan_notes(config, 126_689)]

    assert "share_queue" in notes("moco-imagenet")[0] and not notes("augmentation-study")


@pytest.mark.parametrize("mode", ["cached", "online"])
def test_the_base_augmentation_can_go_to_the_photo(mode, shared_cache, tmp_path, device):
    def trial(settings):
        views = {"data.limit": 24, "views.mode": mode, "views.count": 3, "views.base_on": "photo"}
        return trial_of("scenes", shared_cache, tmp_path, SCENES | views | settings, device)

    plain, always = trial({"views.mode": "none"}), trial({"views.base_prob": 1})
    assert torch.equal(*(torch.stack(batch_of(x, range(9)).queries) for x in (plain, always)))

    half = trial({"views.base_prob": 0.5, "views.image_size": 16, "augment.greyscale_prob": 1})
    inputs = inputs_of(half, range(24)).unpack()
    photos, _ = half.train[torch.arange(24).numpy()]
    for pictures, drawn in zip(half.loader.uncropped(inputs), inputs.views, strict=True):
        is_photo = (pictures == photos).flatten(1).all(dim=1)
        assert 4 < is_photo.sum() < 20 and torch.equal(is_photo, drawn["greyscale"])
    assert half.loader.source.images(inputs.source, 2)[0].shape[-1] == 16


@pytest.mark.parametrize(
    ("losses", "epochs", "has_stalled"),
    [
        ({40: 8.007}, 40, True),  # it ends there
        ({40: 7.98}, 40, False),
        ({20: 8.007}, 20, False),  # too short to tell
        ({100: 8.01, 200: 8.006}, 800, True),  # it stays there for a quarter of the schedule
        ({100: 8.2, 200: 8.006}, 800, False),  # it is on its way down
        ({50: 8.006, 100: 8.006}, 800, False),
    ],
)
def test_a_loss_that_stays_at_ln_k_ends_the_trial(
    losses, epochs, has_stalled, shared_cache, tmp_path
):
    """An epoch has three steps, and ln 3000 is 8.0064."""
    settings = SCENES | {"ssl.method": "swav", "train.epochs": epochs}
    trial = trial_of("scenes", shared_cache, tmp_path, settings)
    trial.history = [{"epoch": k, "loss": v, "embedding_std": 0.1} for k, v in losses.items()]
    trial.epoch = epochs
    with (
        pytest.raises(Diverged, match=r"stalled at 8.006.*epsilon")
        if has_stalled
        else nullcontext()
    ):
        assert not list(trial.run())
