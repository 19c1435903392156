"""A study's whole state, and the questions that can be asked of it. `fold.py` changes it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from arbor.config import Config
from arbor.errors import UsageError
from arbor.tree import events as ev, upgrade
from arbor.tree.memory import PILE_NODE, Reuse
from arbor.tree.node import Node, Reference
from arbor.tree.objective import Objective
from arbor.tree.records import ROOT, UNFINISHED, Measurement, Sharing, Usage, Verdict


@dataclass(frozen=True)
class Move:
    """One move of trunk, with what it takes to check it later and to take it back."""

    node: Node  # where trunk went
    verdict: Verdict
    former: Node  # where it came from
    taken: list[Node]  # the nodes that it merged
    won_with: frozenset[str]  # the keys of the runs that the verdict rested on
    former_run_count: int  # how many runs the former trunk had had
    contests: int  # what the gate had spent since the move before
    tries: int


class Tree:
    def __init__(self, started: ev.Started) -> None:
        # What the study is.
        self.started = started
        self.run = started.run
        self.repo = started.repo  # whoever reads the journal knows if it has moved since
        self.set_config(started.config)
        self.invocation = started.invocation
        self.sealed = started.sealed  # false if any part of the study ran without the sandbox
        self.goal = self.config.task.goal
        self.metric = self.config.task.metric.name
        self.direction: str = self.config.task.metric.direction
        self.audit: ev.Audited | None = None
        self.recipe: list[str] = []
        self.unseeded: list[str] = []

        # What it has from earlier studies.
        changes = started.origin.changes if started.origin else []
        self.inherited = {change.id: change for change in changes}  # by STUDY:ID, oldest first
        self.start_commit = changes[-1].commit if changes else started.base  # without the scaffold
        self.recalled: ev.Recalled | None = None

        # Its nodes.
        self.root = Node(ROOT, None, self.goal, is_direction=True, code=started.code)
        self.nodes = {ROOT: self.root}
        self.queue: list[str] = []  # pending leaves, next first
        self.running: dict[str, Node] = {}
        self.finished: list[Node] = []  # in the order in which they ended
        self.unreflected: list[str] = []
        self.rivals: list[Node] = []  # those with a `start_from`
        self.commits = set(started.commits)
        self.bases: dict[str | None, Node] = {}  # by commit, the nodes that others started from

        # Trunk and the tip.
        self.trunk = self.root  # the node whose commit trunk is at
        self.merged: list[Node] = []
        self.moves: list[Move] = []  # those that have not been taken back
        self.pile: list[Node] = []  # carried, and not yet on trunk
        self.tried: ev.Tried | None = None  # the latest try at proving the present tip
        self.proof_runs: list[str] = []  # the keys of those taken for the next try
        self.contests = 0  # each has spent a part of the gate's allowance
        self.contests_since_move = 0  # since trunk last moved
        self.tries_since_move = 0  # early tries at proving a pile

        # Its runs, and what they depend on.
        self.measurements: dict[str, Measurement] = {}
        self.jobs: dict[str, ev.Submitted] = {}  # submitted and not yet measured
        self.jitter: float | None = None  # how far two runs with one seed lay apart
        self.drifts = 0  # how often a contest has found that trunk's own score had moved
        self.sharing = Sharing()
        self.inputs: list[str] = []  # the digest of each state of the inputs, the present one last
        self.data: dict[str, str] | None = None  # digests of their content, once it has ended

        # What it has used up.
        self.cycles = 0
        self.misses = 0  # experiments since the last merge
        self.failures = 0  # infrastructure failures in a row
        self.usage = Usage()
        self.usage_by_role: dict[str, Usage] = defaultdict(Usage)
        self.usage_by_model: dict[str, Usage] = defaultdict(Usage)
        self.clock = 0.0  # as of the latest event
        self.at = started.at

        # Its user. The first two count from when a person last let the study go on.
        self.discards = 0  # scored experiments without a merge
        self.crashed: Node | None = None  # the last one without a score
        self.users_ideas: list[str] = []  # as they were given, before any review
        self.steering: list[str] = []
        self.paused = False
        self.waits_until = 0.0  # the Unix time at which the latest usage limit resets
        self.question: ev.Asked | None = None
        self.stopped: ev.Stopped | None = None
        # No process holds it. The journal can't tell that, so a view that reads it finds out.
        self.is_abandoned = False
        self.damaged_at: int | None = None  # the line of the journal at which the replay stopped

    def set_config(self, stored: dict[str, Any]) -> None:
        stored = upgrade.config(stored)
        self.config = Config.model_validate(stored)
        self.stored_config = stored  # only for storing and comparing

    @property
    def reuse(self) -> Reuse:
        """Return how far earlier studies have used up its held-out data."""
        return Reuse.of(self.recalled.uses if self.recalled else [])

    def is_inherited_pile(self, node: Node) -> bool:
        """Return whether the node is what an earlier study carried."""
        origin = self.started.origin
        return bool(origin and origin.pile) and node.id == PILE_NODE

    @property
    def objective(self) -> Objective:
        return Objective(self.direction, self.metric)

    @property
    def tip(self) -> Node:
        """Return the node that new experiments start from: trunk, with whatever is carried."""
        return self.pile[-1] if self.pile else self.trunk

    def branch(self, name: str) -> str:
        """Return the whole name of one of the study's branches."""
        return f"{self.config.git.branch_prefix}/{self.run}/{name}"

    @property
    def tip_branch(self) -> str:
        return self.branch("tip")

    @property
    def has_pile_passed(self) -> bool:
        """Return whether the gate has passed the pile, so that trunk is about to take it."""
        return bool(self.tried and self.tried.verdict.merge)

    @property
    def is_exact(self) -> bool:
        return self.config.task.metric.exact

    @property
    def damage(self) -> str:
        """Return what is wrong with the journal, or an empty text."""
        if not self.damaged_at:
            return ""
        return (
            f"The journal of study {self.run} is damaged at line {self.damaged_at}, and is read "
            f"only up to there. Restore it, or go on from there with: arbor repair {self.run}"
        )

    @property
    def is_live(self) -> bool:
        """Return whether the study is under way, as far as its reader knows."""
        return not self.stopped and not self.is_abandoned

    @property
    def has_ended(self) -> bool:
        return bool(self.stopped and self.stopped.reason not in UNFINISHED)

    @property
    def held(self) -> list[Node]:
        """Return the winners that the reviewer keeps for the user to look at."""
        return [node for node in self.nodes.values() if node.concern and not node.phase]

    @property
    def awaited(self) -> Node | None:
        """Return the node that a person is asked to measure."""
        return next((node for node in (*self.running.values(), self.trunk) if node.wanted), None)

    def node(self, id: str) -> Node:
        if id not in self.nodes:
            raise UsageError(f"There is no node {id!r} in study {self.run}.")
        return self.nodes[id]

    def is_stale(self, run: Measurement) -> bool:
        return run.is_stale(self.inputs)

    def started_from(self, node: Node) -> Node:
        """Return the tip, or the step of a rival line, that a node's code builds on."""
        return self.bases.get(node.base, self.root)

    def source_of(self, node: Node) -> Node:
        """Return the node from whose code this one would begin now."""
        return self.nodes[node.start_from] if node.start_from else self.tip

    def reference_to(self, source: Node) -> Reference:
        """Return what a node is to the study now, for one that has to beat its score."""
        if source is self.trunk:
            return Reference(source.id, "trunk")
        return Reference(source.id, "tip" if source is self.tip else "line")

    def steps_to(self, node: Node) -> list[Node]:
        """Return the nodes whose edits, one after another, turn the baseline into its code."""
        steps: dict[str, Node] = {}
        while node is not self.root and node.id not in steps:
            steps[node.id] = node
            node = self.nodes[node.start_from] if node.start_from else self.started_from(node)
        return list(reversed(steps.values()))

    def dev_gain(self, node: Node) -> float | None:
        """Return a node's gain on dev over the code that it had to beat, its `reference`."""
        return self.objective.gain_if_scored(node.trunk_dev, node.dev)

    def lineage(self, node: Node) -> list[Node]:
        """Return the node and its ancestors, up to the root."""
        lineage = [node]
        while node.parent:
            node = self.nodes[node.parent]
            lineage.append(node)
        return lineage

    def walk(self, node: Node | None = None) -> Iterator[Node]:
        """Yield a node's descendants, each before its own."""
        for child in (node or self.root).children:
            yield self.nodes[child]
            yield from self.walk(self.nodes[child])

    def next_id(self, parent: Node) -> str:
        position = len(parent.children) + 1
        return str(position) if parent is self.root else f"{parent.id}.{position}"
