"""Checks problems.json, and scores it with the solver. It runs none of the generator's code."""

import json
import os
import sys
from math import comb
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from solver import count_solved

ATTEMPTS = 12
MAX_CLAUSES = 400


def is_clause(clause: Any) -> bool:
    if not isinstance(clause, list) or [type(literal) for literal in clause] != [int] * 3:
        return False
    return len(set(map(abs, clause))) == 3


def is_formula(formula: Any, variables: int) -> bool:
    if not isinstance(formula, list) or len(formula) > MAX_CLAUSES:
        return False
    if not all(is_clause(clause) for clause in formula):
        return False
    used = {abs(literal) for clause in formula for literal in clause}
    return used == set(range(1, variables + 1))


def read_problems(requests: list[int]) -> list[list[list[int]]]:
    try:
        problems = json.loads(Path("problems.json").read_bytes())
    except (OSError, ValueError):
        sys.exit("problems.json is missing or is not JSON. Run generate.py first.")
    if not isinstance(problems, list) or len(problems) != len(requests):
        sys.exit(f"problems.json must be a list of {len(requests)} formulas, one for each request.")
    for index, (formula, variables) in enumerate(zip(problems, requests, strict=True)):
        if not is_formula(formula, variables):
            sys.exit(
                f"Formula {index} is not 3-SAT over {variables} variables. README.md has the rules."
            )
    if len({frozenset(map(frozenset, formula)) for formula in problems}) < len(problems):
        sys.exit("Two formulas are the same. Each request needs its own.")
    return problems


def pass_at(tries: int, solved: int) -> float:
    """The unbiased estimate of Chen et al. 2021."""
    return 1 - comb(ATTEMPTS - solved, tries) / comb(ATTEMPTS, tries)


def main(split: str) -> None:
    requests = json.loads(Path(f"requests/{split}.json").read_text())
    problems = read_problems(requests)
    split_seed = Path(f"seeds/{split}.txt").read_text().strip()
    run_seed = os.environ.get("ARBOR_SEED", "0")
    random = Random(f"{split_seed} {run_seed}")
    solved = []
    for formula, variables in zip(problems, requests, strict=True):
        solved.append(count_solved(formula, variables, ATTEMPTS, random))
    at_1 = fmean(pass_at(1, count) for count in solved)
    at_4 = fmean(pass_at(4, count) for count in solved)
    report = {"score": at_4 - at_1, "pass_at_1": at_1, "pass_at_4": at_4}
    print(json.dumps({name: round(value, 6) for name, value in report.items()}))


if __name__ == "__main__":
    main(sys.argv[1])
