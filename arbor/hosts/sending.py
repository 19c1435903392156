"""Sends a host what it lacks of the user's commit, their data, and a stored study."""

import os
from collections.abc import Callable
from itertools import islice

from arbor.errors import UsageError
from arbor.hosts.folder import Entry, Folder
from arbor.hosts.machine import Machine
from arbor.hosts.study_copy import TOOLBOX, TRANSIT, Copy, begin_alike, copy_commits
from arbor.hosts.transfer import Progress, copy
from arbor.hosts.trip import Trip
from arbor.lab import keeping_ref
from arbor.lab.repo.written import files_in
from arbor.study.lifecycle.refs import wanted_refs

Meter = Callable[[str], Progress]  # returns what shows the progress of the named step

_FILES_AT_ONCE = 50  # between two reports of progress
_DIFFS = "nodes/*/diff.patch"


def digest_data(trip: Trip, meter: Meter) -> dict[str, Entry]:
    """Return the entry of each file that is to go. Only a new or changed one is read."""
    sizes = trip.cargo.sizes
    folder = _data_at_home(trip)
    progress = meter("Reading the data")
    total = sum(sizes.values())
    done = 0
    entries = dict(trip.cargo.others)
    names = iter(sizes)
    while batch := list(islice(names, _FILES_AT_ONCE)):
        entries |= folder.describe(batch)
        done += sum(sizes[name] for name in batch)
        progress(done, total)
    return entries


def _data_at_home(trip: Trip) -> Folder:
    repo = trip.session.repo
    return Folder(repo, repo / TRANSIT / "data", follows_links=True)


def send_project(machine: Machine, trip: Trip, data: dict[str, Entry], meter: Meter) -> str:
    """Make the host's checkout like the user's, and return its path."""
    checkout = machine.checkout
    path = checkout.make()
    home = Copy(trip.session)
    roots = sorted({trip.base, trip.head})
    commits = [*roots, *_inherited_commits(trip)]
    _send_commits(machine, home, commits, roots, meter("Sending the commit"))
    checkout.keep(commits)
    checkout.data.remove([name for name in checkout.data.received() if _is_gone(trip, name, data)])
    branch = trip.settings.config.git.base_branch or "main"
    checkout.switch_to(trip.head, branch, trip.cargo.ignored)

    # What task.prepare has made there is the data that a resumed study has been measured on.
    keeps_changes = trip.is_resume and machine.process.status().is_set_up
    progress = meter("Sending the data")
    changed = copy(_data_at_home(trip), checkout.data, data, progress, keeps_changes)
    if changed:
        raise UsageError(
            f"{changed[0]} changed while it was being sent. Try again once it is written. "
            "If it is no input, name the real ones in task.data."
        )
    for side in (home, machine.copy):
        side.find_cache(trip.base, trip.settings.config.task)
    _send_artifacts(home, machine.copy, commits, meter)
    return path


def _inherited_commits(trip: Trip) -> list[str]:
    origin = trip.origin
    if not origin:
        return []
    commits = [change.commit for change in origin.changes]
    return [*commits, origin.pile.commit] if origin.pile else commits


def _send_artifacts(home: Copy, there: Copy, commits: list[str], meter: Meter) -> None:
    if artifacts := home.list_outputs(commits, only_artifacts=True):
        there.make_cache()
        copy(home.cache, there.cache, artifacts, meter("Sending task.artifacts"))


def _is_gone(trip: Trip, name: str, data: dict[str, Entry]) -> bool:
    """Return whether a file that was sent earlier is gone. Another study may use the rest."""
    path = trip.session.repo / name
    return name not in data and (path.is_dir() or not os.path.lexists(path))


def _send_commits(
    machine: Machine, home: Copy, commits: list[str], roots: list[str], progress: Progress
) -> None:
    present = machine.checkout.commits()
    wanted = sorted(set(commits) - set(present))
    roots = [*roots, *machine.checkout.roots()]
    copy_commits(home, machine.copy, wanted, present, roots, progress)


def send_earlier_studies(machine: Machine, project: str, trip: Trip) -> None:
    """Send what a new study learns from, and by which it counts the uses of its held-out data."""
    lengths = machine.journal_lengths()
    for session in trip.earlier:
        home = Copy(session)
        end = home.journal_length()
        is_origin = trip.origin is not None and trip.origin.study == session.name
        if lengths.get(session.name, 0) >= end and not is_origin:
            continue
        machine.open(project, session.name)
        there = machine.copy
        start = there.journal_length()
        if machine.process.status().is_running or not begin_alike(home, there, start):
            continue
        names = [str(path.relative_to(session.path)) for path in session.path.glob(_DIFFS)]
        if is_origin:
            names += [TOOLBOX + name for name in files_in(session.path / TOOLBOX)]
        copy(home.files, there.files, home.files.describe(names))
        there.extend_journal(start, home.read_journal(start, end))
    machine.open(project, trip.session.name)


def send_study(machine: Machine, trip: Trip, meter: Meter) -> None:
    """Send what the host lacks of a stored study. Its journal there is a start of the one here."""
    session = trip.session
    tree = session.load()
    home = Copy(session)
    there = machine.copy
    commits = sorted({*tree.commits, *home.kept_commits()})
    _send_commits(machine, home, commits, [trip.base], meter("Sending the study's commits"))
    refs: dict[str, str | None] = {keeping_ref(tree.run, commit): commit for commit in commits}
    is_new_there = not machine.process.status().token
    if is_new_there and tree.root.commit:
        refs |= {f"refs/heads/{tree.tip_branch}": None, **wanted_refs(tree)}
    machine.checkout.set_refs(refs)

    if is_new_there:
        files = home.list_files()
        copy(home.files, there.files, files, meter("Sending the study"))
        home.files.note_as_received(files)  # so the host's later versions may replace them
    start = there.journal_length()
    there.extend_journal(start, home.read_journal(start, home.journal_length()))
    _send_artifacts(home, there, commits, meter)
