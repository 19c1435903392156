"""The task's settings, which are variables with their defaults in conf/task/browsecomp.yaml."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "data"
OUT = ROOT / "out"
STAND_IN = "stand-in"


def text(name: str) -> str:
    return os.environ.get(f"BROWSECOMP_{name}", "").strip()


def number(name: str, least: int = 1) -> int:
    value = text(name)
    if not value.isdecimal() or int(value) < least:
        sys.exit(
            f"task.vars.BROWSECOMP_{name} must be a whole number, {least} or more, not {value!r}."
        )
    return int(value)


def tolerated_errors(questions: int) -> int:
    """Past this many, an outage or a bug would pass for a low score."""
    return min(questions - 1, max(1, questions // 10))
