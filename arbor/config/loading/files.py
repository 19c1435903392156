"""Reads and writes the YAML files that users edit."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from arbor.errors import UsageError

MAX_BYTES = 256_000
MAX_DEPTH = 20
MAX_VALUES = 40_000  # keys included
# Text that is copied from a web page can have these in its indentation, or after a colon.
_NO_BREAK_SPACE = re.compile(rb"(^ *-?|:)\xc2\xa0", re.MULTILINE)
NO_BREAK_ADVICE = "a no-break space, as in text from a web page. Type a plain space instead."


class _ZeroKeepingConstructor(SafeConstructor):
    """Reads 3.10 and 007 as text, since as numbers they would lose their zeros.

    The text still serves where a number is wanted.
    """

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for _, value in node.value:
            if isinstance(value, ScalarNode) and re.fullmatch(r"\d+\.\d+0|0\d+", value.value):
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def user_file() -> Path:
    """Return the path of the user's settings for all repositories."""
    return Path.home() / ".arbor" / "config.yaml"


def read_yaml(path: Path) -> dict[str, Any]:
    """Return a config file's keys as plain data. No error quotes the file, which may hold a key."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(
            f"{path} is larger than {MAX_BYTES // 1000} kB, the limit for a config file. "
            "Shorten it."
        )
    data = parse_yaml(path.read_bytes(), path, keep_zeros=True)
    if data is None:
        return {}
    if not isinstance(data, dict):
        raise UsageError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return data


def parse_yaml(content: bytes, path: Path | str, keep_zeros: bool = False) -> Any:
    """Return YAML as plain data. `path` is for errors only."""
    # YAML 1.2: 1e-3 is a number, `no` is a word, and a key may stand only once.
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _ZeroKeepingConstructor if keep_zeros else SafeConstructor
    try:
        _check_size(yaml.compose(content), path)
        return _to_plain_data(yaml.load(content))
    except MarkedYAMLError as error:
        raise _syntax_error(error, content, path) from None
    except YAMLError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise _size_error(path) from None
    except (ValueError, TypeError, KeyError):
        raise UsageError(
            f"{path} holds a date, tag or key that YAML can't read. Put it in quotes."
        ) from None


def to_yaml(data: Any) -> str:
    """Return plain data as YAML, with its keys in their own order."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = MAX_BYTES  # a command stays on one line
    text = io.StringIO()
    yaml.dump(data, text)
    return text.getvalue()


def _syntax_error(error: MarkedYAMLError, content: bytes, path: Path | str) -> UsageError:
    # The parser stumbles only some lines after a no-break space.
    if space := _NO_BREAK_SPACE.search(content):
        line = content.count(b"\n", 0, space.end()) + 1
        return UsageError(f"{path}, line {line}: {NO_BREAK_ADVICE}")
    line = error.problem_mark.line + 1
    return UsageError(f"{path}, line {line}: {_advice(str(error.problem))}")


def _advice(problem: str) -> str:
    """Reword the YAML parser's message so that it says what to do."""
    if problem.startswith("found duplicate key"):
        return f"{problem.partition(' with value')[0]}. Keep one of the two."
    if "undefined alias" in problem:
        return "text that starts with * needs quotes."
    if "character '`'" in problem:
        return "a backtick. Remove the ``` lines of a code block, or quote the text."
    if "another document" in problem:
        return "a second document starts here. Remove the ---."
    if "\\t" in problem:
        return "a tab. Indent with spaces."
    if "but got '{'" in problem:
        return "inside [ ] or { }, text that holds a { needs quotes."
    return (
        f"{problem}. Check the indentation and the plain space after each colon, "
        "and quote text that holds ': '."
    )


def _size_error(path: Path | str) -> UsageError:
    return UsageError(
        f"{path} passes the limit of {MAX_DEPTH} levels or {MAX_VALUES} values. Simplify it."
    )


def _check_size(document: Node | None, path: Path | str) -> None:
    """Refuse a huge document before it is built. Aliases let a small file stand for one."""
    # The loop appends to this list, and so visits every node.
    nodes = [(document, 0)]
    for node, depth in nodes:
        if depth > MAX_DEPTH or len(nodes) > MAX_VALUES:
            raise _size_error(path)
        nodes.extend((child, depth + 1) for child in _children(node))


def _children(node: Node | None) -> list[Node]:
    if isinstance(node, MappingNode):
        return [part for key_and_value in node.value for part in key_and_value]
    if isinstance(node, SequenceNode):
        return list(node.value)
    return []


def _to_plain_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_plain_data(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)
