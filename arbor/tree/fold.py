"""What each event does to the tree. Replaying a journal is applying its events in order."""

from collections.abc import Callable
from typing import Any, TypeVar

from arbor.tree import events as ev
from arbor.tree.node import Node
from arbor.tree.records import Verdict, jitter_of
from arbor.tree.tree import Move, Tree

Handler = TypeVar("Handler", bound=Callable[[Tree, Any], None])
_HANDLERS: dict[type[ev.Event], Callable[[Tree, Any], None]] = {}


def apply(tree: Tree, event: ev.Event) -> None:
    """Change the tree. An event that can't apply raises before it has changed anything."""
    for id in event.nodes:
        tree.node(id)
    if handler := _HANDLERS.get(type(event)):
        handler(tree, event)
    tree.clock = event.clock
    if isinstance(event, ev.Repaired):
        tree.clock += event.seconds
    tree.at = event.at
    tree.commits.update(event.commits)


def _on(kind: type[ev.Event]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS[kind] = handler
        return handler

    return register


# The study as a whole.


@_on(ev.Resumed)
def _resumed(tree: Tree, event: ev.Resumed) -> None:
    tree.set_config(event.config)
    tree.sealed = tree.sealed and event.sealed
    tree.invocation = event.invocation or tree.invocation
    reason = tree.stopped.reason if tree.stopped else None
    if reason == "converged":
        tree.misses = 0
    # A person who comes back with measurements has not reviewed the study.
    was_measuring = any(
        node.wanted or node.entered for node in (*tree.running.values(), tree.trunk)
    )
    if reason == "needs_review" and not was_measuring:
        _let_go_on(tree)
    tree.stopped = None
    tree.question = None
    tree.waits_until = 0
    tree.paused = False
    tree.failures = 0


def _let_go_on(tree: Tree) -> None:
    tree.discards = 0
    tree.crashed = None


@_on(ev.Baselined)
def _baselined(tree: Tree, event: ev.Baselined) -> None:
    tree.root.commit = event.commit
    tree.root.dev = event.dev
    tree.direction = event.direction
    tree.recipe = event.recipe
    tree.unseeded = event.unseeded


@_on(ev.Recalled)
def _recalled(tree: Tree, event: ev.Recalled) -> None:
    tree.recalled = event


@_on(ev.Audited)
def _audited(tree: Tree, event: ev.Audited) -> None:
    tree.audit = event


@_on(ev.Spent)
def _spent(tree: Tree, event: ev.Spent) -> None:
    tree.usage += event.usage
    tree.usage_by_role[event.role] += event.usage
    tree.usage_by_model[event.model] += event.usage
    if event.node:
        tree.nodes[event.node].usage += event.usage


@_on(ev.Repaired)
def _repaired(tree: Tree, event: ev.Repaired) -> None:
    tree.usage += event.usage
    tree.contests += event.contests
    tree.contests_since_move += event.contests


@_on(ev.Stopped)
def _stopped(tree: Tree, event: ev.Stopped) -> None:
    tree.stopped = event
    tree.question = None


# Runs, and what they depend on.


@_on(ev.Shared)
def _shared(tree: Tree, event: ev.Shared) -> None:
    tree.sharing = event.sharing
    if event.afresh:
        tree.root.measurements = []
        tree.measurements = {}
        tree.jobs = {}
        tree.inputs = []


@_on(ev.Surveyed)
def _surveyed(tree: Tree, event: ev.Surveyed) -> None:
    if tree.inputs:  # the jobs under way have had other inputs
        tree.jobs = {}
    tree.inputs.append(event.inputs)


@_on(ev.Digested)
def _digested(tree: Tree, event: ev.Digested) -> None:
    tree.data = event.data


@_on(ev.Submitted)
def _submitted(tree: Tree, event: ev.Submitted) -> None:
    tree.jobs[event.key] = event


@_on(ev.Queued)
def _queued(tree: Tree, event: ev.Queued) -> None:
    tree.nodes[event.node].queued += event.seconds


@_on(ev.Measured)
def _measured(tree: Tree, event: ev.Measured) -> None:
    run = event.measurement
    earlier = tree.measurements.get(run.key)
    tree.measurements[run.key] = run
    tree.jobs.pop(run.key, None)
    if run.purpose == "same_seed":
        tree.jitter = jitter_of(run, tree.measurements.values())
    if run.node is None:
        return
    node = tree.nodes[run.node]
    if tree.drifts:
        node.periods[run.key] = tree.drifts
    if earlier:
        node.replace_run(earlier, run)
        return
    node.measurements.append(run)
    del node.entered[:1]
    if run.purpose == "proof":
        tree.proof_runs.append(run.key)


@_on(ev.Wanted)
def _wanted(tree: Tree, event: ev.Wanted) -> None:
    tree.nodes[event.node].wanted = event.count


@_on(ev.Entered)
def _entered(tree: Tree, event: ev.Entered) -> None:
    node = tree.nodes[event.node]
    node.wanted -= len(event.values)
    node.entered += event.values


# Ideas.


@_on(ev.Proposed)
def _proposed(tree: Tree, event: ev.Proposed) -> None:
    node = Node(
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
    tree.nodes[node.id] = node
    if node.start_from and not node.is_direction:
        source = tree.nodes[node.start_from]
        continues_a_line = source.line and not source.is_kept
        node.line = source.line if continues_a_line else node.id
        tree.rivals.append(node)
    if node.by_user:
        tree.users_ideas.append(node.hypothesis)
    tree.root.approved = False  # the user's direction has been used

    parent = tree.nodes[event.parent]
    parent.children.append(node.id)
    if parent.id in tree.queue and not parent.by_user and not parent.attempts:
        parent.is_direction = True
        tree.queue.remove(parent.id)
    if not node.is_direction:
        tree.queue.append(node.id)


@_on(ev.Ranked)
def _ranked(tree: Tree, event: ev.Ranked) -> None:
    first = [id for id in event.first if id in tree.queue]
    tree.queue = list(dict.fromkeys([*first, *tree.queue]))


@_on(ev.Scouted)
def _scouted(tree: Tree, event: ev.Scouted) -> None:
    node = tree.nodes[event.node]
    node.sources = event.sources
    node.novelty = event.novelty


@_on(ev.Reflected)
def _reflected(tree: Tree, event: ev.Reflected) -> None:
    tree.unreflected = [id for id in tree.unreflected if id != event.node]
    tree.root.activity = ""  # the strategist has finished
    for id, insight in event.insights.items():
        tree.nodes[id].insight = insight


@_on(ev.Pruned)
def _pruned(tree: Tree, event: ev.Pruned) -> None:
    top = tree.nodes[event.node]
    top.lesson = event.lesson
    # Descendants that ran keep their outcome, and what is merged, carried or held stays so.
    pending = [node for node in tree.walk(top) if node.status == "pending"]
    for node in [top, *pending]:
        if not (node.is_kept or node.concern or node.status == "running"):
            node.status = "pruned"
            node.reason = node.reason or event.lesson
            node.public_reason = node.public_reason or event.lesson
    tree.queue = [id for id in tree.queue if tree.nodes[id].status == "pending"]
    if tree.question and tree.nodes[tree.question.node].status == "pruned":
        tree.question = None


@_on(ev.Retried)
def _retried(tree: Tree, event: ev.Retried) -> None:
    tree.nodes[event.node].status = "pending"
    tree.queue.insert(0, event.node)


# One experiment, from its start to its end.


@_on(ev.Began)
def _began(tree: Tree, event: ev.Began) -> None:
    node = tree.nodes[event.node]
    tree.queue.remove(node.id)
    tree.running[node.id] = node
    if node.attempts or not tree.is_inherited_pile(node):  # which costs no experiment
        tree.cycles += 1
    source = tree.source_of(node)
    tree.bases[source.commit] = source
    node.begin(event.base, event.clock, source.dev)
    node.reference = tree.reference_to(source)


@_on(ev.Acted)
def _acted(tree: Tree, event: ev.Acted) -> None:
    tree.nodes[event.node].activity = event.text


@_on(ev.Sampled)
def _sampled(tree: Tree, event: ev.Sampled) -> None:
    tree.nodes[event.node].sampled.setdefault(event.search, []).append(event.values)


@_on(ev.Tuned)
def _tuned(tree: Tree, event: ev.Tuned) -> None:
    tree.nodes[event.node].tunings.append(event.tuning)


@_on(ev.Implemented)
def _implemented(tree: Tree, event: ev.Implemented) -> None:
    node = tree.nodes[event.node]
    node.sampled = {}
    node.phase = "measure"
    node.code = event.code
    node.report = event.report
    node.problem = event.void
    node.void = bool(event.void)
    node.is_only_a_seed = event.is_only_a_seed


@_on(ev.Recorded)
def _recorded(tree: Tree, event: ev.Recorded) -> None:
    node = tree.nodes[event.node]
    is_merged_with_tip = node.phase == "decide" or node.conflicts
    if is_merged_with_tip and not node.start_from:
        node.dev_alone = node.dev
    if event.base == tree.tip.commit:
        node.trunk_dev = tree.tip.dev
        node.reference = tree.reference_to(tree.tip)
    node.phase = "decide"
    node.code = event.code
    node.base = event.base
    node.commit = event.commit
    node.branch = event.branch
    node.experiment = event.experiment
    node.dev = event.dev
    node.metrics = event.metrics
    node.problem = event.problem


@_on(ev.Conflicted)
def _conflicted(tree: Tree, event: ev.Conflicted) -> None:
    node = tree.nodes[event.node]
    node.phase = "resolve"
    node.base = event.base
    node.conflicts += 1


@_on(ev.Judged)
def _judged(tree: Tree, event: ev.Judged) -> None:
    node = tree.nodes[event.node]
    if not node.verdict:  # a verdict that is given twice is still one contest
        tree.contests += 1
    tree.contests_since_move += 1
    node.verdict = event.verdict
    node.review = event.review
    review = event.review
    is_cleared = review is not None and (not review.skipped or review.is_only_numbers)
    needs_reading = tree.config.reviews and not node.choices and not node.overruled
    node.is_unread = needs_reading and not is_cleared
    if event.verdict.found_a_drift:
        tree.tip.outdated_runs += event.verdict.outdated_runs
        _begin_period(tree, node)
    has_won = event.verdict.merge or event.verdict.carry
    node.phase = "promote" if has_won and not node.concern else "decide"


def _begin_period(tree: Tree, candidate: Node) -> None:
    """Set the runs since a candidate's first at the gate apart from those before the drift."""
    tree.drifts += 1
    at_the_gate = candidate.runs(tree.config.task.gate_split)
    contest = [run.key for run in at_the_gate if run.purpose == "contest"]
    for run in reversed(tree.measurements.values()):
        if run.node:
            tree.nodes[run.node].periods[run.key] = tree.drifts
        if run.key in contest[:1]:
            break


@_on(ev.Released)
def _released(tree: Tree, event: ev.Released) -> None:
    node = tree.nodes[event.node]
    tree.running[node.id] = node
    node.overruled = node.concern
    node.review = None
    node.verdict = None
    node.status = "running"
    node.phase = "decide"


@_on(ev.Closed)
def _closed(tree: Tree, event: ev.Closed) -> None:
    node = tree.nodes[event.node]
    _end(tree, node, event.clock)
    node.status = event.status
    node.reason = event.reason
    node.public_reason = event.public_reason
    if event.infrastructure:
        tree.failures += 1
    else:
        tree.failures = 0
        tree.misses += 1
    if event.status == "done":
        tree.discards += 1
    else:
        tree.crashed = node


def _end(tree: Tree, node: Node, clock: float) -> None:
    del tree.running[node.id]
    node.phase = None
    node.activity = ""
    node.ended = clock
    tree.finished.append(node)
    tree.unreflected.append(node.id)


# Trunk and the tip.


@_on(ev.Carried)
def _carried(tree: Tree, event: ev.Carried) -> None:
    _make_tip(tree, tree.nodes[event.node], event.clock)


@_on(ev.Merged)
def _merged(tree: Tree, event: ev.Merged) -> None:
    node = tree.nodes[event.node]
    verdict = _make_tip(tree, node, event.clock)
    _move_trunk(tree, verdict, won_with=[run.key for run in node.measurements])


def _make_tip(tree: Tree, node: Node, clock: float) -> Verdict:
    if not node.verdict:
        raise LookupError("it has no verdict")
    _end(tree, node, clock)
    node.status = "done"
    node.carried = True
    node.reason = node.verdict.reason
    node.public_reason = "carried"
    tree.pile.append(node)
    tree.bases[node.commit] = node
    tree.tried = None
    tree.proof_runs = []
    tree.misses = 0
    tree.failures = 0
    tree.discards = 0
    return node.verdict


@_on(ev.Tried)
def _tried(tree: Tree, event: ev.Tried) -> None:
    tree.tried = event
    tree.proof_runs = []
    verdict = tree.nodes[event.node].verdict
    if not (verdict and verdict.merge):  # a try that follows a clear gain costs no allowance
        tree.tries_since_move += 1
    if event.sheds:
        _shed_pile(
            tree, f"It was carried, and then dropped with the others. {event.verdict.reason}"
        )


def _shed_pile(tree: Tree, reason: str) -> None:
    for node in tree.pile:
        node.carried = False
        node.public_reason = "carried for a while, and then not merged"
        node.reason = reason
    tree.pile = []
    tree.tried = None


@_on(ev.PileMerged)
def _pile_merged(tree: Tree, event: ev.PileMerged) -> None:
    if not tree.tried:
        raise LookupError("its pile has no verdict")
    for node in tree.pile:
        node.merged_with = tree.tried.verdict
    _move_trunk(tree, tree.tried.verdict, won_with=list(tree.tried.contest.runs))


def _move_trunk(tree: Tree, verdict: Verdict, won_with: list[str]) -> None:
    """Move trunk to the tip."""
    for node in tree.pile:
        node.status = "merged"
        node.carried = False
        node.public_reason = "merged"
        for source in _sources(tree, node):
            if not source.is_kept:
                source.carried_by = node.id
    move = Move(
        node=tree.tip,
        verdict=verdict,
        former=tree.trunk,
        taken=tree.pile,
        won_with=frozenset(won_with),
        former_run_count=len(tree.trunk.measurements),
        contests=tree.contests_since_move,
        tries=tree.tries_since_move,
    )
    tree.moves.append(move)
    tree.trunk = tree.tip
    tree.merged += tree.pile
    tree.pile = []
    tree.tried = None
    tree.contests_since_move = 0
    tree.tries_since_move = 0


@_on(ev.TakenBack)
def _taken_back(tree: Tree, event: ev.TakenBack) -> None:
    move = tree.moves.pop()
    _shed_pile(tree, f"It was carried on node {event.node}, whose merge was taken back.")
    for node in move.taken:
        node.status = "done"
        node.merged_with = None
        node.reason = f"It was merged, and then taken back. {event.verdict.reason}"
        node.public_reason = "merged for a while, and then taken back"
        for source in _sources(tree, node):
            if source.carried_by == node.id:
                source.carried_by = None
    del tree.merged[-len(move.taken) :]
    tree.trunk = move.former
    tree.proof_runs = []
    # The move had renewed the false merge rate.
    tree.contests_since_move += move.contests
    tree.tries_since_move += move.tries


def _sources(tree: Tree, node: Node) -> list[Node]:
    """Return the other nodes whose edits a node's code holds."""
    sources = [tree.nodes[id] for id in node.combine]
    if node.start_from:
        sources += tree.steps_to(node)
    while node.build_on and not tree.nodes[node.build_on].is_kept:
        node = tree.nodes[node.build_on]
        sources.append(node)
    return sources


# The user.


@_on(ev.Steered)
def _steered(tree: Tree, event: ev.Steered) -> None:
    tree.steering.append(event.text)


@_on(ev.Noted)
def _noted(tree: Tree, event: ev.Noted) -> None:
    tree.waits_until = event.waits_until or tree.waits_until


@_on(ev.Paused)
def _paused(tree: Tree, event: ev.Paused) -> None:
    tree.paused = event.paused
    if not event.paused:
        _let_go_on(tree)


@_on(ev.Asked)
def _asked(tree: Tree, event: ev.Asked) -> None:
    tree.question = event


@_on(ev.Answered)
def _answered(tree: Tree, event: ev.Answered) -> None:
    node = tree.nodes[event.node]
    tree.question = None
    node.approved = True
    node.hypothesis = event.hypothesis or node.hypothesis
