"""A study in plain lines: one for each event that matters, how much of each budget is used, and the closing words."""

import shlex
import shutil
import sysconfig
from typing import NamedTuple

from arbor.text import duration, number, one_line, plain
from arbor.tree import ROOT, Node, Session, Tree, events as ev
from arbor.views.data import wording
from arbor.views.data.result import commands, result, warnings
from arbor.views.data.summary import gate_split


def describe(tree: Tree, event: ev.Event) -> str | None:
    """What to print for an event that has just been applied. It holds nothing that a terminal would act on."""
    line = _line(tree, event)
    return line and plain(line)


def _line(tree: Tree, event: ev.Event) -> str | None:
    match event:
        case ev.Started():
            return "\n".join(
                [f"Study {tree.run}: {one_line(tree.goal or tree.metric, 200)}", *warnings(tree)]
            )
        case ev.Resumed():
            return "\n".join(
                [
                    f"Resumed {tree.run} after {wording.count(len(tree.finished), 'experiment')}.",
                    *warnings(tree),
                ]
            )
        case ev.Baselined():
            line = f"Baseline: {one_line(tree.metric)} {number(event.dev)} on dev ({wording.better(tree)})."
            return f"{line}\n{wording.unseeded(event.unseeded)}" if event.unseeded else line
        case ev.Audited():
            return wording.audited(event)
        case ev.Tried():
            outcome = (
                "is proven"
                if event.verdict.merge
                else "is shed"
                if event.sheds
                else "is not proven"
            )
            return f"The pile on node {event.node} {outcome}: {one_line(event.verdict.reason, 300)}"
        case ev.PileMerged():
            nodes = [node.id for node in tree.merged if node.merged_with is tree.trunk.merged_with]
            return f"[{event.node}] MERGED, with its pile: {one_line(', '.join(nodes), 200)}"
        case ev.Measured(measurement=run) if run.purpose != "screen" and run.node:
            who = "Baseline" if run.node == ROOT else f"[{run.node}]"
            outcome = (
                f"has no score: {one_line(run.error, 200)}"
                if run.score is None
                else number(run.score)
            )
            later = [it.key for it in tree.nodes[run.node].runs(run.split)][1:]
            return f"{who} {run.split} {outcome}" + (
                f" (run {later.index(run.key) + 2})" if run.key in later else ""
            )
        case ev.Surveyed() if len(tree.inputs) > 1:
            names = f" ({one_line(', '.join(event.changed), 300)})" if event.changed else ""
            return f"The data, the packages or what commands may read have changed{names}, so trunk is measured afresh."
        case ev.Steered():
            return f"Steering: {one_line(event.text, 200)}"
        case ev.Paused():
            paused = "Paused: running experiments finish, and no new one starts until /resume."
            return paused if event.paused else "Unpaused."
        case ev.Asked():
            return _question(tree, event)
        case ev.Answered(node="ROOT"):
            return "The question about direction is settled."
        case ev.Noted():
            return event.text
        case _ if (id := getattr(event, "node", None)) in tree.nodes:
            news = _news(tree, tree.nodes[id], event)
            return news and f"[{id}] {news}"
    return None


def _news(tree: Tree, node: Node, event: ev.Event) -> str | None:
    match event:
        case ev.Proposed():
            return f"{'direction' if event.is_direction else 'rival idea' if node.start_from else 'idea'}: {node.title}"
        case ev.Began():
            return f"experiment {tree.cycles} of {tree.config.coordinator.max_cycles} started"
        case ev.Recorded() if event.dev is not None:
            is_rival = node.start_from and event.base != tree.tip.commit
            bar = "its own line" if is_rival else "the tip" if tree.pile else "trunk"
            return (
                f"dev {number(event.dev)} (gain over {bar} {wording.signed(tree.dev_gain(node))})"
            )
        case ev.Conflicted():
            return "conflicts with trunk, and goes back to an executor"
        case ev.Merged():
            basis = ", resting on dev" if gate_split(tree) == "dev" else ""
            return f"MERGED{basis}: {one_line(node.reason, 300)}"
        case ev.Carried():
            return f"carried: {one_line(node.reason, 300)}"
        case ev.Closed():
            return f"{'failed' if event.status == 'failed' else 'not merged'}: {one_line(event.reason, 300)}"
        case ev.Pruned():
            return f"pruned: {one_line(event.lesson, 200)}"
        case ev.Judged(review=review) if review and review.skipped:
            return f"its diff was not reviewed: {one_line(review.skipped, 300)}"
        case ev.Released():
            return "approved, and back at the gate"
        case ev.Retried():
            return "will be tried again"
        case ev.Answered():
            return f"edited: {one_line(event.hypothesis)}" if event.hypothesis else "approved"
    return None


def answers(question: ev.Asked) -> list[str]:
    return (
        ["/steer ADVICE", "/skip"]
        if question.node == ROOT
        else ["/approve", "/edit NEW WORDING", "/skip"]
    )


def _question(tree: Tree, event: ev.Asked) -> str:
    where = shlex.join(["--run", tree.run, "--cwd", tree.repo])
    return "\n".join(
        [
            f"{'Question' if event.node == ROOT else f'[{event.node}] review'}: {one_line(event.text, 1000)}",
            "  Answer from another terminal, with one of:",
            *(f"    arbor send {shlex.quote(answer)} {where}" for answer in answers(event)),
            f"  {wording.if_unanswered(tree)}",
        ]
    )


def outcome(session: Session, tree: Tree) -> list[str]:
    found = result(session, tree)
    return [
        found.headline,
        *(
            f"  {gain.split}: {number(gain.baseline)} -> {number(gain.best)}, gain {wording.signed(gain.gain)} "
            f"({gain.role}; {gain.certainty})"
            for gain in found.gains
        ),
        *(f"  {figure}" for figure in found.figures),
        *filter(None, [found.carried]),
        *found.caveats,
    ]


def closing(session: Session, tree: Tree) -> str:
    merges = f" (trunk is {wording.name(tree.trunk)})" if tree.merged else ""
    merges += f", {len(tree.pile)} carried" if tree.pile else ""
    lines = [
        wording.ending(tree),
        f"{wording.count(tree.cycles, 'experiment')}, {len(tree.merged)} merged{merges}, "
        f"in {duration(tree.clock)}; {wording.spending(tree.usage)}.",
        "",
        *outcome(session, tree),
        "",
        f"Report: {session.path / 'REPORT.md'}",
    ]
    todo = commands(tree)
    if todo and not (shutil.which("arbor") and shutil.which("dvc")):
        todo = {
            "Put arbor and dvc on PATH": f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"'
        } | todo
    lines += [f"{purpose}:\n  {command}" for purpose, command in todo.items()]
    return plain("\n".join(lines))


class Gauge(NamedTuple):
    label: str
    used: str
    limit: str  # empty where there is none
    share: float | None


def gauges(tree: Tree, clock: float) -> list[Gauge]:
    budget, cycles, usage = (
        tree.config.budget,
        tree.config.coordinator.max_cycles,
        tree.usage,
    )
    found = [
        Gauge("experiments", str(tree.cycles), str(cycles), _share(tree.cycles, cycles)),
        Gauge("time", duration(clock), duration(budget.time), _share(clock, budget.time)),
    ]
    if usage.tokens or budget.tokens:
        limit = wording.rounded(budget.tokens) if budget.tokens else ""
        found.append(
            Gauge(
                "tokens",
                wording.rounded(usage.tokens),
                limit,
                _share(usage.tokens, budget.tokens),
            )
        )
    limit = wording.dollars(budget.cost) if budget.cost else ""
    return [
        *found,
        Gauge("cost", wording.dollars(usage.cost), limit, _share(usage.cost, budget.cost)),
    ]


def _share(used: float | None, limit: float | None) -> float | None:
    return min(1, used / limit) if limit and used is not None else None
