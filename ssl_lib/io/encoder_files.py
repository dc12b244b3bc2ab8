"""Which file holds the encoder, in the folder of an export, a trial or a sweep."""

from pyarrow.fs import FileType

from ssl_lib.errors import InputError
from ssl_lib.io.addresses import info
from ssl_lib.io.storage import Folder

BEST = "best.safetensors"  # a trial's encoder alone, at its best evaluation
EXPORTED, PICKLED = "model.safetensors", "pytorch_model.bin"  # as on Hugging Face
ALLOWED = (
    f"Give a Hugging Face name, an export's, a sweep's or a trial's folder, or its {EXPORTED} or "
    f"{BEST}."
)


def encoder_file(place: Folder) -> str:
    """A sweep's folder stands for its best trial, and a file for itself."""
    if info(place.path).type != FileType.Directory:
        return place.path
    for name in EXPORTED, BEST, PICKLED:
        if place.has(name):
            return place.path_of(name)
    if not (place.has("summary.json") and place.has("space.yaml")):
        raise InputError(f"{place} holds no encoder. {ALLOWED}")
    rebuild = "To rebuild it, repeat the command that last wrote to this folder."
    if not (best := place.read_json("summary.json", rebuild)["best"]):
        advice = "`ssl-sweep run` carries on" if place.has("trials") else "`export` its answer"
        raise InputError(f"{place} has no finished trial. {advice}.")
    return (place / "trials" / best["trial"]).path_of(BEST)
