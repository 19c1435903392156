"""Writes answer.json: 26 circles, each as [x, y, radius]."""

import json
from pathlib import Path

grid = [[(column + 0.5) / 6, (row + 0.5) / 5, 0.083] for row in range(5) for column in range(6)]
circles = grid[:26]
Path("answer.json").write_text(json.dumps(circles))
