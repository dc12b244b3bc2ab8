"""How a data set's files become channels. It is found from the data, and stored with an encoder."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

COLOURS = 3  # red, green and blue
Numbers = tuple[float, ...]


@dataclass(frozen=True)
class PixelFormat:
    """The default is what photos have: 8-bit RGB, as a viewer shows it."""

    count: int = COLOURS  # of the bands that are kept; one alone reaches the network as grey RGB
    bands: tuple[int, ...] | None = None  # from 1; without any, transparent areas become white
    is_every_band: bool = False  # if so, a file that has more than these is of another kind
    has_colour: bool = True  # whether the first three channels are red, green and blue
    bits: int = 8  # of the cache: 8 or 16
    # For each band, or for all alike, the values that become 0 and 1. 8-bit files have 0 and 255.
    low: Numbers = ()
    high: Numbers = ()
    # Of each band after that scaling, to standardise those that are not colour.
    mean: Numbers = ()
    std: Numbers = ()

    @property
    def channels(self) -> int:
        return COLOURS if self.count == 1 else self.count

    @property
    def is_rgb(self) -> bool:
        """Whether the network's input is a picture, like those that downloads were trained on."""
        return self.channels == COLOURS

    @property
    def is_8_bit_rgb(self) -> bool:
        return self.is_rgb and self.bits == 8

    @property
    def cached_bands(self) -> int:
        return COLOURS if self.is_8_bit_rgb else self.count

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.bands or tuple(range(1, self.count + 1))

    def in_rgb(self) -> Self:
        """For whatever takes only RGB: the first three bands, repeated if there are two."""
        if self.is_rgb:
            return self

        def three(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return (values * COLOURS)[:COLOURS]

        scale = {"low": three(self.low), "high": three(self.high), "mean": (), "std": ()}
        chosen = {"bands": three(self.numbers), "is_every_band": False, "has_colour": True}
        return replace(self, count=COLOURS, **chosen, **scale)  # type: ignore[arg-type]

    def as_json(self) -> dict[str, Any] | None:
        listed = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        return None if self == PHOTOS else listed

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> Self:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in (stored or {}).items()
        }
        return cls(**fields)

    @property
    def kind(self) -> str:
        kind = {1: "grey", COLOURS: "RGB"}.get(self.count, f"{self.count} bands")
        if self.bands and not self.is_every_band:
            kind += f" (band{'s' * (self.count > 1)} {', '.join(map(str, self.bands))})"
        return f"{kind} at {self.bits} bits"

    def __str__(self) -> str:
        ranges = [f"{low:g} to {high:g}" for low, high in zip(self.low, self.high, strict=True)]
        if len(set(ranges)) > 1:
            ranges = [f"{x} in band {n}" for n, x in zip(self.numbers, ranges, strict=True)]
        return self.kind + f", scaled from {', '.join(dict.fromkeys(ranges))}" * bool(ranges)


PHOTOS = PixelFormat()
