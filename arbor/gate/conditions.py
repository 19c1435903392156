"""The conditions of a proof. Each function returns what is not shown to hold, if anything.

The first three can be told from the baseline's runs, before any money is spent. The sixth, that
nothing contradicts the gain, is part of a `Claim`'s standing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from arbor.config import Config, Task
from arbor.gate.rule import Sample
from arbor.gate.statistics import Spread, is_jitter, scores, varies
from arbor.text import one_line
from arbor.tree import Record, Verdict
from arbor.tree.memory import Reuse

Condition = Literal["examples", "runs", "held_out", "same_conditions", "review", "uncontradicted"]
Runs = Sequence[Sample]

# The seed moves a score if runs with different seeds lie this many times further apart than two
# runs with the same one.
_SEED_TO_JITTER = 10
_UNUSED = Reuse()


class Gap(Record):
    """A condition of a proof that is not shown to hold."""

    condition: Condition
    problem: str
    cure: str  # the one thing to do about it

    def __str__(self) -> str:
        return f"{self.problem} {self.cure}"


# A study also warns of these two as it starts, in the same words.
NO_HELD_OUT = Gap(
    condition="held_out",
    problem="No data is held out, so merges rest on dev, and a gain may not hold on new data.",
    cure="Set task.eval.test to a command that scores other data.",
)
NOT_SEALED = Gap(
    condition="held_out",
    problem="Commands ran without the sandbox, so the held-out data was not sealed.",
    cure="Leave `sandbox` on, and see `arbor doctor` for bubblewrap or Landlock.",
)


@dataclass(frozen=True)
class Circumstances:
    """What is known of a comparison, apart from its runs and its verdicts."""

    config: Config
    is_sealed: bool  # every command ran in the sandbox
    rule: str = "noise"  # the `gate.kind` of the verdicts. Outside a study it is always this one
    exposed: Sequence[str] = ()  # held-out files that agents could read
    has_hidden_nothing: bool = False  # and nobody looked for files to hide
    unread: Sequence[str] = ()  # winners that the reviewer should have read, and didn't
    jitter: float | None = None  # how far two runs with the same seed lay apart, if that was tried
    has_unseeded_stages: bool = False  # repeats reuse a training that ignores the seed
    reuse: Reuse = _UNUSED  # of the held-out data, by earlier studies
    left_open: Sequence[str] = ()  # held-out files that the agents of an earlier study could read

    def follows_seed(self, runs: Runs) -> bool:
        """Return whether the seed is shown to move these runs, and not only jitter."""
        values = scores(runs)
        if self.jitter is None or not varies(values) or is_jitter(values):
            return False
        return Spread.of(values).deviation > _SEED_TO_JITTER * self.jitter

    def is_timing(self, runs: Runs) -> bool:
        """Return whether the score is a time that was taken with a clock."""
        if runs[0].has_sampling_error:
            return False
        task = self.config.task
        if task.metric.timing is not None:
            return task.metric.timing
        if task.eval.exclusive:
            return True
        # A number of seconds that repeats to the digit is computed, as an error in seconds is.
        return runs[0].is_time and self.jitter != 0

    def is_sample(self, runs: Runs) -> bool:
        """Return whether the score depends on which examples were drawn."""
        return not self.config.task.metric.exact and not self.is_timing(runs)


def gaps(
    circumstances: Circumstances, before: Runs, after: Runs, verdicts: Sequence[Verdict] = ()
) -> list[Gap]:
    """Return each condition that is missing.

    With the baseline's runs on both sides and no verdict, these are what any gain would lack.
    """
    found = [
        _examples_gap(circumstances, before, after, verdicts),
        _runs_gap(circumstances, before, after, verdicts),
        _held_out_gap(circumstances, before),
        _same_conditions_gap(verdicts),
        _review_gap(circumstances),
        _within_noise_gap(after, verdicts),
    ]
    return [gap for gap in found if gap]


def knows_all_noise(circumstances: Circumstances, before: Runs, after: Runs) -> bool:
    """Return whether an interval for these commits would hold the luck of the examples, if any.

    One from the runs' noise alone looks far surer than the gain is.
    """
    return _examples_gap(circumstances, before, after, verdicts=()) is None


def is_about_one_training(circumstances: Circumstances, after: Runs) -> bool:
    """Return whether a gain may be that of one fitted model, whose seed no run has changed."""
    if not circumstances.is_sample(after):
        return False
    return circumstances.has_unseeded_stages or not circumstances.follows_seed(after)


def _examples_gap(
    circumstances: Circumstances, before: Runs, after: Runs, verdicts: Sequence[Verdict]
) -> Gap | None:
    task = circumstances.config.task
    if task.eval.has_fresh_examples:
        if circumstances.follows_seed(before) or circumstances.follows_seed(after):
            return None
        return Gap(
            condition="examples",
            problem="task.eval.examples is fresh, but a new $ARBOR_SEED moves the score no more "
            "than a repeat of the old one does.",
            cure="Draw the examples, and all else that is random, from $ARBOR_SEED.",
        )
    if circumstances.is_sample(before):
        main_verdicts = [verdict for verdict in verdicts if verdict.merge and not verdict.objective]
        if gap := _sampled_score_gap(before, main_verdicts):
            return gap
    won_in = [verdict.objective for verdict in verdicts if verdict.objective]
    return objectives_gap(task, won_in, before)


def objectives_gap(task: Task, objectives: Iterable[str], before: Runs) -> Gap | None:
    """Return what a win in these further objectives lacks. They have no per-example scores."""
    # With `exclusive`, something is timed, and a main metric with examples is not it.
    is_timed = task.eval.exclusive and before[0].has_sampling_error
    if task.metric.exact or task.eval.has_fresh_examples or is_timed:
        return None
    unknown = [name for name in dict.fromkeys(objectives) if name not in task.exact_objectives]
    if not unknown:
        return None
    return Gap(
        condition="examples",
        problem=f"For a gain in {' or '.join(unknown)}, the sampling error is unknown.",
        cure="If that is a size or a time, add it to task.exact_objectives.",
    )


def _sampled_score_gap(before: Runs, verdicts: Sequence[Verdict]) -> Gap | None:
    if not before[0].has_sampling_error:
        return Gap(
            condition="examples",
            problem="The sampling error is unknown, so on other data the gain might vanish.",
            cure="Print `per_example` scores. Or set task.eval.examples=N for a share of N "
            "examples, task.eval.examples=fresh for a simulator, task.eval.exclusive=true for a "
            "time, or task.metric.exact=true for a size or a count.",
        )
    if any(verdict.example_test == "none" for verdict in verdicts):
        return Gap(
            condition="examples",
            problem="The score moved, but its `per_example` scores didn't, or can't be paired.",
            cure="Print the same ids in every run, with scores whose mean is the metric.",
        )
    if any(verdict.example_test == "needs_groups" for verdict in verdicts):
        return Gap(
            condition="examples",
            problem="Neighbouring examples gain and lose together, which could explain the gain.",
            cure="Print `groups` beside `per_example`, to say which examples belong together.",
        )
    return None


def _runs_gap(
    circumstances: Circumstances, before: Runs, after: Runs, verdicts: Sequence[Verdict]
) -> Gap | None:
    config = circumstances.config
    is_noisy = varies(scores(before)) or varies(scores(after))
    if config.task.metric.exact and not is_noisy:
        return None
    if circumstances.rule != "noise":
        return Gap(
            condition="runs",
            problem=f"gate={circumstances.rule} makes no allowance for noise from run to run.",
            cure="Use gate=noise.",
        )
    if config.gate.max_repeats == 1:
        return Gap(
            condition="runs",
            problem="One run can't show the noise from run to run.",
            cure="Raise gate.max_repeats.",
        )
    has_main_verdict = not verdicts or any(not verdict.objective for verdict in verdicts)
    is_steady = is_jitter(scores(before)) and is_jitter(scores(after))
    if has_main_verdict and circumstances.is_timing(before) and is_steady:
        return Gap(
            condition="runs",
            problem="The score is taken for a time, but it hardly differs from run to run.",
            cure="Print it with more digits; or set task.metric.timing=false if it is no time.",
        )
    return None


def _within_noise_gap(after: Runs, verdicts: Sequence[Verdict]) -> Gap | None:
    if not any(verdict.is_within_noise for verdict in verdicts):
        return None
    problem = "Luck could explain the gain."
    if after[0].has_sampling_error:
        return Gap(condition="examples", problem=problem, cure="Score more examples.")
    return Gap(condition="runs", problem=problem, cure="Raise gate.max_repeats.")


def _held_out_gap(circumstances: Circumstances, before: Runs) -> Gap | None:
    if not circumstances.config.task.eval.test:
        if not circumstances.is_sample(before):
            return None
        return NO_HELD_OUT
    if not circumstances.is_sealed:
        return NOT_SEALED
    if circumstances.exposed:
        names = one_line(", ".join(circumstances.exposed), 200)
        return Gap(
            condition="held_out",
            problem=f"Agents could read the data that the held-out split scores: {names}.",
            cure="Keep the held-out examples in files of their own, which dev never opens.",
        )
    if circumstances.left_open:
        names = one_line(", ".join(circumstances.left_open), 200)
        return Gap(
            condition="held_out",
            problem="The agents of a study that this one goes on from could read data that is "
            f"now held out: {names}.",
            cure="Hold out new data, or start without --from.",
        )
    if circumstances.has_hidden_nothing and circumstances.is_sample(before):
        return Gap(
            condition="held_out",
            problem="No file was hidden, so agents could read what the held-out split scores.",
            cure="Run a new study, which hides those files by default.",
        )
    return None


def _same_conditions_gap(verdicts: Sequence[Verdict]) -> Gap | None:
    if not any(verdict.is_against_old_runs for verdict in verdicts):
        return None
    return Gap(
        condition="same_conditions",
        problem="A winner was compared with older runs of trunk, and the machine may have changed.",
        cure="Compare the two in turns with `arbor judge`.",
    )


def _review_gap(circumstances: Circumstances) -> Gap | None:
    if not circumstances.unread or circumstances.config.task.eval.outputs:
        return None
    ids = one_line(", ".join(circumstances.unread), 200)
    return Gap(
        condition="review",
        problem="A winner's code could print its own score, "
        f"and the reviewer didn't read these nodes: {ids}.",
        cure="Keep the scorer apart from that code, with task.eval.produce and task.eval.outputs.",
    )
