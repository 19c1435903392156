"""Hands each agent of a study what it may know and spend."""

import stat
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from arbor.agents.roles import AgentContext
from arbor.lab import untrusted
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.compute.slots import Slots
from arbor.lab.repo.project import Project
from arbor.secrets import Secrets
from arbor.study.archive import StudyArchive
from arbor.study.limits import Budget
from arbor.study.setbacks import RecurringErrors
from arbor.study.waiting import wait_for_reset
from arbor.text import one_line
from arbor.tree import ROOT, AgentView, Ledger, events as ev

_MOST_TOOLS = 500  # entries of the toolbox that are looked at
_LONGEST_NOTES = 1500  # bytes, from the end


@dataclass(frozen=True)
class AgentAccess:
    ledger: Ledger
    budget: Budget
    project: Project
    worktrees: Worktrees
    slots: Slots
    secrets: Secrets
    errors: RecurringErrors = field(default_factory=RecurringErrors)

    def context(self, role: str, node: str | None = None) -> AgentContext:
        """Return what one episode works with. Without a node, it is about the whole study."""

        def act(text: str) -> None:
            self.ledger.add(ev.Acted(node=node or ROOT, text=one_line(text, 200)))

        folder = self.ledger.session.node_dir(node or ROOT)
        folder.mkdir(parents=True, exist_ok=True)
        view = AgentView(self.ledger.tree)
        meter = self.budget.meter(role, node)
        wait = partial(wait_for_reset, self.ledger)
        warn = partial(self.errors.note, self.ledger)
        protected = self.project.protected
        return AgentContext(view, meter, folder, protected, act, self.secrets, wait, warn)

    def archive(self, reader: str = "strategist") -> StudyArchive:
        ledger = self.ledger
        return StudyArchive(ledger.session, ledger.tree, self.worktrees, self.slots, reader)

    def toolbox(self) -> tuple[list[str], str]:
        """Return the files that executors have left for each other, and their latest notes."""
        folder = self.worktrees.toolbox
        entries = untrusted.walk(folder, self.project.policy.caches.__contains__)
        files = [name for name, mode in islice(entries, _MOST_TOOLS) if stat.S_ISREG(mode)]
        notes = (untrusted.read(folder, "NOTES.md") or b"")[-_LONGEST_NOTES:]
        return sorted(files), self.secrets(notes.decode(errors="replace"))
