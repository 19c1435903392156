"""Reads and edits the values in the task's params file."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from arbor.config import Config, Scalar
from arbor.errors import UsageError
from arbor.text import one_line
from arbor.tree import Choices

_MAX_BYTES = 200_000
_MAX_ERROR_CHARS = 200
_ANCHOR = re.compile(r"&\S+\s+")
_EXPONENT_NUMBER = re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$")
_SIMPLE_WORD = re.compile(r"[A-Za-z][\w./-]+")
_BLOCK_STYLES = ("|", ">")


class _Loader(yaml.SafeLoader):
    """A loader that takes 1e-3 for a number, as JSON does, and as Hydra does in the choices."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT_NUMBER, list("-+0123456789"))


class BadParams(UsageError):
    """A params file can't be used. The cure is for the user, who has set `task.space`."""

    def __init__(self, problem: str, cure: str) -> None:
        super().__init__(f"{problem} {cure}")
        self.problem = problem


class ParamsFile:
    """A YAML or JSON file.

    A value is replaced where it stands, so comments and layout stay as they are.
    """

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self._is_json = name.lower().endswith(".json")
        # JSON is YAML but for its tabs, and a space in their place keeps every position.
        yaml_text = text.replace("\t", " ") if self._is_json else text
        try:
            self._root = yaml.compose(yaml_text, _Loader)
        except (yaml.YAMLError, RecursionError) as error:
            message = str(error).replace('in "<unicode string>",', "at")
            problem = one_line(message, _MAX_ERROR_CHARS)
            raise BadParams(
                f"{name} is not valid YAML or JSON: {problem}.", "Mend it, and commit."
            ) from None

    @classmethod
    def read(cls, name: str, path: Path) -> "ParamsFile":
        """Read the file at `path`. Messages call it `name`."""
        return cls(name, read_params_text(name, path))

    def values(self, keys: Iterable[str]) -> Choices:
        """Return the value of each dotted key. Raises `UsageError` if one has no single value."""
        return {key: self._value(key) for key in keys}

    def with_values(self, choices: Choices) -> "ParamsFile":
        """Return a copy that has these values. One that is already right keeps its spelling."""
        edited = self
        for key, value in choices.items():
            if not is_same_value(edited._value(key), value):
                edited = edited._with_value(key, value)
        return edited

    def key_that_defines(self, key: str) -> str:
        """Return the key itself, or for an alias the key that has its anchor."""
        wanted = self._scalar_node(key)
        seen = set()
        to_visit = _children(self._root)[::-1]
        while to_visit:
            name, node = to_visit.pop()
            if node is wanted:
                return name
            if id(node) not in seen:
                seen.add(id(node))
                to_visit += [(f"{name}.{part}", child) for part, child in _children(node)[::-1]]
        return key

    def _value(self, key: str) -> Scalar:
        node = self._scalar_node(key)
        try:
            value = _Loader("").construct_object(node)
        except (yaml.YAMLError, ValueError):  # a tag of the task's own, or an impossible date
            return str(node.value)
        return value if isinstance(value, Scalar) else str(node.value)

    def _with_value(self, key: str, value: Scalar) -> "ParamsFile":
        node = self._scalar_node(key)
        start = node.start_mark.index
        end = node.end_mark.index
        literal = json.dumps(value) if self._is_json else yaml_literal(value)
        if start == end:  # `key:` with nothing after it
            literal = f" {literal}"
        anchor = _ANCHOR.match(self.text, start, end)
        if anchor:  # it stays, since other values may refer to it
            start = anchor.end()
        return ParamsFile(self.name, self.text[:start] + literal + self.text[end:])

    def _scalar_node(self, key: str) -> yaml.ScalarNode:
        nodes = _find_nodes(self._root, key)
        if not nodes:
            raise BadParams(
                f"{self.name} has no key {key}.",
                "Add it there and commit, or take it out of task.space.",
            )
        if len(nodes) > 1:
            raise BadParams(f"{self.name} sets {key} more than once.", "Keep one, and commit.")
        node = nodes[0]
        if not isinstance(node, yaml.ScalarNode) or node.style in _BLOCK_STYLES:
            raise BadParams(
                f"{key} in {self.name} is a list or a block.",
                "task.space takes keys of single values.",
            )
        return node


def check_space(config: Config, repo: Path) -> None:
    """Raise `UsageError` unless every choice of `task.space` can be written to the params file."""
    params = ParamsFile.read(config.task.params_file, repo / config.task.params_file)
    for name, group in config.task.space.items():
        if not group or not all(group.values()):
            raise UsageError(
                f"task.space has nothing to choose from in {name!r}. "
                "List some values, or remove it."
            )
        params.values(group)  # raises for a key that the file lacks


def is_same_value(one: Scalar, other: Scalar) -> bool:
    """Return whether two values are equal, where 1 equals 1.0 but not true."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def describe_choices(choices: Choices) -> str:
    return ", ".join(f"{key}={yaml_literal(value)}" for key, value in choices.items())


def yaml_literal(value: Scalar) -> str:
    """Write a value so that YAML 1.1 and 1.2 read it the same: 1.0e-05, and "no" in quotes."""
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if _SIMPLE_WORD.fullmatch(value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=_MAX_BYTES).strip()


def read_params_text(name: str, path: Path) -> str:
    """Return the text of a params file, with its line ends as they are."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(
                f"{name} is over {_MAX_BYTES // 1000} kB. "
                "Keep the searched values in a smaller file."
            )
        return path.read_bytes().decode()
    except OSError as error:
        raise UsageError(
            f"task.space needs {name}, which can't be read: {error.strerror}. "
            "Commit it, or set task.params_file."
        ) from None
    except UnicodeDecodeError:
        raise BadParams(f"{name} is not UTF-8 text.", "Save it as UTF-8, and commit.") from None


def _find_nodes(parent: yaml.Node | None, key: str) -> list[yaml.Node]:
    """Return every node that a dotted key can name.

    A part of the key may be a list's index, and a name may have dots of its own.
    """
    nodes = []
    for name, child in _children(parent):
        if name == key:
            nodes.append(child)
        elif key.startswith(f"{name}."):
            nodes += _find_nodes(child, key.removeprefix(f"{name}."))
    return nodes


def _children(node: yaml.Node | None) -> list[tuple[str, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        return [(key.value, child) for key, child in node.value if isinstance(key, yaml.ScalarNode)]
    if isinstance(node, yaml.SequenceNode):
        return [(str(index), child) for index, child in enumerate(node.value)]
    return []
