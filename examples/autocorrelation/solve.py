"""Writes answer.json: the heights of the steps, from left to right."""

import json
from pathlib import Path

heights = [1 / (1 + step / 20) ** 0.5 for step in range(100)]
Path("answer.json").write_text(json.dumps(heights))
