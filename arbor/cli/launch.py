"""Runs a study, or a sweep of them, from a terminal: signals, the view, the report and the exit code."""

import asyncio
import hashlib
import os
import re
import signal
import sys
import time
from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import typer

from arbor.cli.onboarding.scripts import may_agents_edit, opened_for_agents
from arbor.config import Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.config.loading.sweep import sweep
from arbor.config.subfolder import from_the_top
from arbor.errors import ArborError
from arbor.lab.repo.editable import NothingToEdit
from arbor.lab.repo.preflight import ignore_contents
from arbor.study.companion import companion
from arbor.study.lifecycle import running
from arbor.study.lifecycle.resuming import check_is_ours, stored_settings
from arbor.study.study import Study
from arbor.text import plain
from arbor.tree import SESSIONS, Session, Tree, events as ev, find_session, list_sessions
from arbor.views.data import closing, describe
from arbor.views.report.comparison import compare
from arbor.views.report.report import write_report

INTERRUPTED = 130


def flag_overrides(
    max_cycles: int | None = None,
    mode: str | None = None,
    allow_non_base_branch: bool = False,
    webui_port: int | None = None,
    no_webui: bool = False,
) -> list[str]:
    """Flags are other spellings of settings."""
    values = {
        "coordinator.max_cycles": max_cycles,
        "ui.mode": mode,
        "git.allow_non_base_branch": "true" if allow_non_base_branch else None,
        "ui.web_port": "null" if no_webui else webui_port,
    }
    return [f"{key}={value}" for key, value in values.items() if value is not None]


def launch(
    settings: Settings,
    run_name: str | None = None,
    yes: bool = False,
    resume: Session | None = None,
) -> None:
    """Runs the study, prints its result, and exits with its code. `yes`: plain lines, and never a question."""
    terminal = Terminal(settings, dashboard=not yes and sys.stdin.isatty() and sys.stdout.isatty())
    try:
        interrupted = terminal.run(run_name, resume)
    except NothingToEdit as error:
        typed = settings.invocation
        if (
            yes
            or not sys.stdin.isatty()
            or not typed
            or not (opened := list(filter(may_agents_edit, error.scripts)))
        ):
            raise
        overrides = [*typed.overrides, opened_for_agents(settings, opened)]
        return launch(compose(typed.model_copy(update={"overrides": overrides})), run_name)
    if not (terminal.session and terminal.tree):
        raise typer.Exit(INTERRUPTED)
    terminal.say("\n" + closing(terminal.session, terminal.tree))
    raise typer.Exit(INTERRUPTED if interrupted else exit_code(terminal.tree))


def resume_study(typed: Invocation, run_name: str | None = None, yes: bool = False) -> None:
    session = find_session(typed.cwd, run_name)
    check_is_ours(tree := session.load())
    launch(stored_settings(tree, typed), yes=yes, resume=session)


def exit_code(tree: Tree) -> int:
    reason = tree.stopped and tree.stopped.reason
    if reason == "interrupted":
        return INTERRUPTED
    nothing_scored = all(node.dev is None for node in tree.walk()) and reason not in (
        "target",
        "needs_review",
    )
    return int(reason == "error" or nothing_scored)


class Terminal:
    def __init__(self, settings: Settings, dashboard: bool = False, prefix: str = "") -> None:
        self._settings, self._dashboard, self._prefix = settings, dashboard, prefix
        self._silent = False
        self.session: Session | None = None
        self.tree: Tree | None = None

    def say(self, text: str) -> None:
        try:
            print("\n".join(self._prefix + line for line in text.split("\n")), flush=True)
        except OSError:  # the terminal or the pipe has gone, and the study goes on
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def run(self, run_name: str | None = None, resume: Session | None = None) -> bool:
        """Whether it was interrupted."""
        self.session = resume
        try:
            asyncio.run(self._until_a_signal(run_name, resume))
        except (asyncio.CancelledError, KeyboardInterrupt):
            return True
        finally:
            if self.tree and self.session and self.session.journal.exists():
                with suppress(OSError):  # on a full disk, the study's own message matters more
                    write_report(self.session)
        return False

    async def _until_a_signal(self, run_name: str | None, resume: Session | None) -> None:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                with suppress(RuntimeError):  # only the main thread has signals
                    loop.add_signal_handler(number, task.cancel)
        await running.run(self._settings, run_name, resume, self._hear, self._watch)

    def _hear(self, tree: Tree, event: ev.Event) -> None:
        self.tree, self.session = tree, self.session or Session(Path(tree.repo, SESSIONS, tree.run))
        if not self._silent and (line := describe(tree, event)):
            self.say(line)

    async def _watch(self, study: Study, work: Awaitable[None]) -> None:
        with ExitStack() as stack:
            page = ""
            if (port := study.config.ui.web_port) is not None:
                from arbor.views.web.server import serve

                try:
                    page = stack.enter_context(serve(study.session, port))
                    self.say(f"Live page: {page}")
                except ArborError as error:
                    study.ledger.note(f"There is no live page: {error}")
            await (self._beside_dashboard(study, work, page) if self._dashboard else work)

    async def _beside_dashboard(self, study: Study, work: Awaitable[None], page: str) -> None:
        from arbor.views.terminal.dashboard import Dashboard

        app = Dashboard(
            study.session, ask=companion(study.session, study), attached=True, page=page
        )
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: app.exit())
        self._silent = True
        try:
            await app.run_async()
        finally:
            self._silent = False
            if (
                not study.tree.stopped and not app.return_code
            ):  # the user quit; a broken view stops nothing
                task.cancel()
            await task


def run_sweep(invocation: Invocation, run_name: str | None) -> None:
    """One study for each combination of settings, and a comparison of them."""
    name = run_name or f"sweep-{datetime.now():%Y%m%d-%H%M%S}"
    jobs = sweep(invocation, partial(_sweep_job, name, time.time()))
    ignore_contents(sweeps := invocation.cwd / ".arbor" / "sweeps")
    (sweeps / name).mkdir(exist_ok=True)
    print("\n" + compare(jobs, sweeps / name))
    raise typer.Exit(int(any(not session or exit_code(session.load()) for _, session in jobs)))


def _sweep_job(
    sweep_name: str, began: float, settings: Settings, varying: list[str]
) -> tuple[list[str], Session | None]:
    """An independent study: it learns nothing from the others. A job that the cluster has queued again resumes it."""
    config = settings.config
    config = config.model_copy(
        update={"coordinator": config.coordinator.model_copy(update={"lessons": False})}
    )
    label = " ".join(varying)
    words = "-".join(
        re.findall(r"[A-Za-z0-9]+", " ".join(override.partition("=")[2] for override in varying))
    )
    name = "-".join(
        filter(None, [sweep_name, words[:30], hashlib.sha256(label.encode()).hexdigest()[:4]])
    )
    settings = replace(settings, config=config)
    found = [session for session in list_sessions(settings.repo) if session.name == name]
    earlier = next((session for session in found if session.load().started.at > began), None)
    if earlier and earlier.load().has_ended:
        return varying, earlier
    terminal = Terminal(
        from_the_top(settings) if earlier else settings, prefix=plain(f"{label} | ")
    )
    try:
        if terminal.run(name, earlier):
            raise KeyboardInterrupt
    except ArborError as error:
        terminal.say(plain(f"arbor: {error}"))
        return varying, None
    return varying, terminal.session
