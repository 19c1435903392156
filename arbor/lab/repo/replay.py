"""Makes one commit's edits in another commit's files. Unlike git's merge, it tells neighbouring lines apart."""

import os
import re
from dataclasses import dataclass

from arbor.lab.repo.git import Git

_HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_ABSENT = "0" * 40


@dataclass(frozen=True)
class Replayed:
    tree: str
    clashes: list[str]  # files in which both had changed the same lines


@dataclass(frozen=True)
class _Edit:
    start: int
    stop: int
    lines: list[bytes]

    def meets(self, other: "_Edit") -> bool:
        return (self.start < other.stop and other.start < self.stop) or (self.start, self.stop) == (
            other.start,
            other.stop,
        )


def replay(git: Git, before: str, after: str, onto: str, wins: bool = True) -> Replayed:
    """All three are commits or trees. `wins`: where they clash, the edit is made all the same."""
    entries: dict[str, str | None] = {}
    modes, clashes, others = {}, [], git.changes(before, onto)
    for path, record in git.changes(before, after).items():
        old_mode, mode, old, blob, _ = record.removeprefix(":").split()
        if path in others:
            _, their_mode, _, theirs, _ = others[path].split()
            is_text = all(it.startswith("100") for it in (old_mode, mode, their_mode))
            merged = (
                _merge(git, old, *((blob, theirs) if wins else (theirs, blob))) if is_text else None
            )
            if blob != theirs and (not merged or merged[1]):
                clashes.append(path)
            if merged:
                blob, mode = merged[0], their_mode if mode == old_mode else mode
            elif not wins:
                continue
        entries[path], modes[path] = None if blob == _ABSENT else blob, mode
    return Replayed(git.commit_on(onto, entries, "", modes).tree, clashes)


def _lines(git: Git, blob: str) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", git.blob(blob))


def _edits(git: Git, old: str, new: str) -> list[_Edit]:
    """Lines that are replaced one for one are edits of their own."""
    edits, lines = [], _lines(git, new)
    options = ["--unified=0", "--inter-hunk-context=0", "--no-ext-diff", "--no-color", "--text"]
    for found in _HUNK.finditer(git("diff", *options, old, new)):
        at, removed, new_at, added = (int(number or 1) for number in found.groups())
        start, text = at - bool(removed), lines[new_at - 1 : new_at - 1 + added]
        if removed == added:
            edits += [
                _Edit(start + place, start + place + 1, [line]) for place, line in enumerate(text)
            ]
        else:
            edits.append(_Edit(start, start + removed, text))
    return edits


def _merge(git: Git, old: str, strong: str, weak: str) -> tuple[str, bool] | None:
    """The merged blob, and whether any edit of the weak side was lost. None for binary files."""
    if any(b"\0" in git.blob(blob) for blob in (old, strong, weak)):
        return None
    edits, lines, has_lost, place = _edits(git, old, strong), _lines(git, old), False, 0
    kept = list(edits)
    for edit in _edits(git, old, weak):
        while place < len(edits) and edits[place].stop < edit.start:
            place += 1
        if met := [other for other in edits[place : place + 3] if edit.meets(other)]:
            has_lost |= met != [edit]
        else:
            kept.append(edit)
    merged, done = [], 0
    for edit in sorted(kept, key=lambda edit: (edit.start, edit.stop)):
        merged += [*lines[done : edit.start], *edit.lines]
        done = edit.stop
    merged += lines[done:]
    text = b"".join(
        line if line.endswith(b"\n") else line + b"\n" for line in merged[:-1]
    ) + b"".join(merged[-1:])
    return git("hash-object", "-w", "--stdin", stdin=text), has_lost


def added_lines_remain(git: Git, before: str, after: str, later: str) -> bool:
    """Whether any line that the edits added is still in its file."""
    for path, record in git.changes(before, after).items():
        old, new = (set(_lines(git, it)) if it != _ABSENT else set() for it in record.split()[2:4])
        now = set(os.fsencode(git.read(later, path) or "").splitlines())
        if any(line.strip() and line.rstrip(b"\r\n") in now for line in new - old):
            return True
    return False
