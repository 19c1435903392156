"""`open_study` and `reopen_study`, and the study that they return."""

import warnings
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from arbor.agents.roles import Idea
from arbor.api.background import BackgroundLoop
from arbor.api.records import OUTCOMES, Result, describe_experiment, describe_result
from arbor.api.work import Work, finish_node
from arbor.config import Config, Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.config.loading.project_files import project_file
from arbor.errors import LabError, NeedsPerson, OverBudget, StudyEnded, UsageError
from arbor.handover.next_study import go_on_from
from arbor.study import plans
from arbor.study.lifecycle import opening
from arbor.study.lifecycle.resuming import stored_settings
from arbor.study.study import Study as Engine
from arbor.text import one_line
from arbor.tree import EDITING, ROOT, AgentView, StopReason, find_session
from arbor.tree.session import BUNDLED_WORK
from arbor.views.data.stored_summary import store_summary
from arbor.views.report.report import write_report

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")

_MAX_ERROR_CHARS = 500
_NODE_COLUMNS = [
    "parent",
    "hypothesis",
    "status",
    "dev",
    "test",
    "reason",
    "insight",
    "branch",
    "commit",
    "experiment",
    "carried",
]


def open_study(
    *overrides: str,
    cwd: str | Path = ".",
    name: str | None = None,
    config: Config | None = None,
    from_study: str | None = None,
) -> "Study":
    """Start a study, and measure its baseline.

    `overrides` are those of `arbor run`. A `config` replaces every settings file.
    `from_study` names a study to go on from, as `arbor run --from` does.
    """
    invocation = Invocation(cwd=_existing_folder(cwd), overrides=list(overrides))
    if config and overrides:
        raise UsageError("Give either a config or key=value overrides, not both.")
    settings = _settings_from_config(config, invocation) if config else None
    origin = None
    if from_study is not None:
        earlier = find_session(invocation.cwd, from_study)
        settings, origin = go_on_from(earlier, invocation, settings)
    settings = settings or compose(invocation)
    _warn_of_notices(settings)
    return Study(opening.start(settings, "program", name, origin=origin))


def reopen_study(*overrides: str, cwd: str | Path = ".", name: str | None = None) -> "Study":
    """Go on with a stored study, by default the latest. `overrides` may raise its budget."""
    invocation = Invocation(cwd=_existing_folder(cwd), overrides=list(overrides))
    session = find_session(invocation.cwd, name)
    settings = stored_settings(session.load(), invocation)
    _warn_of_notices(settings)
    return Study(opening.reopen(session, settings, "program"))


def _existing_folder(cwd: str | Path) -> Path:
    folder = Path(cwd).expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Pass the repository as cwd.")
    return folder


def _warn_of_notices(settings: Settings) -> None:
    for notice in settings.notices_for("program"):
        warnings.warn(notice, stacklevel=3)  # at the user's line that opens the study


def _settings_from_config(config: Config, invocation: Invocation) -> Settings:
    if config.task.example:
        return Settings(config, invocation.cwd / BUNDLED_WORK / config.task.example)
    # The project file isn't used, but it may still name held-out commands.
    unused_file = project_file(invocation)
    private_files = [unused_file.name] if unused_file else []
    return Settings(config, invocation.cwd, private_files=private_files)


class Study:
    """An open study. It holds the study's lock until `close`, or the end of its `with` block."""

    def __init__(self, opening: AbstractAsyncContextManager[Engine]) -> None:
        self._loop = BackgroundLoop()
        self._exit_stack = AsyncExitStack()
        self._is_open = True
        try:
            self._engine = self._loop.run(self._exit_stack.enter_async_context(opening))
        except BaseException:
            self._loop.close()
            raise
        self.name = self._engine.tree.run
        self.config = self._engine.config
        self.trunk = self._engine.tree.started.trunk  # the branch
        self.report = self._engine.session.path / "REPORT.md"  # written by `close`

    @property
    def view(self) -> AgentView:
        """Return the nodes by id, without anything held out: what a model may be shown."""
        return AgentView(self._engine.tree)

    @property
    def stop_reason(self) -> StopReason | None:
        """Return why no further experiment may begin, or None while one may."""
        stopped = self._engine.tree.stopped
        if stopped:
            return stopped.reason
        limit = self._call(self._engine.limit)
        if not limit:
            return None
        reason, _ = limit
        return reason

    def propose(
        self,
        hypothesis: str,
        parent: str = ROOT,
        *,
        build_on_parent: bool = False,
        start_from: str | None = None,
        combine: Sequence[str] = (),
    ) -> str:
        """Add a node, and return its id.

        With `build_on_parent`, it starts from the parent's code merged with trunk. With
        `start_from`, a node or "baseline", it starts from that code as it is. `combine` names
        nodes whose edits it starts with.
        """
        idea = Idea(
            parent,
            hypothesis,
            build_on_parent=build_on_parent,
            start_from=start_from,
            combine=list(combine),
        )
        node = self._call(lambda: self._engine.propose(idea))
        return node.id

    @contextmanager
    def work(self, node: str) -> Iterator[Work]:
        """Give the block the node's worktree, and then score and gate its edits.

        An exception in the block rolls them back.
        """
        engine = self._engine
        tree_node = engine.tree.node(node)
        work = Work(self._run_step, engine, tree_node)
        try:
            yield work
            self._run_step(finish_node(engine, tree_node, work.report))
        except StudyEnded:
            # The user's abort is no failure of the caller's: `stop_reason` tells of it.
            self._run_step(engine.close("aborted"))
        except (LabError, NeedsPerson, OverBudget):
            # These are no verdict on the node: it waits, and `finish` takes it up.
            raise
        except BaseException as error:
            reason = f"rolled back after {one_line(repr(error), _MAX_ERROR_CHARS)}"
            with suppress(StudyEnded):
                self._run_step(engine.give_up(tree_node, reason))
            raise
        finally:
            work._keep_result()

    def finish(self, node: str, report: str = "") -> Result:
        """Score and gate a node that an earlier process left running, and return its result.

        A node that has already ended is left as it is.
        """
        engine = self._engine
        tree_node = engine.tree.node(node)
        if tree_node.status in ("pending", "pruned"):
            raise UsageError(f"Node {node} is {tree_node.status}, so there is nothing to finish.")
        experiment = describe_experiment(tree_node, engine.tree, engine.config, engine.session.repo)
        self._run_step(finish_node(engine, tree_node, report))
        return describe_result(tree_node, experiment, engine.session)

    def note_insight(self, node: str, text: str) -> None:
        """Replace what was learned at a node. Later briefs carry their ancestors' insights."""
        insights = {node: plans.check_text(text, "node's insight")}
        self._call(lambda: self._engine.reflect(node, insights))

    def prune(self, node: str, lesson: str) -> None:
        """Close a node and the pending ones below it. What merged stays merged."""
        self._call(lambda: self._engine.prune(node, lesson))

    def nodes(self) -> "pandas.DataFrame":
        """Return a row for each node, by id, with its held-out score."""
        import pandas

        ids = []
        rows = []
        for node in self._engine.tree.walk():
            ids.append(node.id)
            values = [getattr(node, column) for column in _NODE_COLUMNS]
            outcome = "carried" if node.carried else OUTCOMES.get(node.status)
            rows.append([outcome, *values])
        index = pandas.Index(ids, name="id")
        frame = pandas.DataFrame(rows, index=index, columns=["outcome", *_NODE_COLUMNS])
        return frame.astype({"dev": float, "test": float})

    def close(self, *, end: bool = True) -> None:
        """End the study, and write its report.

        With `end=False`, the final split is left for a later end.
        """
        if not self._is_open:
            return
        if end:
            self._close_after(self._end())
        else:
            self._close_after(self._engine.close("interrupted"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._is_open and isinstance(error, LabError):
            self._close_after(self._engine.stop_for(error))
        else:
            self.close(end=error is None)

    async def _end(self) -> None:
        """Finish the nodes that were handed in and that an error held up, and end the study."""
        engine = self._engine
        held_up = [node for node in engine.tree.running.values() if node.phase not in EDITING]
        try:
            for node in held_up:
                with suppress(StudyEnded):
                    await finish_node(engine, node, report="")
        except BaseException as error:
            await engine.stop_for(error)
            raise
        reason, detail = engine.limit() or ("exhausted", "")
        await engine.close(reason, detail)

    def _close_after(self, last_step: Coroutine[Any, Any, None]) -> None:
        """Run a last step. Even if it fails, release the lock and write the report."""
        try:
            self._run_step(last_step)
        finally:
            self._is_open = False
            self._loop.run(self._exit_stack.aclose())
            self._loop.close()
            write_report(self._engine.session)
            store_summary(self._engine.session)

    def _run_step(self, step: Coroutine[Any, Any, T]) -> T:
        """Obey the user's commands, and then run a step.

        Both happen in the study's own thread, which alone writes the journal.
        """
        if not self._is_open:
            step.close()  # or Python would warn that it was never awaited
            raise UsageError(
                f"Study {self.name} is closed. Go on with arbor.reopen_study(name={self.name!r})."
            )
        self._loop.run(_as_coroutine(self._engine.steering.listen))
        return self._loop.run(step)

    def _call(self, function: Callable[[], T]) -> T:
        """Run a synchronous function as a step."""
        return self._run_step(_as_coroutine(function))


async def _as_coroutine(function: Callable[[], T]) -> T:
    return function()
