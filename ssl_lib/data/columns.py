"""What a cell says of an image's label, group or split, in any kind of table."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

from ssl_lib.data.items import SPLIT_NAMES
from ssl_lib.errors import InputError, some

LABEL_COLUMNS = ("label", "labels")
MISSING = (
    "NA",
    "N/A",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
)  # R's, Excel's, pandas', SQL's
NO_CLASS = ("-1", "-1.0")  # as on Hugging Face
SPLIT_VALUES = SPLIT_NAMES | {"selection": "val", "dev": "val"}
MULTI_LABEL = (
    "its labels are lists, and scoring needs one class for each image. To pretrain on these "
    "images, name them in data.unlabelled, or add --set data.labels=none. data.label_column "
    "chooses another column."
)


def choose_column(
    table: str, key: str, given: str | None, likely: Sequence[str], possible: Sequence[str]
) -> str | None:
    if given is not None and given not in possible:
        raise InputError(f"{key}: {given!r} is not allowed. {table} offers {some(possible, 20)}.")
    if given is None and len(likely) > 1:
        raise InputError(f"{table} has columns {some(likely)}; choose one with --set {key}=NAME.")
    return given or next(iter(likely), None)


def text_of(value: Any) -> str | None:
    """None for a blank. Text stays as it is, so 007 is not 7."""
    if isinstance(value, float):  # pandas makes floats of whole numbers that have gaps
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    return None if value is None else unicodedata.normalize("NFC", str(value)).strip() or None


def value_of(value: Any) -> str | None:
    return None if (text := text_of(value)) in MISSING else text


def class_of(value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise InputError(MULTI_LABEL)
    return None if (label := value_of(value)) in NO_CLASS else label


def split_of(value: str | None) -> str:
    if (split := SPLIT_VALUES.get((value or "").lower())) is None:
        raise InputError(
            f"data.split_column holds {repr(value) if value else 'a blank'}. "
            "Allowed: train, val, test or unlabelled."
        )
    return split
