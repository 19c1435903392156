"""Merges two sides' files by git's own rules, and settles nothing that git calls a conflict."""

import tempfile
from pathlib import Path

from arbor.lab.repo.git import NULL_HASH, Git
from arbor.lab.repo.notebook_diffs import merge_cells
from arbor.lab.repo.notebook_file import is_notebook
from arbor.lab.repo.replay import Replayed

_REGULAR_FILE = "100"  # how the mode of one starts
_MERGED_BY_LINE = ("unspecified", "set", "text", "union")  # values of the attribute `merge`


def merge_files(git: Git, before: str, after: str, onto: str) -> Replayed:
    """Make the edits from `before` to `after` in `onto`. A file that clashes stays as it is."""
    blobs: dict[str, str | None] = {}
    modes = {}
    clashes = []
    their_changes = git.changes(before, onto)
    for path, record in git.changes(before, after).items():
        old_mode, our_mode, old_blob, our_blob, _ = record.removeprefix(":").split()
        their_mode = old_mode
        their_blob = old_blob
        if path in their_changes:
            _, their_mode, _, their_blob, _ = their_changes[path].split()

        mode = _only_change(old_mode, our_mode, their_mode)
        blob = _only_change(old_blob, our_blob, their_blob)
        if all(it.startswith(_REGULAR_FILE) for it in (old_mode, our_mode, their_mode)):
            blob = blob or _merged_text(git, path, old_blob, our_blob, their_blob)
        elif (mode, blob) not in ((our_mode, our_blob), (their_mode, their_blob)):
            blob = None
        if mode and blob:
            blobs[path] = None if blob == NULL_HASH else blob
            modes[path] = mode
        else:
            clashes.append(path)
    return Replayed(git.commit_on(onto, blobs, "", modes).tree, clashes)


def _only_change(old: str, ours: str, theirs: str) -> str | None:
    """Return the new value, or None if the sides have changed it in different ways."""
    if theirs in (old, ours):
        return ours
    return theirs if ours == old else None


def _merged_text(git: Git, path: str, old: str, ours: str, theirs: str) -> str | None:
    """Return the blob with both sides' edits, or None if git can't merge them line by line."""
    if is_notebook(path):
        merged = merge_cells(git, old, ours, theirs)
        return merged.blob if merged and not merged.has_conflicts else None
    _, _, driver = git.paths("check-attr", "merge", "--", path)
    if driver not in _MERGED_BY_LINE:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("theirs", "old", "ours")]
        for file, blob in zip(files, (theirs, old, ours), strict=True):
            file.write_bytes(git.blob(blob))
        conflicts, _, _ = git.attempt("merge-file", "--quiet", *files)
        return None if conflicts else git.store({path: files[0]})[path]
