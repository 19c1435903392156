"""Where `conf/`, `stages/` and `examples/` are: inside a wheel, or beside the package in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parent

CONF = _ROOT / "conf"
STAGES = _ROOT / "stages"
EXAMPLES = _ROOT / "examples"
