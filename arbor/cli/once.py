"""Keeps a command from saying the same thing twice.

A warning can come from several layers: the contract's screen, the check of the models, and the
study's own journal. Each just says it, and whatever prints it passes it through here.
"""

from collections.abc import Iterable

# One process runs one command, so this is all that the user has been told so far.
_said: set[str] = set()


def remember(lines: Iterable[str]) -> None:
    """Record that the user has been shown these lines."""
    _said.update(_key(line) for line in lines)


def unsaid(text: str) -> str:
    """Return the text without the lines that were said before, and count the others as said."""
    new_lines = []
    for line in text.split("\n"):
        if _key(line) not in _said:
            new_lines.append(line)
            remember([line])
    return "\n".join(new_lines)


def forget() -> None:
    """Start afresh, as a process must that runs a second command."""
    _said.clear()


def _key(line: str) -> str:
    """Return the line without the spacing and the full stop, in which a table and prose differ."""
    return " ".join(line.split()).removesuffix(".")
