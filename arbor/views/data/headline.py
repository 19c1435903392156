"""A study's result in one number, for every view: the most independent one, and how far it is proven."""

from dataclasses import dataclass
from statistics import mean
from typing import Literal

from arbor.gate.rule import Sample
from arbor.gate.statistics import gain_interval, same
from arbor.text import number
from arbor.tree import Measurement, MissingEvidence, Session, Split, Tree
from arbor.views.data import wording
from arbor.views.data.objectives import figures
from arbor.views.data.summary import gate_split, score

Standing = Literal["none", "proven", "unproven", "unconfirmed", "worse"]
_SAID: dict[Standing, str] = {
    "none": "",
    "proven": "What merged is proven.",
    "unproven": "What merged is unproven.",
    "unconfirmed": "It passed the gate, but this split doesn't confirm it.",
    "worse": "The result is worse than the baseline, although it passed the gate.",
}


@dataclass(frozen=True)
class Gain:
    """From the baseline to trunk, on one split. Positive is better in either direction."""

    split: str
    role: str
    baseline: float
    best: float
    gain: float
    percent: float | None
    runs: tuple[int, int]
    interval: tuple[float, float] | None
    certainty: str


@dataclass(frozen=True)
class Headline:
    sentence: str
    standing: Standing
    split: Split
    baseline: float | None
    best: float | None = None  # None while nothing is merged
    gain: float | None = None
    percent: float | None = None
    interval: tuple[float, float] | None = None

    @property
    def change(self) -> str:
        if self.gain is None or self.best is None:
            return ""
        return (
            wording.in_percent(self.baseline, self.best, self.gain)
            if self.baseline
            else wording.signed(self.gain)
        )


def headline(tree: Tree, session: Session | None = None) -> Headline:
    """Without the `session`, it is quick, and has no interval."""
    return headline_of(tree, gains(tree, session))


def headline_of(tree: Tree, rows: list[Gain]) -> Headline:
    gate = gate_split(tree)
    if tree.root.dev is None:
        return Headline("No result: the baseline has no score.", "none", gate, None)
    if not rows:
        scores = wording.listed(
            {split: score(tree, tree.root, split) for split in ("dev", "test", "final")}
        )
        said = f"Nothing was merged, so the baseline stands: {tree.metric} {scores}."
        return Headline(
            f"Trunk is at {wording.name(tree.trunk)}." if tree.merged else said,
            "none",
            gate,
            score(tree, tree.root, gate),
        )
    row = rows[-1]
    split: Split = "final" if row.split == "final" else gate
    won_in = dict.fromkeys(verdict.objective for _, verdict in tree.moves if verdict.objective)
    standing: Standing = "proven" if tree.proof == "proven" else "unproven"
    if row.gain < 0 and not won_in:
        standing = "worse"
    elif not won_in and (
        not row.gain or (split == "final" and row.interval and row.interval[0] <= 0)
    ):
        standing = "unconfirmed"
    also = "".join(f"It gained in {figure}. " for figure in figures(tree) if figure.name in won_in)
    moved = wording.went(tree.metric, row.baseline, row.best, split, row.gain)
    sentence = f"{moved}{row.certainty and '; '}{row.certainty}. {also}{_SAID[standing]}"
    return Headline(
        sentence, standing, split, row.baseline, row.best, row.gain, row.percent, row.interval
    )


def gains(tree: Tree, session: Session | None) -> list[Gain]:
    """On each split, the most independent last."""
    gate, found = gate_split(tree), []
    roles: dict[Split, str] = {
        "dev": "guided the search",
        "test": "chose the winners",
        "final": "chose nothing",
    }
    if gate == "dev":
        roles["dev"] = "guided the search and chose the winners"

    def add(
        label: str,
        role: str,
        old: float,
        new: float,
        before: list[Measurement],
        runs: list[Measurement],
    ) -> None:
        change = 0 if same(old, new) else tree.objective.gain(old, new)
        percent, sure = (
            100 * change / abs(old) if old else None,
            certainty(session, tree, before, runs) if session else (None, ""),
        )
        found.append(Gain(label, role, old, new, change, percent, (len(before), len(runs)), *sure))

    for split, role in roles.items() if tree.merged else []:
        baseline, best = score(tree, tree.root, split), score(tree, tree.trunk, split)
        if baseline is None or best is None:
            continue
        before, runs = tree.root.runs(split), tree.trunk.runs(split)
        add(
            split,
            role,
            baseline,
            best,
            *(it[:1] if split == "dev" != gate else it for it in (before, runs)),
        )
        # The runs that won the contest were picked for being good, so the later ones get a row of their own.
        fresh = [run for run in runs if run.purpose in ("trunk", "proof")] if split == gate else []
        if split != "final" and (last := tree.trunk.confirming_runs(split)):
            beside = tree.root.confirming_runs(split)[-len(last) :]
            add(
                f"{split}, in turns",
                "timed again at the end",
                mean_of(beside),
                mean_of(last),
                beside,
                last,
            )
        elif fresh and number(mean_of(fresh)) != number(best):
            add(
                f"{split}, fresh runs",
                "measured after it won",
                baseline,
                mean_of(fresh),
                before,
                fresh,
            )
    return found


def mean_of(runs: list[Measurement]) -> float:
    return mean(run.score or 0 for run in runs)


def certainty(
    session: Session, tree: Tree, before: list[Measurement], runs: list[Measurement]
) -> tuple[tuple[float, float] | None, str]:
    """The interval of the gain between these runs, and the same in words."""
    if not before or not runs or (split := runs[0].split) not in (gate_split(tree), "final"):
        return None, "not tested"
    if tree.is_exact and all(len({run.score for run in it}) == 1 for it in (before, runs)):
        return None, "exact"
    others = [
        [run.score or 0 for run in it.runs(split)]
        for it in tree.finished
        if it.verdict and it is not tree.trunk
    ]
    size = tree.config.task.eval.examples
    try:
        old, new = (
            [Sample(run.score or 0, session.examples(run), size) for run in side]
            for side in (before, runs)
        )
    except MissingEvidence:
        return None, "the files of its runs are missing, and a resume takes them again"
    found = gain_interval(tree.objective, old, new, [*filter(None, others)])
    return found.interval, wording.interval(found.interval, found.confidence)
