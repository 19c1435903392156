"""`arbor repair`: cuts a damaged journal back to where it replays, and sets the rest aside."""

import shutil
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from shlex import quote

from arbor.lab import Git, keeping_ref
from arbor.lab.repo.written import InTheWay, Written
from arbor.lab.work_folder import WorkFolder
from arbor.study.lifecycle.refs import as_left, wanted_refs
from arbor.tree import Ledger, Session, Tree, Usage, events as ev, journal


def repair(session: Session) -> str:
    """Repair a study, and return what to tell the user. Nothing that it had is deleted."""
    with closing(Ledger(session)) as ledger:
        tree = ledger.tree
        if not tree.damaged_at:
            return f"The journal of study {tree.run} is whole."
        last_good_line = tree.damaged_at - 1
        lost_lines = session.journal.read_bytes()[ledger.length :].splitlines()
        lost_events = _readable_events(lost_lines)
        _rewind_refs(Git(session.repo), tree, lost_events)

        backup = session.path / f"damaged-{datetime.now():%Y%m%d-%H%M%S-%f}"
        backup.mkdir()
        shutil.copy(session.journal, backup)
        _move_later_folders(session, tree, backup)
        unreadable = len(lost_lines) - len(lost_events)
        ledger.add(_repaired(tree, lost_events, unreadable))
    return (
        f"Study {tree.run} and its trunk are back at line {last_good_line}. "
        f"The whole journal is in {backup}, "
        f"and later commits are kept under {keeping_ref(tree.run)}."
    )


def _readable_events(lines: list[bytes]) -> list[ev.Event]:
    events = []
    for line in lines:
        with suppress(ValueError):
            events.append(journal.parse(line))
    return events


def _move_later_folders(session: Session, tree: Tree, backup: Path) -> None:
    """Move away the folders of the nodes that the journal doesn't show as ended.

    A later worktree or transcript would pass for that of the next node with the same id.
    """
    work = WorkFolder.of(tree.config, session.repo, session.path, tree.started.id).path
    for kind, home in (("nodes", session.path), ("worktrees", work)):
        for folder in home.glob("nodes/[0-9]*"):
            node = tree.nodes.get(folder.name)
            if not node or node.status in ("pending", "running"):
                shutil.move(folder, backup / f"{kind}-{folder.name}")


def _rewind_refs(git: Git, tree: Tree, lost_events: list[ev.Event]) -> None:
    """Move the refs back to where the journal has them, and keep the later commits alive."""
    for event in lost_events:
        tree.commits.update(event.commits)
    wanted = wanted_refs(tree)
    existing = git.existing(wanted.values())
    refs = {ref: commit for ref, commit in wanted.items() if commit in existing}
    written = Written(git.path)
    known = as_left(git, tree)
    kept = written.refs_in_the_way(refs, known)
    trunk = f"refs/heads/{tree.started.trunk}"
    if trunk in kept:
        raise InTheWay(
            f"{kept[trunk]} Give it another name, and repair again: "
            f"git branch -m {quote(tree.started.trunk)} NAME"
        )
    written.set_refs({ref: commit for ref, commit in refs.items() if ref not in kept}, known)


def _repaired(tree: Tree, lost_events: list[ev.Event], unreadable_lines: int) -> ev.Repaired:
    """Return the event that keeps the money, time and contests of the lost lines spent."""
    usage = Usage()
    contests = unreadable_lines  # any of them may have been one
    clock = tree.clock
    for event in lost_events:
        clock = max(clock, event.clock)
        if isinstance(event, ev.Spent):
            usage += event.usage
        elif isinstance(event, ev.Judged):
            contests += 1
    return ev.Repaired(usage=usage, contests=contests, seconds=clock - tree.clock)
