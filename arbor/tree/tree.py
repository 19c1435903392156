"""The fold: a study's whole state, built one event at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from arbor.config import Config
from arbor.errors import UsageError
from arbor.tree import events as ev
from arbor.tree.node import Node
from arbor.tree.objective import Objective
from arbor.tree.records import ROOT, UNFINISHED, Measurement, Proof, Sharing, Usage, Verdict


def _with_its_rule(config: dict[str, Any]) -> dict[str, Any]:
    """A study from before gate.carry carried nothing."""
    return config | {"gate": {"carry": False} | config["gate"]}


class Tree:
    def __init__(self, started: ev.Started) -> None:
        self.started, self.run = started, started.run
        self.repo = started.repo  # whoever reads the journal knows if it has moved since
        self.damaged_at: int | None = None  # the line of the journal at which the replay stopped
        self.commits = set(started.commits)
        self._set_config(started.config)
        self.invocation = started.invocation
        self.sealed = started.sealed  # false if any part of the study ran without the sandbox
        self.goal = self.config.task.goal
        self.metric = self.config.task.metric.name
        self.direction: str = self.config.task.metric.direction
        self.root = Node(ROOT, None, self.goal, is_direction=True, code=started.code)
        self.nodes = {ROOT: self.root}
        self.trunk = self.root  # the node whose commit trunk is at
        self.merged: list[Node] = []
        self.moves: list[tuple[Node, Verdict]] = []  # each node that trunk has been at, and why
        self.pile: list[Node] = []  # carried, and not yet on trunk
        self.rivals: list[Node] = []  # those with a `start_from`
        self.tried: ev.Tried | None = None  # the latest try at proving the present tip
        self.proof_runs: list[str] = []  # the keys of those taken for the next try
        self.since_move = Counter[
            str
        ]()  # the contests, and the early tries, since trunk last moved
        self._tips: dict[str | None, Node] = {}  # by commit
        self.unseeded: list[str] = []
        self.finished: list[Node] = []  # in the order in which they ended
        self.queue: list[str] = []  # pending leaves, next first
        self.running: dict[str, Node] = {}
        self.unreflected: list[str] = []
        self.measurements: dict[str, Measurement] = {}
        self.jobs: dict[str, ev.Submitted] = {}  # submitted and not yet measured
        self.inputs: list[str] = []  # the digest of each state of the inputs, the present one last
        self.data: dict[str, str] | None = None  # digests, once it has ended
        self.audit: ev.Audited | None = None
        self.sharing = Sharing()
        self.recipe: list[str] = []
        self.cycles = 0
        self.contests = 0  # each has spent a part of the gate's allowance
        self.misses = 0  # experiments since the last merge
        self.failures = 0  # infrastructure failures in a row
        self.discards = (
            0  # scored experiments since the last merge, or since a person last let the study go on
        )
        self.crashed: Node | None = (
            None  # the last one without a score, since a person let the study go on
        )
        self.usage = Usage()
        self.usage_by_role: dict[str, Usage] = defaultdict(Usage)
        self.usage_by_model: dict[str, Usage] = defaultdict(Usage)
        self.users_ideas: list[str] = []  # as they were given, before any review
        self.steering: list[str] = []
        self.paused = False
        self.question: ev.Asked | None = None
        self.stopped: ev.Stopped | None = None
        self.clock, self.at = 0.0, started.at  # of the latest event

    def _set_config(self, stored: dict[str, Any]) -> None:
        self.stored_config = _with_its_rule(stored)
        self.config = Config.model_validate(self.stored_config)

    @property
    def objective(self) -> Objective:
        return Objective(self.direction, self.metric)

    @property
    def tip(self) -> Node:
        """The node whose code new experiments start from: trunk, with whatever is carried."""
        return self.pile[-1] if self.pile else self.trunk

    @property
    def tip_branch(self) -> str:
        return f"{self.config.git.branch_prefix}/{self.run}/tip"

    @property
    def is_pile_proven(self) -> bool:
        return bool(self.tried and self.tried.verdict.merge)

    @property
    def is_exact(self) -> bool:
        return self.config.task.metric.exact

    @property
    def proof(self) -> Proof:
        """Whether each move of trunk was beyond measured noise."""
        if not self.moves:
            return "none"
        return (
            "proven"
            if self.is_exact or all(verdict.interval for _, verdict in self.moves)
            else "unproven"
        )

    @property
    def damage(self) -> str:
        if not self.damaged_at:
            return ""
        return (
            f"The journal of study {self.run} is damaged at line {self.damaged_at}, and is read only up to there. "
            f"Restore it, or go on from there with: arbor repair {self.run}"
        )

    @property
    def has_ended(self) -> bool:
        return bool(self.stopped and self.stopped.reason not in UNFINISHED)

    @property
    def held(self) -> list[Node]:
        """The winners that the reviewer keeps for the user to look at."""
        return [node for node in self.nodes.values() if node.concern and not node.phase]

    @property
    def awaited(self) -> Node | None:
        """The node that a person is asked to measure."""
        return next((node for node in (*self.running.values(), self.trunk) if node.wanted), None)

    @property
    def _was_measuring(self) -> bool:
        return any(node.wanted or node.entered for node in (*self.running.values(), self.trunk))

    def node(self, id: str) -> Node:
        if id not in self.nodes:
            raise UsageError(f"There is no node {id!r} in study {self.run}.")
        return self.nodes[id]

    def is_stale(self, run: Measurement) -> bool:
        """Whether it was taken on other inputs than today's. One from before any survey goes by the first."""
        return bool(self.inputs) and (run.inputs or self.inputs[0]) != self.inputs[-1]

    def started_from(self, node: Node) -> Node:
        """The tip, or the step of a rival line, that a node's code builds on."""
        return self._tips.get(node.base, self.root)

    def source_of(self, node: Node) -> Node:
        """Whose code it would begin from now."""
        return self.nodes[node.start_from] if node.start_from else self.tip

    def steps_to(self, node: Node) -> list[Node]:
        """The nodes whose edits, one after another, make its code out of the baseline's."""
        steps: dict[str, Node] = {}
        while node is not self.root and node.id not in steps:
            steps[node.id] = node
            node = self.nodes[node.start_from] if node.start_from else self.started_from(node)
        return list(steps.values())[::-1]

    def dev_gain(self, node: Node) -> float | None:
        """Over the trunk that it had to beat."""
        return self.objective.gain_if_scored(node.trunk_dev, node.dev)

    def lineage(self, node: Node) -> list[Node]:
        """The node and its ancestors, up to the root."""
        return [node, *self.lineage(self.nodes[node.parent])] if node.parent else [node]

    def walk(self, node: Node | None = None) -> Iterator[Node]:
        """A node's descendants, each before its own."""
        for child in (node or self.root).children:
            yield self.nodes[child]
            yield from self.walk(self.nodes[child])

    def next_id(self, parent: Node) -> str:
        position = len(parent.children) + 1
        return str(position) if parent is self.root else f"{parent.id}.{position}"

    def apply(self, event: ev.Event) -> None:
        """An event that can't apply raises before it has changed anything."""
        nodes = [self.node(id) for id in event.nodes]
        match event:
            case ev.Resumed():
                self._set_config(event.config)
                self.sealed = self.sealed and event.sealed
                self.invocation = event.invocation or self.invocation
                if self.stopped and self.stopped.reason == "converged":
                    self.misses = 0
                if (
                    self.stopped
                    and self.stopped.reason == "needs_review"
                    and not self._was_measuring
                ):
                    self.discards, self.crashed = 0, None
                self.stopped, self.question, self.paused, self.failures = None, None, False, 0
            case ev.Baselined():
                self.root.commit, self.root.dev, self.direction = (
                    event.commit,
                    event.dev,
                    event.direction,
                )
                self.recipe, self.unseeded = event.recipe, event.unseeded
            case ev.Shared():
                self.sharing = event.sharing
                if event.afresh:
                    self.root.measurements, self.measurements, self.jobs, self.inputs = (
                        [],
                        {},
                        {},
                        [],
                    )
            case ev.Proposed():
                self._add(event)
            case ev.Ranked():
                self.queue = [
                    *dict.fromkeys(id for id in [*event.first, *self.queue] if id in self.queue)
                ]
            case ev.Submitted():
                self.jobs[event.key] = event
            case ev.Surveyed():
                self.jobs = {} if self.inputs else self.jobs
                self.inputs.append(event.inputs)
            case ev.Audited():
                self.audit = event
            case ev.Digested():
                self.data = event.data
            case ev.Measured(measurement=run):
                self.jobs.pop(run.key, None)
                earlier, self.measurements[run.key] = self.measurements.get(run.key), run
                if nodes and earlier:
                    nodes[0].replace_run(earlier, run)
                elif nodes:
                    nodes[0].measurements.append(run)
                    del nodes[0].entered[:1]
                    self.proof_runs += [run.key] if run.purpose == "proof" else []
            case ev.Reflected():
                self.unreflected = [id for id in self.unreflected if id != event.node]
                for id, insight in event.insights.items():
                    self.nodes[id].insight = insight
            case ev.Spent():
                self.usage += event.usage
                self.usage_by_role[event.role] += event.usage
                self.usage_by_model[event.model] += event.usage
                if event.node:
                    self.nodes[event.node].usage += event.usage
            case ev.Steered():
                self.steering.append(event.text)
            case ev.Paused():
                self.paused = event.paused
                if not event.paused:
                    self.discards, self.crashed = 0, None
            case ev.Asked():
                self.question = event
            case ev.Stopped():
                self.stopped, self.question = event, None
            case ev.Repaired():
                self.usage, self.contests = self.usage + event.usage, self.contests + event.contests
                self.since_move["contests"] += event.contests
            case _ if nodes:
                self._advance(nodes[0], event)
        self.clock = event.clock + (event.seconds if isinstance(event, ev.Repaired) else 0)
        self.at = event.at
        self.commits.update(event.commits)

    def _add(self, event: ev.Proposed) -> None:
        self.nodes[event.node] = Node(
            event.node,
            event.parent,
            event.hypothesis,
            by_user=event.by_user,
            is_direction=event.is_direction,
            build_on=event.build_on,
            start_from=event.start_from,
            combine=event.combine,
            choices=event.choices,
        )
        if event.start_from and not event.is_direction:
            node, source = self.nodes[event.node], self.nodes[event.start_from]
            node.line = source.line if source.line and not source.is_kept else node.id
            self.rivals.append(node)
        if event.by_user:
            self.users_ideas.append(event.hypothesis)
        parent = self.nodes[event.parent]
        parent.children.append(event.node)
        self.root.approved = False  # the user's direction has been used
        if parent.id in self.queue and not parent.by_user and not parent.attempts:
            parent.is_direction = True
            self.queue.remove(parent.id)
        if not event.is_direction:
            self.queue.append(event.node)

    def _advance(self, node: Node, event: ev.Event) -> None:
        match event:
            case ev.Began():
                self.queue.remove(node.id)
                self.running[node.id] = node
                self.cycles += 1
                node.attempts += 1
                node.status, node.phase, node.base, node.began = (
                    "running",
                    "implement",
                    event.base,
                    event.clock,
                )
                source = self.source_of(node)
                self._tips[source.commit] = source
                node.conflicts, node.ended, node.verdict, node.trunk_dev = 0, None, None, source.dev
                node.queued, node.wanted, node.entered, node.dev_alone = 0, 0, [], None
                node.review, node.overruled = None, ""
            case ev.Queued():
                node.queued += event.seconds
            case ev.Wanted():
                node.wanted = event.count
            case ev.Entered():
                node.wanted -= len(event.values)
                node.entered += event.values
            case ev.Acted():
                node.activity = event.text
            case ev.Implemented():
                node.phase, node.code, node.report, node.problem = (
                    "measure",
                    event.code,
                    event.report,
                    event.void,
                )
                node.void = bool(event.void)
            case ev.Recorded():
                if (node.phase == "decide" or node.conflicts) and not node.start_from:
                    node.dev_alone = node.dev
                if event.base == self.tip.commit:
                    node.trunk_dev = self.tip.dev
                node.phase, node.code, node.base, node.commit = (
                    "decide",
                    event.code,
                    event.base,
                    event.commit,
                )
                node.branch, node.experiment = event.branch, event.experiment
                node.dev, node.metrics, node.problem = event.dev, event.metrics, event.problem
            case ev.Conflicted():
                node.phase, node.base = "resolve", event.base
                node.conflicts += 1
            case ev.Judged():
                self.contests += not node.verdict  # format 1 could repeat a verdict after a crash
                self.since_move["contests"] += 1
                node.verdict, node.review = event.verdict, event.review
                has_won = event.verdict.merge or event.verdict.carry
                node.phase = "promote" if has_won and not node.concern else "decide"
            case ev.Released():
                self.running[node.id] = node
                node.overruled, node.review, node.verdict = node.concern, None, None
                node.status, node.phase = "running", "decide"
            case ev.Merged() | ev.Carried():
                if not node.verdict:
                    raise LookupError("it has no verdict")
                self._end(node, event)
                node.status, node.carried = "done", True
                node.reason, node.public_reason = node.verdict.reason, "carried"
                self.pile.append(node)
                self._tips[node.commit], self.tried, self.proof_runs = node, None, []
                self.misses, self.failures, self.discards = 0, 0, 0
                if isinstance(event, ev.Merged):
                    self._move_trunk(node.verdict)
            case ev.Tried():
                self.tried, self.proof_runs = event, []
                self.since_move["tries"] += not (node.verdict and node.verdict.merge)
                if event.sheds:
                    self._shed(event.verdict)
            case ev.PileMerged():
                if not self.tried:
                    raise LookupError("its pile has no verdict")
                for each in self.pile:
                    each.merged_with = self.tried.verdict
                self._move_trunk(self.tried.verdict)
            case ev.Closed():
                self._end(node, event)
                node.status, node.reason, node.public_reason = (
                    event.status,
                    event.reason,
                    event.public_reason,
                )
                self.failures = self.failures + 1 if event.infrastructure else 0
                self.misses += not event.infrastructure
                self.discards += event.status == "done"
                self.crashed = node if event.status == "failed" else self.crashed
            case ev.Pruned():
                self._prune(node, event.lesson)
            case ev.Retried():
                node.status = "pending"
                self.queue.insert(0, node.id)
            case ev.Scouted():
                node.sources, node.novelty = event.sources, event.novelty
            case ev.Answered():
                self.question, node.approved = None, True
                node.hypothesis = event.hypothesis or node.hypothesis

    def _move_trunk(self, verdict: Verdict) -> None:
        for node in self.pile:
            node.status, node.carried, node.public_reason = "merged", False, "merged"
            source = node
            while source.build_on and not (source := self.nodes[source.build_on]).is_kept:
                source.carried_by = node.id
            along = self.steps_to(node) if node.start_from else []
            for other in (
                it for it in [*along, *map(self.nodes.__getitem__, node.combine)] if not it.is_kept
            ):
                other.carried_by = node.id
        self.trunk = self.tip
        self.merged += self.pile
        self.moves.append((self.trunk, verdict))
        self.pile, self.tried, self.since_move = [], None, Counter()

    def _shed(self, verdict: Verdict) -> None:
        for node in self.pile:
            node.carried, node.public_reason = False, "carried for a while, and then not merged"
            node.reason = f"It was carried, and then shed with its pile. {verdict.reason}"
        self.pile, self.tried = [], None

    def _end(self, node: Node, event: ev.Event) -> None:
        del self.running[node.id]
        node.phase, node.activity, node.ended = None, "", event.clock
        self.finished.append(node)
        self.unreflected.append(node.id)

    def _prune(self, node: Node, lesson: str) -> None:
        """What merged, is carried or is held stays so, and descendants that ran keep their outcome."""
        node.lesson = lesson
        for closed in [node, *(below for below in self.walk(node) if below.status == "pending")]:
            if not (closed.is_kept or closed.concern) and closed.status != "running":
                closed.status = "pruned"
                closed.reason = closed.reason or lesson
                closed.public_reason = closed.public_reason or lesson
        self.queue = [id for id in self.queue if self.nodes[id].status == "pending"]
        if self.question and self.nodes[self.question.node].status == "pruned":
            self.question = None
