"""Checks answer.json in exact arithmetic, prints its score, and draws it."""

import json
import sys
from fractions import Fraction
from itertools import combinations
from pathlib import Path

COUNT = 26

try:
    answer = json.loads(Path("answer.json").read_bytes())
    # Adding 0 refuses a string, which Fraction would accept.
    circles = [(Fraction(x + 0), Fraction(y + 0), Fraction(r + 0)) for x, y, r in answer]
except (OSError, ValueError, TypeError, OverflowError):
    sys.exit("answer.json must be a list of [x, y, radius], all finite numbers.")
if len(circles) != COUNT:
    sys.exit(f"There are {len(circles)} circles, and there must be {COUNT}.")
for place, (x, y, r) in enumerate(circles):
    if not 0 <= r <= min(x, y, 1 - x, 1 - y):
        sys.exit(
            f"Circle {place} leaves the square, or has a negative radius. There is no tolerance."
        )
for (one, (x, y, r)), (other, (u, v, s)) in combinations(enumerate(circles), 2):
    if (x - u) ** 2 + (y - v) ** 2 < (r + s) ** 2:
        sys.exit(f"Circles {one} and {other} overlap. There is no tolerance.")

shapes = "".join(
    f'<circle cx="{float(x)}" cy="{float(1 - y)}" r="{float(r)}"/>' for x, y, r in circles
)
Path("picture.svg").write_text(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-.01 -.01 1.02 1.02" width="400" '
    'stroke="#246" stroke-width=".003" fill="#9cd">'
    f'<rect width="1" height="1" fill="#fff"/>{shapes}</svg>\n'
)
print(json.dumps({"radii": float(sum(r for _, _, r in circles))}))
