"""The metrics beside the main one, from the baseline to trunk, and the nodes that nothing beats in all of them."""

from dataclasses import dataclass
from statistics import mean

from arbor.text import number, one_line
from arbor.tree import Node, Objective, Split, Tree
from arbor.views.data import wording


@dataclass(frozen=True)
class Figure:
    name: str
    role: str
    split: Split
    baseline: float | None
    best: float | None

    def __str__(self) -> str:
        values = " -> ".join(dict.fromkeys(map(number, (self.baseline, self.best))))
        return f"{one_line(self.name)} {values} on {self.split} ({self.role})"


def figures(tree: Tree) -> list[Figure]:
    if not (tree.config.task.objectives or tree.config.task.guards):
        return []
    task = tree.config.task
    roles: dict[str, list[str]] = {name: [direction] for name, direction in task.objectives.items()}
    for name, guard in task.guards.items():
        roles.setdefault(name, []).append(wording.bounds(guard))
    split: Split = (
        "final" if tree.trunk.runs("final") and tree.root.runs("final") else task.gate_split
    )
    return [
        Figure(
            name,
            ", ".join(role),
            split,
            _mean(tree.root, split, name),
            _mean(tree.trunk, split, name),
        )
        for name, role in roles.items()
    ]


def _mean(node: Node, split: Split, name: str) -> float | None:
    values = [float(run.metrics[name]) for run in node.runs(split) if name in run.metrics]
    return mean(values) if values else None


def objectives(tree: Tree) -> list[Objective]:
    return [Objective(direction, name) for name, direction in tree.config.task.objectives.items()]


def on_dev(tree: Tree, objective: Objective) -> list[tuple[Node, float, float]]:
    """Each scored node with its value of the objective and of the main metric. Only dev has them all."""
    runs = ((node, node.last_dev_run) for node in tree.nodes.values() if node.dev is not None)
    return [
        (node, float(run.metrics[objective.metric]), run.score)
        for node, run in runs
        if run and run.score is not None and objective.metric in run.metrics
    ]


def front(tree: Tree, objective: Objective) -> list[tuple[Node, float, float]]:
    """The best in the objective first, and then each one that is better in the main metric."""
    main, found = tree.objective, list[tuple[Node, float, float]]()
    for point in sorted(
        on_dev(tree, objective), key=lambda it: (-objective.oriented(it[1]), -main.oriented(it[2]))
    ):
        if not found or main.gain(found[-1][2], point[2]) > 0:
            found.append(point)
    return found
