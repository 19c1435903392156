"""Reads the scalars in TensorBoard's event files."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from arbor.curves.records import Log, Series

# A record is its length, a checksum of that, the event, and a checksum of the event.
_HEADER = struct.Struct("<QI")
_CHECKSUM_BYTES = 4
_MAX_TAGS = 1000
# By TensorFlow's number for the type: the field that lists its values, and how one is packed.
_TYPES = {
    1: ("float_val", "<f"),
    2: ("double_val", "<d"),
    3: ("int_val", "<i"),
    9: ("int64_val", "<q"),
}
_FLOAT = 1
# Lightning adds these to every log. They say nothing of the training.
_BOOKKEEPING = ("epoch", "hp_metric")


def read_events(contents: list[bytes]) -> Log:
    """Return each tag's scalars against the step, from the files of one folder, oldest first."""
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    log = Log()
    steps: dict[str, list[float]] = defaultdict(list)
    values: dict[str, list[float]] = defaultdict(list)
    for content in contents:
        try:
            for record in _records(content):
                event = Event.FromString(record)
                for entry in event.summary.value:
                    value = _scalar(entry)
                    if value is not None and (entry.tag in steps or len(steps) < _MAX_TAGS):
                        steps[entry.tag].append(event.step)
                        values[entry.tag].append(value)
        except (DecodeError, struct.error):
            log.problems.append("an event file is cut off or damaged, and is read up to there")
    for tag in steps:
        if tag not in _BOOKKEEPING:
            log.series.append(Series(str(tag), "step", steps[tag], values[tag]))
    return log


def _records(content: bytes) -> Iterator[bytes]:
    """Yield each event's bytes. Raise `struct.error` at one that is not whole."""
    offset = 0
    while offset < len(content):
        length, _ = _HEADER.unpack_from(content, offset)
        start = offset + _HEADER.size
        offset = start + length + _CHECKSUM_BYTES
        if not length or offset > len(content):
            raise struct.error
        yield content[start : start + length]


def _scalar(entry: Any) -> float | None:
    """Return a summary's number, or None if it is something else, such as a histogram.

    PyTorch writes a simple value, and TensorFlow 2 a tensor without dimensions.
    """
    if entry.HasField("simple_value"):
        return _as_written(entry.simple_value)
    tensor = entry.tensor
    is_scalar = tensor.dtype in _TYPES and not tensor.tensor_shape.dim
    # Only a tag's first summary need name its plugin.
    if not is_scalar or entry.metadata.plugin_data.plugin_name not in ("", "scalars"):
        return None
    field, packing = _TYPES[tensor.dtype]
    numbers = getattr(tensor, field) or struct.unpack(packing, tensor.tensor_content)
    return _as_written(numbers[0]) if tensor.dtype == _FLOAT else float(numbers[0])


def _as_written(single: float) -> float:
    """Round a 32-bit number to the digits that it holds: 0.9, and not 0.8999999761581421."""
    return float(f"{single:.7g}")
