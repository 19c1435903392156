"""One source of settings, such as a file or the command line, in the schema's own names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arbor.config import keys
from arbor.config.keys import Key, dotted
from arbor.config.loading import compat
from arbor.errors import UsageError
from arbor.text import one_line

SECTION_GROUPS = ("coordinator", "strategist", "executor", "gate", "llm", "compute", "sandbox")
GROUPS = ("task", "plugin", "plugin_profile", "profile", *SECTION_GROUPS)
COMMAND_LINE = "the command line"


@dataclass
class Layer:
    source: str  # as errors name it
    file: Path | None = None
    values: dict[Key, Any] = field(default_factory=dict)
    choices: dict[str, str] = field(
        default_factory=dict
    )  # group, then the option that this layer names
    notices: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, data: dict[str, Any], source: str, file: Path | None = None) -> "Layer":
        layer = cls(source, file)
        layer.add(keys.leaves(data))
        return layer

    def add(self, items: Iterable[tuple[Key, Any]]) -> None:
        for written, value in items:
            key = compat.translate(written)
            if compat.is_empty_section(written, value) or compat.is_empty_section(key, value):
                continue
            if dotted(key) in compat.UNUSED:
                self.notices.append(
                    f"{self.source}: {dotted(written)} has no effect: {compat.UNUSED[dotted(key)]}."
                )
            elif key == ("task",) and self.file:
                self._set(("task", "goal"), value)
            elif len(key) == 1 and key[0] in GROUPS:
                self._choose(key[0], value)
            elif keys.kinds(key) or key == compat.PROVIDER:
                self._set(key, value)
            else:
                self._refuse_run_together(dotted(written))
                advice = keys.suggest_key(key, [*GROUPS, *compat.RENAMED, *compat.UNUSED])
                raise UsageError(
                    f"{self.source}: unknown key {one_line(dotted(written))}. {advice}"
                )

    def _choose(self, group: str, option: Any) -> None:
        if isinstance(option, list):
            raise UsageError(f"{self.source}: {group} takes one name or keys, not a list.")
        if option is not None:
            self._refuse_run_together(f"{group}.{option}")
            self.choices[group] = "off" if option is False else str(option).strip()
        elif not self.file:
            self.choices[group] = ""  # `plugin=null` takes back what a file chose

    def _refuse_run_together(self, name: str) -> None:
        """YAML reads `api_key:abc` as one word, whose end must not be shown."""
        key, *value = re.split("[:=]", name)
        if value:
            raise UsageError(
                f"{self.source}: {one_line(key)}: write a colon and a space before the value."
            )

    def _set(self, key: Key, value: Any) -> None:
        if value is None and self.file and type(None) not in keys.kinds(key):
            return  # an empty key or section says nothing, and must not undo the layers below
        if value is not None and key[:2] == ("budget", "stages") and len(key) == 3:
            key = (*key, "timeout")
        if isinstance(value, str) and keys.is_choice(key):
            value = value.strip().lower()
        elif isinstance(value, bool) and keys.is_text(key):
            value = str(value).lower()
        elif (
            isinstance(value, bool)
            and bool not in keys.kinds(key)
            and {int, float} & set(keys.kinds(key))
        ):
            raise UsageError(
                f"{self.source}: {dotted(key)}: should be a number, not {str(value).lower()}."
            )
        earlier = self.values.get(key)
        if self.file and earlier is not None and earlier != value:
            value = self._both(key, earlier, value)
        self.values.pop(key, None)  # so that the order is that of the last mention
        self.values[key] = value

    def _both(self, key: Key, first: Any, second: Any) -> list[Any]:
        if list[str] not in keys.kinds(key):
            raise UsageError(
                f"{self.source}: {dotted(key)} is set twice, under two names. Keep one of the two."
            )
        return union(first, second)


def union(*lists: Any) -> list[Any]:
    """The items of several lists, each once. A lone string is a list of one."""
    items = [
        item for value in lists if value for item in (value if isinstance(value, list) else [value])
    ]
    return [item for index, item in enumerate(items) if item not in items[:index]]
