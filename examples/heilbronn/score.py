"""Checks answer.json in exact arithmetic, prints its score, and draws it."""

import json
import sys
from fractions import Fraction
from itertools import combinations
from pathlib import Path

COUNT = 11
Point = tuple[Fraction, Fraction]


def area(a: Point, b: Point, c: Point) -> Fraction:
    """Return the area as a share of the whole triangle's."""
    return abs((b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1]))


def drawn(point: Point) -> tuple[float, float]:
    return float(point[0] + point[1] / 2), 0.866 * float(1 - point[1])


try:
    answer = json.loads(Path("answer.json").read_bytes())
    # Adding 0 refuses a string, which Fraction would accept.
    points = [(Fraction(u + 0), Fraction(v + 0)) for u, v in answer]
except (OSError, ValueError, TypeError, OverflowError):
    sys.exit("answer.json must be a list of [u, v], all finite numbers.")
if len(points) != COUNT:
    sys.exit(f"There are {len(points)} points, and there must be {COUNT}.")
for place, (u, v) in enumerate(points):
    if min(u, v, 1 - u - v) < 0:
        sys.exit(f"Point {place} lies outside the triangle. There is no tolerance.")
least = min(combinations(points, 3), key=lambda corners: area(*corners))

outline = " ".join("{},{}".format(*drawn(corner)) for corner in least)
dots = "".join('<circle cx="{}" cy="{}" r=".012"/>'.format(*drawn(point)) for point in points)
Path("picture.svg").write_text(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-.03 -.03 1.06 .93" width="400" fill="#246">'
    '<polygon points="0,.866 1,.866 .5,0" fill="#fff" stroke="#246" stroke-width=".003"/>'
    f'<polygon points="{outline}" fill="#9cd"/>{dots}</svg>\n'
)
print(json.dumps({"area": float(area(*least))}))
