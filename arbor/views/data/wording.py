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
    "Held-out data was not sealed: commands ran without the sandbox, so an agent could have read "
    "it. To seal it, leave `sandbox` on, and see `arbor doctor` for bubblewrap or Landlock."
)
SHARED_CHECKOUT = (
    "The scorer runs among the candidate's files, so code of the candidate's that it imports or "
    "runs could read the labels. Name what `produce` makes in `task.eval.outputs`, and the scorer "
    "gets nothing else."
)
INPUTS_CHANGED = (
    "The data, the installed packages, a held-out stage's outputs or what the sandbox opens "
    "changed during the study. Each comparison had the same on both sides, but earlier nodes' "
    "scores, and those in DVC's experiments, are from before."
)
NO_COMPANION = "The companion needs a model. Set one with `arbor setup`."
RESTS_ON_DEV = (
    "Merges rest on dev, the split that the search could see, so gains may not carry over to new "
    "data. Set `task.eval.test` to gate them on held-out data."
)

_DIGITS = 4  # significant digits of a gain
_LARGE = 1000  # from here on, a gain has no decimals
_TINY = 1e-6  # up to here, the ends of an interval have exponents
_CENT = 0.01


# Numbers


def signed(value: float | None) -> str:
    """Format a gain with its sign: "+0.012", "-3", "0", or "-" for None."""
    if value is None:
        return "-"
    if value == 0:
        return "0"
    if abs(value) < _LARGE:
        return f"{value:+.{_DIGITS}g}"
    return f"{value:+.0f}"


def interval(bounds: tuple[float, float] | None, confidence: float | None) -> str:
    """Format a confidence interval: "95% interval +0.1 to +0.3"."""
    if bounds is None:
        return "noise could not be measured"
    level = f"{confidence * 100:.4g}% " if confidence else ""
    return f"{level}interval {between(bounds)}"


def between(bounds: tuple[float, float]) -> str:
    """Format an interval's ends. The one nearer to zero gets no more decimals than the other."""
    low, high = bounds
    larger = max(abs(low), abs(high))
    if not _TINY < larger < _LARGE:
        return f"{signed(low)} to {signed(high)}"
    decimals = _DIGITS - 1 - math.floor(math.log10(larger))
    return f"{_with_decimals(low, decimals)} to {_with_decimals(high, decimals)}"


def _with_decimals(value: float, decimals: int) -> str:
    if round(value, decimals) == 0:
        return signed(value)
    return f"{value:+.{decimals}f}".rstrip("0").rstrip(".")


def in_percent(before: float, after: float, gain: float) -> str:
    """Format a change in percent. Where lower is better a sign is ambiguous, so a word is used."""
    percent = 100 * (after - before) / abs(before)
    if gain * percent >= 0:
        return f"{percent:+.1f}%"
    direction = "higher" if percent > 0 else "lower"
    return f"{abs(percent):.1f}% {direction}"


def count(how_many: int, noun: str) -> str:
    """Format a count with its noun: "1 node", "1,200 nodes"."""
    plural = "" if how_many == 1 else "s"
    return f"{how_many:,} {noun}{plural}"


def rounded(value: int) -> str:
    """Format a large count in short: "9500", "12k", "1.2M"."""
    if value >= 1_000_000:
        return f"{value / 1_000_000:.1f}M"
    if value >= 10_000:
        return f"{value / 1000:.0f}k"
    return str(value)


def dollars(cost: float | None) -> str:
    """Format a cost, with more decimals if it is below a cent."""
    if cost is None:
        return "unknown"
    if 0 < cost < _CENT:
        return f"${cost:.4f}"
    return f"${cost:,.2f}"


def spending(usage: Usage) -> str:
    """Say how many tokens were used, and what they cost."""
    if not usage.tokens and usage.cost == 0:
        return "no model spend"
    return f"{count(usage.tokens, 'token')}, cost {dollars(usage.cost)}"


# Nodes, scores and verdicts


def name(node: Node) -> str:
    """Name a node in a sentence: "node 1.2", or "the baseline"."""
    return "the baseline" if node.id == ROOT else f"node {node.id}"


def better(metric: Tree | Objective) -> str:
    """Say whether a higher or a lower score is better."""
    return "higher is better" if metric.direction == "maximize" else "lower is better"


def listed(scores: dict[str, float | None]) -> str:
    """List the scores that there are, by split: "dev 0.5, test 0.4"."""
    parts = [f"{split} {number(value)}" for split, value in scores.items() if value is not None]
    return ", ".join(parts)


def bounds(guard: Guard, direction: str | None) -> str:
    """Say which limits a guard sets. `direction` is which way is better, if that is known."""
    limits = []
    if guard.min is not None:
        limits.append(f"at least {number(guard.min)}")
    if guard.max is not None:
        limits.append(f"at most {number(guard.max)}")
    if guard.worse_by is not None:
        amount = guard.worse_by if isinstance(guard.worse_by, str) else number(guard.worse_by)
        if direction:
            side = "below" if direction == "maximize" else "above"
            limits.append(f"at most {amount} {side} the baseline")
        else:
            limits.append(f"within {amount} of the baseline")
    return " and ".join(limits)


def describe_change(metric: str, before: float, after: float, split: str, gain: float) -> str:
    """Say how a metric moved on a split, and whether that is a gain or a loss."""
    if gain > 0:
        change = f"a gain of {signed(gain)}"
    elif gain < 0:
        change = f"a loss of {signed(-gain).lstrip('+')}"
    else:
        change = "no change"
    if gain and before:  # there is no percentage of zero
        change += f" ({in_percent(before, after, gain)})"
    where = "on dev" if split == "dev" else f"on the held-out {split} split"
    return f"{metric} went from {number(before)} to {number(after)} {where}: {change}"


def why_not(node: Node) -> str:
    """Say why a node was not merged.

    The reason must make sense beside the node's interval, and beside a smaller gain that merged.
    """
    verdict = node.verdict
    if not verdict or verdict.merge or not verdict.interval:
        return node.reason
    if verdict.interval[0] <= 0 or not verdict.is_within_noise:
        return node.reason
    return (
        f"{node.reason} Its own interval lies above zero, but among many tries luck brings some "
        "that far, so the bar is higher, and depends on each one's noise and on how many were "
        "tried before it."
    )


def verdict_gain(tree: Tree, verdict: Verdict) -> str:
    """Say what gain the gate measured and how sure it is, or nothing if it measured none."""
    if verdict.gain is None:
        return ""
    if tree.is_exact and not verdict.interval:
        certainty = "exact"
    else:
        certainty = interval(verdict.interval, verdict.confidence)
    in_objective = f" in {verdict.objective}" if verdict.objective else ""
    return f"gain {signed(verdict.gain)}{in_objective} ({certainty})"


def beside_record(objective: Objective, record: float, ours: float) -> str:
    """Compare a score with a published one. That is rounded, so ours is level if it rounds so."""
    published_decimals = -int(Decimal(str(record)).as_tuple().exponent)
    if round(ours, published_decimals) == record:
        return "level, to the digits published"
    lead = objective.gain(record, ours)
    side = "ahead" if lead > 0 else "behind"
    return f"{side} by {abs(lead):.2g}"


# The study


def unseeded(stages: list[str]) -> str:
    """Warn that these stages ignore the seed."""
    return (
        "Repeats run only the stage that scores, and reuse what the earlier ones made "
        f"({one_line(', '.join(stages), 200)}), since none of those reads $ARBOR_SEED. "
        "If one of them trains, a lucky training can pass for a gain: "
        "seed it from that variable, and each repeat trains afresh."
    )


def describe_audit(audit: ev.Audited | None) -> str:
    """Say what an audit of the evaluation found."""
    if not audit:
        return "The evaluation has not been audited."
    if audit.holes:
        holes = one_line(". ".join(audit.holes), 600)
        text = f"An audit got a false gain out of this evaluation: {holes}."
    else:
        probes = count(audit.probes, "probe")
        text = f"An audit of the evaluation found no way to a false gain, in {probes}."
    if audit.suspicions:
        suspicions = one_line(". ".join(dict.fromkeys(audit.suspicions.values())), 400)
        text += f" It suspects this, but has not shown it: {suspicions}."
    return text


def state(tree: Tree, live: bool = True) -> str:
    """Name the study's state in a word or two. `live` is whether a process holds the study."""
    if tree.damage:
        return "damaged"
    if tree.stopped:
        return f"stopped: {tree.stopped.reason}"
    if not live:
        return "not running"
    if tree.question or tree.waits_until > tree.at:
        return "waiting"
    return "paused" if tree.paused else "running"


def all_failed(tree: Tree) -> bool:
    """Return whether experiments have ended, and every one of them failed."""
    failures = [node.status == "failed" and not node.is_only_a_seed for node in tree.finished]
    return bool(failures) and all(failures)


def ending(tree: Tree) -> str:
    """Say why the study stopped."""
    if not tree.stopped:
        return "The study has not finished."
    reason = tree.stopped.reason
    if reason in ("exhausted", "max_cycles") and all_failed(tree):
        last = tree.finished[-1]
        return (
            "The study stopped with no score: every experiment failed. "
            f"The last, node {last.id}: {one_line(last.reason, 300).rstrip('.')}. "
            f"See `arbor show {tree.run} {last.id}`, and try `arbor doctor`."
        )

    detail = f" {tree.stopped.detail}" if tree.stopped.detail else ""
    if reason == "exhausted" and detail:
        return f"The study stopped because the strategist chose to (exhausted).{detail}"
    cause = STOP_REASONS[reason]
    if reason not in cause:
        cause += f" ({reason})"
    return f"The study stopped because {cause}.{detail}"


def if_unanswered(tree: Tree) -> str:
    """Say what happens if nobody answers the study's question."""
    ui = tree.config.ui
    if ui.unanswered == "wait":
        return "The study waits until someone answers (ui.unanswered=wait)."

    is_about_a_node = tree.question is not None and tree.question.node != ROOT
    if ui.unanswered == "stop":
        outcome = "the study stops, and can be resumed"
    elif is_about_a_node and ui.unanswered == "approve":
        outcome = "the idea runs"
    elif is_about_a_node and ui.unanswered == "skip":
        outcome = "the idea is skipped"
    else:
        outcome = "the strategist chooses"
    timeout = duration(ui.answer_timeout)
    return f"With no answer in {timeout}, {outcome} (ui.unanswered={ui.unanswered})."
