"""What `model.backbone` names, in a form from which any process can build the network."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from ssl_lib.config.declare import match_choice
from ssl_lib.config.user_code import IN_A_FILE, read_file
from ssl_lib.io.digests import digest_bytes
from ssl_lib.io.storage import Folder, own_cache
from ssl_lib.registry import BACKBONES

if TYPE_CHECKING:
    from ssl_lib.models.backbone import Backbone

TRANSFORMERS = "transformers:"  # and then the `model_type` of the weights that it follows
Normalization = tuple[tuple[float, ...], tuple[float, ...]]  # each colour's mean and deviation


def backbone_name(name: str) -> str:
    """Normalises the spelling of a built-in backbone. timm's names are checked when it loads."""
    if re.fullmatch(rf"{IN_A_FILE}|{TRANSFORMERS}[\w-]+", name):
        return name
    if known := match_choice(name, BACKBONES):
        return known
    if re.fullmatch(r"\w+", name):
        return name.lower()
    raise ValueError(name)


def own_backbones() -> Folder:
    return Folder(own_cache()) / "backbones"


@dataclass(frozen=True)
class Architecture:
    name: str
    arguments: str = "{}"  # as JSON: timm's `model_args`, or transformers' config
    normalization: Normalization | None = None  # if weights have come with their own
    # A user's file itself, so that it can be sent to a worker that cannot see the file.
    source: bytes | None = field(default=None, repr=False)

    @classmethod
    def named(cls, name: str) -> "Architecture":
        if not re.fullmatch(IN_A_FILE, name):
            return cls(name)
        architecture = cls(name, source=read_file(name, "model.backbone"))
        with suppress(OSError):  # without the copy, `remembered` asks for the file again
            own_backbones().write(f"{architecture.digest}.py", architecture.source or b"")
        return architecture

    @classmethod
    def remembered(cls, name: str, digest: str) -> "Architecture | None":
        """A backbone that this user has named on this machine before, and so has agreed to run."""
        if f"{digest}.py" not in own_backbones().names():
            return None
        architecture = cls(name, source=own_backbones().read(f"{digest}.py"))
        return architecture if architecture.digest == digest else None

    @property
    def digest(self) -> str:
        """Of a user's file, and of the function's name."""
        return digest_bytes(self.name.rpartition(":")[2].encode() + b"\n" + (self.source or b""))

    @classmethod
    def chosen(cls, asked: str | None, default: str, init: str | None) -> "Architecture":
        """The backbone that was `asked` for, or else that of the weights, or else the default."""
        if init is None:
            return cls.named(asked or default)
        return resolve_name("ssl_lib.models.model_configs:architecture_for")(init, asked, default)

    @property
    def library(self) -> Literal["built-in", "timm", "transformers", "own"]:
        if self.source is not None:
            return "own"
        if self.name.startswith(TRANSFORMERS):
            return "transformers"
        return "built-in" if self.name in BACKBONES and self.arguments == "{}" else "timm"

    def load(self) -> "type[Backbone]":
        if self.library == "built-in" and self.normalization is None:
            return BACKBONES[self.name]
        return resolve_name("ssl_lib.models.libraries.classes:backbone_class")(self)
