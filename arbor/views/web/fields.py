"""What the page shows of a study, of a node and of the result, as JSON data."""

from dataclasses import asdict
from typing import Any

from arbor.text import each_text, number, one_line, plain
from arbor.tree import Node, Session, Tree
from arbor.views.data import current_activity, details, gauges, node_kind, score, wording
from arbor.views.data.caveats import describe_audit
from arbor.views.data.files import picture_url
from arbor.views.data.gain_text import signed
from arbor.views.data.gains import Gain
from arbor.views.data.headline import Headline
from arbor.views.data.memory import remembered
from arbor.views.data.next_steps import commands
from arbor.views.data.result import result
from arbor.views.data.state import ending, study_state
from arbor.views.report.chart import front_charts, ranges

Fields = dict[str, Any]


def study_fields(tree: Tree, lead: Headline) -> Fields:
    """Return what the page's header and chart show at one step of the replay."""
    split = "dev" if lead.split == "dev" else f"held-out {lead.split}"
    first = lead.first
    return {
        "state": str(study_state(tree)),
        "basis": f"{one_line(first.metric if first else tree.metric, 30)} on {split}",
        "baseline": number(first.before if first else lead.baseline),
        "best": number(first.after) if first else "",
        "gain": _gain_text(first.gain) if first else "",
        "change": first.in_short if first else "",
        "standing": lead.standing,
        "sentence": plain(lead.sentence),
        "trunk": tree.trunk.id,
        "position": len(tree.finished),
        "meters": gauges(tree, tree.clock),
        "question": plain(tree.question.text) if tree.question else "",
        "axis": f"{one_line(tree.metric, 48)} ({wording.better(tree)})",
    }


def node_fields(tree: Tree, node: Node, position: int | None) -> Fields:
    """Return a node's row and its details. `position` is its place in the order of ending."""
    labelled = dict(details(tree, node))
    verdict = node.verdict
    return {
        "parent": node.parent,
        "kind": node_kind(tree, node) if node.parent else "baseline",
        "title": node.title if node.parent else "Baseline",
        "doing": one_line(current_activity(tree, node), 200),
        "dev": _score_text(score(tree, node, "dev")),
        "gain": _gain_text(tree.dev_gain(node)),
        "test": _score_text(node.test),
        "refused": verdict is not None and not verdict.merge and not verdict.carry,
        "rival": bool(node.start_from),
        "code": node.code.tree[:12] if node.code else None,
        "run": node.last_dev_run.key if node.last_dev_run else None,
        "attempts": node.attempts,
        "position": position,
        "ranges": ranges(tree, node),
        "labels": list(labelled),
        **labelled,
    }


def result_fields(session: Session, tree: Tree) -> Fields:
    """Return what the Result tab shows."""
    conclusion = result(session, tree)
    # An audit that found a hole is among the caveats already.
    has_holes = tree.audit is not None and bool(tree.audit.holes)
    return {
        "headline": plain(conclusion.headline),
        "standing": conclusion.lead.standing,
        "ending": plain(ending(tree)),
        "gains": [_gain_fields(gain) for gain in conclusion.gains],
        "figures": [plain(str(figure)) for figure in conclusion.figures],
        "fronts": front_charts(tree),
        "picture": picture_url(session, tree.trunk),
        "carried": plain(conclusion.carried),
        "audit": "" if has_holes else describe_audit(tree.audit),
        "caveats": [plain(caveat) for caveat in conclusion.caveats],
        "recalled": each_text([asdict(study) for study in remembered(tree)], plain),
        "commands": list(commands(tree).items()),
    }


def _gain_fields(gain: Gain) -> Fields:
    return {
        **asdict(gain),
        "scores": f"{number(gain.baseline)} → {number(gain.best)}",
        "gain": signed(gain.gain),
    }


def _score_text(value: float | None) -> str:
    return "" if value is None else number(value)


def _gain_text(gain: float | None) -> str:
    return "" if gain is None else signed(gain)
