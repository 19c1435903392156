"""Turns one source of settings, such as a file or the command line, into the schema's keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arbor.config import keys
from arbor.config.keys import Key, dotted
from arbor.config.loading import compat
from arbor.config.loading.files import NO_BREAK_ADVICE
from arbor.errors import UsageError
from arbor.text import one_line

# The groups whose options fill the section of the same name.
SECTION_GROUPS = ("coordinator", "strategist", "executor", "gate", "llm", "compute", "sandbox")
GROUPS = ("task", "plugin", "plugin_profile", "profile", *SECTION_GROUPS)
COMMAND_LINE = "the command line"
STORED_STUDY = "the stored study"


@dataclass(frozen=True)
class Default:
    """An entry of a defaults list: another layer, which is merged with the list's own."""

    layer: "Layer"
    # The group, if the entry chooses an option as `/gate: margin` does, and is no plain name.
    group: str | None = None
    is_after_self: bool = False


@dataclass
class Layer:
    """The settings that one source gives."""

    source: str  # as errors name it
    file: Path | None = None
    values: dict[Key, Any] = field(default_factory=dict)
    choices: dict[str, str] = field(default_factory=dict)  # by group, as in `gate: margin`
    notices: list[str] = field(default_factory=list)
    defaults: list[Default] = field(default_factory=list)
    interpolates: bool = False  # whether `${section.key}` in its values is filled in

    @classmethod
    def of(cls, data: dict[str, Any], source: str, file: Path | None = None) -> "Layer":
        """Make a layer from nested data."""
        layer = cls(source, file)
        layer.add(keys.leaves(data))
        return layer

    def with_bases(self) -> list["Layer"]:
        """Return this layer and all that its defaults list brings in, the weakest first."""
        before: list[Layer] = []
        after: list[Layer] = []
        for default in self.defaults:
            side = after if default.is_after_self else before
            side.extend(default.layer.with_bases())
        return [*before, self, *after]

    def merged_values(self) -> dict[Key, Any]:
        """Return this layer's values, with those that it gets through its defaults list."""
        values: dict[Key, Any] = {}
        for layer in self.with_bases():
            values |= layer.values
        return values

    def add(self, items: Iterable[tuple[Key, Any]]) -> None:
        """Take in keys as the user wrote them, and refuse any that is unknown."""
        for written, value in items:
            key = compat.translate(written)
            if compat.is_empty_section(written, value) or compat.is_empty_section(key, value):
                continue
            if dotted(key) in compat.UNUSED:
                reason = compat.UNUSED[dotted(key)]
                self.notices.append(f"{self.source}: {dotted(written)} has no effect: {reason}.")
            elif key == ("task",) and self.file:
                self._set(("task", "goal"), value)
            elif len(key) == 1 and key[0] in GROUPS:
                self._choose(key[0], value)
            elif keys.types_of(key) or key == compat.PROVIDER:
                self._set(key, value)
            elif key == ("defaults",) and isinstance(value, list):
                raise UsageError(
                    f"{self.source}: a defaults list works only at the top of a file in conf/. "
                    "Here, choose an option as in `profile: lite`."
                )
            else:
                self._refuse_missing_space(dotted(written))
                name = one_line(dotted(written))
                advice = keys.suggest_key(key, [*GROUPS, *compat.RENAMED, *compat.UNUSED])
                raise UsageError(f"{self.source}: unknown key {name}. {advice}")

    def _choose(self, group: str, option: Any) -> None:
        if isinstance(option, list):
            raise UsageError(f"{self.source}: {group} takes one name or keys, not a list.")
        if option is not None:
            self._refuse_missing_space(f"{group}.{option_name(option)}")
            self.choices[group] = option_name(option)
        elif not self.file:
            self.choices[group] = ""  # `plugin=null` takes back what a file chose

    def _refuse_missing_space(self, text: str) -> None:
        """Refuse `api_key:abc`, which YAML reads as one word, without showing its end.

        To YAML, a no-break space is part of a word too.
        """
        name, *value = re.split("[:=]", text)
        if "\N{NO-BREAK SPACE}" in text:
            raise UsageError(f"{self.source}: {one_line(name)}: {NO_BREAK_ADVICE}")
        if value:
            raise UsageError(
                f"{self.source}: {one_line(name)}: write a colon and a space before the value."
            )

    def _set(self, key: Key, value: Any) -> None:
        if value is None and self.file and type(None) not in keys.types_of(key):
            return  # an empty key or section says nothing, and must not undo the layers below
        if value is not None and key[:-1] == ("budget", "stages"):
            key = (*key, "timeout")
        value = self._normalize(key, value)
        earlier = self.values.get(key)
        if self.file and earlier is not None and earlier != value:
            value = self._combine(key, earlier, value)
        self.values.pop(key, None)  # so that the order is that of the last mention
        self.values[key] = value

    def _normalize(self, key: Key, value: Any) -> Any:
        if isinstance(value, str) and keys.is_choice(key) and "${" not in value:
            return value.strip().lower()
        if not isinstance(value, bool):
            return value
        word = str(value).lower()
        if keys.is_text(key):
            return word
        if keys.is_number(key):
            raise UsageError(f"{self.source}: {dotted(key)}: should be a number, not {word}.")
        return value

    def _combine(self, key: Key, first: Any, second: Any) -> list[Any]:
        """Join the values that a file gives under a key's older and newer name."""
        if list[str] not in keys.types_of(key):
            raise UsageError(
                f"{self.source}: {dotted(key)} is set twice, under two names. Keep one of the two."
            )
        return union(first, second)


def option_name(value: Any) -> str:
    """Return the option that a value names. YAML 1.1 writes `off` as false."""
    return "off" if value is False else str(value).strip()


def union(*lists: Any) -> list[Any]:
    """Return the items of several lists, each once. A lone string is a list of one."""
    merged = []
    for value in lists:
        if not value:
            continue
        items = value if isinstance(value, list) else [value]
        for item in items:
            if item not in merged:
                merged.append(item)
    return merged


def strongest_setter(key: Key, layers: list[Layer]) -> int:
    """Return the position of the last layer that sets the key, or something in or around it.

    If none does, that is the last of all.
    """
    for position in reversed(range(len(layers))):
        if any(other[: len(key)] == key[: len(other)] for other in layers[position].values):
            return position
    return len(layers) - 1
