"""A study's progress in plain lines: one for each event that matters."""

from arbor.digits import ScoreFormat
from arbor.text import number, one_line, plain, start_and_end
from arbor.tree import ROOT, Measurement, Node, Tree, events as ev
from arbor.views.data import wording
from arbor.views.data.caveats import describe_audit, unseeded, warnings
from arbor.views.data.gain_text import dev_gain_text
from arbor.views.data.next_steps import answer_commands
from arbor.views.data.objectives import objective_changes
from arbor.views.data.state import if_unanswered
from arbor.views.data.summary import gate_split
from arbor.views.data.tuning import describe_tuning


def describe(tree: Tree, event: ev.Event) -> str | None:
    """Return what to print for an event that has just been applied, or None.

    The text holds nothing that a terminal would act on.
    """
    line = _describe(tree, event)
    if line is None:
        return None
    return plain(line)


def _describe(tree: Tree, event: ev.Event) -> str | None:
    match event:
        case ev.Started():
            heading = f"Study {tree.run}: {one_line(tree.goal or tree.metric, 200)}"
            return "\n".join([heading, *warnings(tree)])
        case ev.Resumed():
            begun = wording.count(tree.cycles, "experiment")
            heading = f"Resumed {tree.run}, with {begun} begun and {len(tree.finished)} finished."
            return "\n".join([heading, *warnings(tree)])
        case ev.Baselined():
            return _baseline(tree, event)
        case ev.Audited():
            return describe_audit(event)
        case ev.Tried():
            return _pile_verdict(event)
        case ev.PileMerged():
            ids = [node.id for node in tree.merged if node.merged_with is tree.trunk.merged_with]
            listed = one_line(", ".join(ids), 200)
            return f"[{event.node}] MERGED: trunk takes what was carried ({listed})"
        case ev.TakenBack():
            return (
                f"[{event.node}] TAKEN BACK, so trunk is {wording.name(tree.trunk)} again: "
                f"{one_line(event.verdict.reason, 300)}"
            )
        case ev.Measured(measurement=run) if run.score is not None and not tree.root.commit:
            return None  # it is given with the baseline's dev score, which comes first
        case ev.Measured(measurement=run) if run.purpose != "screen" and run.node:
            return _measurement(tree, tree.nodes[run.node], run)
        case ev.Surveyed() if len(tree.inputs) > 1:
            return _changed_inputs(event.changed)
        case ev.Steered():
            return f"Steering: {one_line(event.text, 200)}"
        case ev.Paused(paused=True):
            return "Paused: running experiments finish, and no new one starts until /resume."
        case ev.Paused():
            return "Unpaused."
        case ev.Asked():
            return _question(tree, event)
        case ev.Answered() if event.node == ROOT:
            return "The question about direction is settled."
        case ev.Noted():
            return event.text

    node = tree.nodes.get(getattr(event, "node", ""))
    if node is None:
        return None
    news = _node_news(tree, node, event)
    if news is None:
        return None
    return f"[{node.id}] {news}"


def _node_news(tree: Tree, node: Node, event: ev.Event) -> str | None:
    match event:
        case ev.Proposed(is_direction=True):
            return f"direction: {node.title}"
        case ev.Proposed() if node.start_from:
            return f"rival idea: {node.title}"
        case ev.Proposed():
            return f"idea: {node.title}"
        case ev.Began() if tree.is_inherited_pile(node) and node.attempts == 1:
            return "it is unproven, so it goes through this study's gate"
        case ev.Began():
            return f"experiment {tree.cycles} of {tree.config.coordinator.max_cycles} started"
        case ev.Recorded() if event.dev is not None:
            return _dev_score(tree, node)
        case ev.Tuned():
            return f"tuned: {describe_tuning(event.tuning)}"
        case ev.Conflicted():
            return (
                "conflicts with a change that was merged or carried meanwhile, and is edited again"
            )
        case ev.Merged():
            basis = ", resting on dev" if gate_split(tree) == "dev" else ""
            return f"MERGED{basis}: {one_line(node.reason, 300)}"
        case ev.Carried():
            return f"carried, so later nodes build on it: {one_line(node.reason, 300)}"
        case ev.Closed(status="failed"):
            return f"failed: {start_and_end(event.reason, 300)}"
        case ev.Closed():
            return f"not merged: {one_line(event.reason, 300)}"
        case ev.Pruned():
            return f"pruned: {one_line(event.lesson, 200)}"
        case ev.Judged(review=review) if review and review.skipped and not review.concern:
            return f"its diff was not reviewed: {one_line(review.skipped, 300)}"
        case ev.Released():
            return "approved, and back at the gate"
        case ev.Retried():
            return "will be tried again"
        case ev.Answered() if event.hypothesis:
            return f"edited: {one_line(event.hypothesis)}"
        case ev.Answered():
            return "approved"
    return None


def _baseline(tree: Tree, event: ev.Baselined) -> str:
    # It has more digits, so that the user can tell whether it is the score that they know.
    line = f"Baseline: {one_line(tree.metric)} {number(event.dev)} on dev ({wording.better(tree)})."
    lines = [line, *(_measurement(tree, tree.root, run) for run in tree.root.runs("test"))]
    if event.unseeded:
        lines.append(unseeded(event.unseeded))
    return "\n".join(lines)


def _pile_verdict(event: ev.Tried) -> str:
    if event.verdict.merge:
        outcome = "pass the test for a merge"
    elif event.sheds:
        outcome = "are dropped"
    else:
        outcome = "are not proven yet"
    reason = one_line(event.verdict.reason, 300)
    return f"The carried changes, up to node {event.node}, {outcome}: {reason}"


def _measurement(tree: Tree, node: Node, run: Measurement) -> str:
    subject = "Baseline" if node.id == ROOT else f"[{node.id}]"
    if run.score is None:
        line = f"{subject} {run.split} has no score: {one_line(run.error, 200)}"
    else:
        compared = [*node.runs(run.split), *tree.tip.runs(run.split), *tree.root.runs(run.split)]
        digits = ScoreFormat.of(other.score for other in compared)
        line = f"{subject} {run.split} {digits.score(run.score)}"

    keys = [other.key for other in node.runs(run.split)]
    is_repeat = run.key in keys[1:]
    if is_repeat:
        line += f" (run {keys.index(run.key) + 1})"
    return line


def _changed_inputs(changed: list[str]) -> str:
    names = f" ({one_line(', '.join(changed), 300)})" if changed else ""
    return (
        f"The data, the packages or what commands may read have changed{names}, "
        "so trunk is measured afresh."
    )


def _dev_score(tree: Tree, node: Node) -> str:
    score = ScoreFormat.of([node.trunk_dev, node.dev]).score(node.dev)
    gain = dev_gain_text(tree, node)
    line = f"dev {score} ({gain})" if gain else f"dev {score}"
    others = objective_changes(tree, node)
    return f"{line}; {others}" if others else line


def _question(tree: Tree, question: ev.Asked) -> str:
    heading = "Question" if question.node == ROOT else f"[{question.node}] review"
    lines = [
        f"{heading}: {one_line(question.text, 1000)}",
        "  Answer from another terminal, with one of:",
    ]
    lines += [f"    {command}" for command in answer_commands(tree, question)]
    lines.append(f"  {if_unanswered(tree)}")
    return "\n".join(lines)
