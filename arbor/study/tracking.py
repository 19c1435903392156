"""Keeps the experiment tracker up to date, in the background, while a study runs."""

import asyncio
import importlib.util
import signal
import sys
from contextlib import suppress

from arbor.config import Config
from arbor.curves import plots_of_run
from arbor.errors import StudyEnded, UsageError
from arbor.lab.compute.logs import tail
from arbor.lab.compute.processes import STUDY_MARK, run_logged
from arbor.lab.sandbox.environment import trusted_environment
from arbor.text import one_line
from arbor.tree import Ledger, Tree, events as ev

SENDER = [sys.executable, "-P", "-m", "arbor.views.trackers.sending"]
PATIENCE = 60  # seconds in which the tracker must take a run
_SECONDS_BETWEEN_SENDINGS = 20  # each starts a client, which takes seconds of CPU
_LOG = "tracker.log"
_NEWS = (
    ev.Baselined,
    ev.Closed,
    ev.Merged,
    ev.Carried,
    ev.Tried,
    ev.PileMerged,
    ev.TakenBack,
    ev.Reflected,
)
# The user's own variables beat these.
_CLIENT_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    # A request to add a run that is sent again may add it twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
# These belong to a program that has started Arbor, and would put every node into its run.
_OF_ANOTHER_RUN = ("WANDB_SERVICE", "WANDB_SWEEP_ID", "WANDB_RUN_ID", "WANDB_RESUME")
_KINDS = {"MLflow": "mlflow", "W&B": "wandb"}


class Tracking:
    """Listens to a study's events. Whatever the tracker does, the study goes on."""

    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._config = config
        self._ledger = ledger
        self._task: asyncio.Task[None] | None = None
        self._is_behind = False
        self._has_failed = False  # at the latest try
        self._has_said_so = False
        self._is_ending = asyncio.Event()
        if config.tracker == "none":
            ledger.listeners.append(self._mention_trackers)
            return
        if not importlib.util.find_spec(config.tracker):
            raise UsageError(
                f"tracker={config.tracker} needs that tracker's client. In Arbor's checkout, run: "
                f"pip install '.[{config.tracker}]'. Or set tracker=none."
            )
        ledger.listeners.append(self._on_event)
        if ledger.tree.root.dev is not None:  # it is resumed, and may have to catch up
            self._catch_up()

    def _mention_trackers(self, tree: Tree, event: ev.Event) -> None:
        """Say where the logs go, if the baseline has logged by itself and no tracker is set."""
        if not isinstance(event, ev.Baselined):
            return
        plots = plots_of_run(self._ledger.session.run_files, tree.root.last_dev_run, "user")
        titles = [values.source.partition("/")[0] for values in plots.own_values]
        for title in dict.fromkeys(titles):
            text = (
                f"The evaluation logs to {title}. Arbor keeps that with each node, and sends it "
                f"nowhere. To see the dev runs in {title}, add tracker={_KINDS[title]}."
            )
            # The other listeners have yet to hear of this event.
            asyncio.get_running_loop().call_soon(self._note, text)

    def _on_event(self, tree: Tree, event: ev.Event) -> None:
        if isinstance(event, _NEWS):
            self._catch_up()

    def _catch_up(self) -> None:
        self._is_behind = True
        # A client at work would slow the runs whose time is the score.
        must_wait = self._config.task.eval.exclusive and not self._is_ending.is_set()
        if not must_wait and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._send_while_behind())

    async def _send_while_behind(self) -> None:
        while self._is_behind:
            self._is_behind = False
            problem = await self._send()
            self._has_failed = bool(problem)
            if problem:
                self._say_once(problem)
                if self._is_ending.is_set():
                    return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_ending.wait(), _SECONDS_BETWEEN_SENDINGS)

    async def _send(self) -> str:
        """Send what the tracker lacks. Return what went wrong, or an empty text."""
        config = self._config
        session = self._ledger.session
        env = _CLIENT_DEFAULTS | trusted_environment(config)
        env = {name: value for name, value in env.items() if name not in _OF_ANOTHER_RUN}
        log = session.path / _LOG
        try:
            log.unlink(missing_ok=True)
            exit_code = await run_logged(
                [*SENDER, str(session.path), config.tracker, str(PATIENCE)],
                cwd=session.repo / config.task.folder,
                env=env | {STUDY_MARK: self._ledger.tree.started.id},
                log=log,
                redact=self._ledger.redact,
            )
        except OSError as error:
            return str(error)
        if exit_code == -signal.SIGALRM:
            return f"it took no run in {PATIENCE} seconds"
        if not exit_code:
            return ""
        _, said, cause = tail(log).rpartition("arbor: ")
        if not said:
            return f"its client ended with code {exit_code}"
        return one_line(cause.partition("\n")[0], 300).rstrip(".")

    def _say_once(self, problem: str) -> None:
        if self._has_said_so:
            return
        self._has_said_so = True
        self._note(
            f"tracker={self._config.tracker} could not be written to: {problem}. The study does "
            "not depend on it. Arbor tries again after each experiment, at the end, and on "
            "`arbor run --resume`."
        )

    def _note(self, text: str) -> None:
        with suppress(StudyEnded, OSError):
            self._ledger.note(text)

    async def finish(self, is_in_a_hurry: bool) -> None:
        """Send what is left. In a hurry, leave that to a resume."""
        self._is_ending.set()
        if (self._is_behind or self._has_failed) and not is_in_a_hurry:
            self._catch_up()
        if not self._task:
            return
        if is_in_a_hurry:
            self._task.cancel()
        await asyncio.wait([self._task])
