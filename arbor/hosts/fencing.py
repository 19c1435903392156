"""Stops a second copy of a study, and keeps what it did.

Two copies are compared by their journals. One that is the start of the other has nothing of its
own. Otherwise the copy at home counts, and the other comes home beside it.
"""

import shlex

from arbor.errors import UsageError
from arbor.hosts.homecoming import Homecoming
from arbor.hosts.logbook import Logbook
from arbor.hosts.machine import Machine
from arbor.hosts.study_copy import Copy, begin_alike
from arbor.lab import preflight
from arbor.lab.repo.written import SET_ASIDE, Written
from arbor.text import local_time
from arbor.tree import Session, events as ev
from arbor.views.data.wording import count, dollars

_LABEL_LENGTH = 8
_WORK = (ev.Began, ev.Merged, ev.Carried, ev.PileMerged, ev.Closed)


def check_is_same_study(machine: Machine, host: str, session: Session) -> None:
    """Refuse a host that has another study by this name."""
    if not machine.copy.journal_length():
        return
    if session.has_started:
        with session.journal.open("rb") as file:
            first_line = file.readline()
        if begin_alike(Copy(session), machine.copy, len(first_line)):
            return
    raise UsageError(
        f"{host} has another study named {session.name}, from this repository. "
        "Choose another --run-name, or another host."
    )


def is_behind(machine: Machine, session: Session) -> bool:
    """Return whether the journal at home has all of the host's."""
    return begin_alike(Copy(session), machine.copy, machine.copy.journal_length())


def retire(machine: Machine, host: str, logbook: Logbook) -> None:
    """Stop the host's copy, bring home what only it has, and move it out of the way there."""
    session = logbook.session
    machine.process.interrupt()
    label = machine.copy.journal_digest(machine.copy.journal_length())[:_LABEL_LENGTH]
    if not is_behind(machine, session):
        preflight.ignore_contents(session.repo / SET_ASIDE)
        other = Session(session.repo / SET_ASIDE / f"{session.name}-{label}")
        Homecoming(machine, other).fetch(is_running=False)
        logbook.add_notice(_describe(session, other, host, _keep_trunk(other, label)))
    machine.set_aside()


def _keep_trunk(other: Session, label: str) -> str | None:
    """Give the other copy's trunk a branch, and return its name."""
    tree = other.load()
    if not tree.merged:
        return None
    branch = f"{tree.started.trunk}-{label}"
    Written(other.repo).set_refs({f"refs/heads/{branch}": tree.trunk.commit})
    return branch


def _describe(session: Session, other: Session, host: str, branch: str | None) -> str:
    shared = set(session.journal.read_bytes().splitlines())
    lines = other.journal.read_bytes().splitlines()
    reader = other.reader()
    events = list(reader.read())
    pairs = zip(lines, events, strict=False)
    own = [event for line, event in pairs if line not in shared]
    begun = {event.node for event in events if isinstance(event, ev.Began)}
    # It may have finished experiments that were begun before the two copies parted.
    worked_on = {event.node for event in own if isinstance(event, _WORK)} & begun
    merges = sum(isinstance(event, ev.Merged | ev.PileMerged) for event in own)
    cost = sum(event.usage.cost or 0 for event in own if isinstance(event, ev.Spent))
    sentences = [
        f"A second copy of study {session.name} ran on {host} until {local_time(reader.tree.at)}, "
        "and has stopped.",
        f"By itself it worked on {count(len(worked_on), 'experiment')}, "
        f"made {count(merges, 'merge')} and spent {dollars(cost)}, none of which counts here.",
    ]
    if branch:
        sentences.append(f"Its trunk is the branch {branch}.")
    sentences.append(f"To see it: {shlex.join(['arbor', 'show', str(other.path)])}")
    return " ".join(sentences)
