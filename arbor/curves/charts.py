"""Arranges a run's curves in charts, each with the curves of another run beside them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from arbor.curves.records import Curve

MAX_LINES = 4  # of a chart, which has a colour for each
_LOG_SCALE_FROM = 100  # times the median, which a linear scale would flatten


@dataclass(frozen=True)
class Chart:
    """The curves that measure one quantity against one axis."""

    quantity: str
    axis: str
    lines: list[tuple[Curve, Curve | None]]  # each with the other run's of the same name

    @property
    def title(self) -> str:
        return self.quantity if len(self.lines) > 1 else self.lines[0][0].name

    @property
    def is_logarithmic(self) -> bool:
        curves = [curve for line in self.lines for curve in line if curve]
        values = [value for curve in curves for _, value in curve.points if math.isfinite(value)]
        return bool(values) and min(values) > 0 and max(values) > _LOG_SCALE_FROM * median(values)


def charts(curves: list[Curve], others: list[Curve]) -> list[Chart]:
    """Return a chart for each quantity among the curves, in the order of the logs."""
    other_by_name = {(other.name, other.axis): other for other in others}
    groups = defaultdict(list)
    for curve in curves:
        other = other_by_name.get((curve.name, curve.axis))
        groups[curve.quantity.lower(), curve.axis].append((curve, other))
    arranged = []
    for (_, axis), lines in groups.items():
        quantity = lines[0][0].quantity
        for start in range(0, len(lines), MAX_LINES):
            arranged.append(Chart(quantity, axis, lines[start : start + MAX_LINES]))
    return arranged


def remarks(curve: Curve) -> list[str]:
    """Return what the line of a curve can't show, as phrases."""
    found = []
    for count, kind, is_of_kind in [
        (curve.nan, "NaN", math.isnan),
        (curve.infinite, "infinite", math.isinf),
    ]:
        if count:
            first = next(x for x, value in curve.points if is_of_kind(value))
            where = f"{curve.axis} {first:.10g}"
            found.append(
                f"{kind} at {where}" if count == 1 else f"{kind} {count} times, first at {where}"
            )
    rows = curve.logged + curve.blank + curve.unreadable
    if curve.blank:
        found.append(f"blank in {curve.blank} of {rows} rows")
    if curve.unreadable:
        found.append(f"no number in {curve.unreadable} of {rows} rows")
    if curve.logged > len(curve.points):
        found.append(f"thinned from {curve.logged} points, with its spikes")
    return found
