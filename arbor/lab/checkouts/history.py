"""A stand-in for git's own folder, so that a command can ask git about its checkout.

It has every earlier commit and tag, but the files of one commit alone, and none that are hidden or large.
"""

import json
import os
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.repo.git import Git

_SMALL = "--filter=blob:limit=256k"
_CONFIG = "[core]\nrepositoryformatversion = 0\ntrustctime = false\n[diff]\nignoreSubmodules = all\n[gc]\nauto = 0\n"
_BRANCH = "refs/heads/arbor"


class History:
    def __init__(
        self, git: Git, git_dir: Path, base: str, files: Mapping[str, bytes | None], folder: Path
    ) -> None:
        """`files` are those that commands see otherwise, or not at all.

        `folder` gets what all checkouts have in common, and every command may read it.
        """
        self._git, self._git_dir, self._base, self._files, self.folder = (
            git,
            git_dir,
            base,
            files,
            folder,
        )
        self._blobs: dict[str, str | None] = {}
        self._lock, self._tree, self._tags = threading.Lock(), "", ""

    def make(self, commit: str, index: Path, target: Path, seen_at: Path) -> None:
        """`index` is that of a checkout of the commit. `seen_at` is where commands see `folder`."""
        with self._lock:
            if not self._tree:
                self._pack_base()
        for name in ("refs/heads", "objects/info"):
            (target / name).mkdir(parents=True)
        shutil.copy2(index, target / "index")
        if self._blobs:  # even its hash would give a small hidden file away
            git = self._git.using(GIT_INDEX_FILE=str(target / "index"))
            git.stage(self._blobs)
            commit = git.commit_index([commit], "Ready the checkout for a command").commit
        own = self._git("rev-list", "--objects", _SMALL, f"{commit}^{{tree}}", f"^{self._tree}")
        self._pack([self._git("rev-list", commit, f"^{self._base}"), own], target / "objects")
        files = {
            "HEAD": f"ref: {_BRANCH}\n",
            _BRANCH: f"{commit}\n",
            "config": _CONFIG,
            "packed-refs": self._tags,
        }
        for name, text in (files | {"objects/info/alternates": f"{seen_at}\n"}).items():
            (target / name).write_bytes(os.fsencode(text))
        if (self._git_dir / "shallow").exists():
            shutil.copy(self._git_dir / "shallow", target)

    def _pack_base(self) -> None:
        git, base = self._git, self._base
        for name, content in self._files.items():
            self._blobs[name] = (
                None if content is None else git("hash-object", "-w", "--stdin", stdin=content)
            )
        tree = git.commit_on(base, self._blobs, "").tree
        tags = git(
            "for-each-ref", f"--merged={base}", "--format=%(objectname) %(refname)", "refs/tags"
        )
        if not (self.folder / "whole").exists():
            untrusted.remove_tree(self.folder)
            self._pack(
                [git("rev-list", base), tags, git("rev-list", "--objects", _SMALL, tree)],
                self.folder,
            )
            (self.folder / "whole").touch()
        self._tree, self._tags = (
            tree,
            "\n".join(filter(None, ["# pack-refs with: sorted", tags])) + "\n",
        )

    def _pack(self, listings: list[str], objects: Path) -> None:
        names = [line[:40] for listing in listings for line in listing.split("\n") if line]
        (objects / "pack").mkdir(parents=True)
        # git drafts a pack in its folder of objects, and can't move it from there to another disk.
        source = json.dumps(str(self._git_dir / "objects"), ensure_ascii=False)
        git = self._git.using(
            GIT_OBJECT_DIRECTORY=str(objects), GIT_ALTERNATE_OBJECT_DIRECTORIES=source
        )
        git(
            "pack-objects",
            "--quiet",
            "--window=0",
            objects / "pack/pack",
            stdin="\n".join([*names, ""]).encode(),
        )
