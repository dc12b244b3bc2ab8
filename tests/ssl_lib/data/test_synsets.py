"""ImageNet with names for labels, as Hugging Face has it, beside lists and archives of IDs."""

import json

import pytest

from ssl_lib import InputError
from ssl_lib.caches.corruption_catalog import for_test
from ssl_lib.data.classes import imagenet100, of_classes
from ssl_lib.data.files import ImageFile
from ssl_lib.data.items import Item
from ssl_lib.io.hub import hub_file
from tests.ssl_lib.data.test_parquet import write_table
from tests.support.samples import cached, catalog_of, encoded, fill, photo, write

NAMES = {
    "n01440764": "tench, Tinca tinca",
    "n02012849": "crane",
    "n03126707": "crane2",
    "n03710637": "maillot",
    "n03710721": "maillot, tank suit",
}
FOG = {"eval.corruptions": "fog", "eval.severities": 1}


def write_imagenet(root, names, with_ids=False):
    """Hugging Face's files end in their class's ID."""
    for split, numbers in ("train", range(10)), ("validation", range(10, 12)):
        rows = [(id, label, n) for label, id in enumerate(NAMES) for n in numbers]
        images = [
            {
                "bytes": encoded(photo((id, n))),
                "path": f"ILSVRC2012_val_{label}{n:07}{f'_{id}' * with_ids}.JPEG",
            }
            for id, label, n in rows
        ]
        columns = {"image": images, "label": [label for _, label, _ in rows]}
        write_table(root / f"data/{split}-00000-of-00001.parquet", columns, names)
    return root


@pytest.fixture
def archive(tmp_path):
    """Of a training photo and of a held-out one, for each class."""
    for label, id in enumerate(NAMES):
        for name in (f"{id}/ILSVRC2012_val_{label}{n:07}.JPEG" for n in (0, 10)):
            write(tmp_path / "c/fog/1" / name, encoded(photo(name)))
    return FOG | {"eval.imagenet_c": tmp_path / "c"}


def folders_by_label(source, cache, settings):
    catalog = cached(source, cache, settings, with_test=True)
    (part,) = for_test(catalog, catalog.config.depth)
    fill(part.needs())
    (images,), classes = part.images(), catalog.split()[0].classes
    paths = {row["key"]: row["path"] for row in images.rgb.shards.rows(images.rgb.keys)}
    assert all(path.endswith("10.JPEG") for path in paths.values())
    pairs = zip(images.labels, images.rgb.keys, strict=True)
    return {classes[label]: paths[key].split("/")[2] for label, key in pairs}


@pytest.mark.parametrize("names", [[*NAMES.values()], None], ids=["names", "numbers"])
def test_ids_find_their_classes_and_the_labels_stay(names, archive, cache, tmp_path):
    source = write_imagenet(tmp_path / "hub", names, with_ids=not names)
    ids = dict(zip(names or "01234", NAMES, strict=True))
    assert folders_by_label(source, cache, archive) == ids

    two = {label: id for label, id in ids.items() if id in ("n03126707", "n03710637")}
    by_id, by_label = (
        catalog_of(source, cache, {"data.classes": [*x]}) for x in (two.values(), two)
    )
    assert {item.label for item in by_id.items} == {*two}
    assert by_id.fingerprint == by_label.fingerprint
    assert folders_by_label(source, cache, archive | {"data.classes": [*two.values()]}) == two


def test_labels_that_match_nothing_are_refused(archive, cache, tmp_path):
    source = write_imagenet(tmp_path / "hub", None)
    with pytest.raises(InputError, match=r"5 of the data's 5 labels \(0, .*match no class.*by its"):
        folders_by_label(source, cache, archive)
    with pytest.raises(InputError, match=r"no training images of n0.*has 0, 1.*recognised by its"):
        catalog_of(source, cache, {"data.classes": "imagenet100"})


@pytest.mark.parametrize("with_ids", [False, True])
def test_two_classes_under_one_name_are_taken_for_neither(with_ids, archive, cache, tmp_path):
    names = [name.removesuffix("2") for name in NAMES.values()]
    source = write_imagenet(tmp_path / "hub", names, with_ids)
    assert "share a name are taken for one: crane" in catalog_of(source, cache).notes[0]
    with pytest.raises(InputError, match=r"1 of the data's 4 labels \(crane\) match no class"):
        folders_by_label(source, cache, archive)
    with pytest.raises(InputError, match="no training images of n02012849"):
        catalog_of(source, cache, {"data.classes": ["n01440764", "n02012849"]})


def test_the_hundred_classes_are_found_among_hugging_faces_thousand_names(real_data):
    from timm.data import ImageNetInfo

    config = json.loads(hub_file("google/vit-base-patch16-224", "config.json", "").read_text())
    names, ids = config["id2label"], sorted(ImageNetInfo().label_names())
    items = [Item(number, "train", name, ImageFile("")) for number, name in names.items()]
    kept = of_classes(items, ["imagenet100"])
    assert sorted(ids[int(item.name)] for item in kept) == sorted(imagenet100())
