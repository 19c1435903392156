"""Writes a benchmark's figures to benchmarks/results/, and its table into the docs."""

import json
import os
import platform
import re
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
MACHINE = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"


def _results_file(name: str) -> Path:
    return PROJECT / "benchmarks" / "results" / f"{name}.json"


def published(name: str) -> dict[str, Any]:
    """Return a benchmark's stored figures, which are empty if it has never run."""
    path = _results_file(name)
    if not path.exists():
        return {}
    return json.loads(path.read_text(encoding="utf-8"))


def _page_with(marker: str) -> Path:
    for page in (PROJECT / "docs").rglob("*.md"):
        if marker in page.read_text(encoding="utf-8"):
            return page
    raise LookupError(f"No page of the docs has the marker {marker}")


def publish(name: str, figures: dict[str, Any], text: str) -> None:
    """Store the figures, and put the text between the benchmark's markers in the docs."""
    results = json.dumps({"machine": MACHINE, **figures}, indent=2)
    _results_file(name).write_text(results + "\n", encoding="utf-8")

    between_markers = re.compile(f"(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)", re.DOTALL)
    path = _page_with(f"<!-- {name} -->")
    # With a function as the replacement, backslashes in the text stay as they are.
    updated = between_markers.sub(lambda _: f"{text}\n", path.read_text(encoding="utf-8"))
    path.write_text(updated, encoding="utf-8")
    print(text)


def table(header: list[str], rows: list[list[str]]) -> str:
    """Return a Markdown table."""
    rule = ["---"] * len(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])
