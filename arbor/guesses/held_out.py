"""Guesses from their names which files are held out.

The patterns for intake are for paths in lower case.
"""

import re
from typing import Literal

_HELD_OUT_WORD = re.compile(r"(?i)(?<![a-z])(test|hold_?out|held[-_]?out)(?![a-z])")
_FINAL_WORD = re.compile(r"(?i)(?<![a-z])final(?![a-z])")
_ANSWERS_WORD = re.compile(r"(?i)(?<![a-z])(labels?|answers?|gold|truth|expected)(?![a-z])")
_SOLUTION_WORD = re.compile(
    r"(?i)(?<![a-z])(pred|guess|submi|solution|output|model|weight|param|config|prompt|shot|polic)"
)
_DEV_WORDS = ("dev", "val", "valid", "validation")


def is_named_as_held_out(path: str) -> bool:
    """Guess from its name whether a file or folder belongs to the test or the final split.

    `!NAME` in `task.hidden` overrides it.
    """
    return bool(_HELD_OUT_WORD.search(path) or _FINAL_WORD.search(path))


def is_named_as_answers(path: str) -> bool:
    """Guess from its name whether a file holds the right answers.

    `task.editable` overrides it.
    """
    return bool(_ANSWERS_WORD.search(path)) and not is_named_as_solution(path)


def is_named_as_solution(path: str) -> bool:
    """Guess from its name whether a data file is the solution's own, such as its predictions.

    `task.protected` overrides it.
    """
    return bool(_SOLUTION_WORD.search(path.rpartition("/")[2]))


def dev_counterparts(path: str) -> list[str]:
    """Guess the paths that dev may have in the place of a test split's file.

    No setting overrides it. It only informs other guesses, and the audit.
    """
    if not _HELD_OUT_WORD.search(path):
        return []
    return [_HELD_OUT_WORD.sub(word, path) for word in _DEV_WORDS]


def final_counterpart(path: str) -> str:
    """Guess the path that the final split has in the place of a test split's file.

    `!NAME` in `task.hidden` overrides it.
    """
    return _HELD_OUT_WORD.sub("final", path)


def project_files() -> list[str]:
    """Guess from their names which files set up the tools, and so are never held out.

    `task.hidden` overrides it.
    """
    return [
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "tox.ini",
        "pytest.ini",
        "requirements*.txt",
        "Makefile",
        "CMakeLists.txt",
        "package.json",
        "tsconfig.json",
        "Cargo.toml",
        "go.mod",
        "go.sum",
        "*.lock",
        ".gitignore",
        ".gitattributes",
    ]


def access_setting(name: str) -> Literal["hidden", "labels", "answers"] | None:
    """Guess from its name which of the task's lists a new benchmark's data file belongs in.

    None means that anyone may read it. The guess is saved as `task.hidden`, `task.labels` or
    `task.answers`.
    """
    if name.startswith(("test", "final")):
        return "labels" if "_labels" in name else "hidden"
    if name.startswith("dev_labels"):
        return "answers"
    return None


def possibly_held_out() -> list[str]:
    """Guess from their names which files intake must not read, before the task says what is hidden.

    `task.hidden`, `task.labels` and `task.answers` add to them. No setting opens one.
    """
    return [
        "data/",
        "dataset/",
        "datasets/",
        "corpus/",
        "splits/",
        "fixtures/",
        "results/",
        "outputs/",
        "logs/",
        "*holdout*",
        "*heldout*",
        "*hold?out*",
        "*held?out*",
        "*hidden*",
        "*private*",
        "*label*",
        "*answer*",
        "*gold*",
        "*truth*",
    ]


def readable_documents() -> list[str]:
    """Guess from their names which files are docs or settings, which intake reads beside code.

    `task.hidden`, `task.labels` and `task.answers` close one.
    """
    return [
        "*.md",
        "*.rst",
        "*.toml",
        "*.yaml",
        "*.yml",
        "*.cfg",
        "*.ini",
        "readme",
        "readme.txt",
        "makefile",
        "justfile",
        "dockerfile",
        "requirements*.txt",
        "package.json",
        ".gitignore",
    ]


def possibly_test_cases() -> list[str]:
    """Guess from their names which of the `readable_documents` may hold test cases after all.

    No setting opens one.
    """
    return ["*test*", "*final*", "*result*"]
