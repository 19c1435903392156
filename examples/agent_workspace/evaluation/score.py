"""Prints the share of a random day's tickets that reach the right team."""

import json
import os
import random
import sys
from pathlib import Path

sys.path.insert(0, ".")
from agent import route

lines = Path(f"evaluation/{sys.argv[1]}.tsv").read_text(encoding="utf-8").splitlines()
tickets = [line.split("\t") for line in lines]
seed = int(os.environ.get("ARBOR_SEED", "0"))
day = random.Random(seed).choices(tickets, k=40)
print(json.dumps({"routed": sum(route(ticket) == team for team, ticket in day) / len(day)}))
