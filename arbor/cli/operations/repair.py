"""`arbor repair`: makes a damaged study resumable."""

from pathlib import Path

from arbor.cli.finding import find_study
from arbor.study.lifecycle.repair import repair
from arbor.text import plain
from arbor.views.data.next_steps import resume_command


def repair_study(cwd: Path, run: str | None) -> None:
    """Repair the study, and print what was done and how to go on."""
    session = find_study(cwd, run)
    summary = repair(session)
    print(plain(f"{summary}\nGo on with: {resume_command(session.load())}"))
