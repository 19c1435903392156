"""Reads and writes `key=value` on the command line, in Hydra's grammar."""

import json
import re
import shlex
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from arbor.config import keys
from arbor.config.keys import Key
from arbor.config.loading import compat, interpolation
from arbor.config.loading.layer import COMMAND_LINE, Layer
from arbor.errors import UsageError
from arbor.text import one_line

# An error repeats a value only up to this many characters.
_MAX_SHOWN = 2000
_LIST_OF_HOME_PATHS = re.compile(r"""\[(?=.*~/)[^][{}'"]*]""")


def quoted(name: str, value: Any) -> str:
    """Return an override that sets a key to exactly this value."""
    return f"{name}={_format_value(value)}"


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ",".join(_format_value(item) for item in value) + "]"
    if isinstance(value, dict):
        entries = [f"{name}:{_format_value(item)}" for name, item in value.items()]
        return "{" + ",".join(entries) + "}"
    if isinstance(value, str):
        return QuotedString(value, Quote.double).with_quotes()
    return json.dumps(value)


def is_for_hydra(override: str) -> bool:
    """Return whether an override changes Hydra's own settings, such as a sweep's launcher."""
    return override.lstrip("+~").startswith(("hydra.", "hydra/"))


def parse(override: str) -> Override:
    """Parse one override, or raise an error that shows how to write it."""
    name, equals, value = override.partition("=")
    if not equals and not name.startswith("~"):
        raise UsageError(
            f"{one_line(name, 40)} is not a setting. Write key=value, or give a goal with --goal."
        )
    if _LIST_OF_HOME_PATHS.fullmatch(value):  # Hydra's grammar has no ~ outside quotes
        value = _format_value([item.strip() for item in value[1:-1].split(",")])
        override = f"{name}={value}"
    parser = OverridesParser.create()
    try:
        if not name.startswith("task."):
            return parser.parse_overrides([override])[0]
        # Hydra's keys can't hold a metric's name such as val/acc, so it gets only the value.
        parsed = parser.parse_overrides([f"task={value}"])[0]
        return replace(parsed, key_or_group=name.strip())
    except (HydraException, RecursionError):
        interpolation.refuse_unclosed_in(value, keys.parse(name.lstrip("+~")), COMMAND_LINE)
        advice = f"Quote it: {_quote_for_shell(override)}"
        raise UsageError(f"Hydra can't read the value of {one_line(name)}. {advice}") from None


def command_line(overrides: list[str]) -> Layer:
    """Return the layer that the overrides give."""
    layer = Layer(COMMAND_LINE)
    for override in overrides:
        parsed = parse(override)
        name = parsed.get_key_element().lstrip("+~")
        if is_for_hydra(override):
            raise UsageError(f"{name} is a setting of sweeps. Add -m.")
        if parsed.is_sweep_override():
            raise UsageError(
                f"{name} has several values. Add -m to sweep over them, "
                f"write {name}=[a,b] for a list, or quote the text: {_quote_for_shell(override)}"
            )
        key = keys.parse(name)
        value = _value_of(parsed, key, override)
        if isinstance(value, dict):
            layer.add(keys.leaves(value, key))
        else:
            layer.add([(key, value)])
    return layer


def _quote_for_shell(override: str) -> str:
    """Return the override as it must be typed in a shell for its value to be text."""
    name, _, text = override.partition("=")
    if keys.is_secret(override) or len(text) > _MAX_SHOWN:
        text = "..."
    return shlex.quote(quoted(name, text))


def _value_of(parsed: Override, key: Key, override: str) -> Any:
    if parsed.is_delete():
        return None
    value = parsed.value()
    # Where text is wanted, 3.10 and 007 stay as they were typed.
    if isinstance(value, int | float) and keys.is_text(compat.translate(key)):
        return override.partition("=")[2].strip()
    return value
