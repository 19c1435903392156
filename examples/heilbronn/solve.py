"""Writes answer.json: 11 points, each as [u, v]. README.md explains the coordinates."""

import json
from math import cos, pi
from pathlib import Path

# The points lie on a circle.
angles = [2 * pi * step / 11 for step in range(11)]
points = [[1 / 3 + 0.33 * cos(angle), 1 / 3 + 0.33 * cos(angle + 2 * pi / 3)] for angle in angles]
Path("answer.json").write_text(json.dumps(points))
