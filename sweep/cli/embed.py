"""`embed` and `transfer`: the commands that take an encoder. Neither starts Ray."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from ssl_lib.caches.catalog import describe
from ssl_lib.caches.shards import STORAGE, open_cache
from ssl_lib.config.declare import match_choice
from ssl_lib.config.keys import KEYS, nest, parse_all
from ssl_lib.config.settings import Data, Depth, Train, Transfer
from ssl_lib.device.heap import keep_freed_memory
from ssl_lib.device.precision import default_device
from ssl_lib.encoders.embedding import Embedding
from ssl_lib.encoders.stored import read_encoder
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import local_path
from ssl_lib.io.digests import digest
from ssl_lib.io.storage import Folder
from ssl_lib.transfer.recipes import METRIC_NAMES, TASKS
from ssl_lib.transfer.spec import PICTURE, STATE, make_transfer_spec
from sweep.planning import briefing
from sweep.planning.cost import finetuning_flops
from sweep.records.lock import exclusive_lock
from sweep.space.loading import error_context
from sweep.terminal import count, note, say, show_progress

OF_EMBED = (
    *("depth.source", "depth.model", "depth.input_size", "depth.larger_is_nearer"),
    *("data.max_skipped", "data.image_column"),
)
OF_TRANSFER = (
    *(f"transfer.{name}" for name in Transfer.model_fields if name not in TASKS),
    *("train.precision", "train.seed"),
)


def sections_of(settings: Mapping[str, Any], allowed: Collection[str]) -> dict[str, Any]:
    with error_context("--set"):
        parsed = parse_all(settings, KEYS)
        for name in parsed.keys() - allowed:
            raise InputError(f"{name} has no effect here. Allowed: {', '.join(allowed)}.")
    return nest(parsed)


def embed(
    encoder: str,
    data: str,
    to: str,
    cache: str | None,
    settings: Mapping[str, Any],
    overwrite: bool,
) -> None:
    given, path = sections_of(settings, OF_EMBED), local_path(to, "--to")
    Folder.for_writing(path.parent, "--to")
    if path.is_dir():
        raise InputError(f"--to: {path} is a folder. Name a file, such as embeddings.parquet.")
    if path.exists() and not overwrite:
        raise InputError(f"--to: {path} exists. Choose another, or add --overwrite.")
    stored = read_encoder(encoder)
    if "depth" in given and stored.channels == 3:
        raise InputError(f"--set: {stored.path} has no depth channel, so it takes no depth.*.")

    # The maps that it was trained on are of other images.
    source = "scenes" if data == stored.depth.source == "scenes" else "dpt"
    depth = Depth(**stored.depth.model_dump() | {"source": source} | given.get("depth", {}))
    like_training = {"image_size": stored.settings["data.image_size"], "source": data}
    images = Data(seed=stored.settings["data.seed"], **like_training, **given.get("data", {}))
    embedding = Embedding(stored, images, depth, open_cache(cache))
    say("Encoder", stored.path)
    if used := embedding.metadata["depth"]:
        say("Depth", briefing.describe_depth(used))
    show_progress("images", embedding.write(path), len(embedding.items), "Embedding")
    if skipped := embedding.skipped:
        note(f"Skipped {count(len(skipped), 'unreadable image')}: {describe(skipped)}.")
    rows = count(len(embedding.items) - len(skipped), "image")
    say("Files", f"{path} ({rows}, {embedding.encoder.width} features each)", "bold green")


def transfer(
    encoder: str, task: str, data: str, out: str | None, settings: Mapping[str, Any], dry_run: bool
) -> None:
    from ssl_lib.transfer.finetune import FineTuning

    if not (chosen := match_choice(task, TASKS)):
        raise InputError(f"--task: {task!r} is not allowed. Allowed: {' or '.join(TASKS)}.")
    given, stored = sections_of(settings, OF_TRANSFER), read_encoder(encoder)
    train = Train(**given.get("train", {}))
    place = Folder.for_writing(out, "--out") if out else None
    briefing.print_checking([data])
    with error_context("--data"):
        spec = make_transfer_spec(chosen, data, Transfer(**given.get("transfer", {})))
    name = f"transfer-{chosen}-{digest(spec.name(train), stored.digest)[:6]}"
    folder = place or Folder.for_writing(
        os.path.join(os.environ.get(STORAGE, ""), "runs", name), "--out"
    )
    say("Encoder", stored.path + ", with depth set to 0" * (stored.channels == 4))
    briefing.print_transfer(spec)
    FineTuning.check_folder(spec, stored, train, folder)
    if dry_run:
        flops = finetuning_flops(spec.recipe, stored.settings["model.backbone"])
        return say("Compute", briefing.in_hours(flops))

    if default_device().type == "cpu":
        keep_freed_memory()
    with exclusive_lock(folder):
        folder.remove_partials()
        tuning = FineTuning(spec, stored, train, folder, default_device())
        if tuning.step:
            say("Resuming", f"{folder}, at step {tuning.step:,}")
        for row in tuning.run():
            say(
                "Step",
                f"{row['step']:,} of {spec.recipe.steps:,}: loss {row['loss']:.3f}",
                "",
            )
    figures = tuning.state["figures"].items()
    say("Figures", ", ".join(f"{METRIC_NAMES[k]} {100 * v:.1f}" for k, v in figures), "bold green")
    say("Files", f"{folder} ({STATE}, {PICTURE})")
