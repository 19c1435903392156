"""Compares any two commits outside a study, with seeds that no study has used."""

from collections.abc import Callable
from dataclasses import dataclass

from arbor.config import Config
from arbor.errors import NoScore
from arbor.gate.carry import Carrying
from arbor.gate.guards import Guards
from arbor.gate.rule import Evidence, Repeat
from arbor.gate.rules.noise import NoiseRule
from arbor.gate.rules.paired import PairedRule
from arbor.gate.statistics import scores, varies
from arbor.gate.tradeoffs import Tradeoffs
from arbor.measure.compare import has_other_examples
from arbor.measure.measurer import Measurer, seed_from
from arbor.measure.runs import RunStore
from arbor.text import number
from arbor.tree import Code, Measurement, Split, Verdict


class CommitSide:
    """A `Side` for a commit that is no node."""

    def __init__(
        self,
        measurer: Measurer,
        code: Code,
        split: Split,
        salt: str,
        name: str,
        say: Callable[[str], None],
    ) -> None:
        """The same `salt` gives the same seeds. `name` is what the user is told of each run."""
        self._measurer = measurer
        self._salt = salt
        self._say = say
        self._keys: list[str] = []
        self.code = code
        self.split = split
        self.name = name
        self.has_failed = False

    def runs(self) -> list[Measurement]:
        runs = [self._measurer.runs.get(key) for key in self._keys]
        return [run for run in runs if run]

    def depends_on(self) -> list[tuple[Measurement, Code]]:
        return [(run, self.code) for run in self.runs()]

    async def run_again(self) -> None:
        seed = seed_from(self._salt, self.code.tree, self.split, len(self._keys))
        run = await self._measurer.measure(self.code, self.split, seed, purpose="proof")
        if run.score is None:
            self.has_failed = True
            problem = f"{self.name} has no score on {self.split}"
            raise NoScore(f"{problem}: {run.error}", public=f"{problem}.")
        self._keys.append(run.key)
        self._say(f"  {self.name}: {self.split} {number(run.score)}")


@dataclass(frozen=True)
class NoiseTest:
    """Decides by the gate's noise rule, with the two sides run in turns."""

    config: Config
    store: RunStore
    risk: float  # the chance of calling luck a gain
    against: str  # what the verdict calls the first commit
    fewest: int = 1  # runs of each side, if they vary

    def __call__(self, before: list[Measurement], after: list[Measurement]) -> Verdict | Repeat:
        samples_before = self.store.samples(before)
        samples_after = self.store.samples(after)
        is_noisy = varies(scores(samples_before)) or varies(scores(samples_after))
        fewest = min(self.fewest, self.config.gate.max_repeats) if is_noisy else 1
        if len(before) > len(after):
            return "candidate"
        if len(after) < fewest:
            return "trunk"

        evidence = Evidence(
            objective=self.store.objective,
            trunk=samples_before,
            candidate=samples_after,
            risk=self.risk,
            against=self.against,
        )
        tradeoffs = Tradeoffs(self.config.task, samples_before, samples_before)
        judge = self._carrying().judge_pile
        step = tradeoffs.judge(evidence, judge, judge)
        if not isinstance(step, Verdict):
            return step

        guards = Guards(self.config.task, samples_before)
        if step.merge and guards.side_to_repeat(samples_after, self.config.gate.max_repeats):
            return "trunk"  # and then the other side, since they run in turns
        objections = guards.broken(samples_after)
        # With gate.max_repeats=1 no second run will come, and a doubt must not pass.
        if has_other_examples(self.store, before, after, trust_one_run=True):
            objections.append("it was scored on other examples")
        if not objections:
            return step
        reason = " ".join([step.reason, *(f"But {objection}." for objection in objections)])
        return step.model_copy(update={"merge": False, "reason": reason})

    def _carrying(self) -> Carrying:
        config = self.config
        kind = PairedRule if config.task.eval.exclusive else NoiseRule
        threshold = config.coordinator.merge_threshold
        is_exact = config.task.metric.exact
        rule = kind(threshold, self.risk, config.gate.max_repeats, planned=1, is_exact=is_exact)
        return Carrying(rule, has_held_out=True)
