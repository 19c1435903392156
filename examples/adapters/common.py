"""What the adapters share. They run under the user's python3, with only the standard library."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DATA = Path("arbor-data")


def setting(name: str, meaning: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value:
        sys.exit(f"Set task.vars.{name} to {meaning}.")
    return value


def count(name: str) -> int:
    value = setting(name, "a whole number")
    if not value.isdecimal() or not int(value):
        sys.exit(f"task.vars.{name} must be a whole number above 0, not {value!r}.")
    return int(value)


def need_program(name: str, way_out: str) -> None:
    if not shutil.which(name):
        sys.exit(f"{name} is not on the PATH. {way_out}")


def shuffle_key(name: object) -> bytes:
    """Return a sort key whose order is the same on every machine and every version of Python."""
    return hashlib.sha256(str(name).encode()).digest()


@contextmanager
def data_folder(recipe: str) -> Iterator[bool]:
    """Yield whether arbor-data/ must be filled. It ignores itself, so `git status` stays clean."""
    stamp = DATA / ".recipe"
    digest = shuffle_key(recipe).hex()
    if DATA.exists() and not stamp.exists():
        sys.exit(f"{DATA}/ exists, and this task did not make it. Move it away.")
    if DATA.exists() and stamp.read_text() == digest:
        yield False
        return
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(exist_ok=True)
    stamp.write_text("unfinished")
    (DATA / ".gitignore").write_text("*\n")
    yield True
    stamp.write_text(digest)
