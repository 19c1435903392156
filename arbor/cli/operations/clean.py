"""`arbor clean`: removes a study's traces, and asks before it loses any work."""

import sys
from pathlib import Path

import typer

from arbor.cli.finding import find_study
from arbor.errors import UsageError
from arbor.handover.clean import clean
from arbor.tree import Session


def clean_study(
    cwd: Path,
    run: str | None,
    *,
    branches: bool,
    experiments: bool,
    stub: bool,
    losers: bool,
    stages: bool,
    yes: bool,
) -> None:
    """Remove the study's worktrees, and whatever else the flags name."""
    session = find_study(cwd, run)
    if not yes:
        _check_no_edits_are_lost(session)
        if branches and sys.stdin.isatty():
            typer.confirm(
                f"Delete the branches of {session.name}, with any gain that you haven't merged?",
                abort=True,
            )
    for line in clean(session, branches, experiments, stub, losers, stages):
        print(line)


def _check_no_edits_are_lost(session: Session) -> None:
    for node in session.load().running.values():
        # A live study is refused anyway, with a message of its own.
        if node.phase in ("implement", "resolve") and not session.is_live():
            raise UsageError(
                f"Node {node.id} has edits that only its worktree holds. "
                "Resume the study, or add --yes."
            )
