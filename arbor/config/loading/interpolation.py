"""Fills in `${section.key}` in the values that files of conf/ give.

OmegaConf's own interpolation is not used. It takes `${HOME}` for a key, fails on `${file%.csv}`,
and has resolvers that read the environment.
"""

import re
from copy import deepcopy
from typing import Any

from arbor.config import keys
from arbor.config.keys import Key, dotted
from arbor.config.loading import compat
from arbor.config.loading.files import MAX_BYTES, MAX_DEPTH
from arbor.config.loading.layer import STORED_STUDY, Layer
from arbor.errors import UsageError
from arbor.text import one_line

# A shell variable's name can't be followed by a dot, so nothing that a shell expands matches.
_REFERENCE = re.compile(
    r"(?<!\\)(?P<backslashes>\\*)(?P<reference>\$\{ *(?P<name>([A-Za-z_]\w*)?\.[\w./\[\]-]+) *\})"
)
# The start of a reference, or else any other brace.
_BRACE = re.compile(r"(?<!\\)(?P<opening>\$\{ *[A-Za-z_]\w*\.[\w.]+)|[{}]")
_SECRETS = (("llm", "api_key"), ("notify",))
_ALWAYS_TEXT = (("task", "goal"), ("ideas",), *_SECRETS)
_HELD_OUT = (("task", "eval", "test"), ("task", "eval", "final"))

# By key and text, the source of each value or list item that holds a reference.
Templates = dict[Key, dict[str, str]]


def find_templates(layers: list[Layer]) -> Templates:
    """Return the texts to fill in. The layers are given with the weakest first."""
    templates: Templates = {}
    for layer in layers:
        for key, text in _texts_with_references(layer):
            if layer.interpolates:
                templates.setdefault(key, {})[text] = layer.source
            elif key in templates:
                templates[key].pop(text, None)
    return templates


def notices_of_unfilled(layer: Layer) -> list[str]:
    """Return a notice for each reference to a setting, for a layer that is no file of conf/."""
    notices = []
    for key, text in _texts_with_references(layer):
        for match in _REFERENCE.finditer(text):
            if keys.types_of(keys.parse(match["name"])) and not match["backslashes"]:
                notices.append(
                    f"{layer.source}: {dotted(key)}: {match['reference']} stays as it is. "
                    "Only files in conf/ can refer to other keys."
                )
    return notices


def refuse_unclosed(layers: list[Layer]) -> None:
    """Refuse `${a.b`, which would otherwise pass for text until a shell failed on it."""
    for layer in layers:
        if layer.source == STORED_STUDY:
            continue  # the user can't edit it
        for key, text in _texts(layer):
            refuse_unclosed_in(text, key, layer.source)


def refuse_unclosed_in(text: str, key: Key, source: str) -> None:
    """Refuse a key's value if it starts a reference and never closes it."""
    if compat.translate(key) in _ALWAYS_TEXT:
        return
    open_braces: list[re.Match[str]] = []
    for brace in _BRACE.finditer(text):
        if brace[0] != "}":
            open_braces.append(brace)
        elif open_braces:
            open_braces.pop()
    for brace in open_braces:
        if brace["opening"]:
            shown = "${" if keys.is_secret(dotted(key)) else one_line(brace["opening"], 60)
            raise UsageError(f"{source}: {dotted(key)}: {shown} is not closed. Add the }}.")


def fill(data: dict[str, Any], templates: Templates, known: dict[Key, Any]) -> dict[str, Any]:
    """Return a copy of the merged data with its templates filled in from the `known` values."""
    filler = _Filler(data, templates, known)
    filled = deepcopy(data)
    for key in templates:
        if filler.has_template(key):
            keys.lookup(filled, key[:-1])[key[-1]] = filler.value_of(key)
    return filled


def _texts_with_references(layer: Layer) -> list[tuple[Key, str]]:
    return [(key, text) for key, text in _texts(layer) if _REFERENCE.search(text)]


def _texts(layer: Layer) -> list[tuple[Key, str]]:
    texts = []
    for key, value in layer.values.items():
        if key in _ALWAYS_TEXT:
            continue
        for item in _items(value):
            if isinstance(item, str):
                texts.append((key, item))
    return texts


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class _Filler:
    """Works out the values of templates, which may refer to other templates."""

    def __init__(self, data: dict[str, Any], templates: Templates, known: dict[Key, Any]) -> None:
        self._data = data
        self._templates = templates
        self._known = known
        self._filled: dict[Key, Any] = {}
        self._open_keys: list[Key] = []  # each one refers to the next
        self._copied_size = 0

    def has_template(self, key: Key) -> bool:
        """Return whether the key's merged value holds a template."""
        items = _items(keys.lookup(self._data, key))
        return any(self._source_of(key, item) for item in items)

    def value_of(self, key: Key) -> Any:
        """Return the key's value, filled in."""
        if not self.has_template(key):
            return self._known.get(key)
        if key not in self._filled:
            self._open_keys.append(key)
            self._filled[key] = self._fill_value(key, keys.lookup(self._data, key))
            self._open_keys.pop()
        return self._filled[key]

    def _source_of(self, key: Key, item: Any) -> str | None:
        if not isinstance(item, str):
            return None
        return self._templates.get(key, {}).get(item)

    def _fill_value(self, key: Key, value: Any) -> Any:
        if not isinstance(value, list):
            return self._fill_item(key, value)
        filled = []
        for item in value:
            if self._source_of(key, item):
                filled += _items(self._fill_item(key, item))
            else:
                filled.append(item)
        return filled

    def _fill_item(self, key: Key, text: str) -> Any:
        where = f"{self._source_of(key, text)}: {dotted(key)}"
        match = _REFERENCE.fullmatch(text)
        if not match or match["backslashes"]:
            return _REFERENCE.sub(lambda match: self._replacement(match, where), text)
        # A reference that stands alone keeps its value's type.
        value = self._follow(match["name"], where)
        if isinstance(value, bool) and keys.is_text(key):
            return _as_text(value)
        return value

    def _replacement(self, match: re.Match[str], where: str) -> str:
        # As in Hydra, two backslashes stand for one, and an odd one keeps the reference as text.
        pairs, is_escaped = divmod(len(match["backslashes"]), 2)
        backslashes = "\\" * pairs
        if is_escaped:
            return backslashes + match["reference"]
        value = self._follow(match["name"], where)
        if isinstance(value, list):
            raise _refusal(where, match["name"], "is a list, which can't stand inside text.")
        return backslashes + _as_text(value)

    def _follow(self, name: str, where: str) -> Any:
        """Return the value that a reference stands for."""
        target = compat.translate(keys.parse(name))
        _check_target(target, self._open_keys[-1], where, name)
        if target in self._open_keys:
            circle = [*self._open_keys[self._open_keys.index(target) :], target]
            names = " -> ".join(dotted(key) for key in circle)
            raise _refusal(where, name, f"is circular ({names}). Give one of them a value.")
        if len(self._open_keys) > MAX_DEPTH:
            raise _refusal(where, name, f"passes the limit of {MAX_DEPTH} levels. Simplify it.")

        value = self.value_of(target)
        if value is None:
            raise _refusal(where, name, f"has no value. Set {one_line(dotted(target))}.")
        # A few references to references could otherwise fill the memory.
        self._copied_size += len(str(value))
        if self._copied_size > MAX_BYTES:
            raise _refusal(where, name, f"passes the limit of {MAX_BYTES // 1000} kB. Shorten it.")
        # The schema holds times as floats, and a script would not expect 60.0.
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return value


def _check_target(target: Key, key: Key, where: str, name: str) -> None:
    """Refuse a reference to anything but a single setting that may be copied into `key`."""
    if not keys.types_of(target):
        advice = keys.suggest_key(target, [])
        escape = "To pass it on as text, put a backslash before the $."
        raise _refusal(where, name, f"is not a setting. {advice} {escape}")
    if target in _SECRETS:
        raise _refusal(where, name, "is a secret, and a copy would be stored. Use task.env.")
    if _is_held_out(target) and not _is_held_out(key):
        raise _refusal(where, name, "is held out, and agents could see a copy. Write it out.")
    if keys.is_map(target) or keys.is_section(target):
        raise _refusal(where, name, "is a section. Name one of its keys.")


def _is_held_out(key: Key) -> bool:
    return any(key[: len(command)] == command for command in _HELD_OUT)


def _refusal(where: str, name: str, problem: str) -> UsageError:
    return UsageError(f"{where}: ${{{one_line(name, 60)}}} {problem}")
