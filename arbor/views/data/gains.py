"""The gain from the baseline to trunk, on each split and each set of runs."""

from dataclasses import dataclass
from statistics import mean

from arbor.digits import ScoreFormat
from arbor.gate.claim import Interval
from arbor.gate.conditions import knows_all_noise
from arbor.gate.intervals import gain_interval
from arbor.gate.samples import as_samples, circumstances_of
from arbor.gate.statistics import is_close
from arbor.text import number
from arbor.tree import Measurement, MissingEvidence, Session, Split, Tree
from arbor.views.data import gain_text
from arbor.views.data.summary import gate_split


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

    @property
    def digits(self) -> ScoreFormat:
        return ScoreFormat.of([self.baseline, self.best])


@dataclass(frozen=True)
class RunPair:
    """Runs of the baseline and of trunk that can be compared."""

    split: Split
    label: str
    role: str
    before: list[Measurement]
    after: list[Measurement]


def comparable_runs(tree: Tree, split: Split) -> tuple[list[Measurement], list[Measurement]]:
    """Return the baseline's and trunk's runs of the last period in which both ran, if any."""
    before = tree.root.runs_by_period(split)
    after = tree.trunk.runs_by_period(split)
    if shared := before.keys() & after.keys():
        return before[max(shared)], after[max(shared)]
    return tree.root.latest_runs(split), tree.trunk.latest_runs(split)


def spans_a_drift(tree: Tree, split: Split) -> bool:
    """Return whether the baseline and trunk have run only on different sides of a drift."""
    return not tree.root.runs_by_period(split).keys() & tree.trunk.runs_by_period(split).keys()


def run_pairs(tree: Tree) -> list[RunPair]:
    """Return each way to compare the baseline with trunk, the most independent last."""
    if not tree.merged:
        return []
    roles: dict[Split, str] = {
        "dev": "guided the search",
        "test": "chose the winners",
        "final": "chose nothing",
    }
    if gate_split(tree) == "dev":
        roles["dev"] = "guided the search and chose the winners"
    pairs = []
    for split, role in roles.items():
        pairs += _pairs_on(tree, split, role)
    return pairs


def _pairs_on(tree: Tree, split: Split, role: str) -> list[RunPair]:
    before = tree.root.runs(split)
    after = tree.trunk.runs(split)
    if not before or not after:
        return []
    if split == "dev" and gate_split(tree) != "dev":  # a node's dev score is that of one run
        screened = tree.trunk.last_dev_run
        if screened is not None and screened in after:
            after = [screened]
        return [RunPair(split, split, role, before[:1], after[:1])]
    before, after = comparable_runs(tree, split)
    pairs = [RunPair(split, split, role, before, after)]
    if split == "final":
        return pairs

    # The runs that won the contest were picked for being good, so later ones get their own row.
    in_turns = tree.trunk.confirming_runs(split)
    fresh = [run for run in after if run.purpose in ("trunk", "proof", "recheck")]
    if in_turns:
        beside = tree.root.confirming_runs(split)[-len(in_turns) :]
        pairs.append(RunPair(split, f"{split}, in turns", "run again at the end", beside, in_turns))
    elif fresh and number(mean_of(fresh)) != number(mean_of(after)):
        pairs.append(RunPair(split, f"{split}, fresh runs", "measured after it won", before, fresh))
    return pairs


def gains(tree: Tree, session: Session) -> list[Gain]:
    """Return the gain for each of `run_pairs`."""
    rows = []
    for pair in run_pairs(tree):
        old = mean_of(pair.before)
        new = mean_of(pair.after)
        gain = 0 if is_close(old, new) else tree.objective.gain(old, new)
        percent = 100 * gain / abs(old) if old else None
        bias = selection_bias(tree, pair.split)
        interval, words = certainty(session, tree, pair.before, pair.after, bias)
        runs = (len(pair.before), len(pair.after))
        rows.append(Gain(pair.label, pair.role, old, new, gain, percent, runs, interval, words))
    return rows


def mean_of(runs: list[Measurement]) -> float:
    return mean(run.score or 0 for run in runs)


def certainty(
    session: Session,
    tree: Tree,
    before: list[Measurement],
    after: list[Measurement],
    bias: float = 0,
) -> tuple[Interval | None, str]:
    """Return the confidence interval of the gain between these runs, and the same in words."""
    if not before or not after or after[0].split not in (gate_split(tree), "final"):
        return None, "no interval"
    if tree.is_exact and _never_varies(before) and _never_varies(after):
        return None, "exact"
    try:
        samples_before = as_samples(tree.config.task, session.run_files, before)
        samples_after = as_samples(tree.config.task, session.run_files, after)
    except MissingEvidence:
        return None, "the files of its runs are missing, and a resume takes them again"
    if not knows_all_noise(circumstances_of(tree), samples_before, samples_after):
        return None, "its sampling error is unknown"

    earlier = other_scores(tree, after[0].split)
    estimate = gain_interval(tree.objective, samples_before, samples_after, earlier, bias)
    digits = ScoreFormat.of([mean_of(before), mean_of(after)])
    return estimate.interval, gain_text.interval(estimate.interval, estimate.confidence, digits)


def selection_bias(tree: Tree, split: Split) -> float:
    """Return what carrying changes for their scores on this split has added to trunk's gain."""
    if split != gate_split(tree):
        return 0
    return sum(node.verdict.flattery for node in tree.merged if node.verdict)


def other_scores(tree: Tree, split: Split) -> list[list[float]]:
    """Return the scores of each node but trunk that reached the gate. They show a run's noise."""
    scores = []
    for node in tree.finished:
        if node.verdict and node is not tree.trunk and (runs := node.runs(split)):
            scores.append([run.score or 0 for run in runs])
    return scores


def _never_varies(runs: list[Measurement]) -> bool:
    return len({run.score for run in runs}) == 1
