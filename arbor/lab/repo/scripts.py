"""Finds what an evaluation's commands rely on: the scripts that they run, and the tests."""

import ast
import posixpath
import re
import shlex
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress

_SUFFIXES = (
    ".py",
    ".sh",
    ".bash",
    ".r",
    ".R",
    ".jl",
    ".js",
    ".mjs",
    ".ts",
    ".rb",
    ".pl",
    ".lua",
    ".ipynb",
)
_INTERPRETER = re.compile(
    r"(.*/)?(python[\d.]*|bash|sh|zsh|node|perl|ruby|Rscript|julia|source|\.)"
)
# What a scorer calls or imports is mostly the code to be improved. Only these names tell that it is more of the scorer.
_SCORER = re.compile(
    r"(.*[/_])?(eval(uate|uation)?|scor(e|er|ing)|metrics?|grade|grader|bench(mark)?)(\.\w+|/__main__.py)"
)
_SCORING_MODULE = re.compile(r"(\w+\.)*(metrics?|scorer|scoring|grader)")
_STARTS_COMMANDS = re.compile(r"\b(subprocess|os\.system|pytest\.main|child_process)\b")
_PYTHON_TESTS = [
    "test_*.py",
    "*_test.py",
    "conftest.py",
    "pytest.ini",
    "tox.ini",
    "noxfile.py",
    "tests/",
    "test/",
]
_TESTS = {
    r"pytest|py\.test|unittest|tox|nox": _PYTHON_TESTS,
    r"jest|vitest|mocha|(npm|pnpm|yarn|bun)( run)? test|node --test": [
        "*.test.*",
        "*.spec.*",
        "__tests__/",
        "test/",
        "tests/",
    ],
    r"go test": ["*_test.go", "testdata/"],
    r"cargo (test|bench|nextest)": ["tests/", "benches/"],
    r"ctest|mvn test|gradlew? test": ["test/", "tests/"],
}
_TEST_SETTINGS = {"pyproject.toml": "tool.pytest", "package.json": "scripts.test"}


def words(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # an open quote: the shell will say so
        return command.split()


def scripts(command: str, files: Container[str], roots: Sequence[str] = (".",)) -> Iterator[str]:
    """The first script of each part of the command. Later files are its arguments, such as a solution to score."""
    folder, previous, found = "", "", False
    for word in words(command):
        path = posixpath.normpath(
            posixpath.join(folder, re.sub(r"^(\{cwd\}|\$PWD|\$\{PWD\})/?", "", word))
        )
        if set(word) <= set(";&|()"):
            previous, found = "", False
            continue
        if word.startswith("PYTHONPATH="):
            roots = [*word.removeprefix("PYTHONPATH=").split(":"), *roots]
        elif previous == "cd":
            folder = path.lstrip("/")
        elif previous == "-c":
            yield from scripts(word, files, roots)
        elif not found:
            if word == "make":
                candidates = [posixpath.normpath(posixpath.join(folder, "Makefile"))]
            elif previous == "-m":
                places = [*(posixpath.join(folder, root) for root in roots), *roots]
                modules = [
                    posixpath.join(place, word.replace(".", "/")) for place in dict.fromkeys(places)
                ]
                candidates = [
                    posixpath.normpath(module + end)
                    for module in modules
                    for end in (".py", "/__main__.py")
                ]
            else:
                runs = not previous or _INTERPRETER.fullmatch(previous) or path.endswith(_SUFFIXES)
                candidates = [path] if runs else []
            for script in (
                candidate for candidate in dict.fromkeys(candidates) if candidate in files
            ):
                found = True
                yield script
        previous = word


def _imports(text: str) -> Iterator[str]:
    """Each dotted name that may be a module which this Python code imports."""
    with (
        suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        for node in ast.walk(ast.parse(text.removeprefix("\ufeff"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", None) or ""
                yield from (
                    package,
                    *(f"{package}.{alias.name}".lstrip(".") for alias in node.names),
                )


def _code_lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if not line.lstrip().startswith("#")]


class Reliance:
    def __init__(
        self,
        commands: list[str],
        files: set[str],
        roots: list[str],
        read: Callable[[str], bytes | None],
    ) -> None:
        started = {
            script: command for command in commands for script in scripts(command, files, roots)
        }
        self.scripts = list(started)
        lines = list(commands)
        for script in self.scripts:  # it grows on the way
            text, folder = (read(script) or b"").decode(errors="replace"), posixpath.dirname(script)
            if script.endswith(".py"):
                names = [
                    name.replace(".", "/")
                    for name in _imports(text)
                    if _SCORING_MODULE.fullmatch(name)
                ]
                modules = [
                    posixpath.join(root, name) for root in [folder, *roots] for name in names
                ]
                places = [
                    posixpath.normpath(module + end)
                    for module in modules
                    for end in (".py", "/__init__.py")
                ]
                found = [place for place in places if place in files]
                lines += _code_lines(text) if _STARTS_COMMANDS.search(text) else []
            elif script.endswith((".sh", ".bash", "Makefile")) or re.match(r"#!.*sh\b", text):
                lines += _code_lines(text)
                start = started.get(script, "").partition("; ")[
                    0
                ]  # each command begins by entering its folder
                calls = [
                    inner
                    for line in _code_lines(text)
                    for inner in scripts(f"{start}; {line}", files, roots)
                ]
                started |= dict.fromkeys(found := list(filter(_SCORER.fullmatch, calls)), start)
            else:
                continue
            self.scripts += [inner for inner in dict.fromkeys(found) if inner not in self.scripts]
        whole = "\n".join(
            line for line in lines if not re.search(r"\b(install|add)\b[^;&|]*$", line)
        )
        runs = [
            names
            for runner, names in _TESTS.items()
            if re.search(rf"(?<![\w.-])({runner})(?![\w./-])", whole)
        ]
        self.tests = list(dict.fromkeys(name for names in runs for name in names))
        self.keys = [(file, key) for file, key in _TEST_SETTINGS.items() if runs and file in files]
