"""The task's params file: reading its values, and the executor that writes a node's choices into it."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from arbor.config import Config, Scalar
from arbor.errors import UsageError
from arbor.text import one_line
from arbor.tree import Choices

MAX_BYTES = 200_000
_ANCHOR = re.compile(r"(&\S+\s+)?")


class _Loader(yaml.SafeLoader):
    """Takes 1e-3 for a number, as JSON does, and as Hydra does when it reads the choices."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


class ParamsFile:
    """A YAML or JSON file. A value is replaced where it stands, so comments and layout stay as they are."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self._is_json = name.lower().endswith(".json")
        try:
            # JSON is YAML but for its tabs, and a space keeps every position.
            self._root = yaml.compose(text.replace("\t", " ") if self._is_json else text, _Loader)
        except (yaml.YAMLError, RecursionError) as error:
            problem = one_line(str(error).replace('in "<unicode string>",', "at"), 200)
            raise UsageError(
                f"{name} is not valid YAML or JSON: {problem}. Mend it, and commit."
            ) from None

    @classmethod
    def read(cls, name: str, path: Path) -> "ParamsFile":
        return cls(name, read_text(name, path))

    def values(self, keys: Iterable[str]) -> Choices:
        return {key: self._value(key) for key in keys}

    def with_values(self, choices: Choices) -> "ParamsFile":
        edited = self
        for key, value in choices.items():
            if not same(edited._value(key), value):
                edited = edited._with_value(key, value)
        return edited

    def _value(self, key: str) -> Scalar:
        node = self._find(key)
        try:
            value = _Loader("").construct_object(node)
        except (yaml.YAMLError, ValueError):  # a tag of the task's own, or an impossible date
            return str(node.value)
        return value if isinstance(value, Scalar) else str(node.value)

    def _with_value(self, key: str, value: Scalar) -> "ParamsFile":
        node = self._find(key)
        start, end = node.start_mark.index, node.end_mark.index
        anchor = _ANCHOR.match(self.text, start, end)
        assert anchor
        literal = json.dumps(value) if self._is_json else yaml_literal(value)
        gap = " " if start == end else ""  # `key:` with nothing after it
        return ParamsFile(self.name, self.text[: anchor.end()] + gap + literal + self.text[end:])

    def _find(self, key: str) -> yaml.ScalarNode:
        found = _matches(self._root, key)
        if not found:
            raise UsageError(
                f"{self.name} has no key {key}. Add it there and commit, or take it out of task.space."
            )
        if len(found) > 1:
            raise UsageError(f"{self.name} sets {key} more than once. Keep one, and commit.")
        if not isinstance(found[0], yaml.ScalarNode) or found[0].style in ("|", ">"):
            raise UsageError(
                f"{key} in {self.name} is a list or a block. task.space takes keys of single values."
            )
        return found[0]


def check_space(config: Config, repo: Path) -> None:
    """Raises `UsageError` unless every choice of `task.space` can be written to the params file."""
    params = ParamsFile.read(config.task.params_file, repo / config.task.params_file)
    for name, group in config.task.space.items():
        if not group or not all(group.values()):
            raise UsageError(
                f"task.space has nothing to choose from in {name!r}. List some values, or remove it."
            )
        params.values(group)


def same(one: Scalar, other: Scalar) -> bool:
    """1 is 1.0, but not true."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def describe(choices: Choices) -> str:
    return ", ".join(f"{key}={yaml_literal(value)}" for key, value in choices.items())


def read_text(name: str, path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(
                f"{name} is over {MAX_BYTES // 1000} kB. Keep the searched values in a smaller file."
            )
        return path.read_bytes().decode()
    except OSError as error:
        raise UsageError(
            f"task.space needs {name}, which can't be read: {error.strerror}. Commit it, or set task.params_file."
        ) from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8, and commit.") from None


def _matches(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    """What a dotted key names. A part may be a list's index, and a name may have dots of its own."""
    children: list[tuple[str, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [
            (name.value, child) for name, child in node.value if isinstance(name, yaml.ScalarNode)
        ]
    elif isinstance(node, yaml.SequenceNode):
        children = [(str(index), child) for index, child in enumerate(node.value)]
    found = [child for name, child in children if name == key]
    for name, child in children:
        if key.startswith(f"{name}."):
            found += _matches(child, key.removeprefix(f"{name}."))
    return found


def yaml_literal(value: Scalar) -> str:
    """Written so that YAML 1.1 and 1.2 read the same value: 1.0e-05, and "no" in quotes."""
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if re.fullmatch(r"[A-Za-z][\w./-]+", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=MAX_BYTES).strip()
