"""Takes the score from among the candidates, or refuses where another could be what was meant."""

from __future__ import annotations

from .candidates import DECLARED, LONGER, MENTIONED, OBJECT, Candidate, Wanted
from .failure import Failure, Unreadable, quote
from .numbers import agree
from .words import HELD_OUT, SUMMARY, TRAINING, words_of_name


class Refusal(Failure):
    """No score was read. Another setting might read one of the candidates, or of the names."""

    def __init__(
        self,
        problem: str,
        candidates: list[Candidate] | None = None,
        names: list[str] | None = None,
    ) -> None:
        super().__init__(problem)
        self.candidates = candidates or []
        self.names = names or []


def choose(candidates: list[Candidate], elsewhere: list[Candidate], wanted: Wanted) -> Candidate:
    """Return the last candidate of the highest rank, unless it has a rival.

    `elsewhere` are the candidates of the other stream, whose order beside these is unknown.
    """
    named = [candidate for candidate in candidates if candidate.rank > LONGER]
    if wanted.where:
        return named[-1]
    winner = max(named, key=lambda candidate: (candidate.rank, candidate.order))
    if isinstance(winner.value, Unreadable) or not winner.has_digits:
        return winner  # it fails, and no earlier one is taken in its place

    others = [other for other in candidates if other is not winner]
    if _sums_up(winner, others):
        others = [other for other in others if other.place != winner.place]
    rivals = [other for other in others if _is_rival(other, winner, wanted)]
    if not _is_firm(winner):
        rivals += [other for other in elsewhere if _is_rival_elsewhere(other, winner, wanted)]
    if not rivals:
        return winner

    if wanted.regex:
        problem = "task.metric.regex has several matches that aren't one quantity's progress"
    else:
        problem = f"several reports could be {quote(wanted.name)}"
    raise Refusal(problem, sorted([*rivals, winner], key=lambda candidate: candidate.order))


def _is_firm(candidate: Candidate) -> bool:
    """Tell whether the evaluation declared this one value under the metric's very name."""
    return candidate.rank == DECLARED and not candidate.is_progress


def _sums_up(last: Candidate, others: list[Candidate]) -> bool:
    """Tell whether an object is the final report, after a record for each item."""
    if last.fields is None:
        return False
    earlier = [other.fields or {} for other in others if other.place == last.place]
    if last.fields.get("per_example"):
        return not any(fields.get("per_example") for fields in earlier)
    keys = {frozenset(name for name in fields if "." not in name) for fields in earlier}
    own_keys = frozenset(name for name in last.fields if "." not in name)
    return len(earlier) > 1 and len(keys) == 1 and own_keys not in keys


def _is_rival(other: Candidate, winner: Candidate, wanted: Wanted) -> bool:
    if not _could_be_score(other, wanted):
        return False
    differs = not agree(other.value, winner.value) or other.unit != winner.unit
    if other.place == winner.place:
        # Two matches that agree on the baseline will part as soon as the code changes.
        return differs or bool(wanted.regex)
    if other.rank < winner.rank:
        return _outweighs_rank(other, winner, differs)
    if _is_firm(winner) and winner.place.startswith(OBJECT) and other.fields is None:
        return False  # lines of a log, and then the report
    splits = TRAINING | HELD_OUT
    return differs or other.words & splits != winner.words & splits


def _outweighs_rank(other: Candidate, winner: Candidate, differs: bool) -> bool:
    """Tell whether a candidate of a lower rank may be the result, and the winner only a log."""
    is_later = other.order > winner.order
    if other.words & HELD_OUT and not winner.words & HELD_OUT:
        if not _is_firm(winner):
            return True
        is_beside = winner.fields is None and not other.is_progress
        return differs and (is_later or is_beside)
    if not is_later or not differs or other.is_progress:
        return False
    if winner.is_progress or other.words & (HELD_OUT | SUMMARY) - winner.words:
        return True
    return other.rank == MENTIONED and not other.is_nested and not other.words & TRAINING


def _is_rival_elsewhere(other: Candidate, winner: Candidate, wanted: Wanted) -> bool:
    if not _could_be_score(other, wanted) or agree(other.value, winner.value):
        return False
    is_result = other.words & (HELD_OUT | SUMMARY) - winner.words
    return bool(is_result) or (other.rank > LONGER and not other.is_progress)


def _could_be_score(candidate: Candidate, wanted: Wanted) -> bool:
    if candidate.rank > LONGER:
        return candidate.has_digits or str(candidate.value).lower() in ("nan", "inf", "-inf")
    # With the name val.acc, train.acc is plainly another metric.
    if not candidate.has_digits or not words_of_name(wanted.metric) <= candidate.words:
        return False
    # In a sentence, a whole number is more likely a count of something.
    value = str(candidate.value).rstrip(".,")
    return bool(candidate.name) or "." in value or "%" in value
