"""A worker's copy of the user's repository, made from what it has been sent."""

import os
from pathlib import Path

from filelock import FileLock

from arbor.lab import untrusted
from arbor.lab.ray.files import Listing, Store, changes
from arbor.lab.ray.messages import Base
from arbor.lab.repo.git import Git
from arbor.lab.repo.preflight import ignore_contents
from arbor.tree import SESSIONS

_LARGEST_UNPACKED = 1_000_000  # bytes. Git would slow down with a small pack for each commit


class Mirror:
    """Git's objects and the data serve every study on this machine. The rest is one study's."""

    def __init__(self, root: Path, name: str) -> None:
        root.mkdir(parents=True, exist_ok=True)
        root.chmod(0o700)
        self._folder = root / "studies" / name
        self.data = Store(root / "data", self._folder / "drafts/data")
        self.files = Store(self._folder / "files", self._folder / "drafts/files")
        self._laid_out: Listing = {}

        self._shared = root / "git"
        with FileLock(root / "git.lock"):
            self._shared.mkdir(exist_ok=True)
            self._git = Git(self._shared, GIT_DIR=str(self._shared))
            self._git("init", "--quiet", "--bare", "--template=")

    def missing_objects(self, objects: list[str]) -> list[str]:
        present = self._git.existing(objects)
        return [name for name in objects if name not in present]

    def add_pack(self, digest: str) -> None:
        file = self.files.path(digest)
        if file.stat().st_size <= _LARGEST_UNPACKED:
            self._git("unpack-objects", "-q", stdin=file.read_bytes())
            file.unlink()
            return
        pack = file.rename(self._shared / f"objects/pack/pack-{digest}.pack")
        self._git("index-pack", pack)

    def check_out(self, base: Base) -> Path:
        """Make the repository, with none of its data. What the study keeps in it stays."""
        repo = self._folder / "project" / base.folder_name
        repo.mkdir(parents=True, exist_ok=True)
        (repo / ".git/index.lock").unlink(missing_ok=True)  # a lost worker may have left it
        git = Git(repo)
        git("init", "--quiet", "--template=")
        untrusted.write(repo, ".git/objects/info/alternates", os.fsencode(self._shared / "objects"))
        if base.shallow:
            untrusted.write(repo, ".git/shallow", base.shallow.encode())
        git.set_refs({"HEAD": base.commit, **base.tags})
        git("read-tree", "--reset", "-u", base.commit)
        git("clean", "-ffdxq", "--exclude=/.arbor", "--exclude=.dvc/")
        ignore_contents(repo / SESSIONS)
        self._laid_out = {}
        return repo

    def lay_out(self, repo: Path, listing: Listing) -> None:
        """Make the repository's files outside git those of the listing."""
        self.data.lay_out(repo, *changes(self._laid_out, listing), link=True)
        self._laid_out = listing
