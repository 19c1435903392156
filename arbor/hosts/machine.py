"""The program that answers on the host, for as long as one connection lasts."""

import os
import shutil
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

from arbor.config import Config
from arbor.config.schema.config import SandboxSettings
from arbor.hosts import wire
from arbor.hosts.checkout import Checkout
from arbor.hosts.environment import login_variables
from arbor.hosts.folder import Entry
from arbor.hosts.process import Process
from arbor.hosts.ssh import FOLDER
from arbor.hosts.study_copy import Copy
from arbor.lab import Git, choose_sandbox, preflight, why_unconfined
from arbor.lab.compute.gpus import visible_gpus
from arbor.lab.repo.written import SET_ASIDE
from arbor.tree import SESSIONS, Session


class Facts(NamedTuple):
    """What `arbor doctor` tells of a host."""

    git: str  # what `git --version` prints
    sandbox: str  # its name
    why_unconfined: str
    sandbox_limits: list[str]
    gpus: int
    free_bytes: int
    programs: list[str]  # those of the ones asked for that are on PATH


class Machine:
    """The host, with one study chosen by `open`."""

    def __init__(self, top: Path) -> None:
        self._top = top

    def open(self, project: str, run: str) -> None:
        """Choose a study. Nothing is made yet."""
        preflight.check_run_name(project)
        preflight.check_run_name(run)
        repo = self._top / "projects" / project
        self._session = Session(repo / SESSIONS / run)
        self._checkout = Checkout(repo)
        self._copy = Copy(self._session)
        self._listed: dict[str, Entry] = {}

    @property
    def checkout(self) -> Checkout:
        return self._checkout

    @property
    def copy(self) -> Copy:
        return self._copy

    @property
    def process(self) -> Process:
        return Process(self._session)

    def journal_lengths(self) -> dict[str, int]:
        """Return the size of each journal in the chosen study's repository, by its study's name."""
        journals = self._session.path.parent.glob("*/events.jsonl")
        return {journal.parent.name: journal.stat().st_size for journal in journals}

    def changed_files(self) -> dict[str, Entry]:
        """Return those of the study's files that are new or changed since the last call."""
        before = self._listed
        self._listed = self._copy.list_files()
        return {name: entry for name, entry in self._listed.items() if before.get(name) != entry}

    def set_aside(self) -> None:
        """Move the study out of the way of another copy of it. Nothing is deleted."""
        aside = self._session.repo / SET_ASIDE
        preflight.ignore_contents(aside)
        name = f"{self._session.name}-{uuid.uuid4().hex[:8]}"
        # Its status goes last, or what is left of the study could pass for a fresh copy.
        places = {self._session.path: name, self.process.folder: f"{name}-process"}
        for folder, new_name in places.items():
            if folder.exists():
                folder.rename(aside / new_name)
        self._listed = {}

    def examine(self, settings: SandboxSettings, programs: list[str]) -> Facts:
        os.environ.update(login_variables())
        config = Config(sandbox=settings)
        sandbox = choose_sandbox(config)
        return Facts(
            git=Git(self._top)("--version"),
            sandbox=sandbox.name,
            why_unconfined=why_unconfined(config),
            sandbox_limits=sandbox.limits(config.sandbox.network),
            gpus=len(visible_gpus().names),
            free_bytes=shutil.disk_usage(self._top).free,
            programs=list(filter(shutil.which, programs)),
        )


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no reply
    machine = Machine((Path.home() / FOLDER).resolve())
    wire.serve(machine, sys.stdin.buffer, replies, is_alone=True)


if __name__ == "__main__":
    main()
