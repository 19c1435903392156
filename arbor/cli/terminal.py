"""Runs one study in a terminal: its signals, its lines or dashboard, and its report."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from pathlib import Path

from arbor.cli import once
from arbor.config import Settings
from arbor.errors import ArborError
from arbor.study.companion import companion
from arbor.study.lifecycle import running
from arbor.study.study import Study
from arbor.text import plain
from arbor.tree import SESSIONS, Session, Tree, events as ev
from arbor.tree.memory import Origin
from arbor.views.data import describe
from arbor.views.data.stored_summary import store_summary
from arbor.views.report.report import write_report


class Terminal:
    """A study's place in a terminal. It has a `session` and a `tree` from the first event on."""

    def __init__(
        self,
        settings: Settings,
        dashboard: bool = False,
        prefix: str = "",
        origin: Origin | None = None,
    ) -> None:
        self._origin = origin
        self._settings = settings
        self._has_dashboard = dashboard
        self._prefix = prefix
        self._is_opening = True
        self._dashboard_is_open = False
        self.session: Session | None = None
        self.tree: Tree | None = None

    def say(self, text: str) -> None:
        """Print the text, with the prefix before each line."""
        self._print(self._with_prefix(text))

    def _with_prefix(self, text: str) -> str:
        return "\n".join(self._prefix + line for line in text.split("\n"))

    def _print(self, text: str) -> None:
        try:
            print(text, flush=True)
        except OSError:
            # The terminal or the pipe has gone, and the study goes on.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def run(self, run_name: str | None = None, resume: Session | None = None) -> bool:
        """Run the study and write its report. Return whether it was interrupted."""
        self.session = resume
        try:
            asyncio.run(self._run_until_signal(run_name, resume))
        except (asyncio.CancelledError, KeyboardInterrupt):
            return True
        finally:
            self._write_report()
        return False

    def _write_report(self) -> None:
        if self.tree and self.session and self.session.journal.exists():
            try:
                write_report(self.session)
                store_summary(self.session)
            except OSError as error:
                # It isn't raised, since on a full disk the study's own message matters more.
                self.say(plain(f"The report was not written ({error}). `arbor report` writes it."))

    async def _run_until_signal(self, run_name: str | None, resume: Session | None) -> None:
        _cancel_on_signals()
        await running.run(
            self._settings, run_name, resume, self._on_event, self._show_work, self._origin
        )

    def _on_event(self, tree: Tree, event: ev.Event) -> None:
        self.tree = tree
        if not self.session:
            self.session = Session(Path(tree.repo, SESSIONS, tree.run))
        if self._dashboard_is_open:
            return
        description = describe(tree, event)
        if not description:
            return
        text = self._with_prefix(description)
        # A study opens with its terms and warnings. Later, a line that comes again is news.
        if self._is_opening:
            text = once.unsaid(text)
        if text:
            self._print(text)

    async def _show_work(self, study: Study, work: Awaitable[None]) -> None:
        """Await the study's work, with the live page and the dashboard if they are wanted."""
        self._is_opening = False
        with ExitStack() as stack:
            page_url = self._serve_live_page(study, stack)
            if self._has_dashboard:
                await self._run_with_dashboard(study, work, page_url)
            else:
                await work

    def _serve_live_page(self, study: Study, stack: ExitStack) -> str:
        """Serve the page until the stack closes. Return its URL, or "" if there is none."""
        port = study.config.ui.web_port
        if port is None:
            return ""

        from arbor.views.web.server import serve

        try:
            url = stack.enter_context(serve(study.session, port))
        except ArborError as error:
            study.ledger.note(f"There is no live page: {error}")
            return ""
        self.say(f"Live page: {url}")
        return url

    async def _run_with_dashboard(self, study: Study, work: Awaitable[None], page_url: str) -> None:
        from arbor.views.terminal.dashboard import Dashboard

        ask = companion(study.session, study)
        dashboard = Dashboard(study.session, ask=ask, attached=True, page=page_url)
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: dashboard.exit())
        self._dashboard_is_open = True
        try:
            await dashboard.run_async()
        finally:
            self._dashboard_is_open = False
            # A dashboard that broke has a return code, and stops nothing.
            user_quit = not study.tree.stopped and not dashboard.return_code
            if user_quit:
                task.cancel()
            await task


def _cancel_on_signals() -> None:
    """Have Ctrl-C, a kill or a closed terminal cancel the current task."""
    task = asyncio.current_task()
    assert task
    signals = [signal.SIGINT, signal.SIGTERM]
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    if not is_under_nohup:
        signals.append(signal.SIGHUP)

    loop = asyncio.get_running_loop()
    for number in signals:
        with suppress(RuntimeError):  # only the main thread has signals
            loop.add_signal_handler(number, task.cancel)
