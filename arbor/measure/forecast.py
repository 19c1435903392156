"""Estimates what a study will cost and how long it will take, and says what that rests on.

The baseline's runs are measured. How much work an experiment takes is assumed, as a range.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from arbor.agents.llm.catalog import Price
from arbor.agents.llm.models import Model, Role, models_in_use
from arbor.config import Config
from arbor.config.schema.agents import program_of
from arbor.errors import UsageError
from arbor.text import duration, one_line
from arbor.tree import Measurement, Split
from arbor.views.data.terms import Row, describe_limits
from arbor.views.data.wording import count, dollars

Runs = Mapping[Split, Sequence[Measurement]]

# One call of a model.
_INPUT_TOKENS = 20_000
_OUTPUT_TOKENS = 1000
_CACHED_SHARE = 0.75  # of the input
_CALL_SECONDS = 15

_EXPERIMENTS_PER_CONTEST = 3  # one of so many reaches the gate


@dataclass(frozen=True)
class _Effort:
    """What one experiment takes."""

    calls: dict[Role, int]
    dev_runs: int
    gate_runs: int  # of it and of trunk together, if it gets there
    reruns_stages: bool = False  # its edits reach the stages that the baseline was spared


class Forecast:
    """The expected cost and duration of a study that runs all its experiments."""

    def __init__(self, config: Config, runs: Runs) -> None:
        """`runs` are the baseline's, of which dev has at least one."""
        self._config = config
        self._on_dev = runs["dev"]
        self._at_the_gate = runs.get(config.task.gate_split) or runs["dev"]
        self._experiments = _expected_experiments(config)
        self._contests = math.ceil(self._experiments / _EXPERIMENTS_PER_CONTEST)
        self._light = _Effort({"coordinator": 3, "executor": 7}, dev_runs=1, gate_runs=1)
        gate_runs = 2 * config.gate.max_repeats if config.gate.kind == "noise" else 1
        self._heavy = _Effort(
            {"coordinator": 10, "executor": 40}, dev_runs=3, gate_runs=gate_runs, reruns_stages=True
        )

        self._models: dict[Role, Model] = {}
        self._model_fault = ""
        try:
            self._models = models_in_use(config)
        except UsageError as error:
            self._model_fault = str(error)

    def rows(self) -> list[Row]:
        """Return the limits and the estimates, as the user is shown them before a study."""
        return [
            ("Budget", f"{describe_limits(self._config)}."),
            ("Cost", self.cost()),
            ("Duration", self.duration()),
            ("", self.basis()),
        ]

    def cost(self) -> str:
        """Return the range of dollars, what it leaves out, and whether the limit is below it."""
        if self._model_fault:
            return f"unknown. {self._model_fault}"
        least = self._dollars(self._light)
        most = self._dollars(self._heavy)
        unknown = " and ".join(self._unpriced_spenders())
        if not most:
            if unknown:
                return f"unknown, since Arbor has no price for {unknown}."
            return "nothing that Arbor knows of."

        text = _span(dollars(least), dollars(most))
        text += f" for {count(self._experiments, 'experiment')}"
        if unknown:
            text += f", without {unknown}, for which Arbor has no price"
        return f"{text}.{_against_limit(least, most, self._config.budget.max_dollars)}"

    def duration(self) -> str:
        """Return the range of time, and whether the limit is below it."""
        if self._config.task.eval.manual:
            return "unknown, since you take each measurement."
        least = self._seconds(self._light)
        most = self._seconds(self._heavy)
        text = _span(duration(max(1, least)), duration(max(1, most)))
        if self._has_outside_executor:
            text += ", and the executor's own time"
        limit = _against_limit(least, most, self._config.budget.time)
        return f"{text}.{limit}{self._on_spared_stages()}"

    def _on_spared_stages(self) -> str:
        """Say what time the baseline doesn't show, and whether a node has room for it."""
        config = self._config
        runs = [*self._on_dev, *self._at_the_gate]
        full_stage = config.budget.stages.get("full")
        setting = "budget.stages.full.timeout" if full_stage else "task.eval.timeout"
        timeout = full_stage.timeout if full_stage else config.task.eval.timeout
        experiment_time = config.coordinator.experiment_time
        if experiment_time and experiment_time / 2 < timeout:
            setting = "half of coordinator.experiment_time"
            timeout = experiment_time / 2

        untimed = [name for run in runs for name, seconds in run.spared.items() if seconds is None]
        if untimed:
            return (
                f" That leaves out {one_line(', '.join(dict.fromkeys(untimed)), 200)}, whose "
                "results were there already and have no timing. A node that runs them again "
                f"has {duration(timeout)} ({setting})."
            )
        slowest = max((run.seconds_afresh for run in runs if run.spared), default=0)
        if slowest > timeout:
            return (
                f" A node that runs every stage again needs {duration(slowest)}, "
                f"and has only {duration(timeout)} ({setting})."
            )
        return ""

    def basis(self) -> str:
        """Return what was measured for the estimates, and what was assumed."""
        light = self._light
        heavy = self._heavy
        assumed = [
            f"{light.dev_runs} to {heavy.dev_runs} runs on dev for each experiment",
            f"up to {count(heavy.gate_runs, 'run')} at the gate "
            f"for one experiment in {_EXPERIMENTS_PER_CONTEST}",
        ]
        if self._models:
            assumed.append(
                f"{self._calls(light)} to {self._calls(heavy)} model calls for each, "
                f"of {_CALL_SECONDS} s, {_INPUT_TOKENS:,} tokens in "
                f"({_CACHED_SHARE:.0%} cached) and {_OUTPUT_TOKENS:,} out"
            )
        return f"These estimates take the baseline's time, and assume {'; '.join(assumed)}."

    @property
    def _has_outside_executor(self) -> bool:
        """Whether a program makes the edits, whose calls Arbor can't foresee."""
        config = self._config
        has_ideas = bool(self._models or config.ideas)
        return has_ideas and config.executor.kind != "llm"

    def _unpriced_spenders(self) -> list[str]:
        spenders = []
        for model in self._models.values():
            if program_of(model.name):
                spenders.append("your subscription")
            elif not model.price:
                spenders.append(model.name)
        if self._has_outside_executor:
            spenders.append(f"executor={self._config.executor.kind}")
        return list(dict.fromkeys(spenders))

    def _calls(self, effort: _Effort) -> int:
        return sum(effort.calls[role] for role in self._models)

    def _dollars(self, effort: _Effort) -> float:
        metric = self._config.task.eval.cost or ""
        on_dev = fmean(run.metrics.get(metric, 0) for run in self._on_dev)
        at_the_gate = fmean(run.metrics.get(metric, 0) for run in self._at_the_gate)
        each = effort.dev_runs * on_dev
        for role, model in self._models.items():
            if model.price:
                each += effort.calls[role] * _cost_of_a_call(model.price)
        return self._experiments * each + self._contests * effort.gate_runs * at_the_gate

    def _seconds(self, effort: _Effort) -> float:
        on_dev = fmean(run.seconds for run in self._on_dev)
        at_the_gate = fmean(run.seconds for run in self._at_the_gate)
        contest = effort.gate_runs * at_the_gate
        if effort.reruns_stages:
            on_dev = fmean(run.seconds_afresh for run in self._on_dev)
            # The gate's repeats reuse what its first run has made.
            contest += max(run.seconds_afresh - run.seconds for run in self._at_the_gate)
        each = effort.dev_runs * on_dev + self._calls(effort) * _CALL_SECONDS
        rounds = math.ceil(self._experiments / self._config.coordinator.parallel)
        # The gate takes one node at a time.
        return rounds * each + self._contests * contest


def _expected_experiments(config: Config) -> int:
    max_cycles = config.coordinator.max_cycles
    if config.strategist.kind == "none":
        return min(max_cycles, len(config.ideas)) or max_cycles
    return max_cycles


def _cost_of_a_call(price: Price) -> float:
    cached_rate = price.input if price.cached_input is None else price.cached_input
    input_rate = _CACHED_SHARE * cached_rate + (1 - _CACHED_SHARE) * price.input
    return _INPUT_TOKENS * input_rate + _OUTPUT_TOKENS * price.output


def _span(least: str, most: str) -> str:
    return f"about {most}" if least == most else f"{least} to {most}"


def _against_limit(least: float, most: float, limit: float | None) -> str:
    if not limit or most <= limit:
        return ""
    if least > limit:
        return " The limit is likely to end the study sooner."
    return " The limit may end the study sooner."
