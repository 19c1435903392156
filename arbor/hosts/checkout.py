"""The project's repository on the host: the user's commit without its history, and their data."""

import os
from functools import cached_property
from pathlib import Path

from arbor.hosts.folder import Folder
from arbor.hosts.study_copy import TRANSIT
from arbor.lab import Git, preflight
from arbor.lab.repo.paths import literal_patterns
from arbor.tree import SESSIONS

_SENT = "refs/arbor-sent"


class Checkout:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._shallow_file = path / ".git/shallow"

    @cached_property
    def _git(self) -> Git:
        return Git(self.path)

    @cached_property
    def data(self) -> Folder:
        """Return the folder that takes the user's files outside git."""
        return Folder(self.path, self.path / TRANSIT / "data", follows_links=True)

    def make(self) -> str:
        """Make the repository if it is missing, and return its real path."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(exist_ok=True)
        self._git("init", "--quiet")
        preflight.ignore_contents(self.path / SESSIONS)
        return str(self.path)

    def commits(self) -> list[str]:
        """Return the commits that are here with all their files."""
        return sorted(set(self._git.refs(_SENT, "refs/arbor").values()))

    def roots(self) -> list[str]:
        """Return the commits whose parents never came."""
        if not self._shallow_file.exists():
            return []
        return self._shallow_file.read_text().split()

    def keep(self, commits: list[str]) -> None:
        """Keep commits that have come, and tell git of each whose history has not."""
        roots = set(self.roots())
        for commit in commits:
            header, _, _ = self._git("cat-file", "commit", commit).partition("\n\n")
            parents = {line.split()[1] for line in header.split("\n") if line.startswith("parent ")}
            if not parents <= self._git.existing(parents):
                roots.add(commit)
        if roots:
            draft = self._shallow_file.with_name(f"shallow-{os.getpid()}")
            draft.write_text("".join(f"{commit}\n" for commit in sorted(roots)))
            draft.replace(self._shallow_file)
        self.set_refs({f"{_SENT}/{commit}": commit for commit in commits})

    def set_refs(self, refs: dict[str, str | None]) -> None:
        self._git.set_refs(refs)

    def switch_to(self, commit: str, branch: str, ignored: list[str]) -> None:
        """Check the commit out. Git is to ignore what it does at home, whatever says so there."""
        excludes = self.path / ".git/ignored-at-home"
        patterns = "".join(f"{pattern}\n" for pattern in literal_patterns(ignored))
        excludes.write_bytes(os.fsencode(patterns))
        self._git("config", "core.excludesFile", excludes)
        self._git("checkout", "--quiet", "--force", "-B", branch, commit, "--")
