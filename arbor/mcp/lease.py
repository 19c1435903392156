"""Finds the study that a coding agent drives, and holds it from one verb to the next."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from arbor.config import Invocation
from arbor.config.loading.compose import compose
from arbor.errors import NeedsPerson, OverBudget, StudyEnded, UsageError, explained
from arbor.mcp.host import check_variables
from arbor.study.lifecycle import opening
from arbor.study.lifecycle.resuming import settings_for_agent
from arbor.study.study import Study
from arbor.tree import SESSIONS, Session, StopReason, Tree, find_session, list_sessions
from arbor.views.data.stored_summary import store_summary
from arbor.views.report.report import write_report


def enclosing_study(folder: Path) -> Session | None:
    """Return the study whose worktree the folder is in, or None."""
    for parent in folder.parents:
        if parent.match(f"{SESSIONS}/*"):
            return Session(parent)
    return None


class Lease:
    """A hold on one study at a time. It takes the study's lock when a verb first needs it."""

    def __init__(self, cwd: Path, run_name: str | None = None) -> None:
        self._cwd = cwd
        self._run_name = run_name
        self._session: Session | None = None  # of the study that was opened last
        self._study: Study | None = None
        self._exit_stack = AsyncExitStack()
        self._opening_or_closing = asyncio.Lock()
        self._active_calls = 0

    @property
    def session(self) -> Session:
        if self._session:
            return self._session
        if not list_sessions(self._cwd):
            raise UsageError(f"There is no study in {self._cwd}. Use `start` first.")
        return find_session(self._cwd, self._run_name)

    @property
    def tree(self) -> Tree:
        """Return the study's tree, even if the study has ended or another process holds it."""
        if self._study:
            return self._study.tree
        return self.session.load()

    async def start(self, overrides: list[str], goal: str | None, run_name: str | None) -> None:
        """Start a new study, and hold it."""
        self.check_idle()
        async with self._opening_or_closing:
            settings = compose(Invocation(cwd=self._cwd, overrides=overrides, goal=goal))
            check_variables(settings.config)
            await self._hold(opening.start(settings, "agent", run_name or self._run_name))

    async def open(self, overrides: list[str], run_name: str | None) -> None:
        """Reopen a stored study, and hold it."""
        self.check_idle()
        async with self._opening_or_closing:
            session = find_session(self._cwd, run_name) if run_name else self.session
            await self._reopen(session, overrides)

    @asynccontextmanager
    async def study(self) -> AsyncIterator[Study]:
        """Obey the user's commands, and give the block the study.

        An abort, or a failure in the block, closes the study.
        """
        study = await self._ensure_open()
        self._active_calls += 1
        try:
            study.steering.listen()
            if study.steering.aborted:
                raise StudyEnded(f"Study {self.session.name} has ended (aborted).")
            yield study
        except (UsageError, NeedsPerson):
            raise
        except Exception as error:  # noqa: BLE001 - the user reads the cause in the journal
            failure = explained(error)
            reason: StopReason = "cost" if isinstance(error, OverBudget) else "error"
            await self.end(study, reason, str(failure))
            raise failure from None
        finally:
            self._active_calls -= 1
            if study.steering.aborted:
                await self.end(study, "aborted")

    async def obey_commands(self) -> None:
        """Obey what the user has sent, unless the study has ended or another process holds it."""
        if not any(self.session.inbox.glob("*.json")):
            return
        with suppress(UsageError):
            async with self.study():
                pass

    def check_idle(self, allowed_calls: int = 0) -> None:
        """Raise `UsageError` if more calls than these are at work on the study."""
        if self._active_calls > allowed_calls:
            raise UsageError("Another call is still at work. `wait` for it first.")

    async def end(self, study: Study, reason: StopReason, detail: str = "") -> None:
        """Close the study, release it, and write its report."""
        async with self._opening_or_closing:
            if study is not self._study:
                return  # a call beside this one has ended it
            try:
                await study.close(reason, detail)
            finally:
                await self.release()
            write_report(study.session)
            store_summary(study.session)

    async def release(self) -> None:
        """Give up the study's lock, without ending the study."""
        self._study = None
        await self._exit_stack.aclose()

    async def _ensure_open(self) -> Study:
        async with self._opening_or_closing:
            if not self._study and not self.tree.has_ended:
                await self._reopen(self.session, overrides=[])
        if self._study:
            return self._study
        stopped = self.tree.stopped
        reason = stopped.reason if stopped else None
        raise StudyEnded(
            f"Study {self.session.name} has ended ({reason}). `open` takes it up again."
        )

    async def _reopen(self, session: Session, overrides: list[str]) -> None:
        settings = settings_for_agent(session.load(), overrides)
        check_variables(settings.config)
        await self._hold(opening.reopen(session, settings, "agent"))

    async def _hold(self, opener: AbstractAsyncContextManager[Study]) -> None:
        await self.release()
        self._study = await self._exit_stack.enter_async_context(opener)
        self._session = self._study.session
