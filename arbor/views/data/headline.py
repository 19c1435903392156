"""A study's result for every view: its most independent number, and how far that is proven."""

from dataclasses import dataclass, field
from typing import Literal

from arbor.digits import ScoreFormat
from arbor.gate.claim import Claim, Interval, Standing, make_claim
from arbor.gate.conditions import Gap
from arbor.gate.reuse import describe_asks
from arbor.gate.samples import as_samples, circumstances_of
from arbor.tree import MissingEvidence, RunFiles, Session, Split, Tree
from arbor.views.data import wording
from arbor.views.data.claim_text import Change, changes, describe_changes, traded_away
from arbor.views.data.gains import (
    RunPair,
    comparable_runs,
    other_scores,
    run_pairs,
    selection_bias,
    spans_a_drift,
)
from arbor.views.data.summary import gate_split, score

_LOST_FILES = Gap(
    condition="examples",
    problem="The files of its runs are missing.",
    cure="A resume takes those runs again.",
)
_DRIFTED = Gap(
    condition="same_conditions",
    problem="Scores have moved since the baseline ran, so this gain may be too high or too low.",
    cure="Resume the study, which measures both sides in turns as it ends.",
)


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
    # Each condition of a proof that is not shown to hold: its `condition`, `problem` and `cure`.
    missing: list[dict[str, str]] = field(default_factory=list)
    is_about_one_training: bool = False
    first: Change | None = None  # what was won, which may be a further objective
    others: list[Change] = field(default_factory=list)  # in each of the remaining objectives

    @property
    def changes(self) -> list[Change]:
        return [self.first, *self.others] if self.first else []

    @property
    def losses(self) -> list[Change]:
        """Return what was given up for the gain, if the result is a trade."""
        return traded_away(self.changes)

    @property
    def proof(self) -> Literal["proven", "unproven", "none"]:
        """Return the standing, with no difference between the ways of not being proven."""
        if self.standing == "none" or self.standing == "proven":
            return self.standing
        return "unproven"


def headline(tree: Tree, session: Session) -> Headline:
    if tree.root.dev is None:
        return Headline("No result: the baseline has no score.", "none", gate_split(tree), None)
    claim = study_claim(tree, session)
    if not claim:
        return _without_a_gain(tree)
    first, *others = changes(claim)
    return Headline(
        sentence=f"{describe_changes(claim)} {claim.conclusion}",
        standing=claim.standing,
        split=claim.split,
        baseline=claim.before,
        best=claim.after,
        gain=claim.gain,
        percent=claim.percent,
        interval=claim.interval,
        missing=[gap.model_dump() for gap in claim.missing],
        is_about_one_training=claim.is_about_one_training,
        first=first,
        others=others,
    )


def _without_a_gain(tree: Tree) -> Headline:
    if tree.merged:
        sentence = f"Trunk is at {wording.name(tree.trunk)}."
    else:
        splits: list[Split] = ["dev", "test", "final"]
        scores: dict[str, float | None] = {split: score(tree, tree.root, split) for split in splits}
        listed = wording.listed(scores, ScoreFormat.of(scores.values()))
        sentence = f"Nothing was merged, so the baseline stands: {tree.metric} {listed}."
        if tree.is_live:
            sentence = f"Nothing has merged yet. The baseline: {tree.metric} {listed}."
    if tree.reuse.asks:
        sentence += f" {describe_asks(tree.reuse)}."
    split = gate_split(tree)
    return Headline(sentence, "none", split, score(tree, tree.root, split))


def study_claim(tree: Tree, session: Session) -> Claim | None:
    """Return what may be said of trunk against the baseline, or None if nothing has merged."""
    pairs = run_pairs(tree)
    if not any(pair.split == gate_split(tree) for pair in pairs):
        return None
    try:
        return _claim(tree, pairs[-1], session.run_files)
    except MissingEvidence:
        claim = _claim(tree, pairs[-1], files=None)
        others = [gap for gap in claim.gaps if gap.condition != _LOST_FILES.condition]
        return claim.model_copy(update={"gaps": [_LOST_FILES, *others], "interval": None})


def _claim(tree: Tree, pair: RunPair, files: RunFiles | None) -> Claim:
    task = tree.config.task
    baselines_runs, trunks_runs = comparable_runs(tree, task.gate_split)
    baseline_at_the_gate = as_samples(task, files, baselines_runs)
    trunk_at_the_gate = as_samples(task, files, trunks_runs)
    claim = make_claim(
        circumstances_of(tree),
        tree.objective,
        pair.split,
        as_samples(task, files, pair.before),
        as_samples(task, files, pair.after),
        [move.verdict for move in tree.moves],
        at_the_gate=(baseline_at_the_gate, trunk_at_the_gate),
        earlier=other_scores(tree, pair.split),
        selection_bias=selection_bias(tree, pair.split),
    )
    if spans_a_drift(tree, pair.split):
        return claim.model_copy(update={"gaps": [*claim.gaps, _DRIFTED]})
    return claim
