"""Thins a long curve to a number of points that can be stored and drawn."""

import math
from collections.abc import Sequence
from itertools import pairwise

from arbor.curves.records import Point


def thin(points: Sequence[Point], most: int) -> list[Point]:
    """Return about `most` of the points, in their order, and so that no spike is lost.

    Each stretch of the log keeps its lowest and its highest value, and its first NaN and its first
    infinity of each sign. The two ends stay too.
    """
    if len(points) <= most:
        return list(points)
    stretches = max(1, most // 2 - 1)
    borders = [len(points) * number // stretches for number in range(stretches + 1)]
    values = [value for _, value in points]
    kept = {0, len(points) - 1}
    for start, end in pairwise(borders):
        finite = []
        first_of_kind: dict[str, int] = {}
        for place in range(start, end):
            if math.isfinite(values[place]):
                finite.append(place)
            else:
                first_of_kind.setdefault(str(values[place]), place)
        kept.update(first_of_kind.values())
        if finite:
            kept.add(min(finite, key=values.__getitem__))
            kept.add(max(finite, key=values.__getitem__))
    return [points[place] for place in sorted(kept)]
