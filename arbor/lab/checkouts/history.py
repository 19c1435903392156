"""A stand-in for git's own folder, so that a command can ask git about its checkout.

It has every earlier commit and tag, but only the files of one commit, without those that are
hidden, and without the largest if they would take much room.
"""

import json
import os
import shutil
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.checkouts.notebooks import Notebooks
from arbor.lab.repo.git import Git
from arbor.lab.repo.paths import CODE

_SMALL_BYTES = 256 * 1024
_BYTES_FOR_LARGE_FILES = 64 * 1024 * 1024  # in all
_BRANCH = "refs/heads/arbor"
_CONFIG = """[core]
repositoryformatversion = 0
trustctime = false
[diff]
ignoreSubmodules = all
[gc]
auto = 0
"""
_HASH_LENGTH = 40
_Files = Mapping[str, bytes | None]


@dataclass(frozen=True)
class _Common:
    """What the stand-ins of all checkouts share."""

    files: _Files
    tree: str  # the base's files, as commands see them
    blobs: dict[str, str | None]  # where those differ from the base's own
    packed_refs: str


class History:
    def __init__(
        self, git: Git, git_dir: Path, base: str, notebooks: Notebooks, folder: Path
    ) -> None:
        """`folder` gets the objects that all checkouts share. Every command may read it."""
        self._git = git
        self._git_dir = git_dir
        self._base = base
        self._notebooks = notebooks
        self._folder = folder
        self._lock = threading.Lock()
        self._common: _Common | None = None

    def make(self, commit: str, index: Path, files: _Files, target: Path, seen_at: Path) -> None:
        """Make the stand-in at `target`, for a checkout of the commit that has this index.

        `files` are those that commands see with other content, or not at all. `seen_at` is where
        they see the common folder.
        """
        with self._lock:
            # The baseline's first runs may show that more files are to be hidden.
            if self._common is None or self._common.files != files:
                self._common = self._pack_base(files)
            common = self._common
        for name in ("refs/heads", "objects/info"):
            (target / name).mkdir(parents=True)
        shutil.copy2(index, target / "index")
        commit = self._notebooks.without_outputs(commit)
        if common.blobs:  # even its hash would give a small hidden file away
            git = self._git.using(GIT_INDEX_FILE=str(target / "index"))
            git.stage(common.blobs)
            commit = git.commit_index([commit], "Ready the checkout for a command").commit

        new_commits = self._git("rev-list", commit, f"^{self._base}")
        new_files = self._files_and_folders(f"{commit}^{{tree}}", f"^{common.tree}")
        self._pack([new_commits, new_files], target / "objects")
        texts = {
            "HEAD": f"ref: {_BRANCH}\n",
            _BRANCH: f"{commit}\n",
            "config": _CONFIG,
            "packed-refs": common.packed_refs,
            "objects/info/alternates": f"{seen_at}\n",
        }
        for name, text in texts.items():
            (target / name).write_bytes(os.fsencode(text))
        if (self._git_dir / "shallow").exists():
            shutil.copy(self._git_dir / "shallow", target)

    def _pack_base(self, unlike_base: _Files) -> _Common:
        git = self._git
        blobs: dict[str, str | None] = dict.fromkeys(unlike_base)
        for name, content in unlike_base.items():
            if content is not None:
                blobs[name] = git("hash-object", "-w", "--stdin", stdin=content)
        tree = git.commit_on(self._notebooks.without_outputs(self._base), blobs, "").tree
        tag_format = "--format=%(objectname) %(refname)"
        tags = git("for-each-ref", f"--merged={self._base}", tag_format, "refs/tags")

        finished = self._folder / f"whole-{tree}"
        if not finished.exists():
            untrusted.remove_tree(self._folder)
            commits = git("rev-list", self._base)
            files = self._files_and_folders(tree)
            self._pack([commits, tags, files], self._folder)
            finished.touch()
        packed_refs = "# pack-refs with: sorted\n"
        if tags:
            packed_refs += f"{tags}\n"
        return _Common(unlike_base, tree, blobs, packed_refs)

    def _files_and_folders(self, *trees: str) -> str:
        """List the objects to pack. Of the large files, code comes first, and then the smallest."""
        objects = self._git("rev-list", "--objects", *trees)
        format = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"
        chosen = []
        large = []
        for line in self._git("cat-file", format, stdin=os.fsencode(objects)).split("\n"):
            if not line:
                continue
            name, kind, size, path = line.split(" ", 3)
            if kind == "blob" and int(size) > _SMALL_BYTES:
                large.append((path not in CODE, int(size), name))
            else:
                chosen.append(name)

        room = _BYTES_FOR_LARGE_FILES
        for _, needed, name in sorted(large):
            if needed <= room:
                room -= needed
                chosen.append(name)
        return "\n".join(chosen)

    def _pack(self, listings: list[str], objects: Path) -> None:
        """Pack the objects whose hashes start the lines of git's listings."""
        lines = "\n".join(listings).split("\n")
        hashes = "".join(f"{line[:_HASH_LENGTH]}\n" for line in lines if line)
        (objects / "pack").mkdir(parents=True)
        # Git drafts a pack in its folder of objects, and can't move it from there to another disk.
        source = json.dumps(str(self._git_dir / "objects"), ensure_ascii=False)
        git = self._git.using(
            GIT_OBJECT_DIRECTORY=str(objects), GIT_ALTERNATE_OBJECT_DIRECTORIES=source
        )
        git("pack-objects", "--quiet", "--window=0", objects / "pack/pack", stdin=hashes.encode())
