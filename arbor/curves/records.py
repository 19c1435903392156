"""What is drawn of a run. Every name in it is a candidate's text."""

import base64
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from pydantic import BaseModel, ConfigDict

Point = tuple[float, float]  # x is finite. The value may be NaN or infinite


class _Stored(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        ser_json_inf_nan="strings",
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class Curve(_Stored):
    """One series of a log."""

    name: str  # no other curve of the run has it
    quantity: str  # the name without its split: "loss" for "val_loss" and for "train/loss"
    source: str  # the path of its file, or of the folder of its event files
    axis: str  # what x counts: the name of a column, "step" or "row"
    points: list[Point]  # in the order of the log. A blank cell has none
    logged: int  # points, before a long log was thinned
    blank: int = 0  # cells
    unreadable: int = 0  # cells with text that is no number
    nan: int = 0  # values
    infinite: int = 0  # values


class Picture(_Stored):
    source: str
    media_type: str
    content: bytes

    @property
    def url(self) -> str:
        """Return it as a data URL. In an <img>, an SVG can run nothing and load nothing."""
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


class Note(_Stored):
    """Why a file, or a part of it, is not drawn."""

    source: str
    text: str

    def __str__(self) -> str:
        return f"{self.source}: {self.text}."


class OwnValues(_Stored):
    """What an evaluation logged to one run of a tracker, beside curves and pictures."""

    source: str  # such as "MLflow/run 2"
    settings: dict[str, str]
    numbers: dict[str, float]  # those that it logged only once


class Plots(_Stored):
    curves: list[Curve] = []
    pictures: list[Picture] = []
    notes: list[Note] = []
    own_values: list[OwnValues] = []

    def without(self, sources: Collection[str], why: str) -> Self:
        """Return it with a note in place of all that came from these sources."""
        shown: list[Curve | Picture | Note] = [*self.curves, *self.pictures, *self.notes]
        withheld = dict.fromkeys(item.source for item in shown if item.source in sources)
        notes = [note for note in self.notes if note.source not in withheld]
        return type(self)(
            curves=[curve for curve in self.curves if curve.source not in withheld],
            pictures=[picture for picture in self.pictures if picture.source not in withheld],
            notes=[*notes, *(Note(source=source, text=why) for source in withheld)],
            own_values=[values for values in self.own_values if values.source not in sources],
        )


@dataclass
class Series:
    """All the points of a column or a tag, as a log has them."""

    name: str
    axis: str
    x: Collection[float]
    values: Collection[float]
    blank: int = 0
    unreadable: int = 0


@dataclass
class Log:
    """What one source holds, and what of it could not be read."""

    series: list[Series] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
