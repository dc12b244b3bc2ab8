"""Each benchmark's figures: on perfect and on hand-worked predictions, and beside its own code."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchmetrics.functional import classification

from ssl_lib.transfer.data.benchmark import VOID, Thing
from ssl_lib.transfer.data.cityscapes import COUNTED, Frame
from ssl_lib.transfer.data.sources import read_benchmark
from ssl_lib.transfer.recipes import METRIC_NAMES
from ssl_lib.transfer.scoring.figures import figures_of
from tests.support import annotated
from tests.support.annotated import WRITERS, numbers, painted


def benchmark_of(kind, task, tmp_path):
    return read_benchmark(str(WRITERS[kind](tmp_path)), task, None)


def found(label, score, *box):
    return replace(Thing.of_mask(label, painted(bool, 0, (1, *box))), score=score)


def near(things, rng):
    """Two guesses at each, and one at nothing."""
    boxes = [(x.label, np.array(x.box)) for x in things] * 2 + [(0, np.array([10, 10, 40, 30]))]
    moved = [(label, (box + rng.integers(-2, 3, 4)).clip(0).astype(int)) for label, box in boxes]
    return [found(label, rng.random(), *box) for label, box in moved]


@pytest.mark.parametrize(("kind", "task"), annotated.TASKS)
def test_perfect_predictions_score_one_and_none_score_nothing(kind, task, tmp_path):
    benchmark = benchmark_of(kind, task, tmp_path)
    perfect = annotated.perfect_predictions(benchmark, task)
    useless = [np.full_like(each, 5) if task == "semantic" else [] for each in perfect]
    figures = figures_of(benchmark, task, perfect)
    assert len(figures) >= 3 and figures.keys() <= METRIC_NAMES.keys()
    assert figures == pytest.approx(dict.fromkeys(figures, 1))
    assert figures_of(benchmark, task, useless) == dict.fromkeys(figures, 0)


def test_voc_by_hand(tmp_path):
    voc = benchmark_of("voc", "detect", tmp_path)
    on_the_difficult_cat = [found(0, 0.99, 30, 0, 50, 20)] * 2
    within_it = found(0, 0.9, 30, 0, 35, 5)  # a crowd would excuse this, but it is a miss
    cat, twice = found(0, 0.8, 0, 0, 20, 14), found(0, 0.7, 0, 0, 20, 20)  # IoU 0.7, and 1
    dog, where_nothing_is = found(1, 0.5, 30, 10, 50, 40), found(1, 0.6, 0, 0, 9, 9)
    predictions = [[*on_the_difficult_cat, within_it, cat, twice], [dog], [where_nothing_is]]
    # The cat is found second at the five thresholds up to 0.7, and else third. The dog is second.
    low, high = (1 / 2 + 1 / 2) / 2, (1 / 3 + 1 / 2) / 2
    expected = {"ap": (low + high) / 2, "ap50": low, "ap75": high}
    assert figures_of(voc, "detect", predictions) == pytest.approx(expected)


@pytest.mark.parametrize(("eleven_points", "expected"), [(True, 6 / 11), (False, 1 / 2)])
def test_voc2007_samples_eleven_recalls(eleven_points, expected, tmp_path):
    voc = benchmark_of("voc", "detect", tmp_path)
    two_dogs = replace(voc, test=[voc.test[1]] * 2, eleven_points=eleven_points)
    figures = figures_of(two_dogs, "detect", [voc.test[1].things(), []])
    assert figures["ap"] == pytest.approx(expected)


def test_coco_by_hand(tmp_path):
    coco = benchmark_of("coco", "instance", tmp_path)
    in_the_crowd, person = found(0, 0.9, 35, 5, 45, 15), found(0, 0.8, 0, 0, 20, 20)
    dog, where_nothing_is = found(1, 0.5, 30, 10, 50, 40), found(1, 0.6, 0, 0, 9, 9)
    figures = figures_of(coco, "instance", [[in_the_crowd, person], [dog], [where_nothing_is]])
    assert figures == pytest.approx(dict.fromkeys(figures, (1 + 1 / 2) / 2)) and len(figures) == 6


@pytest.mark.parametrize("seed", range(4))
def test_coco_is_pycocotools(seed, tmp_path):
    coco, rng = benchmark_of("coco", "instance", tmp_path), np.random.default_rng(seed)
    predictions = [near(each.things(), rng) for each in coco.test]
    figures = figures_of(coco, "instance", predictions)
    truth = COCO(tmp_path / "coco/annotations/instances_val2017.json")
    truth.dataset["info"] = {}
    for kind, prefix in ("segm", ""), ("bbox", "box_"):
        results = [
            {"image_id": 139 + n, "category_id": (1, 18)[x.label], "score": x.score}
            | {"segmentation": dict(x.outline)}
            for n, things in enumerate(predictions)
            for x in things
        ]
        theirs = COCOeval(truth, truth.loadRes(results), kind)
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
        ours = [figures[prefix + name] for name in ("ap", "ap50", "ap75")]
        assert ours == pytest.approx(theirs.stats[:3]) and 0 < ours[0] < 1


@pytest.mark.parametrize(("image", "rare"), [(0, 1), (1, 1 / 2), (2, 1)])
def test_lvis_penalises_only_a_class_known_to_be_absent(image, rare, tmp_path, monkeypatch):
    monkeypatch.setattr("ssl_lib.transfer.scoring.coco.CLASSES_AT_ONCE", 2)
    lvis = benchmark_of("lvis", "instance", tmp_path)
    predictions = [[found(n, 0.5, 0, 0, 20, 20)] for n in range(3)]
    predictions[image].append(found(0, 0.9, 30, 20, 50, 40))
    figures = figures_of(lvis, "instance", predictions)
    names = "ap_rare", "ap_common", "ap_frequent", "ap", "box_ap"
    assert [figures[x] for x in names] == pytest.approx([rare, 1, 1, *[(rare + 2) / 3] * 2])


def test_lvis_takes_300_detections_of_an_image_over_all_classes(tmp_path):
    lvis = benchmark_of("lvis", "detect", tmp_path)
    for others, rare in (299, 1), (300, 0):
        first = [found(0, 0.5, 0, 0, 20, 20), *[found(2, 0.9, 0, 0, 5, 5)] * others]
        assert figures_of(lvis, "detect", [first, [], []])["ap_rare"] == pytest.approx(rare)


def test_cityscapes_excuses_groups_small_objects_and_void(tmp_path):
    city, (person, car) = benchmark_of("cityscapes", "instance", tmp_path), (0, 2)
    excused = [found(car, 0.9, *x) for x in ((22, 2, 30, 9), (0, 30, 9, 39), (45, 0, 55, 15))]
    right = [found(car, 0.5, 0, 0, 20, 20), found(person, 0.5, 20, 20, 40, 40)]
    assert figures_of(city, "instance", [excused + right])["ap"] == pytest.approx(1)
    assert figures_of(city, "instance", [excused])["ap"] == 0
    # Cityscapes integrates by trapezoids: from precision 0 at recall 0, to a half at recall 1.
    on_the_road = found(car, 0.8, 45, 25, 55, 35)
    figures = figures_of(city, "instance", [[on_the_road, *right]])
    assert figures["ap"] == pytest.approx((1 + 1 / 4) / 2)


def crowded_street(path, rng):
    """Overlapping objects and groups of all sizes, among road and what is not scored."""
    pixels = np.full((40, 60), 7, np.uint16)
    for number in range(12):
        label, (x, y) = rng.choice([4, 24, 26, 26, 29]), rng.integers(0, (50, 30))
        is_object = label != 4 and rng.random() < 0.7
        width, height = rng.integers(5, 26, 2)
        pixels[y : y + height, x : x + width] = label * 1000 + number if is_object else label
    return Frame(path, numbers(path, pixels))


def guesses_at(frame, rng):
    """Some are empty, and many share a score."""
    exact = [replace(each, score=rng.random()) for each in frame.things()[::2]]
    guesses = [*exact, *near(frame.things(), rng), found(2, 1, 0, 0, 0, 0)]
    return [replace(each, score=round(each.score, 1)) for each in guesses]


@pytest.mark.parametrize("seed", range(8))
def test_cityscapes_is_its_own_scripts_reading_files(seed, tmp_path, monkeypatch):
    official = pytest.importorskip("cityscapesscripts.evaluation.evalInstanceLevelSemanticLabeling")
    monkeypatch.setattr(np, "in1d", np.isin, raising=False)
    rng, rules = np.random.default_rng(seed), SimpleNamespace(**vars(official.args))
    official.setInstanceLabels(rules)
    frames = [crowded_street(tmp_path / f"frame{n}.png", rng) for n in range(3)]
    predictions, matches = [guesses_at(frame, rng) for frame in frames], {}
    for frame, things in zip(frames, predictions, strict=True):
        files = {
            str(numbers(tmp_path / f"{n}.png", x.mask((60, 40)))): {
                "labelID": [*COUNTED][x.label],
                "conf": x.score,
            }
            for n, x in enumerate(things)
        }
        path = str(frame.map)
        truth = official.filterGtInstances(official.instances2dict([path])[path], rules)
        pair = official.assignGt2Preds(truth, official.readGTImage(path, rules), files, rules)
        matches[path] = dict(zip(("groundTruth", "prediction"), pair, strict=True))
    theirs = official.evaluateMatches(matches, rules)
    city = replace(benchmark_of("cityscapes", "instance", tmp_path), test=frames)
    figures = figures_of(city, "instance", predictions)
    assert figures["ap"] == pytest.approx(np.nanmean(theirs), abs=1e-12) and 0 < figures["ap"] < 1
    assert figures["ap50"] == pytest.approx(np.nanmean(theirs[..., 0]), abs=1e-12)


def test_cityscapes_labels_are_those_of_its_own_scripts(tmp_path):
    labels = pytest.importorskip("cityscapesscripts.helpers.labels").labels[:-1]  # the last is −1
    scored = [x for x in labels if not x.ignoreInEval]
    regions, objects = (benchmark_of("cityscapes", x, tmp_path) for x in ("semantic", "instance"))
    assert regions.classes == [x.name for x in scored]
    assert regions.groups == [x.category for x in scored]
    assert objects.classes == [x.name for x in scored if x.hasInstances]
    every = numbers(tmp_path / "every.png", np.array([[x.id for x in labels]], np.uint8))
    assert Frame(every, every).regions().tolist() == [[x.trainId for x in labels]]


def test_regions_by_hand(tmp_path):
    """There are 719 pixels of road, 881 of cars and 400 of a person. Half of that is missed."""
    city = benchmark_of("cityscapes", "semantic", tmp_path)
    regions = np.where(city.test[0].regions() == VOID, 0, city.test[0].regions())
    regions[20:30, 20:40] = 12  # a rider, who is of the person's category
    assert figures_of(city, "semantic", [regions]) == pytest.approx(
        {
            "miou": (1 + 1 + 1 / 2 + 0) / 4,
            "fwiou": (719 + 881 + 400 / 2) / 2000,
            "macc": (1 + 1 + 1 / 2) / 3,
            "pacc": 1800 / 2000,
            "miou_categories": 1,
        }
    )


@pytest.mark.parametrize("seed", range(3))
def test_ious_are_torchmetrics_jaccard_index(seed, tmp_path):
    ade = benchmark_of("ade20k", "semantic", tmp_path)
    guess = np.random.default_rng(seed).choice([0, 7, 149], (40, 60))
    figures = figures_of(ade, "semantic", [guess])
    pair = torch.tensor(guess), torch.tensor(ade.test[0].regions()).long()
    for name, average in ("miou", "macro"), ("fwiou", "weighted"):
        theirs = classification.multiclass_jaccard_index(*pair, 150, average, VOID)
        assert figures[name] == pytest.approx(float(theirs))
