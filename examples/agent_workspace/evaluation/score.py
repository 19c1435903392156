"""Prints the share of a random day's tickets that reach the right team."""

import json
import os
import random
import sys
from pathlib import Path

sys.path.insert(0, ".")
from agent import route

lines = Path(f"evaluation/{sys.argv[1]}.tsv").read_text(encoding="utf-8").splitlines()
day = random.Random(int(os.environ.get("ARBOR_SEED", "0"))).choices(
    [line.split("\t") for line in lines], k=40
)
print(json.dumps({"routed": sum(route(ticket) == team for team, ticket in day) / len(day)}))
