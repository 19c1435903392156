"""Guesses which of the repository's scripts a shell command runs, and which paths it names."""

import posixpath
import re
import shlex
from collections.abc import Container, Iterator, Sequence

_SCRIPT_SUFFIX = re.compile(r"\.(py|sh|bash|r|R|jl|js|mjs|ts|rb|pl|lua|ipynb)\Z")
_INTERPRETER = re.compile(
    r"(.*/)?(python[\d.]*|bash|sh|zsh|node|perl|ruby|Rscript|julia|source|\.)"
)
# The source files that these are given are the code to improve.
_COMPILER = re.compile(r"(.*/)?(tsc|esbuild|swc|cython|cythonize|mypyc)")
_CURRENT_FOLDER = re.compile(r"^(\{cwd\}|\$PWD|\$\{PWD\})/?")
_OPERATOR_CHARACTERS = frozenset(";&|()")


def words(command: str) -> list[str]:
    """Split a command into words and operators, as the shell would."""
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # an open quote: the shell will say so
        return command.split()


def scripts(command: str, files: Container[str], roots: Sequence[str] = (".",)) -> Iterator[str]:
    """Guess from its words which of the files a command runs. Python imports from `roots`.

    Each part of the command gives its first script. Later files are that script's arguments, such
    as a solution to score. The evaluation's scripts are added to `task.protected`, where `!NAME`
    opens one, as `task.editable` does.
    """
    folder = ""
    previous = ""
    program = ""  # the last word that names an interpreter or a compiler
    part_has_script = False
    for word in words(command):
        if set(word) <= _OPERATOR_CHARACTERS:
            previous = ""
            program = ""
            part_has_script = False
            continue
        if word.startswith("PYTHONPATH="):
            roots = [*word.removeprefix("PYTHONPATH=").split(":"), *roots]
        elif previous == "cd":
            folder = _path_of(word, folder).lstrip("/")
        elif part_has_script or _COMPILER.fullmatch(program):
            pass
        elif previous == "-c" and (program or " " in word):
            yield from scripts(word, files, roots)
        else:
            for candidate in _candidates(word, previous, folder, roots):
                if candidate in files:
                    part_has_script = True
                    yield candidate
            if _INTERPRETER.fullmatch(word) or _COMPILER.fullmatch(word):
                program = word
        previous = word


def named_paths(command: str) -> Iterator[str]:
    """Guess the paths that a command names: any word may be one, or the value of an option.

    What only a held-out command names is added to `task.hidden`, where `!NAME` opens it.
    """
    folder = ""
    previous = ""
    for word in words(command):
        if previous == "cd":
            folder = _path_of(word, folder).lstrip("/")
        else:
            for piece in {word, *re.split(r"[\s=,;]", word)} - {""}:
                yield _path_of(posixpath.expanduser(piece), folder)
        previous = word


def _path_of(word: str, folder: str) -> str:
    return posixpath.normpath(posixpath.join(folder, _CURRENT_FOLDER.sub("", word)))


def _candidates(word: str, previous: str, folder: str, roots: Sequence[str]) -> list[str]:
    """Return the files that the word would run, if they exist."""
    if word == "make":
        return [_path_of("Makefile", folder)]
    if previous == "-m":
        return _module_files(word, folder, roots)
    path = _path_of(word, folder)
    if not previous or _INTERPRETER.fullmatch(previous) or _SCRIPT_SUFFIX.search(path):
        return [path]
    return []


def _module_files(module: str, folder: str, roots: Sequence[str]) -> list[str]:
    """Return the files that `python -m` may run for the module."""
    roots_from_folder = [posixpath.join(folder, root) for root in roots]
    files = []
    for root in [*roots_from_folder, *roots]:
        stem = posixpath.join(root, module.replace(".", "/"))
        files += [posixpath.normpath(stem + ending) for ending in (".py", "/__main__.py")]
    return list(dict.fromkeys(files))
