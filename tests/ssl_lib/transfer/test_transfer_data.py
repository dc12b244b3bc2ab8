"""Each format is read as it is distributed, and annotations that do not fit are refused."""

import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from ssl_lib import InputError
from ssl_lib.config.settings import Transfer
from ssl_lib.transfer.data.benchmark import VOID
from ssl_lib.transfer.data.sources import read_benchmark
from ssl_lib.transfer.spec import make_transfer_spec
from tests.support import annotated
from tests.support.annotated import WRITERS, numbers, painted, picture, voc_xml
from tests.support.samples import encoded, photo, write


def read(root, task):
    return read_benchmark(str(root), task, None)


def checked(root, task, **settings):
    return make_transfer_spec(task, str(root), Transfer(**settings))


def edit_json(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))


def test_voc_trains_on_both_years_and_counts_pixels_from_one(tmp_path):
    voc = read(root := annotated.write_voc(tmp_path), "detect")
    assert voc.title == "VOC2007 trainval + VOC2012 trainval, tested on VOC2007 test"
    assert (voc.classes, len(voc.train), voc.eleven_points) == (["cat", "dog"], 4, True)
    things = [(x.label, x.box, x.difficult) for x in voc.test[0].things()]
    assert things == [(0, (0, 0, 20, 20), False), (0, (30, 0, 50, 20), True)]
    spec = checked(root, "detect")
    assert (spec.empty, spec.data["train"], spec.data["test"]) == ([2], 3, 3)
    regions = read(root, "semantic").test[0].regions()
    assert (regions[0, 0], regions[21, 21], regions[30, 30]) == (8, VOID, 0)


def test_coco_has_sparse_ids_polygons_and_crowds(tmp_path):
    coco = read(annotated.write_coco(tmp_path), "instance")
    (person, crowd), (dog,), none = (each.things() for each in coco.test)
    assert (coco.classes, dog.label, dog.box, none) == (["person", "dog"], 1, (30, 10, 50, 40), [])
    assert (person.mask((60, 40)) == painted(bool, 0, (1, 0, 0, 20, 20))).all() and not person.crowd
    assert (crowd.mask((60, 40)) == painted(bool, 0, (1, 30, 0, 60, 40))).all() and crowd.crowd


def test_lvis_finds_cocos_images_and_is_told_from_coco_by_its_file(tmp_path):
    lvis = read(annotated.write_lvis(tmp_path), "instance")
    assert (lvis.kind, lvis.groups) == ("lvis", ["rare", "common", "frequent"])
    assert [x.path.parent.name for x in lvis.test] == ["train2017", "val2017", "val2017"]
    assert [(x.absent, x.incomplete) for x in lvis.test] == [([], [0]), ([0], []), ([], [])]
    coco = annotated.write_coco(tmp_path)
    shutil.copytree(tmp_path / "lvis", coco / "annotations", dirs_exist_ok=True)
    with pytest.raises(InputError, match="several data sets"):
        read(coco, "instance")
    assert read(coco / "annotations/lvis_v1_val.json", "instance") == lvis


def test_roboflows_export_is_coco(tmp_path):
    coco = annotated.write_coco(tmp_path)
    for theirs, ours in ("train", "train2017"), ("valid", "val2017"):
        folder = shutil.copytree(coco / ours, tmp_path / "export" / theirs)
        shutil.copy(coco / f"annotations/instances_{ours}.json", folder / "_annotations.coco.json")
    assert (
        checked(tmp_path / "export", "detect").data["fingerprint"]
        == (checked(coco, "detect").data["fingerprint"])
    )


def test_cityscapes_has_19_classes_of_which_8_are_counted(tmp_path):
    root = annotated.write_cityscapes(tmp_path)
    city = read(root, "instance")
    things = [(city.classes[x.label], x.box, x.crowd) for x in city.test[0].things()]
    assert len(city.classes) == 8 and things == [
        ("car", (20, 0, 40, 20), True),
        ("person", (20, 20, 40, 40), False),
        ("car", (0, 0, 20, 20), False),
        ("car", (0, 30, 9, 39), False),
    ]
    city = read(root, "semantic")
    regions = city.test[0].regions()
    assert len(city.classes) == 19 and regions[[0, 0, 39], [0, 59, 59]].tolist() == [13, VOID, 0]


def test_ade20k_ignores_zero(tmp_path):
    ade = read(annotated.write_ade20k(tmp_path), "semantic")
    assert ade.test[0].regions()[0, [0, 30, 59]].tolist() == [149, 0, VOID]


@pytest.mark.parametrize(("kind", "task"), annotated.TASKS)
def test_files_as_people_keep_them_read_alike(kind, task, tmp_path):
    """From the folder above, with a Mac's clutter, and with text as Windows saves it."""
    clean = checked(WRITERS[kind](tmp_path), task)
    for path in [each for each in tmp_path.rglob("*") if each.is_file()]:
        write(path.with_name(f"._{path.name}"), b"\0")
        if path.suffix in (".txt", ".xml", ".json"):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    assert checked(tmp_path, task).data == clean.data


def test_the_fingerprint_follows_images_annotations_and_the_limit(tmp_path):
    root = annotated.write_voc(tmp_path)
    seen = [checked(root, "detect"), checked(root, "detect", limit=2)]
    write(root / "VOC2007/JPEGImages/000001.jpg", encoded(photo("other", (60, 40)), "JPEG"))
    seen.append(checked(root, "detect"))
    write(root / "VOC2007/Annotations/000002.xml", voc_xml(("dog", (31, 11, 50, 40), 1)))
    seen.append(checked(root, "detect"))
    assert len({each.data["fingerprint"] for each in seen}) == 4


@pytest.mark.parametrize("stored", [(60, 40), (40, 60)])
def test_an_exif_turn_is_applied_only_if_the_annotations_fit_it(stored, tmp_path):
    root, exif = annotated.write_voc(tmp_path), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write(root / "VOC2007/JPEGImages/000001.jpg", encoded(photo("x", stored), "JPEG", exif=exif))
    assert read(root, "detect").test[0].image().size == (60, 40)


VOC, COCO = "VOC2007/Annotations/000001.xml", "annotations/instances_val2017.json"
ADE, CITY = "annotations/validation/ADE_val_1.png", "gtFine/val/lindau/lindau_000000_000019_gtFine"


def in_first(section, **changes):
    return lambda root: edit_json(root / COCO, lambda x: x[section][0].update(changes))


def replacing(name, content):
    return lambda root: write(root / name, content)


FAULTS = {
    "is 30 × 20, but its annotations are for 60 × 40": (
        "voc detect",
        lambda root: picture(root / "VOC2007/JPEGImages/000001.jpg", (30, 20)),
    ),
    r"box from \(0, 0\) to \(200, 20\)": (
        "voc detect",
        replacing(VOC, voc_xml(("cat", (1, 1, 200, 20), 0))),
    ),
    "000001.xml is not a VOC annotation": ("voc detect", replacing(VOC, b"<annotation>")),
    "000009.xml: No such file": (
        "voc detect",
        replacing("VOC2007/ImageSets/Main/test.txt", b"000009"),
    ),
    "both trained and tested on": (
        "voc detect",
        replacing("VOC2007/ImageSets/Main/test.txt", b"000005"),
    ),
    "Nothing is annotated in the test": (
        "voc detect",
        replacing("VOC2007/ImageSets/Main/test.txt", b"000003"),
    ),
    "000001.jpg: empty file": ("voc detect", replacing("VOC2007/JPEGImages/000001.jpg", b"")),
    "read for detect and semantic, not instance": ("voc instance", id),
    "unknown image_id 7": ("coco detect", in_first("annotations", image_id=7)),
    "unknown category_id 7": ("coco detect", in_first("annotations", category_id=7)),
    r"box from \(9, 9\) to \(4, 4\)": ("coco detect", in_first("annotations", bbox=[9, 9, -5, -5])),
    "numbers cat otherwise": ("coco detect", in_first("categories", name="cat")),
    "gone.jpg: No such file": ("coco detect", in_first("images", file_name="gone.jpg")),
    "it lacks 'categories'": ("coco detect", replacing(COCO, b"{}")),
    "no segmentation for 1": ("coco instance", in_first("annotations", segmentation=[])),
    "not of that image's size": (
        "coco instance",
        in_first("annotations", segmentation={"counts": [4], "size": [2, 2]}),
    ),
    "Invalid RLE": (
        "coco instance",
        in_first("annotations", segmentation={"counts": "zzzzzz1", "size": [40, 60]}),
    ),
    "outline lies outside": (
        "coco instance",
        in_first("annotations", segmentation=[[0, 0, 2000, 0, 2000, 2000]]),
    ),
    "only in the test annotations: Cat": (
        "voc detect",
        replacing(VOC, voc_xml(("Cat", (1, 1, 20, 20), 0))),
    ),
    "ADE_val_1.png: Truncated": (
        "ade20k semantic",
        lambda root: write(root / ADE, (root / ADE).read_bytes()[:20]),
    ),
    "does not define: 151": (
        "ade20k semantic",
        lambda root: numbers(root / ADE, painted(np.uint8, 151)),
    ),
    "is in colour": ("ade20k semantic", lambda root: picture(root / ADE)),
    "not in an image format": ("ade20k semantic", replacing(ADE, b"text")),
    "no annotation for .*ADE_val_1.jpg": ("ade20k semantic", lambda root: (root / ADE).unlink()),
    "annotations are for 5 × 5": (
        "cityscapes semantic",
        lambda root: numbers(root / f"{CITY}_labelIds.png", np.zeros((5, 5), np.uint8)),
    ),
    "needs one leftImg8bit": (
        "cityscapes detect",
        lambda root: shutil.rmtree(root / "leftImg8bit"),
    ),
    "has none of VOC's": ("cityscapes detect", lambda root: shutil.rmtree(root / "gtFine")),
}


@pytest.mark.parametrize("message", FAULTS)
def test_what_does_not_fit_is_refused(message, tmp_path):
    (kind, task), spoil = FAULTS[message][0].split(), FAULTS[message][1]
    spoil(root := WRITERS[kind](tmp_path))
    with pytest.raises(InputError, match=message):
        checked(root, task)
