"""Writes problems.json for one split's requests: `python generate.py dev`."""

import json
import os
import sys
from pathlib import Path
from random import Random
from typing import Any


def make_formula(variables: int, params: dict[str, Any], random: Random) -> list[list[int]]:
    names = list(range(1, variables + 1))
    solution = {random.choice([name, -name]) for name in names}
    unused = random.sample(names, variables)
    formula: list[list[int]] = []
    while unused or len(formula) < variables * params["clauses_per_variable"]:
        chosen = unused[:3]
        chosen += random.sample([name for name in names if name not in chosen], 3 - len(chosen))
        clause = [-name if random.random() < params["share_negated"] else name for name in chosen]
        if not params["plant_a_solution"] or solution.intersection(clause):
            formula.append(clause)
            del unused[:3]
    return formula


def main(split: str) -> None:
    params = json.loads(Path("params.json").read_text())
    random = Random(f"{split} {os.environ.get('ARBOR_SEED', '0')}")
    requests = json.loads(Path(f"requests/{split}.json").read_text())
    problems = [make_formula(variables, params, random) for variables in requests]
    Path("problems.json").write_text(json.dumps(problems))


if __name__ == "__main__":
    main(sys.argv[1])
