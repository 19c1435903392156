"""A claim in words, the same for a study, a request and a judgement."""

from dataclasses import dataclass

from arbor.digits import ScoreFormat
from arbor.gate.claim import Claim
from arbor.gate.statistics import CONFIDENCE
from arbor.views.data.gain_text import between, in_percent, signed


@dataclass(frozen=True)
class Change:
    """How the main metric or an objective moved. A positive gain is better in either direction."""

    metric: str
    before: float
    after: float
    gain: float
    interval: tuple[float, float] | None

    @property
    def digits(self) -> ScoreFormat:
        return ScoreFormat.of([self.before, self.after])

    @property
    def in_short(self) -> str:
        if not self.before:
            return signed(self.gain)
        return in_percent(self.before, self.after, self.gain)


def changes(claim: Claim) -> list[Change]:
    """Return the change of the main metric and of each objective. What was won comes first."""
    main = Change(claim.metric, claim.before, claim.after, claim.gain, claim.interval)
    won = []
    others = []
    for figure in claim.others:
        if figure.gain is None:
            continue
        change = Change(figure.name, figure.before, figure.after, figure.gain, figure.interval)
        if figure in claim.won:
            won.append(change)
        else:
            others.append(change)
    if claim.has_won_in_main or claim.standing == "worse":
        return [main, *won, *others]
    return [*won, main, *others]


def traded_away(ordered: list[Change]) -> list[Change]:
    """Return the losses that came with a gain in the first change. Without that gain, none."""
    if not ordered or ordered[0].gain <= 0:
        return []
    return [change for change in ordered if change.gain < 0]


def _describe(change: Change, claim: Claim) -> str:
    """Say how a metric moved, whether that is a gain or a loss, and how sure it is."""
    digits = change.digits
    if change.gain > 0:
        size = f"a gain of {digits.gain(change.gain)}"
    elif change.gain < 0:
        size = f"a loss of {digits.amount(-change.gain)}"
    else:
        size = "no change"
    if change.gain and change.before:  # there is no percentage of zero
        size += f" ({change.in_short})"
    if change.interval:
        # Beside a loss, which has no sign, the interval's signs need explaining.
        subject = " for the gain" if change.gain < 0 else ""
        ends = between(change.interval, digits)
        size += f"; {CONFIDENCE:.0%} confidence interval{subject} {ends}"
    elif claim.is_exact and change.metric == claim.metric:
        size += "; exact"
    scores = f"from {digits.score(change.before)} to {digits.score(change.after)}"
    where = "on dev" if claim.split == "dev" else f"on the held-out {claim.split} split"
    return f"{change.metric} went {scores} {where}: {size}."


def describe_changes(claim: Claim) -> str:
    """Return a sentence for the main metric and for each objective, with its interval."""
    ordered = changes(claim)
    losses = traded_away(ordered)
    sentences = []
    for change in ordered:
        opening = "In exchange, " if change in losses else ""
        sentences.append(opening + _describe(change, claim))
    return " ".join(sentences)
