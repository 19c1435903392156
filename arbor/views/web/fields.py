"""What the page shows of a study, of a node and of the result, as JSON data."""

from dataclasses import asdict
from typing import Any

from arbor.digits import ScoreFormat
from arbor.text import each_text, one_line, plain
from arbor.tree import Node, Session, Tree
from arbor.views.data import details, gauges, node_kind
from arbor.views.data.caveats import describe_audit
from arbor.views.data.files import picture_url
from arbor.views.data.gains import Gain
from arbor.views.data.headline import Headline
from arbor.views.data.memory import remembered
from arbor.views.data.next_steps import commands, next_step
from arbor.views.data.node_details import phase_name
from arbor.views.data.result import result
from arbor.views.data.state import ending
from arbor.views.report.chart import front_charts, mark_of, trunk_history
from arbor.views.web import scores

Fields = dict[str, Any]


def study_fields(tree: Tree, lead: Headline) -> Fields:
    """Return what the page's header, charts and columns show at one step of the replay."""
    return {
        "standing": lead.standing,
        "verdict": scores.verdict(tree, lead),
        "sentence": plain(lead.sentence),
        "scores": [asdict(score) for score in scores.header_scores(tree, lead)],
        "charts": [asdict(heading) for heading in scores.chart_headings(tree)],
        "columns": [asdict(heading) for heading in scores.column_headings(tree)],
        "trunk": tree.trunk.id,
        "trunkHistory": trunk_history(tree),
        "carried": [node.id for node in tree.pile],
        "position": len(tree.finished),
        "meters": gauges(tree, tree.clock),
    }


def node_fields(tree: Tree, node: Node, position: int | None) -> Fields:
    """Return a node's row and its details. `position` is its place in the order of ending."""
    labelled = dict(details(tree, node))
    return {
        "parent": node.parent,
        "kind": node_kind(tree, node) if node.parent else "baseline",
        "title": node.title if node.parent else "Baseline",
        "doing": phase_name(tree, node),
        "cells": scores.cells(tree, node),
        "rival": bool(node.start_from),
        "code": node.code.tree[:12] if node.code else None,
        "run": node.last_dev_run.key if node.last_dev_run else None,
        "attempts": node.attempts,
        "position": position,
        "mark": mark_of(node),
        "ranges": scores.chart_scores(tree, node),
        "labels": list(labelled),
        **labelled,
    }


def result_fields(session: Session, tree: Tree) -> Fields:
    """Return what the Result tab shows."""
    conclusion = result(session, tree)
    lead = conclusion.lead
    gains_heading = f"{one_line(tree.metric, 200)}, from the baseline to trunk"
    if any(loss.metric == tree.metric for loss in lead.losses):
        gains_heading += ": what the trade gave up"
    step = next_step(tree, lead) if tree.has_ended else None  # before that, the notice has it
    # An audit that found a hole is among the caveats already.
    has_holes = tree.audit is not None and bool(tree.audit.holes)
    return {
        "headline": plain(conclusion.headline),
        "ending": plain(ending(tree)) if tree.stopped else "",
        "nextStep": [f"Next: {step.purpose}", step.command] if step else None,
        "gainsHeading": gains_heading,
        "gains": [_gain_fields(gain, lead) for gain in conclusion.gains],
        "fronts": front_charts(tree),
        "picture": picture_url(session, tree.trunk),
        "carried": plain(conclusion.carried),
        "audit": "" if has_holes else describe_audit(tree.audit),
        "caveats": [plain(caveat) for caveat in conclusion.caveats],
        "recalled": each_text([asdict(study) for study in remembered(tree)], plain),
        "commands": list(commands(tree).items()),
    }


def _gain_fields(gain: Gain, lead: Headline) -> Fields:
    digits = ScoreFormat.of([gain.baseline, gain.best])
    return {
        "split": gain.split,
        "role": gain.role,
        "certainty": gain.certainty,
        "scores": f"{digits.score(gain.baseline)} → {digits.score(gain.best)}",
        "gain": digits.gain(gain.gain),
        "tone": scores.tone_of(gain.gain, lead.standing),
    }
