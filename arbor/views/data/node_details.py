"""All that there is to say about one node, in words that the terminal and the page share."""

import json
import shlex
from statistics import stdev

from arbor.digits import ScoreFormat, rough
from arbor.gate.statistics import varies
from arbor.text import clip, duration, number, plain
from arbor.tree import Measurement, Node, Split, Tree, Verdict
from arbor.views.data import wording
from arbor.views.data.gain_text import dev_gain_text, verdict_gain, why_not
from arbor.views.data.objectives import objective_changes
from arbor.views.data.summary import gate_split, repeated_scores, score
from arbor.views.data.tuning import describe_tuning

_MAX_VALUE_LENGTH = 6000
_PHASE_NAMES = {
    "implement": "implementing",
    "measure": "measuring on dev",
    "decide": "being tested for a merge",
    "resolve": "resolving a conflict",
    "promote": "merging",
}


def details(tree: Tree, node: Node) -> list[tuple[str, str]]:
    """Return what is known of a node as labelled values, without the empty ones."""
    first_label = "Hypothesis" if node.parent else "Goal"
    rows = {
        first_label: node.hypothesis,
        "Proposed by": "the user" if node.by_user else "",
        "Rival line": _rival_line(tree, node),
        "Combines": ", ".join(node.combine),
        "Choices": _choices(node),
        "Tuned": "\n".join(map(describe_tuning, node.tunings)),
        "Now": current_activity(tree, node),
        "Dev": _score_with_notes(tree, node, "dev"),
        "Dev alone": _dev_alone(node),
        "Objectives": objective_changes(tree, node),
        "Test": _score_with_notes(tree, node, "test"),
        "Final": _score_with_notes(tree, node, "final"),
        "Gate": gate_verdict(tree, node),
        "Review": _review(tree, node),
        "Joint test": node.merged_with.reason if node.merged_with else "",
        "Reason": _reason(node),
        "Pruned": node.lesson,
        "Insight": node.insight,
        "Report": node.report,
        "Metrics": _other_metrics(node, tree.metric),
        "Kept": _kept_files(node),
        "Novelty": node.novelty,
        "Sources": _sources(node),
        "Effort": _effort(node),
        "Branch": node.branch,
        "Commit": node.commit,
        "Experiment": node.experiment,
    }
    return [(label, _printable(value)) for label, value in rows.items() if value]


def current_activity(tree: Tree, node: Node) -> str:
    """Say what a running node is doing, or nothing for any other."""
    if not node.phase or not tree.is_live:
        return ""
    if node.phase == "implement" and node.activity:
        return node.activity
    return _PHASE_NAMES[node.phase]


def phase_name(tree: Tree, node: Node) -> str:
    """Name the step that a running node is at, in a few words, or nothing for any other."""
    return _PHASE_NAMES[node.phase] if node.phase and tree.is_live else ""


def gate_verdict(tree: Tree, node: Node) -> str:
    """Say what the gate decided and why, or nothing if the node didn't reach it."""
    verdict = node.verdict
    if not verdict:
        return ""
    basis = "resting on dev" if gate_split(tree) == "dev" else "on held-out test"
    heading = f"{_verdict_label(verdict)}, {basis}"
    gain = verdict_gain(tree, verdict)
    if gain:
        heading += f": {gain}"
    reason = why_not(node) if node.reason == verdict.reason else verdict.reason
    return f"{heading}. {reason}"


def _verdict_label(verdict: Verdict) -> str:
    if verdict.label:
        return verdict.label
    if verdict.merge:
        return "Passed"
    return "Carried" if verdict.carry else "Refused"


def _printable(value: str) -> str:
    return plain(clip(value, _MAX_VALUE_LENGTH)).strip()


def _rival_line(tree: Tree, node: Node) -> str:
    if not node.start_from:
        return ""
    return f"from the code of {wording.name(tree.nodes[node.start_from])}, as it is"


def _choices(node: Node) -> str:
    settings = []
    for key, value in node.choices.items():
        shown = value if isinstance(value, str) else json.dumps(value)
        settings.append(f"{key}={shown}")
    return ", ".join(settings)


def _score_with_notes(tree: Tree, node: Node, split: Split) -> str:
    mean = score(tree, node, split)
    if mean is None:
        return ""

    notes = []
    repeats = repeated_scores(tree, node, split)
    if len(repeats) > 1:
        notes.append(_spread(node.latest_runs(split)))
    if split == "dev":
        digits = ScoreFormat.of([mean, node.trunk_dev])
        if gain := dev_gain_text(tree, node):
            notes.append(f"in the first run of each, {gain}" if _shows_means(tree, node) else gain)
    else:
        digits = ScoreFormat.of([mean, tree.started_from(node).score(split)])

    if not notes:
        return digits.score(mean)
    return f"{digits.score(mean)} ({'; '.join(notes)})"


def _dev_alone(node: Node) -> str:
    if node.dev_alone is None:
        return ""
    alone = ScoreFormat.of([node.dev_alone, node.dev]).score(node.dev_alone)
    return f"{alone}, before it was combined with what was merged or carried meanwhile"


def _shows_means(tree: Tree, node: Node) -> bool:
    """Return whether views show other dev scores than the two that the node's gain is from."""
    if gate_split(tree) != "dev" or not node.reference:
        return False
    both = [node, tree.nodes[node.reference.node]]
    return any(varies(repeated_scores(tree, side, "dev")) for side in both)


def _spread(runs: list[Measurement]) -> str:
    deviation = stdev(run.score or 0 for run in runs)
    if not deviation:
        return f"{len(runs)} runs agree"
    first, *repeats = runs
    # The gate leaves out the run that chose the node, so its verdict speaks of the repeats alone.
    repeats_agree = len(repeats) > 1 and len({run.score for run in repeats}) == 1
    if first.purpose == "screen" and repeats_agree:
        which = "the first, which went on from a checkpoint," if first.resumed else "the first"
        return (
            f"mean of {len(runs)} runs: {which} gave {number(first.score)}, "
            f"and each repeat {number(repeats[0].score)}"
        )
    return f"mean of {len(runs)} runs, standard deviation {rough(deviation)}"


def _review(tree: Tree, node: Node) -> str:
    if not node.review:
        if node.overruled:
            return f"Held, and then approved by the user. The reviewer had said: {node.overruled}"
        return ""
    if node.review.concern:
        approve = shlex.join(["arbor", "send", "--run", tree.run, "/approve", node.id])
        then = "" if tree.is_live else ", and resume the study"
        return f"Held for you. If its diff is honest, approve it with `{approve}`{then}."
    if node.review.skipped:
        return f"Skipped: {node.review.skipped}"
    return "A model read the diff, and saw no cheating."


def _reason(node: Node) -> str:
    """Return why the node ended, unless another row already says so."""
    if node.verdict and node.reason == node.verdict.reason:
        return ""
    if node.reason == node.lesson:
        return ""
    return node.reason


def _other_metrics(node: Node, main_metric: str) -> str:
    metrics = []
    for name, value in node.metrics.items():
        if name != main_metric:
            shown = str(value) if isinstance(value, bool) else number(value)
            metrics.append(f"{name} {shown}")
    return ", ".join(metrics)


def _kept_files(node: Node) -> str:
    run = node.last_dev_run
    if not run or not run.kept:
        return ""
    return f"{', '.join(run.kept)}\nTo get them: dvc exp apply {node.experiment}"


def _sources(node: Node) -> str:
    if node.sources is None:
        return ""
    if not node.sources:
        return "None found, so novelty is unknown."
    return "\n".join(f"{source.title} {source.url}" for source in node.sources)


def _effort(node: Node) -> str:
    if node.began is None or node.ended is None:
        return ""
    attempts = wording.count(node.attempts, "attempt")
    return f"{duration(node.ended - node.began)}, {attempts}, {wording.spending(node.usage)}"
