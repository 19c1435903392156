"""The facts that events carry."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from arbor.config import Split as Split

ROOT = "ROOT"

Status = Literal["pending", "running", "merged", "done", "failed", "pruned"]
StopReason = Literal[
    "max_cycles",
    "time",
    "cost",
    "tokens",
    "target",
    "converged",
    "exhausted",
    "needs_review",
    "aborted",
    "interrupted",
    "error",
]
# A study that stopped for one of these is to be resumed.
UNFINISHED: tuple[StopReason, ...] = ("interrupted", "error", "needs_review")
Purpose = Literal[
    "screen",  # a node's run on dev, which agents see
    "contest",  # a candidate's at the gate. These chose the winner, so they are biased
    "trunk",  # of the baseline or a winner, taken after it won
    "proof",  # taken for one comparison of two given commits
    "recheck",  # of trunk and the former trunk, where later runs have put a merge in doubt
    "same_seed",  # an earlier run once more, which tells jitter from the noise of seeds
    "final",  # taken when the study ended
    "probe",  # for an executor's or the audit's own use
    "tuning",  # of values that an executor's search tries. Like a probe, it is no node's
]
StageName = Literal["smoke", "pilot", "full"]  # the first two are short runs of budget.stages
Failure = Literal["failed", "timeout", "stalled"]
# How a verdict to merge fared against the luck of the examples.
ExampleTest = Literal[
    "passed",
    "none",  # there were no per-example scores to pair, and no number of examples
    "needs_groups",  # it passed row by row, but not in blocks of rows that move together
]
Choices = dict[str, bool | int | float | str | None]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Code(Record):
    """A commit without Arbor's generated files. Two with the same tree are the same program."""

    commit: str
    tree: str


class Measurement(Record):
    """One run of one evaluation."""

    key: str  # also its folder under the study's evals/
    node: str | None  # whose code ran, if any node's: ROOT for the baseline
    tree: str
    split: Split
    seed: int
    stage: StageName = "full"
    score: float | None = None
    metrics: dict[str, float | bool] = {}  # all that was reported; partial without a score
    failure: Failure | None = None
    error: str = ""
    seconds: float = 0
    purpose: Purpose = "screen"
    files: dict[str, str] | None = None  # the digest of each file that it left in its folder
    inputs: str | None = None  # the digest of what it depended on beside its commit
    unit: str | None = None  # of a score that a regex read
    source: str | None = None  # where the score was reported
    line: str = ""  # of the baseline's output, from which its score was read
    shape: str | None = None  # of that line, to which later runs are held
    timing: bool = False  # the score was reported as a time
    kept: list[str] = []  # what it made that is in the DVC cache
    # The stages whose stored results it used, with the seconds that each once took, if known.
    spared: dict[str, float | None] = {}
    resumed: bool = False  # it went on from a checkpoint

    @property
    def seconds_afresh(self) -> float:
        """Return how long it would take if every stage ran, as far as those were timed."""
        return self.seconds + sum(filter(None, self.spared.values()))

    def counts_for(self, code: Code, split: Split) -> bool:
        """Return whether it is a full run of this code on this split, and has a score."""
        is_same = self.tree == code.tree and self.split == split
        return is_same and self.stage == "full" and self.score is not None

    def is_stale(self, surveys: list[str]) -> bool:
        """Return whether it had other inputs than the last of these digests.

        A run from before the first survey goes by that one.
        """
        return bool(surveys) and (self.inputs or surveys[0]) != surveys[-1]


def jitter_of(repeat: Measurement, runs: Iterable[Measurement]) -> float | None:
    """Return how far a `same_seed` run lies from the one that it repeats, if both have a score."""
    for run in runs:
        is_same = (run.tree, run.split, run.seed) == (repeat.tree, repeat.split, repeat.seed)
        is_original = is_same and run.stage == "full" and run.purpose != "same_seed"
        if is_original and run.score is not None and repeat.score is not None:
            return abs(repeat.score - run.score)
    return None


class Sharing(Record):
    """What the baseline's first runs showed of the user's files outside git.

    The defaults share every ignored file.
    """

    settled: bool = True
    leftovers: bool = True  # it needs those that are named like results
    untracked: bool = False  # it needs files that are neither committed nor ignored
    written: list[str] = []  # what an evaluation writes, which is no input
    copied: list[str] = []  # those of them that it needs all the same
    builds: bool | None = None  # it needs the user's own builds. None: they aren't told apart
    inputs: list[str] | None = None  # what was taken for task.data. None: it is guessed each time
    # What only the held-out commands name or read, in git or not. A folder ends in a slash.
    hidden: list[str] = []  # is added to task.hidden
    labels: list[str] = []  # is added to task.labels, since only the scorer reads it
    exposed: list[str] = []  # seems held out too, but could not be hidden
    dev_data: list[str] = []  # is added to task.protected, since dev is scored against it


class Protected(Record):
    """What Arbor protects on its own guess, beside `task.protected`."""

    scripts: list[str]  # those that the evaluation runs
    tests: list[str]  # patterns for the tests that it runs
    keys: list[tuple[str, str]]  # each file and key that chooses the split, or configures the tests


class Contest(Record):
    """What one verdict rested on, and what it cost."""

    # The candidate's and trunk's, by key, with the digest of their per-example scores.
    runs: dict[str, str | None]
    allowance: float | None  # its part of the study's false merge rate, where the rule has one


class Verdict(Record):
    merge: bool
    reason: str  # may quote held-out scores
    gain: float | None = None  # over trunk; positive is better in either direction
    interval: tuple[float, float] | None = None  # None where noise could not be measured
    confidence: float | None = None
    label: str = ""  # a rule's own word for the outcome, such as KEEP
    # It goes on the tip. With `merge` too, it is clear alone, and the pile below it is not yet.
    carry: bool = False
    # The selection bias that its admission is expected to add to the pile's gain.
    flattery: float = 0
    objective: str | None = None  # the further objective that it won in, which `gain` is then about
    # It was refused because luck could explain its gain. Each rule that tests for that sets it.
    is_within_noise: bool = False
    example_test: ExampleTest | None = None
    found_a_drift: bool = False  # trunk's own score had moved
    outdated_runs: int = 0  # so many of its first runs as trunk were then set aside
    # It is noisy, and trunk was not run again before it. Only earlier releases gave such verdicts.
    is_against_old_runs: bool = False


class Review(Record):
    """A model's reading of a winner's diff."""

    concern: str = ""  # why the node is held for the user
    skipped: str = ""  # why it could not be read. Earlier releases kept any such node
    is_only_numbers: bool = False  # it was kept unread, since it changes nothing else


class Tuning(Record):
    """One search on dev for the values of some settings. Nothing in it is evidence for a gain."""

    metric: str
    ranges: list[str]  # as the executor gave them
    before: dict[str, str]  # each setting's value, as its file spelled it
    chosen: dict[str, str] = {}  # what was written in their place, if anything beat them
    tries: int
    ended_early: int = 0  # at a short stage
    failed: int = 0  # without a score, or beyond a limit on another metric
    cost: float = 0  # the dollars that its evaluations reported


class Usage(Record):
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = 0  # None: no known price
    priced_part: float = Field(0, exclude=True)  # of a sum whose cost is unknown

    @property
    def known_cost(self) -> float:
        return self.priced_part if self.cost is None else self.cost

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            priced_part=self.known_cost + other.known_cost,
        )


class Source(Record):
    title: str
    url: str
    summary: str = ""
