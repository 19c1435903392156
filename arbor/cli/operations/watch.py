"""`arbor watch`: follows a study, in the dashboard or as plain lines."""

import sys
from pathlib import Path

import typer

from arbor.cli.finding import find_study
from arbor.text import plain
from arbor.tree import Session
from arbor.views.data import Follower, closing
from arbor.views.data.next_steps import resume_command


def watch_study(cwd: Path, run: str | None, *, plain_lines: bool) -> None:
    """Open the dashboard, or print lines if they are asked for or there is no terminal."""
    session = find_study(cwd, run)
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if has_terminal and not plain_lines:
        _open_dashboard(session)
    else:
        _print_lines(session)


def _open_dashboard(session: Session) -> None:
    from arbor.study.companion import companion
    from arbor.views.terminal.dashboard import Dashboard

    dashboard = Dashboard(session, companion(session))
    dashboard.run()
    raise typer.Exit(dashboard.return_code or 0)


def _print_lines(session: Session) -> None:
    follower = Follower(session)
    for line in follower.lines():
        print(line, flush=True)
    if follower.tree.stopped:
        print(f"\n{closing(session, follower.tree)}")
    else:
        command = resume_command(follower.tree)
        print(plain(f"\nNo process is running the study. To go on: {command}"))
