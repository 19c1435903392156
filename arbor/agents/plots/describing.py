"""Describes a curve in a few numbers."""

import math

from arbor.curves import Chart, Curve, Point, remarks

_SAMPLES = 6  # points from the first to the last


def describe(chart: Chart, other_name: str) -> list[str]:
    """Return a line for each curve of a chart, and one for each curve beside it."""
    lines = []
    for curve, other in chart.lines:
        lines.append(f"{curve.name} by {curve.axis}: {_in_numbers(curve)}")
        if other:
            is_same = repr(other.points) == repr(curve.points)  # a NaN doesn't equal itself
            lines.append(f"  {other_name}: {'the same' if is_same else _in_numbers(other)}")
    return lines


def _in_numbers(curve: Curve) -> str:
    points = curve.points
    places = {round(step * (len(points) - 1) / (_SAMPLES - 1)) for step in range(_SAMPLES)}
    samples = [points[place] for place in sorted(places)]
    parts = [", ".join(map(_point, samples))]
    finite = [point for point in points if math.isfinite(point[1])]
    if finite and len(points) > len(samples):
        lowest = min(finite, key=lambda point: point[1])
        highest = max(finite, key=lambda point: point[1])
        if lowest[1] == highest[1] and len(finite) == len(points):
            parts = [f"{lowest[1]:.4g} from {points[0][0]:.10g} to {points[-1][0]:.10g}"]
        else:
            parts.append(f"lowest {_point(lowest)}, highest {_point(highest)}")
    return "; ".join([*parts, *remarks(curve)])


def _point(point: Point) -> str:
    x, value = point
    return f"{value:.4g} at {x:.10g}"
