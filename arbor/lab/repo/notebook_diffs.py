"""Compares and merges the notebooks of commits by their cells, and never by their outputs."""

import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from arbor.lab.repo import cells
from arbor.lab.repo.git import NULL_HASH, Git
from arbor.lab.repo.notebook_file import (
    SUFFIX,
    NotANotebook,
    as_text,
    is_notebook,
    read_cells,
    with_cells,
)

_REGULAR_FILE = "100"  # how the mode of one starts
_START_OF_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_BLOBS = re.compile(r"^index \w+\.\.(\w+)", re.MULTILINE)
_HUNK = re.compile(r"^(@@ -\S+ \+(\d+)\S* @@).*\n((?: .*\n)*)", re.MULTILINE)


@dataclass(frozen=True)
class MergedCells:
    blob: str
    has_conflicts: bool  # they are marked inside the cells


def store(git: Git, content: bytes) -> str:
    return git("hash-object", "-w", "--stdin", stdin=content)


def text_blob(git: Git, blob: str) -> str:
    """Store the text of a notebook's cells, and return its hash."""
    if blob == NULL_HASH:
        return blob
    return store(git, as_text(SUFFIX, git.blob(blob)))


def with_text(git: Git, blob: str, text: bytes) -> str:
    """Store a notebook with the cells of a text in place of its own. Raise `NotANotebook`."""
    new_cells = cells.from_text(text.decode(errors="surrogatepass"))
    return store(git, with_cells(git.blob(blob), new_cells))


def _text(content: bytes) -> bytes:
    return cells.to_text(read_cells(content)).encode(errors="surrogatepass")


def diff_cells(git: Git, before: str, after: str, excluded: list[str]) -> str:
    """Return how the notebooks of two commits differ, as a patch of their cells' text.

    `excluded` are git's pathspecs for the files to leave out.
    """
    fields = git.paths("diff-tree", "-r", "--no-renames", before, after, "--", *excluded)
    records = dict(zip(fields[1::2], fields[::2], strict=True))
    records = {path: record for path, record in records.items() if is_notebook(path)}
    if not records:
        return ""
    old_tree = _as_text(git, records, side=0)
    new_tree = _as_text(git, records, side=1)
    options = ["-p", "-M", "--text", "--full-index", "--no-ext-diff", "--no-textconv"]
    patch = git("diff-tree", *options, old_tree, new_tree)
    return "".join(map(partial(_name_cells, git), _START_OF_FILE.split(patch)))


def _as_text(git: Git, records: dict[str, str], side: int) -> str:
    """Return a tree with one side of git's records of changed notebooks, as text."""
    blobs = {}
    modes = {}
    for path, record in records.items():
        fields = record.removeprefix(":").split()
        modes[path] = fields[side]
        blob = fields[2 + side]
        if blob != NULL_HASH:
            blobs[path] = text_blob(git, blob) if modes[path].startswith(_REGULAR_FILE) else blob
    return git.commit_on(git("mktree"), blobs, "", modes).tree


def _name_cells(git: Git, patch: str) -> str:
    """Head each hunk of one file's patch with the number of the first cell that it changes."""
    blobs = _BLOBS.search(patch)
    if not blobs or blobs[1] == NULL_HASH:
        return patch
    lines = git.blob(blobs[1]).decode(errors="replace").split("\n")

    def with_number(hunk: re.Match[str]) -> str:
        ranges, first_line, context = hunk.groups()
        number = cells.cell_at(lines, int(first_line) + context.count("\n"))
        return f"{ranges} cell {max(number, 1)}\n{context}"

    return _HUNK.sub(with_number, patch)


def merge_cells(git: Git, old: str, ours: str, theirs: str) -> MergedCells | None:
    """Make our edits in their notebook, which keeps all else. Return None if one is unreadable."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("ours", "old", "theirs")]
        try:
            for file, blob in zip(files, (ours, old, theirs), strict=True):
                file.write_bytes(_text(git.blob(blob)))
        except NotANotebook:
            return None
        labels = ["-L", "this experiment", "-L", "before", "-L", "trunk"]
        merge = ["-c", "merge.conflictStyle=merge", "merge-file", "--quiet", *labels]
        conflicts, _, _ = git.attempt(*merge, *files)
        return MergedCells(with_text(git, theirs, files[0].read_bytes()), bool(conflicts))
