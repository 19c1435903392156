"""The agent view: all that a model may know of a study. Nothing held out has a field here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from arbor.text import one_line
from arbor.tree.records import Choices, Source, Status
from arbor.tree.tree import Tree


@dataclass(frozen=True)
class NodeView:
    id: str
    parent: str | None
    depth: int
    children: list[str]
    hypothesis: str
    by_user: bool
    is_direction: bool
    choices: Choices
    build_on: str | None
    status: Status
    carried_by: str | None  # a merged node that was built on this one
    attempts: int
    dev: float | None
    dev_alone: float | None  # before a newer trunk was merged into it
    trunk_dev: float | None  # the score that it had to beat
    gain: float | None  # on dev; positive is better in either direction
    metrics: dict[str, float | bool]  # of its dev run
    report: str
    reason: str
    insight: str
    lesson: str  # why it was pruned; nothing may be added below a node that has one
    sources: list[Source] | None
    carried: bool = False  # new experiments start from it, though it is not yet proven
    gate_runs: Sequence[float] = ()  # only where nothing is held out
    title: str = ""
    start_from: str | None = None  # whose code it started from. Its gain is then over that
    combine: Sequence[str] = ()
    novelty: str = ""

    @property
    def is_kept(self) -> bool:
        return self.carried or self.status == "merged"


class AgentView(Mapping[str, NodeView]):
    """Nodes by id, ROOT included. It follows the live tree, and redacts each node on demand."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.goal = tree.goal
        self.metric = tree.metric
        self.direction = tree.direction
        self.objective = tree.objective

    def __getitem__(self, id: str) -> NodeView:
        node = self._tree.nodes[id]
        fields: dict[str, Any] = {
            "reason": node.public_reason,
            "gate_runs": [],
            "gain": self._tree.dev_gain(node),
            "children": list(node.children),
        }
        if not self._tree.config.task.eval.test:  # the gate's runs are on dev, and no secret
            fields["gate_runs"] = [run.score for run in node.runs("dev") if run.purpose != "screen"]
            if node.verdict and not node.is_kept:
                fields["reason"] = node.reason
        for name in NodeView.__annotations__.keys() - fields:
            fields[name] = getattr(node, name)
        return NodeView(**fields)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tree.nodes)

    def __len__(self) -> int:
        return len(self._tree.nodes)

    def lineage(self, id: str) -> list[NodeView]:
        """Return the node and its ancestors, up to the root."""
        return [self[node.id] for node in self._tree.lineage(self._tree.nodes[id])]

    @property
    def lessons(self) -> list[str]:
        """Return what earlier studies have learned, as a text for each."""
        if recalled := self._tree.recalled:
            return [study.for_agents for study in recalled.studies]
        return [one_line(lesson, 800) for lesson in self._tree.started.lessons[:12]]

    @property
    def trunk(self) -> NodeView:
        return self[self._tree.trunk.id]

    @property
    def tip(self) -> NodeView:
        """Return what new experiments start from and must beat: trunk, with what is carried."""
        return self[self._tree.tip.id]

    @property
    def rivals(self) -> list[str]:
        return [node.id for node in self._tree.rivals]

    @property
    def carried(self) -> list[str]:
        return [node.id for node in self._tree.pile]

    @property
    def queue(self) -> list[str]:
        return list(self._tree.queue)

    @property
    def running(self) -> list[str]:
        return list(self._tree.running)

    @property
    def finished(self) -> list[str]:
        return list(dict.fromkeys(node.id for node in self._tree.finished))

    @property
    def merged(self) -> list[str]:
        return [node.id for node in self._tree.merged]

    @property
    def pruned(self) -> list[str]:
        return [id for id, node in self._tree.nodes.items() if node.lesson]

    @property
    def steering(self) -> list[str]:
        return list(self._tree.steering)
