"""The metrics beside the main one: how each moved, and their Pareto fronts."""

from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple

from arbor.digits import ScoreFormat
from arbor.text import one_line
from arbor.tree import Measurement, Node, Objective, Split, Tree
from arbor.views.data import wording
from arbor.views.data.gains import comparable_runs

_MAX_UNGUARDED = 10


@dataclass(frozen=True)
class Figure:
    """A metric beside the main one, at the baseline and at trunk."""

    name: str
    role: str
    split: Split
    baseline: float | None
    best: float | None

    @property
    def digits(self) -> ScoreFormat:
        return ScoreFormat.of([self.baseline, self.best])

    def __str__(self) -> str:
        values = self.digits.score(self.baseline)
        best = self.digits.score(self.best)
        if best != values:
            values += f" -> {best}"
        return f"{one_line(self.name)} {values} on {self.split} ({self.role})"


class Tradeoff(NamedTuple):
    """A node's value of one further objective, and its score in the main metric."""

    node: Node
    value: float
    score: float


def figures(tree: Tree) -> list[Figure]:
    """Return a figure for each further objective and each guard."""
    task = tree.config.task
    roles: dict[str, list[str]] = {name: [direction] for name, direction in task.objectives.items()}
    for name, guard in task.guards.items():
        roles.setdefault(name, []).append(wording.bounds(guard, task.direction_of(name)))
    if not roles:
        return []

    has_final_runs = tree.trunk.runs("final") and tree.root.runs("final")
    split: Split = "final" if has_final_runs else task.gate_split
    before, after = comparable_runs(tree, split)
    rows = []
    for name, role in roles.items():
        rows.append(Figure(name, ", ".join(role), split, _mean(before, name), _mean(after, name)))
    return rows


def unguarded_changes(tree: Tree) -> list[Figure]:
    """Return the first few printed metrics that trunk has changed, and that no setting holds.

    They are on dev, because a name that a held-out run prints may be that of an example.
    """
    before = tree.root.last_dev_run
    after = tree.trunk.last_dev_run
    if not before or not after:
        return []
    task = tree.config.task
    shown_elsewhere = {tree.metric, task.eval.cost, *task.objectives, *task.guards}
    changes = []
    for name in before.metrics | after.metrics:
        old = _mean([before], name)
        new = _mean([after], name)
        if name not in shown_elsewhere and new != old:
            changes.append(Figure(name, "no guard holds it", "dev", old, new))
    return changes[:_MAX_UNGUARDED]


def _mean(runs: list[Measurement], metric: str) -> float | None:
    values = [float(run.metrics[metric]) for run in runs if metric in run.metrics]
    return mean(values) if values else None


def objectives(tree: Tree) -> list[Objective]:
    """Return the objectives beside the main metric."""
    return [Objective(direction, name) for name, direction in tree.config.task.objectives.items()]


def dev_values(tree: Tree, node: Node) -> dict[str, float]:
    """Return what a node's dev run reported for each further objective."""
    names = tree.config.task.objectives
    run = node.last_dev_run if names and node.dev is not None else None
    if not run:
        return {}
    return {name: float(run.metrics[name]) for name in names if name in run.metrics}


def objective_changes(tree: Tree, node: Node) -> str:
    """Say how each further objective moved on dev: "latency 100 -> 60"."""
    reference = dev_values(tree, tree.nodes[node.reference.node]) if node.reference else {}
    parts = []
    for name, value in dev_values(tree, node).items():
        digits = ScoreFormat.of([reference.get(name), value])
        before = f"{digits.score(reference[name])} -> " if name in reference else ""
        parts.append(f"{one_line(name, 60)} {before}{digits.score(value)}")
    return ", ".join(parts)


def tradeoffs(tree: Tree, objective: Objective) -> list[Tradeoff]:
    """Return a point for each scored node. They are on dev, the only split that has them all."""
    points = []
    for node in tree.nodes.values():
        run = node.last_dev_run
        if node.dev is None or run is None or run.score is None:
            continue
        if objective.metric in run.metrics:
            points.append(Tradeoff(node, float(run.metrics[objective.metric]), run.score))
    return points


def pareto_front(points: list[Tradeoff], objective: Objective, main: Objective) -> list[Tradeoff]:
    """Return the points that no other beats in both metrics, the best in `objective` first."""

    def best_first(point: Tradeoff) -> tuple[float, float]:
        return -objective.oriented(point.value), -main.oriented(point.score)

    front: list[Tradeoff] = []
    for point in sorted(points, key=best_first):
        if not front or main.gain(front[-1].score, point.score) > 0:
            front.append(point)
    return front
