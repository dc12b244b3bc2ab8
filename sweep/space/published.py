"""A space's `published` section: a study's table, and the settings that each of its rows had."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError

from ssl_lib.config.declare import Section
from ssl_lib.config.defaults import with_xy
from ssl_lib.config.keys import flatten, keys_for
from ssl_lib.config.resolve import effective_settings, make_config
from ssl_lib.config.settings import Config
from ssl_lib.errors import InputError, error_context
from sweep.space.strategy import RecipeName

OfSelection = Literal["invariance", "diversity"]
OfTest = Literal["knn_top1", "top1", "imagenet_c", "imagenet_3dcc"]
OfTransfer = Literal["voc_ap", "coco_box_ap", "ade20k_miou"]
Column = Literal[OfTest, OfSelection, OfTransfer]
MAX_ROWS = 200
# These may differ from the study's. The images themselves are compared by their number.
FREE = re.compile(
    r"data\.(?!image_size|crop_size|unlabelled|bands).*|train\.(seed|precision)"
    r"|views\.(checkpoint|xy)"
)
# These change no trial, but they change its final figures.
OF_EVALUATION = re.compile(
    r"eval\.(probe.*|corrupted_images)|transfer\.(?!detect|instance|semantic|references).*"
)
LOST_IMAGES = 0.02  # the share by which a count may differ, since copies are left out


class Row(Section):
    name: str
    where: dict[str, Any] = Field(default_factory=dict)  # the settings that are its own
    reference: str | None = None  # in place of those, one of the sweep's references
    without_depth: bool = False  # whether it was tested with depth set to 0
    figures: tuple[Annotated[float, Field(ge=0, le=100)] | None, ...]


class Published(Section):
    source: str
    recipe: RecipeName  # type: ignore[valid-type]
    settings: dict[str, Any] = Field(default_factory=dict)  # those of every row, over the recipe
    images: tuple[int, int]  # how many the study trained on, and how many it tested on
    columns: tuple[Column, ...] = Field(min_length=1)
    rows: tuple[Row, ...] = Field(min_length=1, max_length=MAX_ROWS)

    @classmethod
    def parse(cls, section: Any) -> Self:
        try:
            table = cls.model_validate(section)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(["published", *map(str, first["loc"])])
            raise InputError(f"{place}: {first['msg']}.") from None
        for row in table.rows:
            if len(row.figures) != len(table.columns):
                raise InputError(
                    f"published: {row.name!r} needs a figure, or null, for each of the "
                    f"{len(table.columns)} columns."
                )
        with error_context("published"):
            _ = table.studied  # making them checks them
        return table

    @cached_property
    def studied(self) -> list[dict[str, Any]]:
        """For each row, all of the settings that gave its figures."""
        common = {"views.checkpoint": "the authors'"} | flatten(self.settings)
        configs = (make_config(common | flatten(x.where), recipe=self.recipe) for x in self.rows)
        return [*map(comparable_settings, configs)]

    def departures(self, number: int, config: Config) -> list[str] | None:
        """How a config differs from that row's, or None if it is not a run of that row."""
        ours, theirs = comparable_settings(config), self.studied[number]
        varied = {name for row in self.rows for name in with_xy(flatten(row.where))}
        if self.rows[number].reference or any(ours.get(x) != theirs.get(x) for x in varied):
            return None
        different = (name for name in theirs if ours.get(name, theirs[name]) != theirs[name])
        return [f"{x} is {shown(ours[x])}, not {shown(theirs[x])}" for x in different]

    def closest(self, number: int, configs: Mapping[str, Config]) -> tuple[str, list[str]] | None:
        """The name of the config that best stands for a row, with its departures."""
        found = ((name, self.departures(number, config)) for name, config in configs.items())
        matches = [(name, each) for name, each in found if each is not None]
        return min(matches, key=lambda match: len(match[1]), default=None)

    def data_departures(self, counts: Iterable[int]) -> list[str]:
        return [
            f"there are {ours:,} {kind} images, not {theirs:,}"
            for kind, ours, theirs in zip(("training", "test"), counts, self.images, strict=True)
            if abs(ours - theirs) > LOST_IMAGES * theirs
        ]


def comparable_settings(config: Config) -> dict[str, Any]:
    keys = keys_for(config.ssl.code).items()
    of_evaluation = {k: key.value_in(config) for k, key in keys if OF_EVALUATION.fullmatch(k)}
    settings = effective_settings(config) | of_evaluation
    return {name: value for name, value in settings.items() if not FREE.fullmatch(name)}


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)
