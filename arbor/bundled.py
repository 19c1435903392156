"""Locates `conf/`, `stages/` and `examples/`: in a wheel, or beside the package in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_IN_WHEEL = PACKAGE / "_bundled"
_ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent

CONF = _ROOT / "conf"
STAGES = _ROOT / "stages"
EXAMPLES = _ROOT / "examples"
