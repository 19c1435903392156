"""All that there is to say about one node, in words that the terminal and the page share."""

import json
from statistics import stdev

from arbor.text import clip, duration, number, plain
from arbor.tree import Node, Split, Tree
from arbor.views.data import wording
from arbor.views.data.summary import gate_split, score

PHASES = {
    "implement": "implementing",
    "measure": "measuring on dev",
    "decide": "at the gate",
    "resolve": "resolving a conflict",
    "promote": "merging",
}


def doing(node: Node) -> str:
    if not node.phase:
        return ""
    return node.activity if node.activity and node.phase == "implement" else PHASES[node.phase]


def _measured(tree: Tree, node: Node, split: Split) -> str:
    if (mean := score(tree, node, split)) is None:
        return ""
    runs = (
        [run.score or 0 for run in node.runs(split)] if split in (gate_split(tree), "final") else []
    )
    notes = []
    if len(runs) > 1:
        spread = stdev(runs)
        notes.append(
            f"mean of {len(runs)} runs, standard deviation {spread:.2g}"
            if spread
            else f"{len(runs)} runs agree"
        )
    if split == "dev" and (gain := tree.dev_gain(node)) is not None:
        whose = "its line" if node.start_from and not node.verdict else "trunk"
        notes.append(f"gain {wording.signed(gain)} over {whose}'s {number(node.trunk_dev)}")
    return f"{number(mean)} ({'; '.join(notes)})" if notes else number(mean)


def gate_verdict(tree: Tree, node: Node) -> str:
    if not (verdict := node.verdict):
        return ""
    basis = "resting on dev" if gate_split(tree) == "dev" else "on held-out test"
    heading = f"{verdict.label or ('Passed' if verdict.merge else 'Carried' if verdict.carry else 'Refused')}, {basis}"
    return (
        ": ".join(filter(None, [heading, wording.verdict_gain(tree, verdict)]))
        + f". {wording.why_not(node) if node.reason == verdict.reason else verdict.reason}"
    )


def _review(node: Node) -> str:
    if not (review := node.review):
        return (
            node.overruled
            and f"Held, and then approved by the user. The reviewer had said: {node.overruled}"
        )
    if review.concern:
        return f"Held for you. To send it back to the gate: /approve {node.id}"
    return (
        f"Skipped: {review.skipped}"
        if review.skipped
        else "A model read the diff, and saw no cheating."
    )


def _sources(node: Node) -> str:
    if node.sources is None:
        return ""
    return (
        "\n".join(f"{source.title} {source.url}" for source in node.sources)
        or "None found, so novelty is unknown."
    )


def details(tree: Tree, node: Node) -> list[tuple[str, str]]:
    """Labelled values, without the empty ones."""
    effort = []
    if node.began is not None and node.ended is not None:
        effort = [duration(node.ended - node.began), wording.count(node.attempts, "attempt")]
        effort.append(wording.spending(node.usage))
    said = (node.verdict and node.verdict.reason, node.lesson)
    others = {name: value for name, value in node.metrics.items() if name != tree.metric}
    rows = {
        "Hypothesis" if node.parent else "Goal": node.hypothesis,
        "Proposed by": "the user" * node.by_user,
        "Rival line": node.start_from
        and f"from the code of {wording.name(tree.nodes[node.start_from])}, as it is",
        "Combines": ", ".join(node.combine),
        "Choices": ", ".join(
            f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in node.choices.items()
        ),
        "Now": doing(node),
        "Dev": _measured(tree, node, "dev"),
        "Test": _measured(tree, node, "test"),
        "Final": _measured(tree, node, "final"),
        "Gate": gate_verdict(tree, node),
        "Review": _review(node),
        "Its pile": node.merged_with.reason if node.merged_with else "",
        "Reason": "" if node.reason in said else node.reason,
        "Pruned": node.lesson,
        "Insight": node.insight,
        "Report": node.report,
        "Metrics": ", ".join(
            f"{key} {value if isinstance(value, bool) else number(value)}"
            for key, value in others.items()
        ),
        "Kept": f"{', '.join(run.kept)}\nTo get them: dvc exp apply {node.experiment}"
        if (run := node.last_dev_run) and run.kept
        else "",
        "Novelty": node.novelty,
        "Sources": _sources(node),
        "Effort": ", ".join(effort),
        "Branch": node.branch,
        "Commit": node.commit,
        "Experiment": node.experiment,
    }
    return [(label, plain(clip(value, 6000)).strip()) for label, value in rows.items() if value]
