"""WebDataset shards: tar files in which `KEY.jpg` is an image, and `KEY.cls` its class."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from ssl_lib.config.settings import Data
from ssl_lib.data.archives import Archives, Member
from ssl_lib.data.columns import choose_column, class_of, split_of, value_of
from ssl_lib.data.files import Parts, as_text
from ssl_lib.data.items import Item, Listing, splits_of_files
from ssl_lib.errors import InputError, error_context, some
from ssl_lib.io.progress import Progress

Sample = dict[str, Member]  # by extension


def is_shard_name(name: str) -> bool:
    return bool(re.search(r"(^|[-_./])\d+\.tar$", name, re.IGNORECASE))


def shards_among(archives: Archives) -> list[Parts]:
    """Any other tar is a folder in a box, like `grade_0.tar` or one of ImageNet's for a class."""
    tars = {name: x for name, x in archives.items() if name[-1].lower().endswith(".tar")}
    are_padded = any(re.search(r"(?<!\d)0\d\d+\.tar$", name[-1], re.I) for name in tars)

    def is_shard(name: Parts) -> bool:
        if any(parts[-1].endswith(".cls") for parts in tars[name]):
            return True
        if not is_shard_name(name[-1]) or len({parts[:-1] for parts in tars[name]}) > 1:
            return False
        samples = samples_in(tars[name]).values()
        with_images = [x.values() for x in samples if any(each.is_image for each in x.values())]
        return are_padded or all(any(not each.is_image for each in x) for x in with_images)

    return [*filter(is_shard, tars)]


def list_shards(
    root: str, shards: Mapping[str, Mapping[Parts, Member]], data: Data, labelled: bool
) -> Listing:
    splits = splits_of_files(root, list(shards))
    listing = Listing(has_splits=any(splits.values()) or bool(data.split_column))

    def items_in(shard: str) -> Iterator[Item | str]:
        """A sample that has no image gives only its name."""
        for key, sample in samples_in(shards[shard]).items():
            progress.advance(0)
            if not (images := [extension for extension, x in sample.items() if x.is_image]):
                yield as_text(f"{shard}/{key}")
                continue
            with error_context(f"{os.path.join(root, shard)}: {key}"):
                chosen = choose_column("it", "data.image_column", data.image_column, images, images)
                label, group, split = annotations(sample, data, labelled)
            name = as_text(f"{shard}/{key}.{chosen}")
            split = split or splits[shard] or "train"
            label = None if split == "unlabelled" else label
            yield Item(name, split, label, sample[str(chosen)], group=group)

    # Concurrently, because a label in a JSON file takes a read.
    with Progress("Listing", "shards", len(shards)) as progress:
        found = [*chain.from_iterable(progress.map(lambda x: [*items_in(x)], [*shards]))]
    listing.items = [each for each in found if isinstance(each, Item)]
    without_image = [each for each in found if isinstance(each, str)]
    if without_image:
        listing.notes.append(f"Not used, as they have no image: {some(without_image, 3)}.")
    if labelled and not any(item.label for item in listing.items):
        first = next(iter(samples_in(next(iter(shards.values()))).values()))
        fields = [*json_fields(first["json"])] if "json" in first else []
        offered = [
            *fields,
            *(name for name, x in first.items() if not x.is_image and name != "json"),
        ]
        advice = f" data.label_column could name {some(offered, 10)}." * bool(offered)
        listing.notes.append(f"The tars are read as WebDataset shards, with no labels.{advice}")
    return listing


def samples_in(members: Mapping[Parts, Member]) -> dict[str, Sample]:
    """A key ends at its first dot, unless the `.cls` files show that keys have dots in them."""
    samples: dict[str, Sample] = defaultdict(dict)
    has_dots = any(x[-1].endswith(".cls") and x[-1].count(".") > 1 for x in members)
    for (*folders, name), member in members.items():
        key, _, extension = name.rpartition(".") if has_dots else name.partition(".")
        samples["/".join([*folders, key])][extension] = member
    return samples


def annotations(
    sample: Sample, data: Data, labelled: bool
) -> tuple[str | None, str | None, str | None]:
    """Its label, group and split. A column is a member's extension, or a field of `KEY.json`."""
    label = (data.label_column or ("cls" if "cls" in sample else "label")) if labelled else ""
    wanted = set(filter(None, (label, data.group_column, data.split_column)))
    fields = json_fields(sample["json"]) if "json" in sample and wanted - sample.keys() else {}
    for name in sample.keys() & wanted:
        text = sample[name].known if name == "cls" else None
        fields[name] = text or sample[name].read().decode(errors="backslashreplace")
    for key in "label_column", "group_column", "split_column":
        choose_column("it", f"data.{key}", getattr(data, key), [], sorted({*fields, *sample}))
    group, split = (value_of(fields.get(x or "")) for x in (data.group_column, data.split_column))
    return class_of(fields.get(label)), group, split_of(split) if data.split_column else None


def json_fields(member: Member) -> dict[str, Any]:
    try:
        fields = json.loads(member.read())
    except ValueError as error:
        raise InputError(f"{member.name} is not JSON: {error}.") from None
    return fields if isinstance(fields, dict) else {}
