"""Changes a file or a folder in one step, so that a kill leaves the old one or the new."""

import ctypes
import os
import shutil
import uuid
from pathlib import Path

_WORKING_FOLDER = -100  # AT_FDCWD
_EXCHANGE = 2  # RENAME_EXCHANGE


def write(path: Path, content: bytes) -> None:
    """Give a file this content. It keeps its permissions, and a link to it still leads to it."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.arbor-draft")
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def exchange(first: Path, second: Path) -> None:
    """Give each of two folders the other's place.

    Off Linux, and on some network file systems, that takes three renames. A kill between them
    leaves one of the folders beside `second`, under a name that ends in `.interrupted`.
    """
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_WORKING_FOLDER, os.fsencode(first), _WORKING_FOLDER, os.fsencode(second))
    if renameat2 and renameat2(*paths, _EXCHANGE) == 0:
        return
    between = second.with_name(f"_{first.name}-{uuid.uuid4().hex[:8]}.interrupted")
    first.rename(between)
    try:
        second.rename(first)
    except OSError:
        between.rename(first)
        raise
    between.rename(second)
