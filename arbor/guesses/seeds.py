"""Guesses whether an edit changes nothing but a random seed."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

_COMMENT = re.compile(r"(^|\s)(#|//\s).*")
_TOKEN = re.compile(r"^\s+|[^\W\d]\w*|\d[\w.]*|\S")
_SEED_NAME = re.compile(
    r"(?i)(\w*_)?(seed|seed_?value|seed_everything|random_?state|seed_from_u64)"
    r"|(?-i:\w*[a-z]Seed|Random)|default_rng|prngkey|srand|mt19937(_64)?"
)
# These may stand between a seed's name and its value, as in `"--seed", type=int, default=1`.
_FILLERS = frozenset(["int", "type", "default", "long", "u64"])


def changes_only_seeds(versions: Iterable[tuple[str, str, str]]) -> bool:
    """Return whether a seed differs in these files, and nothing else but comments.

    `versions` has each file's path, and its text before and after.
    """
    has_new_seed = False
    for path, before, after in versions:
        stem = PurePosixPath(path).stem
        lines_before = _code_lines(before)
        lines_after = _code_lines(after)
        if len(lines_before) != len(lines_after):
            return False
        for old, new in zip(lines_before, lines_after, strict=True):
            if old == new:
                continue
            if _without_seeds(old, stem) != _without_seeds(new, stem):
                return False
            has_new_seed = has_new_seed or _TOKEN.findall(old) != _TOKEN.findall(new)
    return has_new_seed


def _code_lines(text: str) -> list[str]:
    lines = [_COMMENT.sub("", line).rstrip() for line in text.splitlines()]
    return [line for line in lines if line]


def _without_seeds(line: str, file_stem: str) -> list[str]:
    """Return the line's words and signs, but for each number that follows the name of a seed.

    A number by itself goes by the name of its file.
    """
    tokens = []
    # The latest name, unless a number has followed it.
    name = file_stem if line.strip().isdigit() else ""
    for token in _TOKEN.findall(line):
        is_number = token[0].isdigit()
        if not (is_number and _SEED_NAME.fullmatch(name)):
            tokens.append(token)
        if is_number:
            name = ""
        elif token.isidentifier() and token not in _FILLERS:
            name = token
    return tokens
