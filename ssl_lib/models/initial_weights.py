"""`model.init`: existing weights for the backbone, wherever they lie in their file."""

import logging
import posixpath
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torch import Tensor, cat
from torch.nn.functional import pad

from ssl_lib.config.pixel_format import PixelFormat
from ssl_lib.data.inputs.rgb import RGB
from ssl_lib.errors import InputError, error_context, some
from ssl_lib.io.addresses import Stamp, exists, is_file, is_folder, is_remote, stamp
from ssl_lib.io.checkpoint import read_metadata
from ssl_lib.io.encoder_files import EXPORTED, PICKLED, encoder_file
from ssl_lib.io.hashes import hash_file
from ssl_lib.io.hub import CONFIG, PREPROCESSOR, hub_weights, is_hub_name
from ssl_lib.io.local_copies import local_copy
from ssl_lib.io.storage import Folder
from ssl_lib.models.backbone import Backbone
from ssl_lib.models.checkpoint_files import read_tensors

# Of several networks in one file, the first of these that picks out one is taken. The first two
# are the online network of MoCo and its kin, which is the one that their authors evaluate.
PREFERRED = (
    r"^backbone\.(network\.)?$",
    r"(^|\.)(backbone|encoder_q|base_encoder)\.$",
    r"(^|[._])(teacher|ema|averaged?|avg|swa)([._]|$)",
)
OF_OPTIMIZER = re.compile(r"(velocity|exp_avg|exp_avg_sq|step)\.")  # in last.safetensors


@dataclass(frozen=True)
class InitialWeights:
    name: str  # a full address or NAME@COMMIT, which mean the same in any process
    path: Path  # on this machine
    digest: str
    network: str = ""  # what follows `#`: which of the file's networks is meant
    setting: str = "model.init"  # what named them, for messages

    def tensors(self) -> dict[str, Tensor]:
        with error_context(self.setting):
            return read_tensors(self.path, self.name if is_remote(self.name) else None)

    def load_into(self, backbone: Backbone, drop_depth: bool = False) -> None:
        """Channels that the weights lack, such as depth, start at zero."""
        tensors = self.tensors()
        with error_context(self.setting):
            state, note = self.state_for(backbone, tensors, drop_depth)
        backbone.load_state_dict(state)
        if note:
            warn_once(note)

    def state_for(
        self, backbone: Backbone, tensors: dict[str, Tensor], drop_depth: bool = False
    ) -> tuple[dict[str, Tensor], str | None]:
        """The backbone's state, and a note if one of several networks was chosen unasked."""
        ours, stem = backbone.state_dict(), f"{backbone.stem}.weight"
        theirs, note = self._network_in(tensors, backbone)
        if stem in theirs and theirs[stem].ndim == 4:
            channels = backbone.bands if drop_depth else ours[stem].shape[1]
            theirs[stem] = self._adapted(theirs[stem], backbone.bands, channels, drop_depth)
        # Files differ in which counters and tables of indices they keep. None of those is learnt.
        theirs = {k: v for k, v in theirs.items() if k in ours or v.is_floating_point()}
        theirs = {k: v for k, v in ours.items() if not v.is_floating_point()} | theirs
        shapes = [{(k, v.shape) for k, v in each.items()} for each in (theirs, ours)]
        if different := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
            raise InputError(
                f"{self.name} does not fit model.backbone. These are missing, left over or of "
                f"another shape: {some(different, 3)}."
            )
        return theirs, note

    def _adapted(self, stem: Tensor, bands: int, channels: int, drop_depth: bool) -> Tensor:
        """An RGB stem is repeated over other bands, as timm does it. Depth starts at zero."""
        from timm.models import adapt_input_conv

        own, metadata = stem.shape[1], read_metadata(str(self.path))
        if metadata:
            own = PixelFormat.from_json(metadata.get("pixels")).channels
        elif own == RGB.channels + 1 != bands:  # RGB and depth
            own = RGB.channels
        for_bands, for_depth = stem[:, :own], stem[:, own:]
        if for_depth.shape[1] > channels - bands and not drop_depth:
            raise InputError(f"{self.name} has a depth channel; set depth.channel.")
        if own == RGB.channels != bands:
            for_bands = adapt_input_conv(bands, for_bands)
        elif own != bands:
            raise InputError(f"{self.name} takes {own} bands, and these images give {bands}.")
        stem = cat([for_bands, for_depth], dim=1)
        return pad(stem, (0, 0, 0, 0, 0, channels - stem.shape[1]))

    def _network_in(
        self, tensors: dict[str, Tensor], backbone: Backbone
    ) -> tuple[dict[str, Tensor], str | None]:
        """One network's tensors under the backbone's keys, without heads or a prefix."""
        found = [(naming, prefixes_in(tensors, list(naming))) for naming in backbone.namings()]
        naming, prefixes = max(
            found, key=lambda x: sum(p + key in tensors for p in x[1][:1] for key in x[0])
        )
        if not prefixes:
            raise InputError(
                f"{self.name} holds no network with the key names of model.backbone, such as "
                f"{marker_among(list(naming))}. Set model.backbone to its architecture, or if it "
                "is a whole pickled model, save that model's state_dict()."
            )
        prefix, note = self._choose(prefixes)
        layers = {key.partition(".")[0] for key in naming}
        own = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        return {
            naming.get(key, key): tensor
            for key, tensor in own.items()
            if key in naming
            or (key.partition(".")[0] in layers and not key.startswith(backbone.classifier_keys))
        }, note

    def _choose(self, prefixes: list[str]) -> tuple[str, str | None]:
        if self.network:
            exact = [each for each in prefixes if each.rstrip(".") == self.network.rstrip(".")]
            whole_words = [each for each in prefixes if f".{self.network}." in f".{each}"]
            meant = exact or whole_words or [each for each in prefixes if self.network in each]
            if len(meant) != 1:
                raise InputError(f"#{self.network} must pick one of {some(prefixes)}.")
            return meant[0], None
        if len(prefixes) == 1:
            return prefixes[0], None
        for pattern in PREFERRED:
            if len(meant := [x for x in prefixes if re.search(pattern, x, re.IGNORECASE)]) == 1:
                other = next(each for each in prefixes if each != meant[0])
                return meant[0], (
                    f"{self.name} holds several networks, and {meant[0].rstrip('.')} is taken. "
                    f"For the other, end {self.setting} in #{other.rstrip('.') or '.'}"
                )
        raise InputError(
            f"{self.name} holds several networks ({some(prefixes)}). Say which, by ending "
            f"{self.setting} in #{prefixes[0].rstrip('.') or '.'} or the like."
        )


def prefixes_in(tensors: dict[str, Tensor], keys: list[str]) -> list[str]:
    """What comes before these keys, such as `module.`, for each network that has them."""
    marker = marker_among(keys)
    found = (name.removesuffix(marker) for name in tensors if name.endswith(marker))
    return [each for each in found if not OF_OPTIMIZER.match(each)]


def marker_among(keys: list[str]) -> str:
    """A key that is not the ending of another, so that what comes before it is a prefix.

    BN's statistics serve best, since a head is unlikely to have the same.
    """
    unique = [key for key in keys if sum(other.endswith(key) for other in keys) == 1]
    weights = [key for key in unique if key.endswith("running_mean")]
    return (weights or [key for key in unique if key.endswith("weight")] or unique)[0]


def find_initial_weights(init: str, setting: str = "model.init") -> InitialWeights:
    network = ""
    if "#" in init and not exists(Folder.for_reading(init, setting).path):
        init, _, network = init.rpartition("#")
    address = name = Folder.for_reading(init, setting).path
    if is_folder(address):
        with error_context(setting):
            address = encoder_file(Folder(address))
    if is_remote(address):
        path = downloaded(address, setting)
    elif not exists(address) and is_hub_name(init):
        path = hub_weights(init, setting)
        name = f"{init.partition('@')[0]}@{path.parent.name}"
    else:
        path = Path(address)
    try:
        digest = hash_once(str(path), stamp(str(path)))
    except OSError as error:
        raise InputError(f"{setting}: {path}: {error.strerror}.") from None
    chosen = f"#{network}" if network else ""
    return InitialWeights(name + chosen, path, digest + chosen, network, setting)


def downloaded(address: str, setting: str) -> Path:
    """A copy of weights that are in a bucket, with whatever describes them in the same folder."""
    if not is_file(address):
        raise InputError(f"{setting}: {address} does not exist.")
    folder, name = Folder(posixpath.dirname(address)), posixpath.basename(address)
    configs = filter(folder.has, (CONFIG, PREPROCESSOR)) if name in (EXPORTED, PICKLED) else ()
    return local_copy(folder, [name, *configs]) / name


@cache
def warn_once(note: str) -> None:
    logging.getLogger(__name__).warning("%s", note)


@cache
def hash_once(path: str, when: Stamp) -> str:
    return hash_file(path)
