"""Brings the copy of a study at home up to date with the one on its host.

The journal comes last. So wherever this is cut, home has all that its journal names, and can
resume the study from there.
"""

import time
from contextlib import suppress

from arbor.errors import LabError
from arbor.hosts.folder import Entry
from arbor.hosts.machine import Machine
from arbor.hosts.study_copy import CACHE_FILE, STUDY_FILE, TOOLBOX, Copy, begin_alike, copy_commits
from arbor.hosts.transfer import Progress, copy
from arbor.lab import Git
from arbor.lab.repo.stub import add_stub
from arbor.study.lifecycle.refs import keep_commits, move_refs, wanted_refs
from arbor.tree import Session, Tree
from arbor.tree.journal import Reader

_SECONDS_FOR_OUTPUTS = 5  # before the journal gets its turn again


class Diverged(LabError):
    """Each of two copies of a study has events that the other lacks."""


class _OutOfTime(Exception):
    pass


class Homecoming:
    """It lasts for one connection. Whoever uses it holds the lock of the study at home."""

    def __init__(self, machine: Machine, session: Session) -> None:
        self._machine = machine
        self._there = machine.copy
        self._session = session
        self._home = Copy(session)
        self._git = Git(session.repo)
        self._reader: Reader | None = None
        self._forwards_commands = False
        self._length: int | None = None  # of the host's journal, at the last look
        self._looked_at: set[str] = set()  # the commits whose outputs have been listed
        # What a resume can do without, and may be large.
        self._toolbox: dict[str, Entry] = {}
        self._outputs: dict[str, Entry] = {}

    @property
    def has_stopped(self) -> bool:
        """Return whether the journal, as far as it has been fetched, ends in a stop."""
        return bool(self._reader and self._reader.tree.stopped)

    def fetch(self, is_running: bool) -> None:
        """Fetch what is new. Of a study that runs, large outputs may take several calls."""
        length = self._there.journal_length()
        if self._length is None:
            self._check_is_same_study(length)
        if length and (length != self._length or not is_running):
            self._fetch_up_to(length)
        self._length = length
        self._forget_handled_commands()
        deadline = time.monotonic() + _SECONDS_FOR_OUTPUTS if is_running else float("inf")
        with suppress(_OutOfTime):
            self._fetch_the_rest(deadline)

    def forward_commands(self) -> None:
        """Pass the inbox on, now and during later transfers."""
        self._forwards_commands = True
        deliver_commands(self._machine, self._session)

    def _forget_handled_commands(self) -> None:
        """Remove what the study has handled. The rest stays for the next host, if need be."""
        names = [path.name for path in self._session.inbox.glob("*.json")]
        if names:
            for name in set(names).intersection(self._machine.process.handled(names)):
                (self._session.inbox / name).unlink()

    def _check_is_same_study(self, length: int) -> None:
        if not begin_alike(self._home, self._there, min(length, self._home.journal_length())):
            raise Diverged(f"The two copies of study {self._session.name} have gone separate ways.")

    def _fetch_up_to(self, length: int) -> None:
        commits = self._there.kept_commits()
        self._fetch_commits(commits)
        files = self._machine.changed_files()
        files = {name: entry for name, entry in files.items() if STUDY_FILE.fullmatch(name)}
        self._toolbox |= {name: files.pop(name) for name in list(files) if name.startswith(TOOLBOX)}
        copy(self._there.files, self._home.files, files, self._meanwhile())

        start = self._home.journal_length()
        lines = self._there.read_journal(start, length) if length > start else b""
        if not start:  # the settings in it say where outputs go
            start = lines.index(b"\n") + 1
            self._home.extend_journal(0, lines[:start])
            lines = lines[start:]
        self._reader = self._reader or self._session.reader()
        self._list_outputs(commits, self._reader.tree)
        if lines:
            self._home.extend_journal(start, lines)
        self._show_in_git(self._reader.catch_up())

    def _fetch_commits(self, commits: list[str]) -> None:
        present = self._home.kept_commits()
        wanted = sorted(set(commits) - set(present))
        if not wanted:
            return
        roots = self._machine.checkout.roots()
        copy_commits(self._there, self._home, wanted, [*present, *roots], [], self._meanwhile())
        keep_commits(self._git, self._session.name, wanted)

    def _list_outputs(self, commits: list[str], tree: Tree) -> None:
        """Note the new commits' outputs, and fetch now those that other nodes build on."""
        new = [commit for commit in commits if commit not in self._looked_at]
        if not new:
            return
        if tree.config.task.artifacts:
            self._fetch_outputs(self._there.list_outputs(new, True), self._meanwhile())
        self._outputs |= self._there.list_outputs(new, False)
        self._looked_at.update(new)

    def _fetch_outputs(self, entries: dict[str, Entry], progress: Progress) -> None:
        entries = {name: entry for name, entry in entries.items() if CACHE_FILE.fullmatch(name)}
        if entries:
            self._home.make_cache()
            copy(self._there.cache, self._home.cache, entries, progress)

    def _fetch_the_rest(self, deadline: float) -> None:
        copy(self._there.files, self._home.files, self._toolbox, self._meanwhile(deadline))
        self._toolbox = {}
        self._fetch_outputs(self._outputs, self._meanwhile(deadline))
        self._outputs = {}

    def _meanwhile(self, deadline: float = float("inf")) -> Progress:
        """Return what to do between the pieces of a transfer, so that /abort needn't wait."""

        def between_pieces(done: int, total: int) -> None:
            if self._forwards_commands:
                self.forward_commands()
            if done < total and time.monotonic() > deadline:
                raise _OutOfTime

        return between_pieces

    def _show_in_git(self, tree: Tree) -> None:
        if self._session.name == tree.run:  # a copy that was set aside has no branches
            update_refs(self._git, tree)


def deliver_commands(machine: Machine, session: Session) -> None:
    paths = sorted(session.inbox.glob("*.json"))
    if paths:
        machine.process.deliver({path.name: path.read_text("utf-8") for path in paths})


def update_refs(git: Git, tree: Tree) -> list[str]:
    """Move the branches and experiments to where the journal has them.

    Return a sentence for each that stays, since the user has moved it or checked it out.
    """
    if not tree.root.commit:
        return []
    if tree.config.git.dvc_stub:
        add_stub(git)
    present = git.refs("refs/heads", "refs/exps", "refs/arbor")
    wanted: dict[str, str | None] = {f"refs/heads/{tree.tip_branch}": None, **wanted_refs(tree)}
    changes = {ref: commit for ref, commit in wanted.items() if present.get(ref) != commit}
    if not changes:
        return []
    return list(move_refs(git, tree, changes).values())
