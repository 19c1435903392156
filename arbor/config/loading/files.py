"""Reads and writes the YAML files that users edit."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import Node, ScalarNode

from arbor.errors import UsageError

MAX_BYTES = 256_000
MAX_DEPTH = 20
MAX_VALUES = 40_000  # keys included


class _Constructor(SafeConstructor):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """As numbers, 3.10 and 007 would lose their zeros. As text, they still serve where a number is wanted."""
        for _, value in node.value:
            if isinstance(value, ScalarNode) and re.fullmatch(r"\d+\.\d+0|0\d+", value.value):
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def user_file() -> Path:
    return Path.home() / ".arbor" / "config.yaml"


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's keys, as plain data. No error quotes the file, which may hold an API key."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(
            f"{path} is larger than {MAX_BYTES // 1000} kB, the limit for a config file. Shorten it."
        )
    if not isinstance(data := parse_yaml(path.read_bytes(), path, keep_zeros=True), dict | None):
        raise UsageError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return dict(data or {})


def parse_yaml(content: bytes, path: Path | str, keep_zeros: bool = False) -> Any:
    yaml = YAML(
        typ="safe", pure=True
    )  # YAML 1.2: 1e-3 is a number, `no` is a word, and a key may stand only once
    yaml.Constructor = _Constructor if keep_zeros else SafeConstructor
    try:
        _check_size(yaml.compose(content), path)
        return _plain(yaml.load(content))
    except MarkedYAMLError as error:
        raise UsageError(
            f"{path}, line {error.problem_mark.line + 1}: {_advice(str(error.problem))}"
        ) from None
    except YAMLError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise _too_much(path) from None
    except (ValueError, TypeError, KeyError):
        raise UsageError(
            f"{path} holds a date, tag or key that YAML can't read. Put it in quotes."
        ) from None


def to_yaml(data: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = MAX_BYTES  # a command stays on one line
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue()


def _advice(problem: str) -> str:
    if problem.startswith("found duplicate key"):
        return f"{problem.partition(' with value')[0]}. Keep one of the two."
    if "undefined alias" in problem:
        return "text that starts with * needs quotes."
    if "another document" in problem:
        return "a second document starts here. Remove the ---."
    if "\\t" in problem:
        return "a tab. Indent with spaces."
    return f"{problem}. Check the indentation and the plain space after each colon, and quote text that holds ': '."


def _too_much(path: Path | str) -> UsageError:
    return UsageError(
        f"{path} passes the limit of {MAX_DEPTH} levels or {MAX_VALUES} values. Simplify it."
    )


def _check_size(document: Node | None, path: Path | str) -> None:
    """Before anything is built: aliases and merge keys let a small file stand for a huge one."""
    waiting: list[tuple[Any, int]] = [(document, 0)]
    for node, depth in waiting:
        if depth > MAX_DEPTH or len(waiting) > MAX_VALUES:
            raise _too_much(path)
        if node and not isinstance(node, ScalarNode):
            entries = [entry if isinstance(entry, tuple) else [entry] for entry in node.value]
            waiting += [(part, depth + 1) for entry in entries for part in entry]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)
