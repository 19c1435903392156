"""A claim in words, the same for a study, a request and a judgement."""

from dataclasses import dataclass

from arbor.gate.claim import Claim
from arbor.gate.statistics import CONFIDENCE
from arbor.views.data import wording


@dataclass(frozen=True)
class Change:
    """How the main metric or an objective moved. A positive gain is better in either direction."""

    metric: str
    before: float
    after: float
    gain: float
    interval: tuple[float, float] | None

    @property
    def in_short(self) -> str:
        if not self.before:
            return wording.signed(self.gain)
        return wording.in_percent(self.before, self.after, self.gain)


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


def describe_changes(claim: Claim) -> str:
    """Return a sentence for the main metric and for each objective, with its interval."""
    sentences = []
    for change in changes(claim):
        text = wording.describe_change(
            change.metric, change.before, change.after, claim.split, change.gain
        )
        if change.interval:
            text += f"; {wording.interval(change.interval, CONFIDENCE)}"
        elif claim.is_exact and change.metric == claim.metric:
            text += "; exact"
        sentences.append(f"{text}.")
    return " ".join(sentences)
