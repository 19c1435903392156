"""Writes a benchmark's figures to benchmarks/results/, and its table into the docs."""

import json
import os
import platform
import re
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
MACHINE = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"


def publish(name: str, figures: dict[str, Any], text: str, page: str = "figures.md") -> None:
    results = json.dumps({"machine": MACHINE, **figures}, indent=2)
    (PROJECT / "benchmarks" / "results" / f"{name}.json").write_text(
        results + "\n", encoding="utf-8"
    )
    place, path = (
        re.compile(f"(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)", re.DOTALL),
        PROJECT / "docs" / page,
    )
    path.write_text(
        place.sub(lambda _: f"{text}\n", path.read_text(encoding="utf-8")), encoding="utf-8"
    )
    print(text)


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
