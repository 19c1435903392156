"""Reads the runs that an evaluation logged by itself, from MLflow's and W&B's own files.

A candidate wrote those, so no client opens them, and what is damaged is read up to there.
"""

import json
import math
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from arbor.curves.records import Point

# W&B's file is a header, and then LevelDB's log: records in fragments, in blocks of a fixed size.
_WANDB_HEADER_BYTES = 7
_BLOCK_BYTES = 32768
_FRAGMENT_HEADER = struct.Struct("<IHB")  # a checksum, the length and the kind
_WHOLE, _LAST = 1, 4
# The numbers of fields in W&B's protocol buffers.
_HISTORY, _SUMMARY, _CONFIG, _RUN = 2, 3, 5, 17  # of a record
_CONFIG_OF_RUN = 4
_ITEMS = 1  # of a history, a summary or a config
_KEY, _NESTED_KEY, _INTEGER, _NUMBER, _JSON, _VALUE_JSON = 1, 2, 5, 6, 8, 16  # of an item
# Lightning and Transformers log their own step beside W&B's, which counts calls.
_STEPS = ("trainer/global_step", "train/global_step", "global_step", "_step")
_MAX_DEPTH = 8


@dataclass
class OwnRun:
    series: dict[str, list[Point]] = field(default_factory=lambda: defaultdict(list))
    settings: dict[str, str] = field(default_factory=dict)


def read_mlflow_run(files: Mapping[str, bytes]) -> OwnRun:
    """Read a run of MLflow's file store, whose files are given by their paths in its folder."""
    run = OwnRun()
    for path, content in files.items():
        kind, _, name = path.partition("/")
        text = content.decode(errors="replace")
        if kind == "params":
            run.settings[name] = text
        elif kind == "metrics":
            for line in text.splitlines():
                with suppress(ValueError, OverflowError):  # a kill has cut it short
                    _time, value, step, *_dataset = line.split()
                    point = (float(int(step)), float(value))
                    run.series[name].append(point)
    return run


def read_wandb_run(content: bytes) -> OwnRun:
    """Read the `.wandb` file of a run."""
    from google.protobuf.message import DecodeError

    run = OwnRun()
    summary: dict[str, Any] = {}
    with suppress(DecodeError, ValueError, TypeError, OverflowError, RecursionError, struct.error):
        for record in map(_fields, _records(content)):
            configs = record[_CONFIG]
            for start in record[_RUN]:
                configs += _fields(start)[_CONFIG_OF_RUN]
            for config in configs:
                run.settings |= {name: _as_text(value) for name, value in _items(config)}
            for update in record[_SUMMARY]:
                summary.update(_items(update))
            for row in record[_HISTORY]:
                _add_row(run, dict(_items(row)))
        unlogged = {name: value for name, value in summary.items() if name not in run.series}
        _add_row(run, unlogged)
    run.settings = {name: value for name, value in run.settings.items() if name[:1] != "_"}
    return run


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _add_row(run: OwnRun, row: dict[str, Any]) -> None:
    numbers = {name: float(value) for name, value in row.items() if type(value) in (int, float)}
    steps = [numbers[name] for name in _STEPS if math.isfinite(numbers.get(name, math.nan))]
    step = steps[0] if steps else 0
    for name, value in numbers.items():
        if name not in _STEPS and not name.startswith("_"):
            run.series[name].append((step, value))


def _records(content: bytes) -> Iterator[bytes]:
    offset = _WANDB_HEADER_BYTES
    fragments = []
    while offset < len(content):
        left_in_block = -offset % _BLOCK_BYTES
        if left_in_block < _FRAGMENT_HEADER.size:  # that is padding
            offset += left_in_block
        _, length, kind = _FRAGMENT_HEADER.unpack_from(content, offset)
        start = offset + _FRAGMENT_HEADER.size
        offset = start + length
        if not kind or offset > len(content):
            return
        fragments.append(content[start:offset])
        if kind in (_WHOLE, _LAST):
            yield b"".join(fragments)
            fragments = []


def _fields(message: bytes) -> dict[int, list[Any]]:
    """Return the values of a message's fields, by number, without W&B's own classes."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    fields = defaultdict(list)
    for entry in UnknownFieldSet(Empty.FromString(message)):
        fields[entry.field_number].append(entry.data)
    return fields


def _items(message: bytes) -> Iterator[tuple[str, Any]]:
    """Yield the values of a history, a summary or a config, by their dotted names."""
    for item in map(_fields, _fields(message)[_ITEMS]):
        name = b".".join(item[_NESTED_KEY] or item[_KEY]).decode(errors="replace")
        for text in [*item[_VALUE_JSON], *item[_JSON]]:
            yield from _flattened(name, json.loads(text))
        for zigzag in item[_INTEGER]:
            yield name, (zigzag >> 1) ^ -(zigzag & 1)
        for bits in item[_NUMBER]:
            yield name, struct.unpack("<d", struct.pack("<Q", bits))[0]


def _flattened(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict) or depth > _MAX_DEPTH:
        yield name, value
    elif "_type" not in value:  # with that, it describes a picture or a table
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}", inner, depth + 1)
