"""Shortens a diff for a prompt, so that the new code is what a model sees most of."""

import re

from arbor.text import clip

START_OF_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_REMOVED_LINES = re.compile(r"(?:^-.*\n)+", re.MULTILINE)
_MIN_CHARS_PER_FILE = 200


def fold_removals(diff: str, most: int) -> str:
    """Cut each run of removed lines to its first `most`, and say how many more there were."""

    def fold(run: re.Match[str]) -> str:
        lines = run[0].split("\n")[:-1]
        if len(lines) <= most + 1:  # the note would take a line too
            return run[0]
        note = f"[{len(lines) - most} more removed lines]"
        return "\n".join([*lines[:most], note, ""])

    return _REMOVED_LINES.sub(fold, diff)


def shorten_diff(diff: str, limit: int) -> str:
    """Shorten a diff to about `limit` characters.

    Only the longest files are cut, so that a large one can't push a small one out of sight.
    """
    files = START_OF_FILE.split(diff)
    share = _fair_share([len(file) for file in files], limit)
    chars_per_file = max(share, _MIN_CHARS_PER_FILE)
    shortened = "".join(clip(file, chars_per_file) for file in files)
    # With very many files, the minimum for each can add up to more than the limit.
    return clip(shortened, 2 * limit)


def _fair_share(sizes: list[int], total: int) -> int:
    """Return the largest cap on a size with which all of them fit in the total."""
    remaining = total
    for index, size in enumerate(sorted(sizes)):
        share = remaining // (len(sizes) - index)
        if size > share:
            return share
        remaining -= size
    return total
