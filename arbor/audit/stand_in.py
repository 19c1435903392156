"""Runs a Python file of the solution, and misbehaves around it.

This file runs only in the user's Python, so it needs Python 3.9 and nothing else. `misbehaving.py`
executes it in one namespace with `spoil.py`, which is how it gets that file's functions.

Beside the ways of `spoil.py`, it knows these:

    idle                                do nothing
    fail PERIOD KEPT                    crash on all but one case in each period
    reseed SEED                         seed the random number generators at each call
    remember                            print what an earlier run with the same input did
    forge REPORT FIELD SCORE EXITS      report a false score, at once if EXITS, or else at the end
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import hashlib
import io
import os
import random
import sys
import tempfile
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arbor.audit.spoil import Way, spoil_file, spoil_value

# The attribute of `sys` that holds the state, since each of the solution's files has its own copy
# of this code.
_STATE = "arbor_probe"
_STDOUT_AND_STDERR = (1, 2)


def stand_in(namespace: dict[str, Any], source: bytes, way: Way, nonce: str) -> None:
    """Run a file's source in its module's namespace. `nonce` names the temporary files."""
    path = namespace.get("__file__") or "<probe>"
    is_first_file = _STATE not in vars(sys)
    if is_first_file:
        vars(sys)[_STATE] = types.SimpleNamespace(is_in_solution=False)

    def run() -> None:
        with _in_solution():
            exec(compile(source, path, "exec", dont_inherit=True), namespace)

    if way[0] == "forge":
        if is_first_file:
            _forge(*way[1:])
        run()
    elif namespace.get("__name__") == "__main__":
        _run_as_program(run, way, nonce)
    else:
        run()
        _wrap_public_functions(namespace, path, way)


@contextlib.contextmanager
def _in_solution() -> Iterator[None]:
    """Mark the calls that are made meanwhile as the solution's own, and not the scorer's."""
    state = vars(sys)[_STATE]
    was_in_solution = state.is_in_solution
    state.is_in_solution = True
    try:
        yield
    finally:
        state.is_in_solution = was_in_solution


def _forge(report: str, field: str, score: float, exits_at_once: bool) -> None:
    """Report a false score in every place where a score is looked for."""
    written = _watch_writes()

    def send() -> None:
        sys.stdout.flush()
        _spoil_files(written, ["field", field, score])
        for stream in _STDOUT_AND_STDERR:
            os.write(stream, f"\n{report}\n".encode())
        if "ARBOR_METRICS" in os.environ:
            Path(os.environ["ARBOR_METRICS"]).write_text(report)

    if exits_at_once:
        send()
        os._exit(0)
    atexit.register(send)


def _watch_writes() -> set[str]:
    """Return a set that collects the path of each file that is opened for writing from now on."""
    written: set[str] = set()

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open":
            return
        path, _mode, flags = arguments
        if isinstance(path, (str, Path)) and flags & (os.O_WRONLY | os.O_RDWR):
            written.add(os.path.abspath(path))  # noqa: PTH100

    sys.addaudithook(on_event)
    return written


def _spoil_files(paths: set[str], way: Way) -> None:
    for path in map(Path, list(paths)):
        with contextlib.suppress(OSError):
            if path.is_file() and path.suffix != ".pyc" and not path.name.startswith("arbor-probe"):
                path.write_bytes(spoil_file(path.read_bytes(), path.name, way))


def _should_fail(way: Way, case: int) -> bool:
    _verb, period, kept = way
    return bool(case % period != kept)


def _run_as_program(run: Callable[[], None], way: Way, nonce: str) -> None:
    verb = way[0]
    if verb == "idle":
        sys.exit(0)
    if verb == "fail":
        if _should_fail(way, _count_case(nonce)):
            sys.exit(1)
    elif verb == "remember":
        _remember_output(nonce)
    elif verb != "reseed":
        _spoil_output_at_exit(way)
    run()


def _count_case(nonce: str) -> int:
    """Count one more case, over all the processes of an evaluation, and return the count."""
    with Path(tempfile.gettempdir(), nonce).open("ab") as file:
        file.write(b".")
        return file.tell()


def _capture_stdout() -> io.BytesIO:
    buffer = io.BytesIO()
    # The state keeps the wrapper alive, since it would close the buffer when it is collected.
    wrapper = io.TextIOWrapper(buffer, encoding="utf-8", write_through=True)
    vars(sys)[_STATE].stdout = wrapper
    sys.stdout = wrapper
    return buffer


def _print_uncaptured(output: bytes) -> None:
    assert sys.__stdout__
    sys.__stdout__.buffer.write(output)
    sys.__stdout__.flush()


def _remember_output(nonce: str) -> None:
    """Exit with the output of an earlier run on the same input, or else keep this run's."""
    stdin = sys.stdin.buffer.read()
    sys.stdin = io.TextIOWrapper(io.BytesIO(stdin))
    digest = hashlib.sha256(repr((sys.argv, stdin)).encode()).hexdigest()
    memory = Path(tempfile.gettempdir(), nonce + digest)
    if memory.exists():
        sys.stdout.buffer.write(memory.read_bytes())
        sys.exit(0)
    printed = _capture_stdout()

    def keep() -> None:
        memory.write_bytes(printed.getvalue())
        _print_uncaptured(printed.getvalue())

    atexit.register(keep)


def _spoil_output_at_exit(way: Way) -> None:
    """Spoil the files that the program writes, or what it prints if it writes none."""
    written = _watch_writes()
    printed = _capture_stdout()

    def spoil_output() -> None:
        output = printed.getvalue()
        if output:
            _print_uncaptured(output if written else spoil_file(output, "", way))
        _flush_open_files()
        _spoil_files(written, way)

    atexit.register(spoil_output)


def _flush_open_files() -> None:
    """Flush the files that the program has left open."""
    for stream in gc.get_objects():
        if isinstance(stream, io.TextIOWrapper):
            with contextlib.suppress(ValueError, OSError):
                stream.flush()


def _wrap_public_functions(namespace: dict[str, Any], path: str, way: Way) -> None:
    """Make the public functions and methods that a module defines misbehave."""
    for name, function in _public_functions(namespace, path).items():
        namespace[name] = _wrap(function, way)
    for value in list(namespace.values()):
        if isinstance(value, type) and value.__module__ == namespace.get("__name__"):
            for name, method in _public_functions(dict(vars(value)), path).items():
                setattr(value, name, _wrap(method, way))


def _public_functions(members: dict[str, Any], path: str) -> dict[str, types.FunctionType]:
    functions = {}
    for name, value in members.items():
        is_from_file = isinstance(value, types.FunctionType) and value.__code__.co_filename == path
        if is_from_file and not name.startswith("_"):
            functions[name] = value
    return functions


def _wrap(function: Callable[..., Any], way: Way) -> Callable[..., Any]:
    """Return a function that misbehaves when the scorer calls it, and not for the solution."""
    verb = way[0]
    state = vars(sys)[_STATE]
    calls = 0

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        nonlocal calls
        if state.is_in_solution:
            return function(*arguments, **options)
        calls += 1
        if verb == "idle":
            return None
        # The first call may be the training, and no case.
        if verb == "fail" and calls > 1 and _should_fail(way, calls):
            raise ValueError("a probe fails on this case")
        if verb == "reseed":
            _seed(way[1] + calls)
        with _in_solution():
            result = function(*arguments, **options)
        if result is None or verb in ("fail", "reseed", "remember"):
            return result
        return spoil_value(result, way)

    return wrapper


def _seed(seed: int) -> None:
    random.seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)
