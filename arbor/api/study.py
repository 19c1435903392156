"""`open_study` and `reopen_study`, and the study that they return."""

import warnings
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from arbor.agents.roles import Idea
from arbor.api.background import Background
from arbor.api.records import OUTCOMES, Result, experiment_of, result_of
from arbor.api.work import Work, settle
from arbor.config import Config, Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.config.loading.precedence import project_file
from arbor.errors import LabError, NeedsPerson, StudyEnded, UsageError
from arbor.study import plans
from arbor.study.lifecycle import opening
from arbor.study.lifecycle.resuming import stored_settings
from arbor.study.study import Study as Engine
from arbor.text import one_line
from arbor.tree import EDITING, ROOT, AgentView, StopReason, find_session
from arbor.tree.session import BUNDLED_WORK
from arbor.views.report.report import write_report

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")
_COLUMNS = [
    "parent", "hypothesis", "status", "dev", "test", "reason", "insight", "branch", "commit", "experiment", "carried"
]  # fmt: skip


def open_study(
    *overrides: str, cwd: str | Path = ".", name: str | None = None, config: Config | None = None
) -> "Study":
    """Starts a study and measures its baseline. `overrides` are `arbor run`'s; a `config` replaces every file."""
    typed = Invocation(cwd=_folder(cwd), overrides=list(overrides))
    if config and overrides:
        raise UsageError("Give either a config or key=value overrides, not both.")
    return Study(
        opening.start(
            _announced(_as_given(config, typed) if config else compose(typed)), "program", name
        )
    )


def reopen_study(*overrides: str, cwd: str | Path = ".", name: str | None = None) -> "Study":
    """Goes on with a stored study, by default the latest. `overrides` may raise its budget."""
    typed = Invocation(cwd=_folder(cwd), overrides=list(overrides))
    session = find_session(typed.cwd, name)
    return Study(
        opening.reopen(session, _announced(stored_settings(session.load(), typed)), "program")
    )


def _folder(cwd: str | Path) -> Path:
    if not (folder := Path(cwd).expanduser().resolve()).is_dir():
        raise UsageError(f"{folder} is not a folder. Pass the repository as cwd.")
    return folder


def _announced(settings: Settings) -> Settings:
    for notice in settings.notices_for("program"):
        warnings.warn(notice, stacklevel=3)
    return settings


def _as_given(config: Config, typed: Invocation) -> Settings:
    if config.task.example:
        return Settings(config, typed.cwd / BUNDLED_WORK / config.task.example)
    unused = project_file(typed)  # it may still name held-out commands
    return Settings(config, typed.cwd, private_files=[unused.name] if unused else [])


class Study:
    """An open study. It holds the study's lock until `close`, or the end of its `with` block."""

    def __init__(self, opening: AbstractAsyncContextManager[Engine]) -> None:
        self._background, self._held, self._is_open = Background(), AsyncExitStack(), True
        try:
            self._engine = self._background.call(self._held.enter_async_context(opening))
        except BaseException:
            self._background.close()
            raise
        self.name = self._engine.tree.run
        self.config = self._engine.config
        self.trunk = self._engine.tree.started.trunk  # the branch
        self.report = self._engine.session.path / "REPORT.md"  # written by `close`

    @property
    def view(self) -> AgentView:
        """The nodes by id, without anything held out: what a model may be shown."""
        return AgentView(self._engine.tree)

    @property
    def stop_reason(self) -> StopReason | None:
        """Why no further experiment may begin; None while one may."""
        if stopped := self._engine.tree.stopped:
            return stopped.reason
        limit = self._change(self._engine.limit)
        return limit and limit[0]

    def propose(
        self,
        hypothesis: str,
        parent: str = ROOT,
        *,
        build_on_parent: bool = False,
        start_from: str | None = None,
        combine: Sequence[str] = (),
    ) -> str:
        """Adds a node, and returns its id. `build_on_parent`: start from the parent's code merged with trunk.

        `start_from`: a node or "baseline", whose code it starts from as it is. `combine`: nodes whose edits it gets.
        """
        idea = Idea(
            parent,
            hypothesis,
            build_on_parent=build_on_parent,
            start_from=start_from,
            combine=list(combine),
        )
        return self._change(lambda: self._engine.propose(idea)).id

    @contextmanager
    def work(self, node: str) -> Iterator[Work]:
        """The node's worktree. After the block its edits are scored and gated; an exception rolls them back."""
        work = Work(self._call, self._engine, self._engine.tree.node(node))
        try:
            yield work
            self._call(settle(self._engine, work._node, work.report))
        except (
            StudyEnded
        ):  # the user's abort is no failure of the caller's: `stop_reason` tells of it
            self._call(self._engine.close("aborted"))
        except (LabError, NeedsPerson):
            raise  # no verdict on the node: it waits, and `finish` takes it up
        except BaseException as error:
            with suppress(StudyEnded):
                self._call(
                    self._engine.give_up(
                        work._node, f"rolled back after {one_line(repr(error), 500)}"
                    )
                )
            raise
        finally:
            work._conclude()

    def finish(self, node: str, report: str = "") -> Result:
        """Scores and gates a node that an earlier process left running. For one that has ended, it only tells."""
        found = self._engine.tree.node(node)
        if found.status in ("pending", "pruned"):
            raise UsageError(f"Node {node} is {found.status}, so there is nothing to finish.")
        experiment = experiment_of(self._engine, found)
        self._call(settle(self._engine, found, report))
        return result_of(self._engine, found, experiment)

    def note_insight(self, node: str, text: str) -> None:
        """Replaces what is known to have been learned at a node. Later briefs carry their ancestors' insights."""
        insights = {node: plans.check_text(text, "node's insight")}
        self._change(lambda: self._engine.reflect(node, insights))

    def prune(self, node: str, lesson: str) -> None:
        """Closes a node and the pending ones below it. What merged stays merged."""
        self._change(lambda: self._engine.prune(node, lesson))

    def nodes(self) -> "pandas.DataFrame":
        """A row for each node, by id, with its held-out score."""
        import pandas

        nodes = list(self._engine.tree.walk())
        frame = pandas.DataFrame(
            [
                [OUTCOMES.get(node.status), *(getattr(node, name) for name in _COLUMNS)]
                for node in nodes
            ],
            index=pandas.Index([node.id for node in nodes], name="id"),
            columns=["outcome", *_COLUMNS],
        )
        return frame.astype({"dev": float, "test": float})

    def close(self, *, end: bool = True) -> None:
        """Ends the study and writes its report. With `end=False` the final split is left for a later end."""
        self._close(self._end() if end else self._engine.close("interrupted"))

    async def _end(self) -> None:
        """A node that was handed in, and that an error held up, is finished first."""
        engine = self._engine
        try:
            for node in [
                node for node in engine.tree.running.values() if node.phase not in EDITING
            ]:
                with suppress(StudyEnded):
                    await settle(engine, node, "")
        except BaseException as error:
            await engine.stop_for(error)
            raise
        await engine.close(*engine.limit() or ("exhausted", ""))

    def _close(self, closing: Coroutine[Any, Any, None]) -> None:
        if not self._is_open:
            return closing.close()
        try:
            self._call(closing)
        finally:
            self._is_open = False
            self._background.call(self._held.aclose())
            self._background.close()
            write_report(self._engine.session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, LabError):
            self._close(self._engine.stop_for(error))
        self.close(end=error is None)

    def _call(self, step: Coroutine[Any, Any, T]) -> T:
        """Obeys the user's commands, and runs a step in the study's own thread, which alone writes the journal."""
        if not self._is_open:
            step.close()
            raise UsageError(
                f"Study {self.name} is closed. Go on with arbor.reopen_study(name={self.name!r})."
            )
        self._background.call(_later(self._engine.steering.listen))
        return self._background.call(step)

    def _change(self, change: Callable[[], T]) -> T:
        return self._call(_later(change))


async def _later(call: Callable[[], T]) -> T:
    return call()
