"""Shows a new harness with its baselines, and commits it if the user agrees."""

import os
from collections.abc import Callable
from pathlib import Path

from arbor.bench.harness import Harness, TrialData, adopt, commit_on_trial
from arbor.bench.project_file import ProjectFile
from arbor.cli.ask import confirm, say
from arbor.cli.onboarding.screen import check_screen
from arbor.errors import UsageError
from arbor.lab import Git, preflight
from arbor.lab.repo.paths import CODE
from arbor.lab.repo.scripts import words
from arbor.study.lifecycle.dry_run import dry_run


def offer(project: Path, build: Callable[[], Harness], goal: str | None, yes: bool) -> None:
    preflight.check_usable(project)
    preflight.check_committed(Git(project))
    harness = build()
    config, scripts = (
        ProjectFile(project, harness.task, goal),
        _untracked_scripts(project, harness.commands),
    )
    commit = commit_on_trial(project, harness.files, scripts, harness.title)
    for line in [
        *harness.remarks,
        *(f"Warning: {text}" for text in harness.warnings),
        "Measuring the baselines ...",
    ]:
        say(line)
    with TrialData(project) as data:
        if harness.data:
            data.clear()
        for name, text in harness.data.items():
            (data.folder / name).write_text(text, encoding="utf-8", newline="")
        try:
            measured = dry_run(settings := config.settings(commit))
        except UsageError as error:
            raise UsageError(f"{error}\nNothing was committed.") from None
        say(f"\n{check_screen(settings.config, measured)}\n")
        say(f"The benchmark is: {', '.join([config.path.name, *harness.files, *scripts])}")
        if not (yes or confirm("Commit it?")):
            return say("Nothing was committed.")
        data.keep()
        for line in [*config.save(), adopt(project, commit, harness.title, config.path)]:
            say(line)
    return say("\nStart the study with: arbor run")


def _untracked_scripts(project: Path, commands: list[str]) -> list[str]:
    """Agents can change only what is committed."""
    named = {os.path.normpath(word) for command in commands for word in words(command)}
    return [
        name
        for name in Git(project).paths("ls-files", "--others", "--exclude-standard")
        if name in named and name in CODE
    ]
