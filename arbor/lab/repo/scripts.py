"""Finds the scripts that a shell command runs."""

import posixpath
import re
import shlex
from collections.abc import Container, Iterator

_SUFFIXES = (".py", ".sh", ".bash", ".r", ".R", ".jl", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".ipynb")
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|bash|sh|zsh|node|perl|ruby|Rscript|julia|source|\.)")


def words(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # an open quote: the shell will say so
        return command.split()


def scripts(command: str, files: Container[str]) -> Iterator[str]:
    """The first script of each part of the command. Later files are its arguments, such as a solution to score."""
    folder, previous, found = "", "", False
    for word in words(command):
        path = posixpath.normpath(posixpath.join(folder, re.sub(r"^(\{cwd\}|\$PWD|\$\{PWD\})/?", "", word)))
        if set(word) <= set(";&|()"):
            previous, found = "", False
            continue
        if previous == "cd":
            folder = path
        elif previous == "-c":
            yield from scripts(word, files)
        elif not found:
            if word == "make":
                candidates = [posixpath.normpath(posixpath.join(folder, "Makefile"))]
            elif previous == "-m":
                candidates = [word.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
            else:
                runs = not previous or _INTERPRETER.fullmatch(previous) or path.endswith(_SUFFIXES)
                candidates = [path] if runs else []
            for script in (candidate for candidate in candidates if candidate in files):
                found = True
                yield script
        previous = word
