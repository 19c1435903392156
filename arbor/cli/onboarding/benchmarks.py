"""Shows a new harness with its baselines, and commits it if the user agrees."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from arbor.bench.adoption import adopt
from arbor.bench.harness import Harness, commit_on_trial
from arbor.bench.project_file import ProjectFile
from arbor.cli.ask import confirm, say
from arbor.cli.onboarding.screen import MEASURING, check_screen
from arbor.errors import UsageError
from arbor.guesses.commands import words
from arbor.lab import Git, preflight
from arbor.lab.repo.paths import CODE
from arbor.lab.repo.trial_data import TrialData
from arbor.measure.dry_run import dry_run


def offer(project: Path, build: Callable[[], Harness], goal: str | None, yes: bool) -> None:
    """Build the harness and measure its baselines. Commit it only if the user agrees."""
    preflight.check_usable(project)
    preflight.check_committed(Git(project))
    harness = build()
    project_file = ProjectFile(project, harness.task, goal)
    scripts = _untracked_scripts(project, harness.commands)
    commit = commit_on_trial(project, harness.files, scripts, harness.title)

    for remark in harness.remarks:
        say(remark)
    for warning in harness.warnings:
        say(f"Warning: {warning}")
    say(MEASURING)

    with TrialData(project) as data:
        _replace_data(data, harness.data)
        _show_baselines(project_file, commit)
        files = [project_file.path.name, *harness.files, *scripts]
        say(f"The benchmark is: {', '.join(files)}")
        if not (yes or confirm("Commit it?")):
            say("Nothing was committed.")
            return

        say(adopt(project, commit, harness.title, data, project_file))
    say("\nStart the study with: arbor run")


def _untracked_scripts(project: Path, commands: list[str]) -> list[str]:
    """Return the commands' scripts that git lacks. Agents can change only what is committed."""
    named = {os.path.normpath(word) for command in commands for word in words(command)}
    untracked = Git(project).paths("ls-files", "--others", "--exclude-standard")
    return [name for name in untracked if name in named and name in CODE]


def _replace_data(data: TrialData, files: dict[str, Iterable[str]]) -> None:
    if not files:
        return
    with data.replacing() as folder:
        for name, pieces in files.items():
            with (folder / name).open("w", encoding="utf-8", newline="") as file:
                file.writelines(pieces)


def _show_baselines(project_file: ProjectFile, commit: str) -> None:
    try:
        settings = project_file.settings(commit)
        measured = dry_run(settings)
    except UsageError as error:
        raise UsageError(f"{error}\nNothing was committed.") from None
    say(f"\n{check_screen(settings.config, measured)}\n")
