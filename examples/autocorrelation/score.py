"""Scores answer.json in exact arithmetic, and draws it."""

import json
import sys
from fractions import Fraction
from operator import mul
from pathlib import Path

MOST_STEPS = 4000

try:
    heights = [Fraction(height + 0) for height in json.loads(Path("answer.json").read_bytes())]
except (OSError, ValueError, TypeError, OverflowError):
    sys.exit("answer.json must be a list of finite numbers.")
count = len(heights)
if not 1 <= count <= MOST_STEPS or not any(heights):
    sys.exit(f"There must be 1 to {MOST_STEPS} heights, and not all zero.")
# Scale doesn't matter. These whole numbers are a step function too, so the score is exactly that of
# a real one.
tallest = max(map(abs, heights))
steps = [round(height / tallest * 2**60) for height in heights]
if not sum(steps):
    sys.exit("The integral is zero.")
# f*f is linear between the multiples of the step's width, so its extremes lie on those.
backwards = steps[::-1]
sums = [sum(map(mul, steps[max(0, k) :], backwards[max(0, -k) :])) for k in range(1 - count, count)]
peak = max(map(abs, sums))


def curve(values: list[int], middle: int) -> str:
    largest = max(map(abs, values))
    places = (
        f"{600 * at / len(values):.1f},{middle - 90 * value / largest:.1f}"
        for at, value in enumerate(values)
    )
    axis = f'<path d="M0 {middle}H600" stroke="#bbb"/>'
    return f'{axis}<polyline points="{" ".join(places)}" stroke="#246"/>'


Path("picture.svg").write_text(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 600 400" width="600" '
    'fill="none" font-family="sans-serif">'
    f'<rect width="600" height="400" fill="#fff"/>{curve(steps, 100)}{curve(sums, 300)}'
    '<text x="4" y="190" fill="#246">f</text><text x="4" y="390" fill="#246">f * f</text></svg>\n'
)
print(json.dumps({"ratio": float(Fraction(2 * count * peak, sum(steps) ** 2))}))
