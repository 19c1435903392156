"""Where the baseline reported its score. Every later run is held to that."""

from __future__ import annotations

SOURCES = {
    "file": "the file in $ARBOR_METRICS",
    "output": "standard output",
    "errors": "standard error",
}
_PROGRESS = "the last of several"
_TIME = "a time above 0"
_UNDER = "under a heading in "


class Shape:
    """Its text is stored with the study, and reads like "output; a line with epoch"."""

    def __init__(
        self,
        source: str,
        place: str,
        is_progress: bool = False,
        is_time: bool = False,
        heading_units: str = "",
    ) -> None:
        self.source = source  # one of SOURCES
        self.place = place
        self.is_progress = is_progress
        self.is_time = is_time
        self.heading_units = heading_units

    @classmethod
    def parse(cls, text: str) -> Shape:
        source, place, *notes = text.split("; ")
        units = [note.removeprefix(_UNDER) for note in notes if note.startswith(_UNDER)]
        return cls(source, place, _PROGRESS in notes, _TIME in notes, "".join(units))

    def __str__(self) -> str:
        parts = [self.source, self.place]
        if self.is_progress:
            parts.append(_PROGRESS)
        if self.is_time:
            parts.append(_TIME)
        if self.heading_units:
            parts.append(_UNDER + self.heading_units)
        return "; ".join(parts)
