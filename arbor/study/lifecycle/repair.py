"""`arbor repair`: cuts a damaged journal back to where it replays, and loses nothing that came after."""

import shutil
from contextlib import closing, suppress
from datetime import datetime

from arbor.lab import Git, keeping_ref
from arbor.lab.work_folder import WorkFolder
from arbor.study.lifecycle.refs import restore_refs
from arbor.tree import Ledger, Session, Usage, events as ev, journal


def repair(session: Session) -> str:
    with closing(Ledger(session)) as ledger:
        tree, git, lost = ledger.tree, Git(session.repo), []
        if not tree.damaged_at:
            return f"The journal of study {tree.run} is whole."
        for line in (lines := session.journal.read_bytes()[ledger.length :].splitlines()):
            with suppress(ValueError):
                lost.append(journal.parse(line))
        (aside := session.path / f"damaged-{datetime.now():%Y%m%d-%H%M%S-%f}").mkdir()
        shutil.copy(session.journal, aside)
        # A worktree or a transcript from later on would pass for that of the next node with the same id.
        work = WorkFolder.of(tree.config, session.repo, session.path, tree.started.id).path
        for kind, home in {"nodes": session.path, "worktrees": work}.items():
            for folder in home.glob("nodes/[0-9]*"):
                if not (node := tree.nodes.get(folder.name)) or node.status in (
                    "pending",
                    "running",
                ):
                    shutil.move(folder, aside / f"{kind}-{folder.name}")
        trunk = f"refs/heads/{tree.started.trunk}"
        tree.commits |= {commit for event in lost for commit in event.commits} | {
            *git.refs(trunk).values()
        }
        restore_refs(git, tree, moved_too=True)
        usage = sum((event.usage for event in lost if isinstance(event, ev.Spent)), Usage())
        contests = (
            sum(isinstance(event, ev.Judged) for event in lost) + len(lines) - len(lost)
        )  # any may have been one
        seconds = max([tree.clock, *(event.clock for event in lost)]) - tree.clock
        ledger.add(ev.Repaired(usage=usage, contests=contests, seconds=seconds))
    return (
        f"Study {tree.run} and its trunk are back at line {tree.damaged_at - 1}. The whole journal is in {aside}, "
        f"and later commits are kept under {keeping_ref(tree.run)}."
    )
