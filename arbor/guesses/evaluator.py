"""Guesses what an evaluation's commands rely on: the scripts that they run, and the tests."""

import ast
import posixpath
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from arbor.guesses.commands import scripts

# What a scorer calls or imports is mostly the code to be improved. Only these names tell that it
# is more of the scorer.
_SCORING_SCRIPT = re.compile(
    r"(.*[/_])?(eval(uate|uation)?|scor(e|er|ing)|metrics?|grade|grader|bench(mark)?)"
    r"(\.\w+|/__main__.py)"
)
_SCORING_MODULE = re.compile(r"(\w+\.)*(metrics?|scorer|scoring|grader)")
_STARTS_COMMANDS = re.compile(r"\b(subprocess|os\.system|pytest\.main|child_process)\b")
_SHELL_SHEBANG = re.compile(r"#!.*sh\b")
_INSTALLS_PACKAGES = re.compile(r"\b(install|add)\b[^;&|]*$")
_TESTS_BY_RUNNER = {
    r"pytest|py\.test|unittest|tox|nox": [
        "test_*.py",
        "*_test.py",
        "conftest.py",
        "pytest.ini",
        "tox.ini",
        "noxfile.py",
        "tests/",
        "test/",
    ],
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


@dataclass(frozen=True)
class Evaluator:
    """The parts of a repository that decide its score."""

    scripts: list[str]
    tests: list[str]  # patterns for the tests that it runs
    keys: list[tuple[str, str]]  # each file and key that configures those tests


def find_evaluator(
    commands: list[str], files: set[str], roots: list[str], read: Callable[[str], bytes | None]
) -> Evaluator:
    """Guess the evaluator from the commands, their scripts, and what those call or import.

    `files` are the repository's, and `read` gives one's content. Python imports from `roots`.
    The guess is added to `task.protected`, where `!NAME` opens a script. `task.editable` opens
    scripts, tests and the files of keys.
    """
    # Each command begins by entering its folder, and its scripts' own commands start there too.
    cd_commands = {}
    for command in commands:
        for script in scripts(command, files, roots):
            cd_commands[script] = command.partition("; ")[0]

    all_scripts = list(cd_commands)
    command_lines = list(commands)
    for script in all_scripts:  # it grows on the way
        text = (read(script) or b"").decode(errors="replace")
        if script.endswith((".py", ".ipynb")):
            scorers = _imported_scorers(text, [posixpath.dirname(script), *roots], files)
            if _STARTS_COMMANDS.search(text):
                command_lines += _code_lines(text)
        elif script.endswith((".sh", ".bash", "Makefile")) or _SHELL_SHEBANG.match(text):
            cd_command = cd_commands.get(script, "")
            scorers = _called_scorers(text, cd_command, files, roots)
            cd_commands |= dict.fromkeys(scorers, cd_command)
            command_lines += _code_lines(text)
        else:
            continue
        all_scripts += [scorer for scorer in dict.fromkeys(scorers) if scorer not in all_scripts]

    all_scripts = [name for name in all_scripts if not _is_built(name, command_lines, read)]
    tests = _test_patterns(command_lines)
    keys = [(file, key) for file, key in _TEST_SETTINGS.items() if tests and file in files]
    return Evaluator(all_scripts, tests, keys)


def _is_built(name: str, command_lines: list[str], read: Callable[[str], bytes | None]) -> bool:
    """Return whether a committed program is what a compiler's `-o` or a rule of make builds."""
    file = re.escape(posixpath.basename(name))
    builds_it = re.compile(rf"\s-o\s*(\S*/)?{file}(\s|$)|^(\S*/)?{file}\s*:")
    return any(map(builds_it.search, command_lines)) and b"\0" in (read(name) or b"")


def _code_lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if not line.lstrip().startswith("#")]


def _imports(code: str) -> Iterator[str]:
    """Yield each dotted name that may be a module which this Python code imports."""
    unparsable = (SyntaxError, ValueError, RecursionError)
    with suppress(*unparsable), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(code.removeprefix("\ufeff"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", None) or ""
                yield package
                for alias in node.names:
                    yield f"{package}.{alias.name}".lstrip(".")


def _imported_scorers(code: str, roots: list[str], files: set[str]) -> list[str]:
    modules = [name for name in _imports(code) if _SCORING_MODULE.fullmatch(name)]
    paths = []
    for root in roots:
        for module in modules:
            stem = posixpath.join(root, module.replace(".", "/"))
            paths += [posixpath.normpath(stem + ending) for ending in (".py", "/__init__.py")]
    return [path for path in paths if path in files]


def _called_scorers(text: str, cd_command: str, files: set[str], roots: list[str]) -> list[str]:
    called: list[str] = []
    for line in _code_lines(text):
        called += scripts(f"{cd_command}; {line}", files, roots)
    return [script for script in called if _SCORING_SCRIPT.fullmatch(script)]


def _test_patterns(command_lines: list[str]) -> list[str]:
    """Return the patterns for the tests of each runner that the lines start, and don't install."""
    text = "\n".join(line for line in command_lines if not _INSTALLS_PACKAGES.search(line))
    patterns = []
    for runner, tests in _TESTS_BY_RUNNER.items():
        if re.search(rf"(?<![\w.-])({runner})(?![\w./-])", text):
            patterns += tests
    return list(dict.fromkeys(patterns))
