"""Each method's loss and gradient, against lightly's parts or a hand-worked case."""

import copy
import itertools
import math

import pytest
import torch
from lightly.loss import (
    DINOLoss,
    LeJEPALoss,
    NegativeCosineSimilarity,
    NTXentLoss,
    SwaVLoss,
    VICRegLoss,
)
from lightly.models import modules as heads
from lightly.models.modules.heads import VICRegProjectionHead
from lightly.models.utils import update_momentum
from torch import nn
from torch.nn.functional import normalize

from ssl_lib import Batch, make_config
from ssl_lib.augment.batch import Mixture
from ssl_lib.config.architecture import Architecture
from ssl_lib.methods.base import encoder_of
from ssl_lib.methods.byol import Byol
from ssl_lib.methods.lejepa import sigreg
from ssl_lib.methods.moco import Moco
from ssl_lib.methods.queue import Queue
from ssl_lib.methods.swav import sinkhorn
from ssl_lib.methods.vicreg import covariance_term, variance_term
from ssl_lib.models.backbone import make_backbone
from ssl_lib.models.batch_norm import split_norms
from ssl_lib.registry import METHODS
from ssl_lib.train.optimizer_state import OptimizerState
from ssl_lib.train.trainer import Trainer

N, WIDTH = 12, 10
cosine = NegativeCosineSimilarity()


@pytest.fixture(autouse=True)
def float64():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def method_of(name, **options):
    """On a backbone that is small but has BN, so that views normalised together would show."""
    backbone = nn.Sequential(
        nn.Conv2d(3, WIDTH, 2),
        nn.BatchNorm2d(WIDTH),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    options = {"hidden_dim": 16, "output_dim": 8} | options
    ssl = make_config({"ssl": {"method": name, "options": options}, "train.batch_size": 2}).ssl
    return ssl.code.load()(backbone, WIDTH, ssl.options)


def views(count, side=4):
    return list(torch.randn(count, N, 3, side, side))


def twin(head, ours):
    """One of lightly's heads with our weights, which must fit it exactly."""
    head.layers.load_state_dict(ours.state_dict())
    return head


def assert_same(loss, ours, expected, theirs):
    """The same value, and the same gradient for each parameter."""
    torch.testing.assert_close(loss, expected.squeeze())
    got, wanted = torch.autograd.grad(loss, ours), torch.autograd.grad(expected, theirs)
    assert any(each.abs().max() > 1e-3 for each in got)
    torch.testing.assert_close(got, wanted)


def trained(*modules):
    return [p for module in modules for p in module.parameters() if p.requires_grad]


def test_byols_steps_match_lightlys_on_a_resnet():
    settings = {"ssl.options": {"hidden_dim": 64, "momentum": 0.9}, "train.precision": "fp32"}
    trainer = Trainer(make_config(settings), torch.device("cpu"), make_batch=lambda ready: ready)
    ours = trainer.method
    projector = twin(heads.BYOLProjectionHead(512, 64, 256), ours.projector)
    predictor = twin(heads.BYOLPredictionHead(256, 64, 256), ours.predictor)
    online = nn.Sequential(copy.deepcopy(ours.backbone), projector)
    target = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.SGD(trained(online, predictor), 0.01, momentum=0.9, weight_decay=5e-4)

    for _ in range(3):
        a, b = views(2, side=32)
        loss = cosine(predictor(online(a)), target(b)) + cosine(predictor(online(b)), target(a))
        optimizer.zero_grad()
        (loss / 2).backward()
        optimizer.step()
        update_momentum(online, target, 0.9)
        torch.testing.assert_close(trainer.step(Batch([a, b], [a, b]), 0.01, 0), loss / 2)

    for mine, other in ((ours.online, online), (ours.predictor, predictor), (ours.target, target)):
        torch.testing.assert_close([*mine.parameters()], [*other.parameters()])


@pytest.mark.parametrize(("progress", "tau"), [(0, 0.5), (0.5, 0.75), (1, 1)])
def test_byols_momentum_rises_on_a_cosine(progress, tau):
    byol = Byol(nn.Linear(1, 1), 1, Byol.Options(hidden_dim=2, momentum=0.5, final_momentum=1))
    nn.init.zeros_(byol.backbone.weight)
    nn.init.ones_(byol.target[0].weight)
    byol.after_step(progress)
    assert byol.target[0].weight.item() == pytest.approx(tau)


@pytest.mark.parametrize("count", [2, 3])
def test_simsiam_matches_lightly(count):
    ours, x = method_of("simsiam", predictor_dim=4), views(count)
    projector = twin(heads.SimSiamProjectionHead(WIDTH, 16, 8), ours.projector)
    predictor = twin(heads.SimSiamPredictionHead(8, 4, 8), ours.predictor)
    encoder = nn.Sequential(copy.deepcopy(ours.backbone), projector)
    z = [encoder(view) for view in x]
    terms = [cosine(predictor(a), b.detach()) for a in z for b in z if a is not b]
    expected = sum(terms) / len(terms)
    assert_same(ours(Batch(x, x)), trained(ours), expected, trained(encoder, predictor))


@pytest.mark.parametrize(("large", "small"), [(2, 6), (3, 0)])
def test_swav_matches_lightly(large, small):
    ours, x, crops = method_of("swav", prototypes=20), views(large), views(small, side=2)
    projector = twin(heads.SwaVProjectionHead(WIDTH, 16, 8), ours.projector)
    encoder = nn.Sequential(copy.deepcopy(ours.backbone), projector)
    prototypes = nn.Parameter(ours.prototypes.detach().clone())
    scores = [[normalize(encoder(view)) @ prototypes.T for view in each] for each in (x, crops)]
    theirs = [prototypes, *trained(encoder)]
    assert_same(ours(Batch(x, x + crops)), trained(ours), SwaVLoss()(*scores), theirs)


def test_swavs_adam_steps_match_torchs_and_leave_unit_prototypes():
    settings = {"ssl.method": "swav", "ssl.options.prototypes": 9, "train.precision": "fp32"}
    trainer = Trainer(make_config(settings), torch.device("cpu"), make_batch=lambda ready: ready)
    other = copy.deepcopy(trainer.method)
    optimizer = torch.optim.Adam(other.parameters(), 1e-3, weight_decay=1e-6)
    for _ in range(2):
        x = views(2, side=16)
        trainer.step(Batch(x, x), 1e-3, 0)
        optimizer.zero_grad()
        other(Batch(x, x)).backward()
        optimizer.step()
        other.prototypes.data = normalize(other.prototypes.data)
    torch.testing.assert_close(trained(trainer.method), trained(other), atol=1e-6, rtol=0)


def test_sinkhorn_survives_an_epsilon_that_overflows_exp():
    codes = sinkhorn(torch.rand(64, 8, dtype=torch.float32) / 1e-3, 200)
    torch.testing.assert_close(codes.sum(1), torch.ones(64).float())
    assert codes.sum(0).min() > 4  # 8 if they were spread exactly evenly


@pytest.mark.parametrize("labels", [None, torch.full((N,), -1)], ids=["fraction 0", "all hidden"])
def test_moco_matches_lightly_while_its_queue_turns_over(labels):
    ours = method_of(
        "moco", queue_size=2 * N, bn_splits=1, momentum=0.9, temperature=0.2, queue_start="noise"
    )
    projector = twin(heads.MoCoProjectionHead(WIDTH, 16, 8), ours.projector)
    encoder = nn.Sequential(copy.deepcopy(ours.backbone), projector)
    key_encoder = copy.deepcopy(encoder).requires_grad_(False)
    criterion = NTXentLoss(0.2, memory_bank_size=(2 * N, 8))
    criterion.memory_bank.bank = ours.queue.keys.flip(0)  # it has its oldest first
    for _ in range(4):
        key, query = x = views(2)
        expected = criterion(encoder(query), key_encoder(key))
        assert_same(ours(Batch(x, x, labels)), trained(ours), expected, trained(encoder))
        with torch.no_grad():
            for mine, other in zip(trained(ours), trained(encoder), strict=True):
                other.copy_(mine.add_(torch.randn_like(mine) / 10))
        ours.after_step(0)
        update_momentum(encoder, key_encoder, 0.9)


def test_mocos_labels_on_a_hand_worked_case():
    moco = Moco(
        nn.Identity(),
        2,
        Moco.Options(output_dim=2, queue_size=3, temperature=0.5, queue_start="noise"),
    )
    east, north, west = [1.0, 0], [0, 1.0], [-1.0, 0]
    moco.queue.keys = torch.tensor([north, north, west])
    moco.labelled_queue.keys = torch.tensor([east, north, west])
    moco.labelled_queue.labels = torch.tensor([7, 8, 8])
    q, e = torch.tensor([east] * 4), math.e
    negatives = [1 + e**-2, e**2, e**2 + 1 + e**-2, 1 + 1 + e**-2]
    expected = [-math.log(e**2 / (e**2 + each)) for each in negatives]
    assert moco.info_nce(q, q, torch.tensor([7, 8, 9, -1])).tolist() == pytest.approx(expected)

    moco.labelled_queue.labels[:] = 7  # no negatives at all
    loss = moco.info_nce(q.requires_grad_(), q.detach(), torch.full((4,), 7)).sum()
    assert loss == 0 and torch.autograd.grad(loss, q)[0].abs().max() == 0


@pytest.mark.parametrize("fraction", [0, 0.5, 1])
@pytest.mark.parametrize("mixed", [False, True])
def test_moco_matches_the_studys_definition_written_as_loops(fraction, mixed):
    """Three views, and a queue that the batch does not divide."""
    ours = method_of("moco", queue_size=17, bn_splits=1)
    queues = {False: [], True: []}  # by whether they are labelled; oldest first

    def term(q, k, label):
        negatives = [m for m, of_m in queues[label >= 0] if label < 0 or of_m != label]
        kappa = torch.exp(q @ k / 0.1)
        return -torch.log(kappa / (kappa + sum(torch.exp(q @ m / 0.1) for m in negatives)))

    for step in range(5):
        labels = torch.where(torch.rand(N) < fraction, torch.randint(3, (N,)), -1)
        mixtures = [
            Mixture(torch.randperm(N), torch.rand(N) if mixed else torch.ones(N)) for _ in "abc"
        ]
        keys, queries = views(3), views(3)
        k, terms = normalize(ours.key_encoder(keys[0])), []
        for view, mixture in zip(queries[1:], mixtures[1:], strict=True):
            for i, q in enumerate(normalize(ours.query_encoder(view))):
                j, share = mixture.partners[i], mixture.shares[i]
                toward = term(q, k[i], int(labels[i])), term(q, k[j], int(labels[j]))
                terms.append(share * toward[0] + (1 - share) * toward[1])
        batch = Batch(keys, queries, labels if fraction else None, mixtures if mixed else ())
        if step == 0:
            assert ours(batch) == sum(terms) == 0  # there are no negatives yet
        else:
            assert_same(ours(batch), trained(ours), sum(terms) / len(terms), trained(ours))
        for key, label in zip(k.flip(0), labels.flip(0).tolist(), strict=True):
            queues[label >= 0] = [*queues[label >= 0], (key, label)][-17:]


def test_the_queue_keeps_the_newest_of_the_chosen():
    queue = Queue(5, 1, noise=False)
    for labels in torch.arange(12).split(4):
        queue.push(labels[:, None].double(), labels, labels % 2 == 0)
    assert queue.labels.tolist() == queue.keys.flatten().tolist() == [8, 10, 4, 6, 0]


def test_simclr_matches_lightly():
    ours, x = method_of("simclr", temperature=0.2), views(2)
    projector = twin(heads.SimCLRProjectionHead(WIDTH, 16, 8, num_layers=3), ours.projector)
    encoder = nn.Sequential(copy.deepcopy(ours.backbone), projector)
    expected = NTXentLoss(0.2)(*map(encoder, x))
    assert_same(ours(Batch(x, x)), trained(ours), expected, trained(encoder))


def test_simclrs_negatives_are_the_other_images_full_size_views():
    ours, x, crops = method_of("simclr"), views(3), views(1, side=2)
    z, terms = ours.embed(x + crops), []
    for q, k, i in itertools.product(range(4), range(3), range(N)):
        if q != k:
            others = [view[torch.arange(N) != i] for view in z[:3]]
            logits = torch.cat([z[k][i, None], *others]) @ z[q][i] / 0.5
            terms.append(-logits.log_softmax(dim=0)[0])
    assert_same(ours(Batch(x, x + crops)), trained(ours), sum(terms) / len(terms), trained(ours))


@pytest.mark.parametrize("count", [2, 3])
def test_vicreg_is_lightlys_loss_averaged_over_pairs_of_views(count):
    ours = method_of("vicreg", invariance_weight=20, variance_weight=30, covariance_weight=2)
    projector = VICRegProjectionHead(WIDTH, 16, 8)
    projector.layers[-1].bias = None  # the authors' has none
    encoder = nn.Sequential(copy.deepcopy(ours.backbone), twin(projector, ours.projector))
    x = views(count)
    terms = [VICRegLoss(20, 30, 2)(a, b) for a, b in itertools.combinations(map(encoder, x), 2)]
    assert_same(ours(Batch(x, x)), trained(ours), sum(terms) / len(terms), trained(encoder))


def test_vicregs_terms_on_a_hand_worked_case():
    z = torch.tensor([[3.0, 0.5], [1, 0], [-1, -0.5]])  # variances of 4 and 1/4; a covariance of 1
    assert variance_term(z).item() == pytest.approx((0 + 0.5) / 2, abs=1e-4)
    assert covariance_term(z).item() == pytest.approx((1 + 1) / 2)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(("large", "small", "batch_norm"), [(2, 3, False), (3, 0, True)])
def test_dino_matches_lightly_while_its_teacher_centre_and_temperature_move(
    large, small, batch_norm
):
    warming = {"final_teacher_temperature": 0.07, "temperature_warmup": 0.5}
    ours = method_of("dino", prototypes=20, batch_norm=batch_norm, momentum=0.6, **warming)

    def lightlys():
        head = heads.DINOProjectionHead(WIDTH, 16, 8, 20, batch_norm)
        head.last_layer.weight_v.data.copy_(ours.student_last_layer.weight)
        return nn.Sequential(copy.deepcopy(ours.backbone), twin(head, ours.student_projector))

    student, teacher, criterion = lightlys(), lightlys().requires_grad_(False), DINOLoss(20)
    for progress, temperature, momentum in (0, 0.04, 0.6), (1 / 3, 0.06, 0.7), (2 / 3, 0.07, 0.9):
        x, crops = views(large), views(small, side=2)
        expected = criterion([*map(teacher, x)], [*map(student, x + crops)], temperature)
        ours.before_step(progress)
        assert_same(ours(Batch(x, x + crops)), trained(ours), expected, trained(student))
        with torch.no_grad():
            for mine, other in zip(trained(ours), trained(student), strict=True):
                other.copy_(mine.add_(torch.randn_like(mine) / 10))
        ours.after_step(progress)
        update_momentum(student, teacher, momentum)
    torch.testing.assert_close(ours.centre, criterion.center.flatten())
    # What is evaluated is the teacher, with BN statistics of its own.
    torch.testing.assert_close(ours.teacher.state_dict(), teacher[0].state_dict())
    torch.testing.assert_close(ours.projector.state_dict(), teacher[1].layers.state_dict())


@pytest.mark.parametrize(("progress", "moves"), [(0.2, False), (0.25, True)])
def test_dinos_last_layer_is_frozen_at_first(progress, moves):
    ours, x = method_of("dino", prototypes=20, freeze_last_layer=0.25), views(2)
    train = make_config({"ssl.method": "dino"}).train
    state = OptimizerState(ours, train, torch.device("cpu"), "fp32", ours.parameter_groups())
    before = copy.deepcopy(ours)
    ours(Batch(x, x)).backward()
    state.step(0.1, progress)
    assert not torch.equal(ours.backbone[0].weight, before.backbone[0].weight)
    assert torch.equal(ours.student_last_layer.weight, before.student_last_layer.weight) != moves


def test_dino_warns_of_a_warm_teacher():
    def notes(final):
        config = make_config({"ssl.method": "dino", "ssl.options.final_teacher_temperature": final})
        return " ".join(METHODS["dino"].plan_notes(config, 100))

    assert notes(None) == notes(0.07) == ""
    assert "final_teacher_temperature is above 0.07" in notes(0.08)


@pytest.mark.parametrize(("large", "small"), [(2, 3), (3, 1)])
def test_lejepa_matches_lightly(large, small):
    ours = method_of("lejepa", sigreg_weight=0.3, directions=32)
    projector = twin(heads.LeJEPAProjectionHead(WIDTH, 16, 8), ours.projector)
    encoder = nn.Sequential(copy.deepcopy(ours.backbone), projector)
    x, crops = views(large), views(small, side=2)
    full_size, local = (torch.stack([*map(encoder, each)]) for each in (x, crops))
    torch.manual_seed(1)  # for the same directions
    expected = LeJEPALoss(0.3, sigreg_num_vectors=32)(global_proj=full_size, local_proj=local)
    torch.manual_seed(1)
    assert_same(ours(Batch(x, x + crops)), trained(ours), expected, trained(encoder))


def test_sigreg_is_near_its_integral_for_collapsed_and_for_gaussian_embeddings():
    """The integrands are N (1 − g)² g and, on average, (1 − g²) g. Both are cut off at t = 3."""
    of_g, of_g2, of_g3 = (math.sqrt(2 * math.pi / power) for power in (1, 2, 3))
    collapsed, gaussian = sigreg(torch.zeros(1, 50, 4), 2), sigreg(torch.randn(500, 50, 4), 2)
    assert collapsed.item() == pytest.approx(50 * (of_g - 2 * of_g2 + of_g3), rel=0.02)
    assert gaussian.item() == pytest.approx(of_g - of_g3, rel=0.1)


@pytest.mark.parametrize("name", ["simclr", "vicreg", "dino", "lejepa"])
def test_the_loss_of_half_precision_embeddings_is_computed_in_float32(name):
    torch.set_default_dtype(torch.float32)
    method = method_of(name)
    method.backbone = method.teacher = nn.Identity()
    method.projector = method.student_projector = nn.Identity()
    z, losses = list((300 * torch.randn(2, N, 8)).half()), []
    for is_half in True, False:
        torch.manual_seed(1)
        with torch.autocast("cpu", torch.float16, enabled=is_half):
            x = z if is_half else [each.float() for each in z]
            losses.append(copy.deepcopy(method)(Batch(x, x)))
    assert losses[0].isfinite() and losses[0] == losses[1]


@pytest.mark.parametrize("name", ["simclr", "vicreg", "dino", "lejepa"])
def test_it_trains_a_partly_frozen_backbone_that_has_no_bn(name):
    frozen = nn.Linear(3 * 4 * 4, WIDTH).requires_grad_(False)
    backbone = nn.Sequential(nn.Flatten(), frozen, nn.LayerNorm(WIDTH))
    config = make_config({"ssl": {"method": name, "options": {"hidden_dim": 16, "output_dim": 8}}})
    ours, x = METHODS[name](backbone, WIDTH, config.ssl.options), views(2)
    state = OptimizerState(ours, config.train, torch.device("cpu"), "fp32", ours.parameter_groups())
    before = copy.deepcopy(backbone)
    ours(Batch(x, x)).backward()
    state.step(0.1, 0.5)
    ours.after_step(0.5)
    encoder = encoder_of(ours)
    assert torch.equal(encoder[1].weight, before[1].weight)
    assert not torch.equal(encoder[2].weight, before[2].weight)


@pytest.mark.parametrize("name", [each for each in METHODS if each not in ("mae", "distill")])
def test_a_mixed_view_is_the_unmixed_one_at_lambda_1_and_its_partner_at_0(name):
    method, x = (
        method_of(name, **({"bn_splits": 1, "queue_start": "noise"} if name == "moco" else {})),
        views(3),
    )
    partners = torch.arange(N).roll(1)
    unmixed = copy.deepcopy(method)
    for share, queries in ((1.0, x), (0.0, [view[partners] for view in x])):
        ours, other = copy.deepcopy(method), copy.deepcopy(unmixed)
        batch = Batch(x, queries, None, [Mixture(partners, torch.full((N,), share))] * 3)
        torch.manual_seed(1)  # LeJEPA draws directions
        expected = other(Batch(x, x))
        torch.manual_seed(1)
        assert_same(ours(batch), trained(ours), expected, trained(other))


def test_a_mixed_loss_on_a_hand_worked_case():
    mixture = Mixture(partners=torch.tensor([1, 0]), shares=torch.tensor([0.75, 0.5]))
    outputs, targets = torch.tensor([1.0, 2]), torch.tensor([10.0, 100])
    loss = Batch([], [], None, [mixture]).view_loss(0, torch.mul, outputs, targets)
    assert loss == ((0.75 * 10 + 0.25 * 100) + (0.5 * 200 + 0.5 * 20)) / 2


@pytest.mark.parametrize("sizes", [[5, 5, 5, 5], [4, 5, 5, 5], [4, 5], [3]])
def test_split_bn_is_the_network_run_on_each_part_alone(sizes):
    plain = make_backbone(Architecture("resnet18"), 3)
    split, x = split_norms(copy.deepcopy(plain), 4), torch.randn(sum(sizes), 3, 40, 40)
    torch.testing.assert_close(split(x), torch.cat([plain(part) for part in x.split(sizes)]))
    torch.testing.assert_close(split.eval()(x), plain.eval()(x))
    assert split.state_dict().keys() == plain.state_dict().keys()


def test_mocos_keys_are_normalised_among_other_images_but_keep_their_places():
    moco, (x,) = method_of("moco", bn_splits=3), views(1)
    assert not torch.allclose(moco.shuffled_keys(x), normalize(moco.query_encoder(x)), atol=1e-3)
    moco.after_step(0)
    torch.testing.assert_close(moco.eval().shuffled_keys(x), normalize(moco.key_encoder(x)))
