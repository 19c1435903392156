"""Guesses from their names which files are held out. Patterns are for paths in lower case."""

from typing import Literal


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
