"""`ssl-sweep embed`."""

from typing import Annotated

from ssl_lib.caches.catalog import describe_skipped
from ssl_lib.caches.shards import open_cache
from ssl_lib.config.pixel_format import PHOTOS
from ssl_lib.config.settings import Data
from ssl_lib.data.sources import COLUMNS
from ssl_lib.errors import InputError
from ssl_lib.io.addresses import full_address, local_path
from ssl_lib.io.storage import Folder
from sweep.cli.options import (
    CacheOption,
    EncoderFile,
    OverwriteOption,
    SetOption,
    option,
    sections_of,
)
from sweep.planning.data_briefing import describe_depth
from sweep.terminal import count, note, say, show_progress

ALLOWED_KEYS = (
    *("depth.source", "depth.model", "depth.input_size", "depth.larger_is_nearer"),
    *("data.max_skipped", "data.image_column", "data.bands", "data.range", "model.backbone"),
    *(f"data.{name}" for name in ("labels", *COLUMNS)),
)


def embed(
    encoder: EncoderFile,
    data: Annotated[str, option("--data", "PATH", "An image, or any source of a sweep")],
    to: Annotated[str, option("--to", "FILE", "The Parquet file to write")],
    cache: CacheOption = None,
    overrides: SetOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the features of images to Parquet."""
    from ssl_lib.encoders.embedding import Embedding
    from ssl_lib.pretrained.frozen import read_encoder

    given, path = sections_of(overrides, ALLOWED_KEYS), local_path(to, "--to")
    Folder.for_writing(path.parent, "--to")
    if path.is_dir():
        raise InputError(f"--to: {path} is a folder. Name a file, such as embeddings.parquet.")
    if path.exists() and not overwrite:
        raise InputError(f"--to: {path} exists. Choose another, or add --overwrite.")
    stored = read_encoder(encoder, given.get("model", {}).get("backbone"))
    if "depth" in given and not stored.has_depth:
        raise InputError(f"--set: {stored.path} has no depth channel, so it takes no depth.*.")

    # A folder of maps that it was trained on does not fit new images, so those get DPT's.
    source = "scenes" if data == stored.depth().source == "scenes" else "dpt"
    depth = stored.depth(**{"source": source} | given.get("depth", {}))
    like_training = {"image_size": stored.settings["data.image_size"], "source": data}
    if is_same_source(data, stored.settings.get("data.source")):
        tables = ("image_column", "labels", *COLUMNS)
        like_training |= {name: stored.settings.get(f"data.{name}") for name in tables}
    images = Data(seed=stored.settings["data.seed"], **like_training | given.get("data", {}))
    embedding = Embedding(stored, images, depth, open_cache(cache))
    say("Encoder", stored.path)
    if embedding.pixels != PHOTOS:
        say("Pixels", str(embedding.pixels))
    for text in embedding.notes:
        note(text)
    if used := embedding.metadata["depth"]:
        say("Depth", describe_depth(used))
    show_progress("images", embedding.write(path), len(embedding.items), "Embedding")
    if skipped := embedding.skipped:
        note(f"Skipped {count(len(skipped), 'unreadable image')}: {describe_skipped(skipped)}.")
    rows = count(len(embedding.items) - len(skipped), "image")
    say("Files", f"{path} ({rows}, {embedding.encoder.width} features each)", "bold green")


def is_same_source(given: str, trained_on: str | None) -> bool:
    if trained_on is None or given == trained_on:
        return trained_on is not None
    return full_address(given, "--data") == full_address(trained_on, "data.source")
