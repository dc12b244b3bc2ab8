import pytest
import torch
from lightly.models.modules import MaskedVisionTransformerTIMM
from lightly.models.utils import get_2d_sincos_pos_embed, get_at_index, patchify

from ssl_lib import InputError, make_config
from ssl_lib.augment.batch import Batch
from ssl_lib.methods.mae import positions
from ssl_lib.train.build import make_method

SMALL = {"ssl.method": "mae", "model.backbone": "tiny_transformer", "ssl.options.hidden_dim": 32}


def test_the_encoder_and_the_positions_are_lightlys():
    backbone = make_method(make_config(SMALL)).backbone.eval()
    theirs = MaskedVisionTransformerTIMM(
        backbone.network, weight_initialization="skip", pos_embed_initialization="skip"
    )
    images, visible = torch.randn(2, 3, 16, 16), torch.tensor([[9, 2, 5], [0, 15, 7]])
    with_class_token = torch.cat([torch.zeros(2, 1, dtype=torch.long), visible + 1], dim=1)
    expected = theirs.encode(images, idx_keep=with_class_token)
    torch.testing.assert_close(backbone.visible_tokens(images, visible), expected)
    table = torch.from_numpy(get_2d_sincos_pos_embed(32, 4, num_prefix_tokens=0)).float()
    torch.testing.assert_close(positions(torch.arange(16)[None], 32)[0], table)


@pytest.mark.parametrize("normalize", [False, True])
def test_the_loss_is_of_the_hidden_patches_which_the_network_cannot_see(normalize):
    mae = make_method(make_config(SMALL | {"ssl.options.normalize_pixels": normalize}))
    images, calls = torch.randn(3, 3, 16, 16, requires_grad=True), []
    mae.decoder.register_forward_hook(lambda _, given, output: calls.append((*given, output)))
    loss = mae(Batch([images], [images]))
    ((_, order, seen, predicted),) = calls
    assert seen == 4 and len(order.unique(dim=0)) == 3

    target = get_at_index(patchify(images, 4), order[:, seen:])  # with the colours last
    if normalize:
        target = (target - target.mean(2, True)) / (target.var(2, keepdim=True) + 1e-6).sqrt()
    colours_last = predicted.unflatten(2, (3, 16)).mT.flatten(2)
    torch.testing.assert_close(loss, torch.nn.functional.mse_loss(colours_last, target))
    (gradient,) = torch.autograd.grad(predicted.square().sum(), images)
    matters = patchify(gradient, 4).any(dim=2).gather(1, order)
    assert matters[:, :seen].all() and not matters[:, seen:].any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.backbone": "tiny_resnet"}, "tiny_resnet is not one"),
        ({"model.backbone": "test_vit", "data.crop_size": 16}, "at least two 16 px patches"),
    ],
)
def test_it_refuses_what_has_no_patches_to_hide(settings, message):
    with pytest.raises(InputError, match=message):
        make_config(SMALL | settings)
