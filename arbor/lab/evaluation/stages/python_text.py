"""Takes from a Python file the text that can decide what it reads, without what is for people."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

_LOG_LEVELS = {"debug", "info", "warning", "warn", "error", "exception", "critical"}
_FILES_REMEMBERED = 1024


@dataclass(frozen=True)
class SourceText:
    code: str
    paths: str  # the part of it in which a word may be a folder, or a file without its suffix


@lru_cache(maxsize=_FILES_REMEMBERED)
def python_text(source: str) -> SourceText:
    """Drop the comments, docstrings and messages. What can't be parsed is kept whole."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        for string in list(_for_people(tree, reads_docstrings="__doc__" in source)):
            string.value = ""
        return SourceText(ast.unparse(tree), "\n".join(_possible_paths(tree)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return SourceText(source, source)


def _for_people(tree: ast.AST, reads_docstrings: bool) -> Iterator[ast.Constant]:
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value=text) if not reads_docstrings:
                yield from _literal_parts(text)
            case ast.keyword(arg="help", value=text):
                yield from _literal_parts(text)
            case ast.Raise(exc=ast.Call(args=[text, *_])):
                yield from _literal_parts(text)
            case ast.Call(func=ast.Attribute(attr=level), args=[text, *_]) if (
                level in _LOG_LEVELS and _is_sentence(text)
            ):
                yield from _literal_parts(text)
            case ast.Call(func=ast.Name(id="print"), args=[text, *_], keywords=[]) if _is_sentence(
                text
            ):
                yield from _literal_parts(text)


def _literal_parts(text: ast.expr) -> list[ast.Constant]:
    """Return a string, or the fixed parts of an f-string, whose fields are code."""
    parts = text.values if isinstance(text, ast.JoinedStr) else [text]
    return [part for part in parts if isinstance(part, ast.Constant) and type(part.value) is str]


def _is_sentence(text: ast.expr) -> bool:
    """Tell a message from the path in `soundfile.info("a.wav")`, or one printed into a pipe."""
    return any(" " in str(part.value) for part in _literal_parts(text))


def _possible_paths(tree: ast.AST) -> Iterator[str]:
    """Yield the imports and the strings. A variable's name, or a key looked up, is no path."""
    keys = {
        node.slice
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
    }
    parts = {
        part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values
    }
    for node in ast.walk(tree):
        match node:
            case ast.Import() | ast.ImportFrom():
                yield ast.unparse(node)
            case ast.JoinedStr(values=values):
                texts = [part.value if isinstance(part, ast.Constant) else "{}" for part in values]
                yield '"' + "".join(map(str, texts)) + '"'
            case ast.Constant(value=str() | bytes()) if node not in keys and node not in parts:
                yield f'"{node.value!s}"'
