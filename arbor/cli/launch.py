"""Launches a study, or a sweep of them, and exits with its code."""

import hashlib
import re
import sys
import time
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import typer

from arbor.cli.onboarding.scripts import choose_editable, unprotecting_override
from arbor.cli.terminal import Terminal
from arbor.config import Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.config.loading.sweep import sweep
from arbor.config.subfolder import relative_to_repository
from arbor.errors import ArborError
from arbor.lab.repo.editable import NothingToEdit
from arbor.lab.repo.preflight import ignore_contents
from arbor.study.lifecycle.resuming import check_is_ours, stored_settings
from arbor.text import plain
from arbor.tree import Session, Tree, list_sessions
from arbor.tree.memory import Origin
from arbor.views.data import closing
from arbor.views.report.comparison import compare

SUCCEEDED = 0
FAILED = 1
INTERRUPTED = 130

# How much of a sweep's job name is given to its values, and to the digest that keeps it unique.
_VALUES_LENGTH = 30
_DIGEST_LENGTH = 4


def launch(
    settings: Settings,
    run_name: str | None = None,
    yes: bool = False,
    resume: Session | None = None,
    origin: Origin | None = None,
) -> None:
    """Run the study, print its result, and exit with its code.

    With `yes`, there are plain lines in place of the dashboard, and never a question.
    """
    may_ask = not yes and sys.stdin.isatty()
    terminal = Terminal(settings, dashboard=may_ask and sys.stdout.isatty(), origin=origin)
    try:
        interrupted = terminal.run(run_name, resume)
    except NothingToEdit as error:
        if not may_ask:
            raise
        unprotected = _offer_to_unprotect(settings, error.scripts)
        if not unprotected:
            raise
        launch(unprotected, run_name, origin=origin)
        return

    if not (terminal.session and terminal.tree):
        raise typer.Exit(INTERRUPTED)
    terminal.say("\n" + closing(terminal.session, terminal.tree))
    raise typer.Exit(INTERRUPTED if interrupted else exit_code(terminal.tree))


def _offer_to_unprotect(settings: Settings, scripts: list[str]) -> Settings | None:
    """Ask which scripts agents may edit. Return the settings that allow it, or None for none."""
    invocation = settings.invocation
    if not invocation:
        return None
    editable = choose_editable(scripts)
    if not editable:
        return None
    override = unprotecting_override(settings.config.task.protected, editable)
    return compose(invocation.model_copy(update={"overrides": [*invocation.overrides, override]}))


def resume_study(session: Session, invocation: Invocation, yes: bool = False) -> None:
    """Launch a study again on this machine, with the settings that it stored."""
    tree = session.load()
    check_is_ours(tree)
    launch(stored_settings(tree, invocation), yes=yes, resume=session)


def exit_code(tree: Tree) -> int:
    """Return the exit code of a study that has stopped. One that judged no idea has failed."""
    reason = tree.stopped.reason if tree.stopped else None
    if reason == "interrupted":
        return INTERRUPTED
    if reason == "error":
        return FAILED
    if reason in ("target", "needs_review"):
        return SUCCEEDED
    has_judged = any(node.dev is not None or node.is_only_a_seed for node in tree.walk())
    return SUCCEEDED if has_judged else FAILED


def run_sweep(invocation: Invocation, run_name: str | None) -> None:
    """Run one study for each combination of settings, and print a comparison of them."""
    name = run_name or f"sweep-{datetime.now():%Y%m%d-%H%M%S}"
    jobs = sweep(invocation, partial(_sweep_job, name, time.time()))

    sweeps_folder = invocation.cwd / ".arbor" / "sweeps"
    ignore_contents(sweeps_folder)
    folder = sweeps_folder / name
    folder.mkdir(exist_ok=True)
    print("\n" + compare(jobs, folder))

    for _, session in jobs:
        if not session or exit_code(session.load()) != SUCCEEDED:
            raise typer.Exit(FAILED)
    raise typer.Exit(SUCCEEDED)


def _sweep_job(
    sweep_name: str, sweep_began: float, settings: Settings, varying: list[str]
) -> tuple[list[str], Session | None]:
    """Run one study of a sweep. Return its varying settings, and its session unless it broke."""
    settings = _without_lessons(settings)
    name = _job_name(sweep_name, varying)

    # A job that the cluster has queued again resumes its study.
    earlier = _find_started_after(settings.repo, name, sweep_began)
    if earlier:
        if earlier.load().has_ended:
            return varying, earlier
        settings = relative_to_repository(settings)

    label = " ".join(varying)
    terminal = Terminal(settings, prefix=plain(f"{label} | "))
    try:
        interrupted = terminal.run(name, earlier)
    except ArborError as error:
        terminal.say(plain(f"arbor: {error}"))
        return varying, None
    if interrupted:
        raise KeyboardInterrupt
    return varying, terminal.session


def _without_lessons(settings: Settings) -> Settings:
    """Return settings for an independent study, which learns nothing from the sweep's others."""
    coordinator = settings.config.coordinator.model_copy(update={"lessons": False})
    config = settings.config.model_copy(update={"coordinator": coordinator})
    return replace(settings, config=config)


def _job_name(sweep_name: str, varying: list[str]) -> str:
    values = " ".join(override.partition("=")[2] for override in varying)
    words = re.findall(r"[A-Za-z0-9]+", values)
    digest = hashlib.sha256(" ".join(varying).encode()).hexdigest()

    parts = [sweep_name]
    if words:
        parts.append("-".join(words)[:_VALUES_LENGTH])
    parts.append(digest[:_DIGEST_LENGTH])
    return "-".join(parts)


def _find_started_after(repo: Path, name: str, moment: float) -> Session | None:
    for session in list_sessions(repo):
        if session.name == name and session.load().started.at > moment:
            return session
    return None
