"""Makes one commit's edits in another's files. Unlike git, it merges neighbouring lines.

So it serves among a study's own changes. `three_way` combines them with other people's.
"""

import re
from dataclasses import dataclass, replace

from arbor.lab.repo.git import NULL_HASH, Git
from arbor.lab.repo.notebook_diffs import text_blob, with_text
from arbor.lab.repo.notebook_file import NotANotebook, as_text, is_notebook

_HUNK_HEADER = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_DIFF_OPTIONS = ["--unified=0", "--inter-hunk-context=0", "--no-ext-diff", "--no-color", "--text"]
_REGULAR_FILE = "100"  # how the mode of one starts
# An edit is compared with this many of the other side's, from the first that could overlap it.
_NEARBY_EDITS = 3


@dataclass(frozen=True)
class Replayed:
    """The files after a replay."""

    tree: str
    clashes: list[str]  # files in which both sides had changed the same lines


@dataclass(frozen=True)
class Overlap:
    """Which files have some of a change's edits already, and which lack some. One may do both."""

    present: set[str]
    missing: set[str]


@dataclass(frozen=True)
class _Change:
    """How one path differs between two trees."""

    old_mode: str
    mode: str
    old_blob: str
    blob: str

    @property
    def is_between_regular_files(self) -> bool:
        return self.old_mode.startswith(_REGULAR_FILE) and self.mode.startswith(_REGULAR_FILE)


@dataclass(frozen=True)
class _Edit:
    """The lines that take the place of `old_lines[start:stop]`."""

    start: int
    stop: int
    lines: list[bytes]

    def overlaps(self, other: "_Edit") -> bool:
        if self.start == other.start and self.stop == other.stop:
            return True  # even if both only insert
        return self.start < other.stop and other.start < self.stop


@dataclass(frozen=True)
class _Merged:
    """A file with the edits of two sides."""

    blob: str
    lost_edits: bool  # whether an edit of the losing side was dropped


def replay(git: Git, before: str, after: str, onto: str, wins: bool = True) -> Replayed:
    """Make the edits from `before` to `after` in `onto`. All three are commits or trees.

    With `wins`, an edit is made even where `onto` has changed the same lines.
    """
    blobs: dict[str, str | None] = {}
    modes = {}
    clashes = []
    their_changes = _changes(git, before, onto)
    for path, ours in _changes(git, before, after).items():
        blob = ours.blob
        mode = ours.mode
        if path in their_changes:
            theirs = their_changes[path]
            merged = _merge_into(git, path, ours, theirs, wins)
            if ours.blob != theirs.blob and (merged is None or merged.lost_edits):
                clashes.append(path)
            if merged:
                blob = merged.blob
                if ours.mode == ours.old_mode:
                    mode = theirs.mode
            elif not wins:
                continue
        blobs[path] = None if blob == NULL_HASH else blob
        modes[path] = mode
    return Replayed(git.commit_on(onto, blobs, "", modes).tree, clashes)


def overlap(git: Git, before: str, after: str, onto: str) -> Overlap:
    """Find which of the edits from `before` to `after` have been made in `onto` too."""
    found = Overlap(set(), set())
    their_changes = _changes(git, before, onto)
    for path, change in _changes(git, before, after).items():
        ours = _by_cell(git, path, change)
        theirs = _by_cell(git, path, their_changes[path]) if path in their_changes else None
        is_made = [ours == theirs]
        if theirs and ours != theirs and _are_text(git, ours, theirs):
            their_edits = {edit.start: edit for edit in _edits(git, theirs)}
            is_made = [their_edits.get(edit.start) == edit for edit in _edits(git, ours)]
            if ours.mode != ours.old_mode:
                is_made.append(ours.mode == theirs.mode)
        if any(is_made):
            found.present.add(path)
        if not all(is_made):
            found.missing.add(path)
    return found


def added_lines_remain(git: Git, before: str, after: str, later: str) -> bool:
    """Return whether `later` still has any line that was added from `before` to `after`."""
    for path, change in _changes(git, before, after).items():
        text = _by_cell(git, path, change)
        added = set(_lines(git, text.blob)) - set(_lines(git, text.old_blob))
        remaining = set(as_text(path, git.content(later, path) or b"").splitlines())
        if any(line.strip() and line.rstrip(b"\r\n") in remaining for line in added):
            return True
    return False


def _changes(git: Git, before: str, after: str) -> dict[str, _Change]:
    changes = {}
    for path, record in git.changes(before, after).items():
        old_mode, mode, old_blob, blob, _letter = record.removeprefix(":").split()
        changes[path] = _Change(old_mode, mode, old_blob, blob)
    return changes


def _by_cell(git: Git, path: str, change: _Change) -> _Change:
    """Return a notebook's change as one of its cells' text, and any other as it is."""
    if not is_notebook(path) or not change.is_between_regular_files:
        return change
    old_text = text_blob(git, change.old_blob)
    return replace(change, old_blob=old_text, blob=text_blob(git, change.blob))


def _lines(git: Git, blob: str) -> list[bytes]:
    """Return a blob's lines with their newlines. As in git, a carriage return ends no line."""
    if blob == NULL_HASH:
        return []
    return re.findall(rb"[^\n]*\n|[^\n]+", git.blob(blob))


def _edits(git: Git, change: _Change) -> list[_Edit]:
    """Return a file's edits in order. Lines that are replaced one for one are an edit each."""
    new_lines = _lines(git, change.blob)
    edits = []
    for header in _HUNK_HEADER.finditer(git("diff", *_DIFF_OPTIONS, change.old_blob, change.blob)):
        old_number, removed, new_number, added = (int(number or 1) for number in header.groups())
        # Lines are numbered from 1, and a pure insertion gives the line before it.
        start = old_number - 1 if removed else old_number
        lines = new_lines[new_number - 1 : new_number - 1 + added]
        if removed == added:
            edits += [_Edit(index, index + 1, [line]) for index, line in enumerate(lines, start)]
        else:
            edits.append(_Edit(start, start + removed, lines))
    return edits


def _are_text(git: Git, one: _Change, other: _Change) -> bool:
    if not (one.is_between_regular_files and other.is_between_regular_files):
        return False
    return not any(b"\0" in git.blob(blob) for blob in (one.old_blob, one.blob, other.blob))


def _merge_into(git: Git, path: str, ours: _Change, theirs: _Change, wins: bool) -> _Merged | None:
    """Make our edits in their file. A notebook keeps its outputs as they have them."""
    our_text = _by_cell(git, path, ours)
    their_text = _by_cell(git, path, theirs)
    merged = _merge(git, our_text, their_text) if wins else _merge(git, their_text, our_text)
    if merged is None or not is_notebook(path):
        return merged
    try:
        return replace(merged, blob=with_text(git, theirs.blob, git.blob(merged.blob)))
    except NotANotebook:
        return None


def _merge(git: Git, winner: _Change, loser: _Change) -> _Merged | None:
    """Merge two changes of one file, line by line. Return None unless it is a text file."""
    if not _are_text(git, winner, loser):
        return None
    winning_edits = _edits(git, winner)
    edits = list(winning_edits)
    lost_edits = False
    first_nearby = 0
    for edit in _edits(git, loser):
        while first_nearby < len(winning_edits) and winning_edits[first_nearby].stop < edit.start:
            first_nearby += 1
        nearby = winning_edits[first_nearby : first_nearby + _NEARBY_EDITS]
        overlapping = [other for other in nearby if edit.overlaps(other)]
        if not overlapping:
            edits.append(edit)
        elif overlapping != [edit]:
            lost_edits = True
    content = _apply(edits, _lines(git, winner.old_blob))
    return _Merged(git("hash-object", "-w", "--stdin", stdin=content), lost_edits)


def _apply(edits: list[_Edit], old_lines: list[bytes]) -> bytes:
    lines = []
    position = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.stop)):
        lines += old_lines[position : edit.start]
        lines += edit.lines
        position = edit.stop
    lines += old_lines[position:]
    # A last line with no newline may no longer be the last.
    inner_lines = [line.removesuffix(b"\n") + b"\n" for line in lines[:-1]]
    return b"".join([*inner_lines, *lines[-1:]])
