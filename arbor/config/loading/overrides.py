"""`key=value` on the command line, in Hydra's grammar."""

import json
import shlex
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from arbor.config import keys
from arbor.config.keys import Key
from arbor.config.loading import compat
from arbor.config.loading.layer import COMMAND_LINE, Layer
from arbor.errors import UsageError
from arbor.text import one_line


def quoted(name: str, value: Any) -> str:
    """An override that sets a key to exactly this value."""
    return f"{name}={_in_grammar(value)}"


def _in_grammar(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_in_grammar, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_in_grammar(item)}" for name, item in value.items()) + "}"
    return (
        QuotedString(value, Quote.double).with_quotes()
        if isinstance(value, str)
        else json.dumps(value)
    )


def is_for_hydra(override: str) -> bool:
    return override.lstrip("+~").startswith(("hydra.", "hydra/"))


def parse(override: str) -> Override:
    name, equals, value = override.partition("=")
    if not equals and not name.startswith("~"):
        raise UsageError(
            f"{one_line(name, 40)} is not a setting. Write key=value, or give a goal with --goal."
        )
    try:
        if not name.startswith("task."):
            return OverridesParser.create().parse_overrides([override])[0]
        # Hydra's keys can't hold a metric's name such as val/acc.
        return replace(
            OverridesParser.create().parse_overrides([f"task={value}"])[0],
            key_or_group=name.strip(),
        )
    except (HydraException, RecursionError):
        raise UsageError(
            f"Hydra can't read the value of {one_line(name)}. Quote it: {_as_text(override)}"
        ) from None


def command_line(overrides: list[str]) -> Layer:
    layer = Layer(COMMAND_LINE)
    for override in overrides:
        parsed = parse(override)
        name = parsed.get_key_element().lstrip("+~")
        if is_for_hydra(override):
            raise UsageError(f"{name} is a setting of sweeps. Add -m.")
        if parsed.is_sweep_override():
            raise UsageError(
                f"{name} has several values. Add -m to sweep over them, write {name}=[a,b] for a list, "
                f"or quote the text: {_as_text(override)}"
            )
        key = _key(name)
        value = (
            None if parsed.is_delete() else _value(key, parsed.value(), override.partition("=")[2])
        )
        layer.add(keys.leaves(value, key) if isinstance(value, dict) else [(key, value)])
    return layer


def _as_text(override: str) -> str:
    name, _, text = override.partition("=")
    return shlex.quote(
        quoted(name, "..." if keys.is_secret(override) or len(text) > 2000 else text)
    )


def _key(name: str) -> Key:
    """A name in a map may hold dots, as in `task.space.train.lr` and `task.guards.val.acc.min`."""
    parts = tuple(name.split("."))
    for length in range(1, len(parts)):
        if keys.is_map(above := parts[:length]) and not keys.is_map(entry := parts[: length + 1]):
            fields = keys.children(entry)
            end = next((at for at in range(length + 1, len(parts)) if parts[at] in fields), None)
            if end or not fields:
                return (*above, keys.dotted(parts[length:end]), *(parts[end:] if end else ()))
    return parts


def _value(key: Key, value: Any, typed: str) -> Any:
    """Where text is wanted, 3.10 and 007 stay as they were typed."""
    return (
        typed.strip()
        if isinstance(value, int | float) and keys.is_text(compat.translate(key))
        else value
    )
