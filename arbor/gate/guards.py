"""Guards: limits on other metrics, which a winner must respect."""

from collections.abc import Sequence
from dataclasses import dataclass

from arbor.config import Guard, Task
from arbor.config.schema.task import in_units
from arbor.gate.rule import Repeat, Sample, metric_samples, violations
from arbor.gate.statistics import INTERVAL_TAIL, RunNoise, is_close, mean, quantile, scores
from arbor.text import number

Runs = Sequence[Sample]

# A close call ends on the mean alone, with no margin. So it gets this many times `max_repeats`.
_ROUNDS_FOR_A_CLOSE_CALL = 2


@dataclass(frozen=True)
class _Reading:
    """How one guarded metric's mean stands against one of its limits."""

    room: float  # how far inside the limit it is; negative if it is beyond
    doubt: float  # how far noise could have moved it
    broken: str  # says that it is beyond the limit
    needs_baseline: bool

    @property
    def is_close_call(self) -> bool:
        return abs(self.room) < self.doubt


@dataclass(frozen=True)
class Guards:
    """A task's guards, applied to the runs of one split."""

    task: Task
    baseline: Runs
    # On another split than the gate's, the baseline's runs there, which show each metric's noise.
    repeats: Runs = ()

    def broken_by_a_run(self, runs: Runs) -> list[str]:
        """Return a phrase for each `min` or `max` that a run breaks, and each metric it lacks."""
        phrases = []
        for run in runs:
            phrases += violations(self.task.guards, run.metrics)
        for name in self.task.objectives:
            if any(name not in run.metrics for run in runs):
                phrases.append(
                    f"{name} is an objective, but the evaluation reported no number for it"
                )
        return phrases

    def broken(self, runs: Runs) -> list[str]:
        """Return a phrase for each guard that a run breaks, or that the mean of them does."""
        phrases = self.broken_by_a_run(runs)
        return phrases or [reading.broken for reading in self._readings(runs) if reading.room < 0]

    def clearly_broken(self, runs: Runs) -> list[str]:
        """Do as `broken` does, but give the benefit of the doubt, as where no repeat will come."""
        phrases = self.broken_by_a_run(runs)
        if phrases:
            return phrases
        return [reading.broken for reading in self._readings(runs) if reading.room < -reading.doubt]

    def side_to_repeat(self, runs: Runs, max_repeats: int) -> Repeat | None:
        """Return the side to run again while noise leaves a guard in doubt, or None."""
        if self.clearly_broken(runs):
            return None
        close_calls = [reading for reading in self._readings(runs) if reading.is_close_call]
        needs_baseline = any(reading.needs_baseline for reading in close_calls)
        most_runs = _ROUNDS_FOR_A_CLOSE_CALL * max_repeats
        if needs_baseline and len(self.baseline) < min(len(runs), most_runs):
            return "baseline"
        if close_calls and len(runs) < most_runs:
            return "candidate"
        return None

    def _readings(self, runs: Runs) -> list[_Reading]:
        readings = []
        for name, guard in self.task.guards.items():
            before = metric_samples(name, self.baseline)
            after = metric_samples(name, runs)
            if not after:
                continue
            repeats = metric_samples(name, self.repeats)
            noise = RunNoise.of(scores(before), scores(after), [scores(repeats)])
            readings += _against_bounds(name, guard, after, noise)
            if guard.worse_by is not None and before:
                readings.append(self._against_baseline(name, guard.worse_by, before, after, noise))
        return readings

    def _against_baseline(
        self, name: str, worse_by: float | str, before: Runs, after: Runs, noise: RunNoise
    ) -> _Reading:
        rise = mean(after) - mean(before)
        amount = worse_by if isinstance(worse_by, str) else number(worse_by)
        broken = f"{name} is {number(mean(after))}, over {amount} "
        direction = self.task.direction_of(name)
        if direction:
            loss = rise if direction == "minimize" else -rise
            broken += f"worse than the baseline's {number(mean(before))}"
        else:  # nothing says which way is worse, so it may move far in neither
            loss = abs(rise)
            broken += (
                f"from the baseline's {number(mean(before))} "
                f"(to allow a change one way, set task.guards.{name}.direction)"
            )
        allowed = in_units(worse_by, mean(before))
        room = 0 if is_close(loss, allowed) else allowed - loss
        doubt = _critical_value(noise) * noise.error(len(before), len(after))
        return _Reading(room, doubt, broken, needs_baseline=True)


def _against_bounds(name: str, guard: Guard, runs: Runs, noise: RunNoise) -> list[_Reading]:
    doubt = _critical_value(noise) * noise.after / len(runs) ** 0.5
    values = scores(runs)
    rooms = []
    if guard.min is not None:
        rooms.append(sum(value - guard.min for value in values) / len(values))
    if guard.max is not None:
        rooms.append(sum(guard.max - value for value in values) / len(values))
    broken = f"{name} is {number(mean(runs))}, beyond its limit"
    return [_Reading(room, doubt, broken, needs_baseline=False) for room in rooms]


def _critical_value(noise: RunNoise) -> float:
    return quantile(INTERVAL_TAIL, noise.degrees) if noise.degrees else 0
