"""Finds the study that a coding agent drives, and holds it from one verb to the next."""

import asyncio
import re
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from pathlib import Path

from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.errors import ArborError, UsageError
from arbor.study.lifecycle import opening
from arbor.study.lifecycle.resuming import stored_settings
from arbor.study.steering import Steering
from arbor.study.study import Study
from arbor.tree import events as ev
from arbor.tree.records import StopReason
from arbor.tree.session import SESSIONS, Session, find_session, list_sessions
from arbor.tree.tree import Tree
from arbor.views.report.report import write_report

# After one of these, a message about a baseline or a setting goes on to quote a held-out log, command or path.
_HELD_OUT = re.compile(
    r"\bon (test|final)\b|task\.eval\.(test|final)\b|task\.(hidden|labels|answers) has changed|^The evaluator"
)


def has_ended(tree: Tree) -> bool:
    return bool(tree.stopped and tree.stopped.reason not in ("interrupted", "error", "needs_review"))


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
        async with self._changing:
            try:
                settings = compose(Invocation(cwd=self._cwd, overrides=overrides, goal=goal))
                await self._take(opening.start(settings, run_name or self._run_name))
            except ArborError as error:
                raise _public(error) from None

    async def open(self, overrides: list[str], run_name: str | None) -> None:
        async with self._changing:
            await self._reopen(find_session(self._cwd, run_name) if run_name else self.session, overrides)

    async def study(self) -> Study:
        """The study, once the commands that the user has sent to it are obeyed."""
        async with self._changing:
            if not self._study and not has_ended(self.tree):
                await self._reopen(self.session, [])
            if self._study:
                (steering := Steering(self._study)).listen()
                if not steering.aborted:
                    return self._study
                await self.end("aborted")
            stopped = self.tree.stopped
            assert stopped
            raise UsageError(f"Study {self.session.name} has ended ({stopped.reason}). `open` takes it up again.")

    async def listen(self) -> None:
        """Obeys what the user has sent, unless the study has ended or another process holds it."""
        if any(self.session.inbox.glob("*.json")):
            with suppress(UsageError):
                await self.study()

    async def end(self, reason: StopReason) -> None:
        assert self._study
        await opening.conclude(self._study, reason)
        write_report(self._study.session)
        await self.release()

    async def release(self) -> None:
        self._study = None
        await self._held.aclose()

    async def _reopen(self, session: Session, overrides: list[str]) -> None:
        before = session.load()
        try:
            settings = stored_settings(before, Invocation(cwd=self._cwd, overrides=overrides))
            study = await self._take(opening.reopen(session, settings))
        except ArborError as error:
            raise _public(error) from None
        # A resume lifts a pause and drops a question, but to the user this is the same run going on.
        if before.paused and not before.stopped:
            study.ledger.add(ev.Paused(paused=True))
        if before.question:
            study.ledger.add(before.question)

    async def _take(self, opening: AbstractAsyncContextManager[Study]) -> Study:
        await self.release()
        self._study = study = await self._held.enter_async_context(opening)
        self._session = study.session
        return study


def _public(error: ArborError) -> ArborError:
    if not (found := _HELD_OUT.search(message := str(error))):
        return error
    return UsageError(
        f"{message[: found.end()]} [the rest may concern held-out data]. Ask the user to look: "
        "`arbor check` shows an evaluation's failure, and `arbor run --resume` what has changed since a study began."
    )
