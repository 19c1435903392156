"""Takes each change out in turn, and drops those that earn nothing."""

from collections.abc import Callable
from typing import Literal

from arbor.errors import NoScore
from arbor.gate.ablation import weigh
from arbor.gate.rule import Sample
from arbor.gate.statistics import gain_interval
from arbor.handover.changes import Change
from arbor.handover.scales import Scales, Side
from arbor.lab import Git
from arbor.lab.repo.replay import added_lines_remain, replay
from arbor.text import one_line
from arbor.tree import Objective, Record

Fate = Literal["earns", "needed", "unweighed", "idle", "replaced"]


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
    """After each of them."""
    trees = [base]
    for change in changes:
        trees.append(replay(git, change.before, change.after, trees[-1]).tree)
    return trees[1:]


class Ablation:
    def __init__(
        self, scales: Scales, changes: list[Change], is_noisy: bool, say: Callable[[str], None]
    ) -> None:
        self._scales, self._git, self._base, self._say = (
            scales,
            scales.lab.git,
            scales.lab.base,
            say,
        )
        self._split, self._is_noisy = scales.config.task.gate_split, is_noisy
        self.kept = list(changes)
        self._all = self._side(self.kept, "all the changes")
        self._baseline = self._side([], "the base")

    def _side(self, changes: list[Change], name: str, label: str = "") -> Side:
        tree = [self._base, *trees_of(self._git, self._base, changes)][-1]
        return Side(self._scales.code(tree), self._split, f"ablation {label}", name)

    async def run(self) -> list[Share]:
        """The oldest first, so that of two that do the same, the later stays. A helper may outlive its only user."""
        shares = {change.node.id: await self._try_without(change) for change in list(self.kept)}
        order = list(shares)
        for change in reversed(list(self.kept)):
            later = order[order.index(change.node.id) :]
            if shares[change.node.id].fate == "needed" and not all(
                shares[id].is_kept for id in later
            ):
                shares[change.node.id] = await self._try_without(change)
        return list(shares.values())

    async def _try_without(self, change: Change) -> Share:
        node, rest = change.node, [other for other in self.kept if other is not change]
        without = self._side(rest, f"without node {node.id}", node.id)
        if without.code.tree != self._all.code.tree:
            self._say(f"Taking out node {node.id}: {node.title}")
            found = await self._weigh(without)
        elif added_lines_remain(self._git, change.before, change.after, without.code.tree):
            found = {"fate": "needed", "why": "later changes are written into its code"}
        else:
            found = {"fate": "replaced"}
        if not (
            share := Share.model_validate({"node": node.id, "title": node.title} | found)
        ).is_kept:
            self.kept = rest
            self._all = (
                self._all if share.fate == "replaced" else self._side(rest, "all that is left")
            )
        return share

    async def _weigh(self, without: Side) -> dict[str, object]:
        scales, task = self._scales, self._scales.config.task
        if task.eval.exclusive:  # a machine's speed drifts, so old runs don't serve
            self._all = Side(self._all.code, self._split, f"beside {without.label}", self._all.name)
        if (
            any(guard.worse_by is not None for guard in task.guards.values())
            and not self._baseline.runs
        ):
            await scales.run(self._baseline)
        tradeoffs = scales.tradeoffs(self._baseline)
        objectives = [scales.objective, *tradeoffs.objectives]
        while True:
            if len(self._all.runs) <= len(without.runs):
                await scales.run(self._all)
            try:
                await scales.run(without)
            except NoScore as error:
                self._say(f"  {one_line(error.public)}")
                return {"fate": "needed", "why": "the others don't run without it"}
            if broken := tradeoffs.broken(without.runs, is_final=False):
                return {"fate": "needed", "why": f"without it, {broken[0]}"}
            steps = {it: self._step(it, without) for it in objectives}
            earning = next((it for it, step in steps.items() if step == "keep"), None)
            if earning or "repeat" not in steps.values():
                break
        if not earning and (broken := tradeoffs.broken(without.runs)):
            return {"fate": "needed", "why": f"without it, {broken[0]}"}
        shown = earning or scales.objective
        estimate = gain_interval(
            shown, self._seen_as(shown, without), self._seen_as(shown, self._all)
        )
        fate = "earns" if earning else "idle"
        return {
            "fate": fate,
            "gain": estimate.gain,
            "interval": estimate.interval,
            "metric": shown.metric,
        }

    def _step(self, objective: Objective, without: Side) -> str:
        sides = (self._seen_as(objective, side) for side in (without, self._all))
        is_main = objective == self._scales.objective
        return weigh(
            objective,
            next(sides),
            next(sides),
            self._scales.config.gate.max_repeats,
            self._is_noisy or not is_main,
        )

    def _seen_as(self, objective: Objective, side: Side) -> list[Sample]:
        if objective == self._scales.objective:
            return side.runs
        return [Sample(float(run.metrics.get(objective.metric, 0))) for run in side.runs]
