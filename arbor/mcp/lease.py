"""Finds the study that a coding agent drives, and holds it from one verb to the next."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from arbor.config import Invocation
from arbor.config.loading.compose import compose
from arbor.errors import NeedsPerson, StudyEnded, UsageError, explained
from arbor.mcp.host import check_variables
from arbor.study.lifecycle import opening
from arbor.study.lifecycle.resuming import settings_for_agent
from arbor.study.study import Study
from arbor.tree import SESSIONS, Session, StopReason, Tree, find_session, list_sessions
from arbor.views.report.report import write_report


def enclosing_study(folder: Path) -> Session | None:
    """The study whose worktree the folder is in."""
    return next((Session(above) for above in folder.parents if above.match(f"{SESSIONS}/*")), None)


class Lease:
    def __init__(self, cwd: Path, run_name: str | None = None) -> None:
        self._cwd, self._run_name = cwd, run_name
        self._session: Session | None = None
        self._study: Study | None = None
        self._held = AsyncExitStack()
        self._changing = asyncio.Lock()
        self._calls = 0  # that are at work on the study

    @property
    def session(self) -> Session:
        if not self._session and not list_sessions(self._cwd):
            raise UsageError(f"There is no study in {self._cwd}. Use `start` first.")
        return self._session or find_session(self._cwd, self._run_name)

    @property
    def tree(self) -> Tree:
        """Needs no lock, so it also serves for a study that has ended, or that another process holds."""
        return self._study.tree if self._study else self.session.load()

    async def start(self, overrides: list[str], goal: str | None, run_name: str | None) -> None:
        self.expect_quiet()
        async with self._changing:
            settings = compose(Invocation(cwd=self._cwd, overrides=overrides, goal=goal))
            check_variables(settings.config)
            await self._take(opening.start(settings, "agent", run_name or self._run_name))

    async def open(self, overrides: list[str], run_name: str | None) -> None:
        self.expect_quiet()
        async with self._changing:
            await self._reopen(
                find_session(self._cwd, run_name) if run_name else self.session, overrides
            )

    @asynccontextmanager
    async def study(self) -> AsyncIterator[Study]:
        """The study, once the user's commands are obeyed. An abort or a failure in the block closes it."""
        async with self._changing:
            if not self._study and not self.tree.has_ended:
                await self._reopen(self.session, [])
        if not (study := self._study):
            reason = (stopped := self.tree.stopped) and stopped.reason
            raise StudyEnded(
                f"Study {self.session.name} has ended ({reason}). `open` takes it up again."
            )
        self._calls += 1
        try:
            study.steering.listen()
            if study.steering.aborted:
                raise StudyEnded(f"Study {self.session.name} has ended (aborted).")
            yield study
        except (UsageError, NeedsPerson):
            raise
        except Exception as error:  # noqa: BLE001 - the user reads the cause in the journal
            await self.end(study, "error", str(failure := explained(error)))
            raise failure from None
        finally:
            self._calls -= 1
            if study.steering.aborted:
                await self.end(study, "aborted")

    async def listen(self) -> None:
        """Obeys what the user has sent, unless the study has ended or another process holds it."""
        if any(self.session.inbox.glob("*.json")):
            with suppress(UsageError):
                async with self.study():
                    pass

    def expect_quiet(self, own_calls: int = 0) -> None:
        if self._calls > own_calls:
            raise UsageError("Another call is still at work. `wait` for it first.")

    async def end(self, study: Study, reason: StopReason, detail: str = "") -> None:
        async with self._changing:
            if study is self._study:  # else a call beside this one has ended it
                try:
                    await study.close(reason, detail)
                finally:
                    await self.release()
                write_report(study.session)

    async def release(self) -> None:
        self._study = None
        await self._held.aclose()

    async def _reopen(self, session: Session, overrides: list[str]) -> None:
        check_variables((settings := settings_for_agent(session.load(), overrides)).config)
        await self._take(opening.reopen(session, settings, "agent"))

    async def _take(self, opened: AbstractAsyncContextManager[Study]) -> None:
        await self.release()
        self._study = await self._held.enter_async_context(opened)
        self._session = self._study.session
