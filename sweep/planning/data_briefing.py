"""Tells the user what their data is, from its summary."""

from typing import Any

from ssl_lib.caches.source_images import describe_skipped
from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.errors import some
from sweep.terminal import count, note, say

SPLITS = ("train", "selection", "test")
CLASSES_SHOWN = 12


def print_data(data: dict[str, Any]) -> None:
    say("Data", describe_splits(data))
    if data["tables"]:
        say("Tables", some(data["tables"]))
    if data["classes"]:
        say("Classes", describe_classes(data["class_counts"]))
    if data["groups"]:
        say("Groups", describe_groups(data["groups"]))
    say("Pixels", describe_pixels(data["pixels"]))
    if depth := data["depth"]:
        say("Depth", describe_depth(depth))
    if views := data["views"]:
        say("3D views", describe_views(views))
    if data["protocol"] == "paper":
        note("eval.protocol is paper: trials are chosen on the held-out folder.")
    if data["copies"]:
        note(f"Left out as copies of held-out images: {data['copies']:,}.")
    if skipped := data["skipped"]:
        note(f"Skipped {count(len(skipped), 'unreadable image')}: {describe_skipped(skipped)}.")
    for text in describe_leaks(data):
        note(text)
    if data["near_copies"] is None:
        note("Near copies across the splits will be looked for once the images are cached.")


def describe_splits(data: dict[str, Any]) -> str:
    labels = f"{len(data['classes'])} classes" if data["classes"] else "no labels"
    if data["classes"] and data["unlabelled"]:
        labels += f", {data['unlabelled']:,} unlabelled"
    sizes = ", ".join(f"{data[split]:,} {split}" for split in SPLITS)
    return f"{data['source']}: {sizes}; {labels}"


def describe_classes(counts: dict[str, int]) -> str:
    """With their training images. Of many classes, the largest and the smallest."""
    ranked = [f"{name} ({counts[name]:,})" for name in sorted(counts, key=lambda x: -counts[x])]
    if len(ranked) > CLASSES_SHOWN:
        half = CLASSES_SHOWN // 2
        ranked[half:-half] = [f"{len(ranked) - 2 * half:,} more"]
    return ", ".join(ranked)


def describe_groups(groups: dict[str, Any]) -> str:
    sizes = ", ".join(f"{groups[split]:,} {split}" for split in SPLITS)
    without = f"; {count(groups['images_without'], 'image')} with no group"
    return f"by column {groups['column']}: {sizes}" + without * bool(groups["images_without"])


def describe_pixels(stored: dict[str, Any] | None) -> str:
    pixels = PixelFormat.from_json(stored)
    if pixels.is_rgb:
        return str(pixels)
    three = ", ".join(map(str, pixels.in_rgb().numbers))
    return f"{pixels}; whatever needs RGB is given bands {three}"


def describe_leaks(data: dict[str, Any]) -> list[str]:
    found = []
    if (torn := data.get("under_two_labels")) and torn["count"]:
        examples = "; ".join(" and ".join(each) for each in torn["examples"][:3])
        found.append(f"{count(torn['count'], 'image')} under two labels, such as {examples}.")
    if (near := data.get("near_copies")) and near["count"]:
        examples = "; ".join(" and ".join(each) for each in near["examples"][:3])
        found.append(
            f"{count(near['count'], 'held-out image')} with a near copy in another split, which "
            f"can flatter the scores, such as {examples}."
        )
    return found


def describe_depth(depth: dict[str, Any], with_revision: bool = False) -> str:
    if depth["source"] != "dpt":
        return {"scenes": "exact, from the scenes", "given": "your own maps"}[depth["source"]]
    revision = f", revision {depth['revision']}" if with_revision else ""
    return f"{depth['model']} at {depth['input_size']} px{revision}"


def describe_views(views: dict[str, Any]) -> str:
    name, origin = views["synthesizer"], views.get("checkpoint") or views.get("folder")
    parts = [f"{name}, from {origin}" if origin else name]
    parts += [count(views["planes"], "plane")] if "planes" in views else []
    return f"{', '.join(parts)}; {views['mode']}"
