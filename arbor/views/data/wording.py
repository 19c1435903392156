"""The phrases and figures that all views share, so that they say each thing one way."""

import math
from decimal import Decimal

from arbor.config import Guard
from arbor.text import duration, number, one_line
from arbor.tree import ROOT, Node, Objective, StopReason, Tree, Usage, Verdict, events as ev

STOP_REASONS: dict[StopReason, str] = {
    "max_cycles": "it ran all the experiments that it was allowed",
    "time": "its time was up",
    "cost": "its cost budget was used up",
    "tokens": "its token budget was used up",
    "target": "it reached its target",
    "converged": "experiments had stopped bringing gains",
    "exhausted": "no ideas were left to try",
    "needs_review": "it needs a person",
    "aborted": "it was aborted",
    "interrupted": "it was interrupted",
    "error": "of an error",
}
NOT_SEALED = (
    "Held-out data was not sealed: commands ran without the sandbox, so an agent could have read it. "
    "To seal it, leave `sandbox` on, and see `arbor doctor` for bubblewrap or Landlock."
)
SHARED_CHECKOUT = (
    "The scorer runs among the candidate's files, so code of the candidate's that it imports or runs could read the "
    "labels. Name what `produce` makes in `task.eval.outputs`, and the scorer gets nothing else."
)
INPUTS_CHANGED = (
    "The data or the installed packages changed during the study. Each comparison had the same on both sides, but "
    "earlier nodes' scores, and those in DVC's experiments, are from before."
)
NO_COMPANION = "The companion needs a model. Set one with `arbor setup`."
RESTS_ON_DEV = (
    "Merges rest on dev, the split that the search could see, so gains may not carry over to new data. "
    "Set `task.eval.test` to gate them on held-out data."
)


def bounds(guard: Guard) -> str:
    limits = [
        f"at {word} {number(it)}"
        for word, it in (("least", guard.min), ("most", guard.max))
        if it is not None
    ]
    if (worse := guard.worse_by) is not None:
        limits.append(
            f"at most {worse if isinstance(worse, str) else number(worse)} worse than the baseline"
        )
    return " and ".join(limits)


def unseeded(stages: list[str]) -> str:
    return (
        f"Repeats don't vary the training: they reuse what your stages made ({one_line(', '.join(stages), 200)}), "
        "since none of those reads $ARBOR_SEED. A lucky training can then pass for a gain. To have each repeat train "
        "afresh, seed it from that variable."
    )


def audited(audit: ev.Audited | None) -> str:
    if not audit:
        return "The evaluation has not been audited."
    if not audit.holes:
        return f"An audit of the evaluation found no way to a false gain, in {count(audit.probes, 'probe')}."
    return f"An audit got a false gain out of this evaluation: {one_line('. '.join(audit.holes), 600)}."


def signed(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:+.4g}" if 0 < abs(value) < 1000 else f"{value:+.0f}" if value else "0"


def interval(bounds: tuple[float, float] | None, confidence: float | None) -> str:
    if bounds is None:
        return "noise could not be measured"
    level = f"{confidence * 100:.4g}% " if confidence else ""
    return f"{level}interval {between(bounds)}"


def between(bounds: tuple[float, float]) -> str:
    """The end that is nearer to zero gets no more decimals than the other."""
    if not 1e-6 < (larger := max(map(abs, bounds))) < 1000:
        return f"{signed(bounds[0])} to {signed(bounds[1])}"
    places = 3 - math.floor(math.log10(larger))
    return " to ".join(
        f"{end:+.{places}f}".rstrip("0").rstrip(".") if round(end, places) else signed(end)
        for end in bounds
    )


def in_percent(before: float, after: float, gain: float) -> str:
    """Where lower is better, a sign would be read either way."""
    moved = 100 * (after - before) / abs(before)
    return (
        f"{moved:+.1f}%"
        if gain * moved >= 0
        else f"{abs(moved):.1f}% {'higher' if moved > 0 else 'lower'}"
    )


def went(metric: str, before: float, after: float, split: str, gain: float) -> str:
    where = "on dev" if split == "dev" else f"on the held-out {split} split"
    percent = f" ({in_percent(before, after, gain)})" if before else ""
    change = f"a gain of {signed(gain)}" if gain > 0 else f"a loss of {signed(-gain).lstrip('+')}"
    result = change + percent if gain else "no change"
    return f"{metric} went from {number(before)} to {number(after)} {where}: {result}"


def why_not(node: Node) -> str:
    """Its reason, which must make sense beside its own interval and beside a smaller gain that merged."""
    verdict = node.verdict
    if (
        not verdict
        or verdict.merge
        or not verdict.interval
        or verdict.interval[0] <= 0
        or "within noise" not in node.reason
    ):
        return node.reason
    return (
        f"{node.reason} Its own interval lies above zero, but among many tries luck brings some that far, "
        "so the bar is higher, and depends on each one's noise and on how many were tried before it."
    )


def verdict_gain(tree: Tree, verdict: Verdict) -> str:
    if verdict.gain is None:
        return ""
    where = f" in {verdict.objective}" if verdict.objective else ""
    sure = (
        "exact"
        if tree.is_exact and not verdict.interval
        else interval(verdict.interval, verdict.confidence)
    )
    return f"gain {signed(verdict.gain)}{where} ({sure})"


def beside_record(objective: Objective, record: float, ours: float) -> str:
    """A published score is rounded, so ours is level with it if it rounds the same."""
    if round(ours, -int(Decimal(str(record)).as_tuple().exponent)) == record:
        return "level, to the digits published"
    lead = objective.gain(record, ours)
    return f"{'ahead' if lead > 0 else 'behind'} by {abs(lead):.2g}"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def rounded(value: int) -> str:
    return (
        f"{value / 1e6:.1f}M"
        if value >= 1e6
        else f"{value / 1e3:.0f}k"
        if value >= 1e4
        else str(value)
    )


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"


def spending(usage: Usage) -> str:
    if not usage.tokens and usage.cost == 0:
        return "no model spend"
    return f"{count(usage.tokens, 'token')}, cost {dollars(usage.cost)}"


def name(node: Node) -> str:
    return "the baseline" if node.id == ROOT else f"node {node.id}"


def better(metric: Tree | Objective) -> str:
    return f"{'higher' if metric.direction == 'maximize' else 'lower'} is better"


def listed(scores: dict[str, float | None]) -> str:
    return ", ".join(
        f"{split} {number(value)}" for split, value in scores.items() if value is not None
    )


def state(tree: Tree, live: bool = True) -> str:
    """`live` is whether a process holds the study."""
    if tree.damage:
        return "damaged"
    if tree.stopped:
        return f"stopped: {tree.stopped.reason}"
    if not live:
        return "not running"
    return "waiting" if tree.question else "paused" if tree.paused else "running"


def all_failed(tree: Tree) -> bool:
    return bool(tree.finished) and all(node.status == "failed" for node in tree.finished)


def ending(tree: Tree) -> str:
    if not tree.stopped:
        return "The study has not finished."
    detail = f" {tree.stopped.detail}" if tree.stopped.detail else ""
    reason = tree.stopped.reason
    if reason in ("exhausted", "max_cycles") and all_failed(tree):
        last = tree.finished[-1]
        return (
            f"The study stopped with no score: every experiment failed. The last, node {last.id}: "
            f"{one_line(last.reason, 300).rstrip('.')}. See `arbor show {tree.run} {last.id}`, and try `arbor doctor`."
        )
    if reason == "exhausted" and detail:
        return f"The study stopped because the strategist chose to (exhausted).{detail}"
    code = "" if reason in STOP_REASONS[reason] else f" ({reason})"
    return f"The study stopped because {STOP_REASONS[reason]}{code}.{detail}"


def if_unanswered(tree: Tree) -> str:
    ui = tree.config.ui
    if ui.unanswered == "wait":
        return "The study waits until someone answers (ui.unanswered=wait)."
    about_a_node = tree.question and tree.question.node != ROOT
    outcomes = {"approve": "the idea runs", "skip": "the idea is skipped"} if about_a_node else {}
    outcome = outcomes.get(ui.unanswered, "the strategist chooses")
    if ui.unanswered == "stop":
        outcome = "the study stops, and can be resumed"
    return f"With no answer in {duration(ui.answer_timeout)}, {outcome} (ui.unanswered={ui.unanswered})."
