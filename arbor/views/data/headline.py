"""A study's result for every view: its most independent number, and how far that is proven."""

from dataclasses import dataclass
from statistics import mean
from typing import Literal

from arbor.gate.claim import Claim, Standing
from arbor.gate.intervals import gain_interval
from arbor.gate.rule import Sample
from arbor.gate.statistics import is_close
from arbor.text import number
from arbor.tree import Measurement, MissingEvidence, Session, Split, Tree
from arbor.views.data import wording
from arbor.views.data.objectives import figures
from arbor.views.data.summary import gate_split, score

Interval = tuple[float, float]
_STANDING_IN_WORDS: dict[Standing, str] = {
    "proven": "What merged is proven.",
    "unproven": "What merged is unproven.",
    "unconfirmed": "It passed the gate, but this split doesn't confirm it.",
    "worse": "The result is worse than the baseline, although it passed the gate.",
}


@dataclass(frozen=True)
class Gain:
    """From the baseline to trunk, on one split. Positive is better in either direction."""

    split: str  # its name, and which of its runs
    role: str
    baseline: float
    best: float
    gain: float
    percent: float | None
    runs: tuple[int, int]
    interval: Interval | None
    certainty: str


@dataclass(frozen=True)
class Headline:
    sentence: str
    standing: Standing | Literal["none"]
    split: Split
    baseline: float | None
    best: float | None = None  # None while nothing is merged
    gain: float | None = None
    percent: float | None = None
    interval: Interval | None = None

    @property
    def change(self) -> str:
        if self.gain is None or self.best is None:
            return ""
        if not self.baseline:
            return wording.signed(self.gain)
        return wording.in_percent(self.baseline, self.best, self.gain)

    @property
    def proof(self) -> Literal["proven", "unproven", "none"]:
        """Return the standing, with no difference between the ways of not being proven."""
        if self.standing == "none" or self.standing == "proven":
            return self.standing
        return "unproven"


def headline(tree: Tree, session: Session | None = None) -> Headline:
    """Return the result. Without the `session` that is quick, and it has no interval."""
    return headline_of(tree, gains(tree, session))


def headline_of(tree: Tree, rows: list[Gain]) -> Headline:
    if tree.root.dev is None:
        return Headline("No result: the baseline has no score.", "none", gate_split(tree), None)
    if not rows:
        return _without_a_gain(tree)

    row = rows[-1]
    claim = _claim(tree, row)
    result = wording.describe_change(tree.metric, row.baseline, row.best, claim.split, row.gain)
    if row.certainty:
        result += f"; {row.certainty}"
    won_in = {verdict.objective for verdict in claim.verdicts}
    sentences = [f"{result}."]
    sentences += [f"It gained in {figure}." for figure in figures(tree) if figure.name in won_in]
    sentences.append(_STANDING_IN_WORDS[claim.standing])
    return Headline(
        sentence=" ".join(sentences),
        standing=claim.standing,
        split=claim.split,
        baseline=row.baseline,
        best=row.best,
        gain=row.gain,
        percent=row.percent,
        interval=row.interval,
    )


def _without_a_gain(tree: Tree) -> Headline:
    if tree.merged:
        sentence = f"Trunk is at {wording.name(tree.trunk)}."
    else:
        splits: list[Split] = ["dev", "test", "final"]
        scores = wording.listed({split: score(tree, tree.root, split) for split in splits})
        sentence = f"Nothing was merged, so the baseline stands: {tree.metric} {scores}."
    split = gate_split(tree)
    return Headline(sentence, "none", split, score(tree, tree.root, split))


def _claim(tree: Tree, row: Gain) -> Claim:
    is_final = row.split == "final"
    return Claim(
        split="final" if is_final else gate_split(tree),
        metric=tree.metric,
        direction=tree.direction,
        before=row.baseline,
        after=row.best,
        gain=row.gain,
        interval=row.interval,
        runs=row.runs,
        verdicts=[verdict for _, verdict in tree.moves],
        is_exact=tree.is_exact,
        is_confirmation=is_final,
    )


def gains(tree: Tree, session: Session | None) -> list[Gain]:
    """Return the gain on each split, the most independent last."""
    if not tree.merged:
        return []
    roles: dict[Split, str] = {
        "dev": "guided the search",
        "test": "chose the winners",
        "final": "chose nothing",
    }
    if gate_split(tree) == "dev":
        roles["dev"] = "guided the search and chose the winners"
    rows = []
    for split, role in roles.items():
        rows += _gains_on(tree, session, split, role)
    return rows


def _gains_on(tree: Tree, session: Session | None, split: Split, role: str) -> list[Gain]:
    baseline = score(tree, tree.root, split)
    best = score(tree, tree.trunk, split)
    if baseline is None or best is None:
        return []

    def row(
        label: str,
        role: str,
        before: list[Measurement],
        after: list[Measurement],
        old: float,
        new: float,
    ) -> Gain:
        gain = 0 if is_close(old, new) else tree.objective.gain(old, new)
        percent = 100 * gain / abs(old) if old else None
        interval, words = certainty(session, tree, before, after) if session else (None, "")
        runs = (len(before), len(after))
        return Gain(label, role, old, new, gain, percent, runs, interval, words)

    before = tree.root.runs(split)
    after = tree.trunk.runs(split)
    if split == "dev" and gate_split(tree) != "dev":  # a node's dev score is that of one run
        return [row(split, role, before[:1], after[:1], baseline, best)]
    rows = [row(split, role, before, after, baseline, best)]
    if split == "final":
        return rows

    # The runs that won the contest were picked for being good, so later ones get their own row.
    timed_again = tree.trunk.confirming_runs(split)
    fresh = [run for run in after if run.purpose in ("trunk", "proof")]
    if timed_again:
        beside = tree.root.confirming_runs(split)[-len(timed_again) :]
        label = f"{split}, in turns"
        role = "timed again at the end"
        rows.append(row(label, role, beside, timed_again, mean_of(beside), mean_of(timed_again)))
    elif fresh and number(mean_of(fresh)) != number(best):
        label = f"{split}, fresh runs"
        rows.append(row(label, "measured after it won", before, fresh, baseline, mean_of(fresh)))
    return rows


def mean_of(runs: list[Measurement]) -> float:
    return mean(run.score or 0 for run in runs)


def certainty(
    session: Session, tree: Tree, before: list[Measurement], after: list[Measurement]
) -> tuple[Interval | None, str]:
    """Return the confidence interval of the gain between these runs, and the same in words."""
    if not before or not after or after[0].split not in (gate_split(tree), "final"):
        return None, "not tested"
    if tree.is_exact and _never_varies(before) and _never_varies(after):
        return None, "exact"
    try:
        samples_before = _samples(session, tree, before)
        samples_after = _samples(session, tree, after)
    except MissingEvidence:
        return None, "the files of its runs are missing, and a resume takes them again"

    other_scores = []
    for node in tree.finished:
        if node.verdict and node is not tree.trunk and (runs := node.runs(after[0].split)):
            other_scores.append([run.score or 0 for run in runs])
    estimate = gain_interval(tree.objective, samples_before, samples_after, other_scores)
    return estimate.interval, wording.interval(estimate.interval, estimate.confidence)


def _never_varies(runs: list[Measurement]) -> bool:
    return len({run.score for run in runs}) == 1


def _samples(session: Session, tree: Tree, runs: list[Measurement]) -> list[Sample]:
    size = tree.config.task.eval.examples
    return [Sample(run.score or 0, session.run_files.examples(run), size) for run in runs]
