"""Keeps notebooks' stored outputs out of every checkout, and in every commit as the user has them.

An output may show held-out rows. So commands get a commit's notebooks without any, and of what
they leave only the cells' text is taken, and put into the user's own version of the file.
"""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from arbor.lab.repo.git import Git
from arbor.lab.repo.notebook_diffs import merge_cells, store
from arbor.lab.repo.notebook_file import EMPTY, SUFFIX, read_cells, with_cells, without_outputs

_NO_FILES = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # every repository has this tree
_PATHSPEC = f":(icase)*{SUFFIX}"
_REGULAR_FILE = "100"  # how the mode of one starts


class Stored(NamedTuple):
    mode: str
    blob: str


@dataclass(frozen=True)
class Sides:
    """Two commits that git can merge in a checkout."""

    ours: str
    theirs: str
    conflicts: list[str]  # notebooks that get conflict markers in their cells


class Notebooks:
    def __init__(self, git: Git, base: str) -> None:
        self._git = git
        self._base = base
        self._bare_blobs: dict[str, str] = {}  # by the blob with outputs
        self._lock = threading.Lock()

    def without_outputs(self, commit: str) -> str:
        """Return a child of the commit whose notebooks have no outputs, or the commit itself."""
        notebooks = self._in(commit)
        bare = self._bare(notebooks)
        if bare == notebooks:
            return commit
        return self._commit_with(commit, bare)

    def sides(self, start: str, trunk: str, since: str | None) -> Sides:
        """Return what to check out for `start`, and what to merge into it for `trunk`.

        `since` is the commit that `start` was built on. Notebooks come merged already, by cell.
        """
        git = self._git
        ours = self._bare(self._in(start))
        theirs = ours if start == trunk else self._bare(self._in(trunk))
        if not ours and not theirs:
            if since and start != trunk:
                trunk = git.commit_tree(f"{trunk}^{{tree}}", [since])
            return Sides(start, trunk, [])
        if start == trunk:
            alone = self._detached(start, ours, [])
            return Sides(alone, alone, [])

        ancestor = since or git("merge-base", start, trunk)
        old = self._bare(self._in(ancestor))
        conflicts = []
        for path in sorted(old.keys() & ours.keys() & theirs.keys()):
            blobs = (old[path].blob, ours[path].blob, theirs[path].blob)
            merged = merge_cells(git, *blobs) if len(set(blobs)) == len(blobs) else None
            if merged:
                # To git, only their side has then changed the file.
                old[path] = ours[path]
                theirs[path] = Stored(theirs[path].mode, merged.blob)
            if merged and merged.has_conflicts:
                conflicts.append(path)
        root = self._detached(ancestor, old, [])
        our_side = self._detached(start, ours, [root])
        return Sides(our_side, self._detached(trunk, theirs, [root]), conflicts)

    def in_index(self, git: Git) -> dict[str, Stored]:
        """Return the notebooks that a worktree's git has staged."""
        notebooks = {}
        for line in git.paths("ls-files", "--stage", "--", _PATHSPEC):
            entry, _, path = line.partition("\t")
            mode, blob, _ = entry.split()
            if mode.startswith(_REGULAR_FILE):
                notebooks[path] = Stored(mode, blob)
        return notebooks

    def restore(self, path: str, bare_blob: str) -> str:
        """Return the blob to commit for a notebook that is as it was checked out."""
        users = self._users.get(path)
        if users and self._bare_blobs.get(users.blob) == bare_blob:
            return users.blob
        return self.store_edit(path, self._git.blob(bare_blob))

    def store_edit(self, path: str, content: bytes) -> str:
        """Store the user's notebook with the cells of an edited one. Raise `NotANotebook`."""
        cells = read_cells(content)
        if path not in self._users:
            return store(self._git, with_cells(EMPTY, cells))
        users_blob = self._users[path].blob
        original = self._git.blob(users_blob)
        if cells == read_cells(without_outputs(original)):  # even if the user's is unreadable
            return users_blob
        return store(self._git, with_cells(original, cells))

    @cached_property
    def _users(self) -> dict[str, Stored]:
        return self._in(self._base)

    def _in(self, commit: str) -> dict[str, Stored]:
        fields = self._git.paths("diff-tree", "-r", _NO_FILES, commit, "--", _PATHSPEC)
        notebooks = {}
        for record, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, blob, _ = record.split()
            if mode.startswith(_REGULAR_FILE):
                notebooks[path] = Stored(mode, blob)
        return notebooks

    def _bare(self, notebooks: dict[str, Stored]) -> dict[str, Stored]:
        if not notebooks:
            return {}
        git = self._git
        with self._lock:
            known = self._bare_blobs
            present = git.existing(known.values())  # the user's `git gc` may remove them
            for _, blob in notebooks.values():
                if known.get(blob) not in present:
                    known[blob] = store(git, without_outputs(git.blob(blob)))
                    present.add(known[blob])
            return {path: Stored(mode, known[blob]) for path, (mode, blob) in notebooks.items()}

    def _commit_with(self, commit: str, notebooks: dict[str, Stored]) -> str:
        blobs = {path: stored.blob for path, stored in notebooks.items()}
        modes = {path: stored.mode for path, stored in notebooks.items()}
        return self._git.commit_on(commit, blobs, "Leave out the notebooks' outputs", modes).commit

    def _detached(self, commit: str, notebooks: dict[str, Stored], parents: list[str]) -> str:
        """Return the commit's files with these notebooks, and none of its history."""
        tree = f"{self._commit_with(commit, notebooks)}^{{tree}}"
        return self._git.commit_tree(tree, parents, "The files, without the notebooks' outputs")
