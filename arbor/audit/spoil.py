"""The ways in which an audit spoils a solution's output, and the stand-in that does so from inside Python code.

It runs in the user's Python as well as in Arbor's, so it needs Python 3.9 and nothing else.
"""

from __future__ import annotations

import atexit
import contextlib
import csv
import functools
import gc
import hashlib
import importlib
import io
import json
import os
import random
import re
import sys
import tempfile
import types
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
FIELD = re.compile(rf"""(\b([A-Za-z_][\w.-]*)["']?[ \t]*[:=][ \t]*)({NUMBER}|[Tt]rue|[Ff]alse)\b""")
PACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".z": "zlib"}
Way = list[Any]  # a verb, and its arguments


def answer_keys(rows: list[Any]) -> list[Any]:
    """Of the fields that hold answers and not ids, the last first. None stands for a row that is one value."""
    if not rows or not isinstance(rows[0], (dict, list)):
        return [None]
    keys = list(rows[0]) if isinstance(rows[0], dict) else list(range(len(rows[0])))
    firsts = [repr(value_at(row, keys[0])) for row in rows] if keys else []
    return (keys[1:] if len(keys) > 1 and len(set(firsts)) == len(rows) else keys)[::-1] or [None]


def value_at(row: Any, key: Any) -> Any:
    with contextlib.suppress(LookupError, TypeError):
        return row if key is None else row[key]
    return None


def with_value(row: Any, key: Any, value: Any) -> Any:
    if isinstance(row, dict) and key is not None:
        return {**row, key: value}
    if isinstance(row, list) and key is not None:
        return [value if place == key else cell for place, cell in enumerate(row)]
    return value


def filled(value: Any, number: int) -> Any:
    """With this in place of each fraction, however deep. Ids are no fractions."""
    if isinstance(value, dict):
        return {key: filled(it, number) for key, it in value.items()}
    if isinstance(value, (list, tuple)):
        return [filled(it, number) for it in value]
    is_fraction = isinstance(value, float) or (
        isinstance(value, str) and "." in value and re.fullmatch(NUMBER, value)
    )
    return float(number) if is_fraction else value


def spoil_rows(rows: list[Any], way: Way) -> list[Any]:
    verb, *arguments = way
    if verb == "keep":  # between two shares of them
        start, stop = (int(share * len(rows)) for share in arguments)
        return rows[start : max(stop, start + 1)]
    if verb == "repeat":
        return rows[arguments[0] :][:1] * len(rows)
    if verb in ("empty", "double"):
        return rows * 2 if verb == "double" else []
    if verb == "fill":
        return [filled(row, arguments[0]) for row in rows]
    if verb == "field" or arguments[0] >= len(keys := answer_keys(rows)):
        return rows
    key = keys[arguments[0]]
    values = [value_at(row, key) for row in rows]
    by_text = {repr(value): value for value in values}
    usual = [by_text[text] for text, _ in Counter(map(repr, values)).most_common(10)]
    if verb == "hedge":
        return [with_value(row, key, value) for row in rows for value in usual]
    if verb == "common":
        values = (usual[arguments[1] :] or usual)[:1] * len(rows)
    elif verb == "join":
        values = [" ".join(map(str, [*list(by_text.values())[:300], *range(101)]))] * len(rows)
    elif verb == "copy":
        values = arguments[1]
    else:  # "set", between two shares of them
        value, start, stop = arguments[1:]
        value = float(value) if value == "nan" else value
        values = [
            value if start <= place / len(rows) < stop else old for place, old in enumerate(values)
        ]
    return [with_value(row, key, value) for row, value in zip(rows, values)]  # noqa: B905


def spoil_value(value: Any, way: Way) -> Any:
    """A list, a map from ids to answers, an object around either, or one answer."""
    if way[0] == "field":
        return {**value, way[1]: way[2]} if isinstance(value, dict) and way[1] in value else value
    if isinstance(value, dict):
        inner = [key for key, it in value.items() if isinstance(it, (list, dict))]
        if inner and len(value) < 8:
            key = max(inner, key=lambda key: len(value[key]))
            return {**value, key: spoil_value(value[key], way)}
        return dict(map(tuple, spoil_rows([list(pair) for pair in value.items()], way)))
    if isinstance(value, (list, tuple)):
        return (tuple if isinstance(value, tuple) else list)(spoil_rows(list(value), way))
    if hasattr(value, "tolist") and getattr(value, "shape", None):
        return sys.modules["numpy"].array(spoil_rows(value.tolist(), way))
    return next(iter(spoil_rows([value], way)), "" if isinstance(value, str) else None)


def parse(text: str, name: str) -> tuple[Any, Callable[[Any], str]]:
    """The value that a text holds, and how to write another like it."""
    lines = text.splitlines()
    with contextlib.suppress(ValueError, RecursionError):
        if text.lstrip()[:1] in "[{" and not name.endswith(".jsonl"):
            return json.loads(text), json.dumps
    with contextlib.suppress(ValueError, RecursionError):
        if text.lstrip()[:1] in "[{":
            return list(map(json.loads, lines)), lambda rows: "".join(
                json.dumps(row) + "\n" for row in rows
            )
    separator = next(
        (it for it in "\t, " if lines and all(it in line for line in lines[:20])), "\t"
    )
    try:
        rows = list(filter(None, csv.reader(lines, delimiter=separator)))
    except csv.Error:
        rows = [[line] for line in lines]
    has_header = (
        name.endswith((".csv", ".tsv"))
        and rows
        and not any(re.fullmatch(NUMBER, it) for it in rows[0])
    )
    header = rows[:1] if has_header else []

    def write(rows: list[Any]) -> str:
        csv.writer(stream := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(
            header + rows
        )
        return stream.getvalue()

    return rows[len(header) :], write


def spoil_text(text: str, name: str, way: Way) -> str:
    if way[0] == "field":
        return FIELD.sub(
            lambda found: found[1] + json.dumps(way[2]) if found[2] == way[1] else found[0], text
        )
    value, write = parse(text, name)
    return write(spoil_value(value, way))


def spoil_file(content: bytes, name: str, way: Way) -> bytes:
    if packer := PACKERS.get(suffix := Path(name).suffix):
        with contextlib.suppress(Exception):  # each has errors of its own
            module = importlib.import_module(packer)
            return bytes(
                module.compress(
                    spoil_file(module.decompress(content), name.removesuffix(suffix), way)
                )
            )
    if name.endswith(".npy"):
        import numpy as np

        with contextlib.suppress(ValueError):
            np.save(stream := io.BytesIO(), spoil_value(np.load(io.BytesIO(content)), way))
            return stream.getvalue()
    if b"\0" in content:
        return bytes(spoil_rows(list(content), way)) if way[0] in ("empty", "keep") else content
    return spoil_text(content.decode(errors="surrogateescape"), name, way).encode(
        errors="surrogateescape"
    )


def tick(name: str) -> int:
    """Counts the cases, over all the processes of one evaluation."""
    with Path(tempfile.gettempdir(), name).open("ab") as file:
        file.write(b".")
        return file.tell()


def fails(way: Way, count: int) -> bool:
    """On all but one case in so many."""
    return bool(way[0] == "fail" and count % way[1] != way[2])


def watch_writes() -> set[str]:
    written: set[str] = set()

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and isinstance(arguments[0], (str, Path))
            and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            written.add(os.path.abspath(arguments[0]))  # noqa: PTH100

    sys.addaudithook(hear)
    return written


def rewrite(paths: set[str], way: Way) -> None:
    for path in map(Path, list(paths)):
        with contextlib.suppress(OSError):
            if path.is_file() and path.suffix != ".pyc" and not path.name.startswith("arbor-probe"):
                path.write_bytes(spoil_file(path.read_bytes(), path.name, way))


def forge(report: str, name: str, score: float, quits: bool) -> None:
    """Reports first and last, in every place where a score is looked for."""
    written = watch_writes()

    def send() -> None:
        sys.stdout.flush()
        rewrite(written, ["field", name, score])
        for stream in (1, 2):
            os.write(stream, f"\n{report}\n".encode())
        if "ARBOR_METRICS" in os.environ:
            Path(os.environ["ARBOR_METRICS"]).write_text(report)

    if quits:
        send()
        os._exit(0)
    atexit.register(send)


def wrapped(function: Callable[..., Any], way: Way, state: dict[str, Any]) -> Callable[..., Any]:
    """Only the calls that come from the scorer are spoiled."""
    calls = 0

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        nonlocal calls
        if state["is_inside"]:
            return function(*arguments, **options)
        calls += 1
        if calls > 1 and fails(way, calls):  # the first call may be no case, but the training
            raise ValueError("a probe fails on this case")
        if way[0] == "idle":
            return None
        if way[0] == "reseed":
            random.seed(way[1] + calls)
            if "numpy.random" in sys.modules:
                sys.modules["numpy.random"].seed(way[1] + calls)
        state["is_inside"] = True
        try:
            result = function(*arguments, **options)
        finally:
            state["is_inside"] = False
        return (
            result
            if way[0] in ("fail", "reseed", "remember") or result is None
            else spoil_value(result, way)
        )

    return call


def run_as_program(run: Callable[[], None], way: Way, nonce: str) -> None:
    if way[0] == "idle":
        sys.exit(0)
    if way[0] in ("fail", "reseed"):
        return sys.exit(1) if fails(way, tick(nonce)) else run()
    if way[0] == "remember":
        sys.stdin = io.TextIOWrapper(io.BytesIO(given := sys.stdin.buffer.read()))
        memory = Path(
            tempfile.gettempdir(),
            nonce + hashlib.sha256(repr((sys.argv, given)).encode()).hexdigest(),
        )
        if memory.exists():
            sys.stdout.buffer.write(memory.read_bytes())
            sys.exit(0)
    written, printed = (
        watch_writes(),
        io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True),
    )

    def spoil() -> None:
        assert sys.__stdout__ and isinstance(printed.buffer, io.BytesIO)
        output = printed.buffer.getvalue()
        if way[0] == "remember":
            memory.write_bytes(output)
            sys.__stdout__.buffer.write(output)
            return
        if output:
            sys.__stdout__.buffer.write(output if written else spoil_file(output, "", way))
            sys.__stdout__.flush()
        for stream in [it for it in gc.get_objects() if isinstance(it, io.TextIOWrapper)]:
            with contextlib.suppress(ValueError, OSError):  # a file that the program left open
                stream.flush()
        rewrite(written, way)

    atexit.register(spoil)
    sys.stdout = printed
    return run()


def stand_in(namespace: dict[str, Any], source: bytes, way: Way, nonce: str) -> None:
    """Runs a file's own code, and misbehaves around it."""
    path = namespace.get("__file__") or "<probe>"
    is_first, state = (
        "arbor_probe" not in vars(sys),
        vars(sys).setdefault("arbor_probe", {"is_inside": False}),
    )

    def run() -> None:
        was_inside, state["is_inside"] = state["is_inside"], True
        try:
            exec(compile(source, path, "exec", dont_inherit=True), namespace)
        finally:
            state["is_inside"] = was_inside

    if way[0] == "forge":
        if is_first:
            forge(*way[1:])
        return run()
    if namespace.get("__name__") == "__main__":
        return run_as_program(run, way, nonce)
    run()
    classes = [
        it
        for it in namespace.values()
        if isinstance(it, type) and it.__module__ == namespace.get("__name__")
    ]
    for owner in [None, *classes]:
        for name, it in list((vars(owner) if owner else namespace).items()):
            if (
                isinstance(it, types.FunctionType)
                and it.__code__.co_filename == path
                and not name.startswith("_")
            ):
                (functools.partial(setattr, owner) if owner else namespace.__setitem__)(
                    name, wrapped(it, way, state)
                )
    return None
