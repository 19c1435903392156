"""Makes changes that a kill or a closed terminal can't cut short."""

import ctypes
import os
import pickle
import shutil
import signal
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NoReturn, TypeVar, cast

from arbor.errors import LabError, explained

T = TypeVar("T")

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


def run_to_the_end(change: Callable[[], T]) -> T:
    """Make a short change of several steps, which goes on even if Arbor is ended meanwhile.

    It runs in a fork with no terminal, so it must not print or ask, and needs a `Git` of its own.
    """
    with tempfile.TemporaryFile() as outcome, _ignoring_ctrl_c():
        # Python warns of other threads' locks, and the change uses none of them.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            _run_in_own_session(change, outcome)
        os.waitpid(child, 0)
        outcome.seek(0)
        pickled = outcome.read()
    if not pickled:
        raise LabError("The process that made the change was killed. See `git status`.")
    result, error = pickle.loads(pickled)
    if error:
        raise error
    return cast(T, result)


def _run_in_own_session(change: Callable[[], object], outcome: IO[bytes]) -> NoReturn:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        try:
            pickle.dump((change(), None), outcome)
        except Exception as error:  # noqa: BLE001 - the parent raises it
            pickle.dump((None, explained(error)), outcome)
        outcome.flush()
    finally:
        os._exit(0)


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread has signals
            handler = signal.signal(signal.SIGINT, lambda *_: None)
            stack.callback(signal.signal, signal.SIGINT, handler)
        yield
