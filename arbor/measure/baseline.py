"""Measures the user's own commit, before anything is spent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean

from arbor.config import Config
from arbor.errors import LabError, NoScore, UsageError
from arbor.gate.conditions import Gap, gaps
from arbor.gate.reach import reach
from arbor.gate.rule import Evidence
from arbor.gate.rules import make_rule
from arbor.lab.repo.preflight import check_guards
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.hints import hints, is_refused_score
from arbor.lab.sandbox.seal import Seal
from arbor.measure.first_runs import FirstRuns
from arbor.measure.installed_copy import check_runs_the_commit
from arbor.measure.measurer import Measurer, no_score
from arbor.text import one_line
from arbor.tree import Measurement
from arbor.views.data.terms import Row

_QUOTED_LINES = 8
_QUOTED_WIDTH = 160  # a line of per-example scores can fill the screen


class Baseline:
    """Each step raises `UsageError` with the cause if the baseline has no score."""

    def __init__(self, config: Config, project: Project, seal: Seal, measurer: Measurer) -> None:
        self._config = config
        self._task = config.task
        self._project = project
        self._seal = seal
        self._measurer = measurer
        self._store = measurer.runs
        self._node = measurer.runs.baseline
        self._rule = make_rule(config)

    async def measure_on_dev(self, say: Callable[[str], None]) -> Measurement:
        """Take the first runs, which settle the inputs. `say` hears of what was decided."""
        first_runs = FirstRuns(
            self._project,
            self._measurer,
            self._seal.boundaries.writable,
            self._config.seed,
            self._rule.fixed_seed,
        )
        with self._explaining_failure():
            run = await first_runs.settle_inputs(say)
        assert self._node.code
        search_path = self._seal.env["PATH"]
        await check_runs_the_commit(
            self._project, search_path, self._measurer, self._node.code, run
        )
        return run

    async def measure_for_gate(self) -> None:
        """Measure it on the gate's split as often as the rule wants."""
        with self._explaining_failure():
            while self._rule.needs_trunk_run(self._evidence()):
                run = await self._measurer.repeat(
                    self._node, self._task.gate_split, "trunk", self._rule.fixed_seed
                )
                if run.score is None:
                    raise no_score(run)
            assert self._node.code
            await self._measurer.measure_jitter(self._gate_runs(), self._node.code)

    def check_settings(self) -> None:
        """Refuse guards and time limits that the baseline itself doesn't meet."""
        check_guards(self._task, self._node.measurements)
        allowed = self._config.coordinator.experiment_time
        seconds = self._node.runs("dev")[0].seconds
        if allowed and seconds > allowed / 2:
            raise UsageError(
                f"The baseline took {seconds:.0f} s on dev, over half of an experiment's "
                f"{allowed:g} s. Raise coordinator.experiment_time."
            )

    def describe_gate(self) -> list[Row]:
        """Say what the gate will cost, and what it could prove."""
        seconds = fmean(run.seconds for run in self._node.runs(self._task.gate_split))
        evidence = self._evidence()
        cost = self._rule.cost(evidence, seconds)
        in_a_study = replace(self._store.circumstances, rule=self._config.gate.kind)
        outlook, *obstacles = reach(in_a_study, evidence).split("\n")
        return [("Gate", cost), ("Proof", outlook), *(("", obstacle) for obstacle in obstacles)]

    def missing_conditions(self) -> list[Gap]:
        """Return what any gain would lack for a proof."""
        runs = self._evidence().trunk
        return gaps(self._store.circumstances, runs, runs)

    def _gate_runs(self) -> list[Measurement]:
        purposes = ("trunk", "screen") if self._rule.counts_dev_run else ("trunk",)
        return [run for run in self._node.runs(self._task.gate_split) if run.purpose in purposes]

    def _evidence(self) -> Evidence:
        return Evidence(
            objective=self._store.objective,
            trunk=self._store.samples(self._gate_runs()),
            may_call_a_service=self._task.may_call_a_service,
        )

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except LabError as error:
            # What is shared is cut where a log begins, so the public text keeps its order.
            for_user = [_with_cause_first(str(error)), *self._hints(error, str(error))]
            public = [error.public, *self._hints(error, error.public)]
            raise UsageError(_refusal(for_user), public=_refusal(public)) from None

    def _hints(self, error: LabError, text: str) -> list[str]:
        if not isinstance(error, NoScore):
            return []
        return hints(self._project, self._seal, text)


def _refusal(lines: list[str]) -> str:
    return "The baseline has no score, so nothing was spent: " + "\n".join(lines)


def _with_cause_first(error: str) -> str:
    """If the command ended well but no score could be read, say why before quoting its output.

    Arbor's script gives that reason at the end of the log. A crash is its own best explanation.
    """
    summary, _, log = error.partition(" Last lines:")
    output, has_cause, cause = log.rpartition("\narbor: ")
    if not (has_cause and is_refused_score(error)):
        return error
    lines = [summary, f"Cause: {cause}"]
    last_lines = output.strip("\n").splitlines()[-_QUOTED_LINES:]
    if last_lines:
        lines += ["Last lines:", *(f"  {_shortened(line)}" for line in last_lines)]
    return "\n".join(lines)


def _shortened(line: str) -> str:
    """Cut a long line of the command's output, but none of Arbor's own, which end in advice."""
    return line if line.startswith("arbor: ") else one_line(line, _QUOTED_WIDTH)
