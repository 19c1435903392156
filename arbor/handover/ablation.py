"""Takes each change out in turn, and drops those that no longer improve anything."""

from collections.abc import Callable
from typing import Literal

from arbor.errors import NoScore
from arbor.gate.ablation import judge_ablation
from arbor.gate.guards import Guards
from arbor.gate.intervals import gain_interval
from arbor.gate.rule import Repeat, Sample
from arbor.gate.statistics import scores, varies
from arbor.handover.changes import Change
from arbor.handover.description import titled
from arbor.lab import Git
from arbor.lab.repo.replay import added_lines_remain, replay
from arbor.measure.commit_sides import CommitSide
from arbor.measure.compare import compare
from arbor.measure.runs import RunStore
from arbor.measure.testbed import Testbed
from arbor.text import one_line
from arbor.tree import Measurement, Objective, Record, Verdict

Fate = Literal[
    "earns",  # the others do worse without it
    "needed",  # the others don't work without it
    "unweighed",
    "idle",
    "replaced",  # later changes have rewritten all its lines, though its idea may live on
]


class Share(Record):
    """What one change adds to all the others."""

    node: str
    title: str
    fate: Fate = "unweighed"
    gain: float | None = None
    interval: tuple[float, float] | None = None
    metric: str = ""  # that `gain` is in
    why: str = ""  # it is needed

    @property
    def is_kept(self) -> bool:
        return self.fate not in ("idle", "replaced")


def trees_of(git: Git, base: str, changes: list[Change]) -> list[str]:
    """Apply the changes to the base, and return the tree after each."""
    trees = [base]
    for change in changes:
        trees.append(replay(git, change.before, change.after, trees[-1]).tree)
    return trees[1:]


class _KeepTest:
    """Decides whether the code with a change beats the code without it, in any objective."""

    def __init__(self, store: RunStore, guards: Guards, most_runs: int, is_noisy: bool) -> None:
        self._store = store
        self._guards = guards
        self._most_runs = most_runs
        self._is_noisy = is_noisy
        self._rounds = 0
        self.broken_guard = ""  # of the code without the change
        self.objective = store.objective  # that it earns in, and otherwise the main one

    def __call__(
        self, without: list[Measurement], with_change: list[Measurement]
    ) -> Verdict | Repeat:
        if len(without) > self._rounds:  # a round ends with the run without the change
            self._rounds = len(without)
            if verdict := self._verdict(without, with_change):
                return verdict
        return "candidate" if len(with_change) <= len(without) else "trunk"

    def _verdict(
        self, without: list[Measurement], with_change: list[Measurement]
    ) -> Verdict | None:
        samples_without = self._store.samples(without)
        if broken := self._guards.broken_by_a_run(samples_without):
            return self._needed(broken[0])

        is_open = False
        further = [Objective(way, name) for name, way in self._store.task.objectives.items()]
        for objective in [self._store.objective, *further]:
            is_noisy = self._is_noisy or objective != self._store.objective
            before = self.samples(objective, without)
            after = self.samples(objective, with_change)
            step = judge_ablation(objective, before, after, self._most_runs, is_noisy)
            if step == "keep":
                self.objective = objective
                return Verdict(merge=True, reason=f"It improves {objective.metric}.")
            is_open = is_open or step == "repeat"
        if is_open:
            return None
        if broken := self._guards.broken(samples_without):
            return self._needed(broken[0])
        return Verdict(merge=False, reason="It improves nothing.")

    def _needed(self, broken_guard: str) -> Verdict:
        self.broken_guard = broken_guard
        return Verdict(merge=True, reason=f"without it, {broken_guard}")

    def samples(self, objective: Objective, runs: list[Measurement]) -> list[Sample]:
        """Return the runs with an objective's metric as their score."""
        if objective == self._store.objective:
            return self._store.samples(runs)
        return [Sample(float(run.metrics.get(objective.metric, 0))) for run in runs]


class Ablation:
    def __init__(
        self,
        testbed: Testbed,
        base: str,
        changes: list[Change],
        salt: str,
        is_noisy: bool | None,
        say: Callable[[str], None],
    ) -> None:
        """`base` is what the changes are made in, and `salt` chooses the seeds.

        `is_noisy` says whether the study has seen the score vary. It is None if the study never
        repeated a run.
        """
        self._base = base
        self._testbed = testbed
        self._task = testbed.config.task
        self._git = testbed.project.git
        self._salt = salt
        self._is_noisy = is_noisy
        self._say = say
        self.kept = list(changes)
        self._whole = self._side(self.kept, "all the changes")
        self._baseline = self._side([], "the base")

    def _side(self, changes: list[Change], name: str, label: str = "") -> CommitSide:
        base = self._base
        tree = trees_of(self._git, base, changes)[-1] if changes else base
        code = self._testbed.code_of(tree)
        salt = f"{self._salt} ablation {label}"
        return CommitSide(
            self._testbed.measurer, code, self._task.gate_split, salt, name, self._say
        )

    async def run(self) -> list[Share]:
        """Return each change's share, and leave those that matter in `kept`."""
        # The oldest goes first, so that of two changes that do the same, the later one stays.
        shares = {}
        for change in list(self.kept):
            shares[change.node.id] = await self._try_without(change)
        # A change may have been needed only by a later one that has now been dropped.
        order = list(shares)
        for change in reversed(list(self.kept)):
            id = change.node.id
            later = [shares[other] for other in order[order.index(id) :]]
            if shares[id].fate == "needed" and not all(share.is_kept for share in later):
                shares[id] = await self._try_without(change)
        return list(shares.values())

    async def _try_without(self, change: Change) -> Share:
        node = change.node
        rest = [other for other in self.kept if other is not change]
        without = self._side(rest, f"without node {node.id}", node.id)
        if without.code.tree != self._whole.code.tree:
            self._say(f"Taking out node {node.id}: {titled(node)}")
            share = await self._measure_share(change, without)
        elif added_lines_remain(self._git, change.before, change.after, without.code.tree):
            share = _needed(change, "later changes build on its lines")
        else:
            share = Share(node=node.id, title=titled(node), fate="replaced")

        if not share.is_kept:
            self.kept = rest
        if share.fate == "idle":
            self._whole = self._side(rest, "all that is left")
        return share

    async def _measure_share(self, change: Change, without: CommitSide) -> Share:
        testbed = self._testbed
        node = change.node
        if self._task.eval.exclusive:  # a machine's speed drifts, so old runs don't serve
            self._whole = self._side(self.kept, self._whole.name, f"beside {node.id}")
        if not self._whole.runs():  # if that fails, it says nothing about this change
            await self._whole.run_again()
        if self._is_noisy is None:
            self._is_noisy = await self._score_varies()
        most_runs = testbed.config.gate.max_repeats
        test = _KeepTest(testbed.runs, await self._guards(), most_runs, self._is_noisy)
        try:
            claim = await compare(testbed.measurer, without, self._whole, test)
        except NoScore as error:
            if self._whole.has_failed:
                raise
            self._say(f"  {one_line(error.public)}")
            return _needed(change, "the others don't run without it")
        if test.broken_guard:
            return _needed(change, claim.reason)

        before = test.samples(test.objective, without.runs())
        after = test.samples(test.objective, self._whole.runs())
        estimate = gain_interval(test.objective, before, after)
        return Share(
            node=node.id,
            title=titled(node),
            fate="earns" if claim.verdicts[-1].merge else "idle",
            gain=estimate.gain,
            interval=estimate.interval,
            metric=test.objective.metric,
        )

    async def _score_varies(self) -> bool:
        """Find out with a second run, or else the luck of one run could drop a change."""
        if len(self._whole.runs()) < 2:
            await self._whole.run_again()
        return varies(scores(self._testbed.runs.samples(self._whole.runs())))

    async def _guards(self) -> Guards:
        has_relative_guard = any(guard.worse_by is not None for guard in self._task.guards.values())
        if has_relative_guard and not self._baseline.runs():
            await self._baseline.run_again()
        baseline = self._testbed.runs.samples(self._baseline.runs())
        return Guards(self._task, baseline)


def _needed(change: Change, why: str) -> Share:
    return Share(node=change.node.id, title=titled(change.node), fate="needed", why=why)
