"""What a study achieved, how sure that is, and the commands that check it."""

import shlex
from dataclasses import dataclass
from statistics import mean

from arbor.gate.rule import Sample
from arbor.gate.statistics import gain_interval
from arbor.text import number
from arbor.tree import Measurement, MissingEvidence, Session, Split, Tree
from arbor.views.data import wording
from arbor.views.data.summary import gate_split, score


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
class Conclusion:
    headline: str
    gains: list[Gain]
    caveats: list[str]


def result(session: Session, tree: Tree) -> Conclusion:
    gains, main = _gains(session, tree) if tree.merged else ([], None)
    return Conclusion(_headline(tree, main), gains, _caveats(tree, main))


def _gains(session: Session, tree: Tree) -> tuple[list[Gain], tuple[Split, Gain] | None]:
    """Every row, and the most independent one with its split."""
    gate = gate_split(tree)
    roles: dict[Split, str] = {"dev": "guided the search", "test": "chose the winners", "final": "only confirmed"}
    if gate == "dev":
        roles["dev"] = "guided the search and chose the winners"

    def gain(
        label: str, role: str, baseline: float, best: float, before: list[Measurement], runs: list[Measurement]
    ) -> Gain:
        change = tree.objective.gain(baseline, best)
        percent = 100 * change / abs(baseline) if baseline else None
        counts = (len(before), len(runs))
        return Gain(label, role, baseline, best, change, percent, counts, *_certainty(session, tree, before, runs))

    gains, main = [], None
    for split, role in roles.items():
        baseline, best = score(tree, tree.root, split), score(tree, tree.trunk, split)
        if baseline is None or best is None:
            continue
        before = tree.root.runs(split)
        gains.append(row := gain(split, role, baseline, best, before, tree.trunk.runs(split)))
        # The runs that won the contest were picked for being good, so the later ones get a row of their own.
        fresh = [run for run in tree.trunk.runs(split) if run.purpose == "trunk"]
        if split != "final" and (last := tree.trunk.confirming_runs(split)):
            beside = tree.root.confirming_runs(split)[-len(last) :]
            row = gain(f"{split}, in turns", "timed again at the end", _mean(beside), _mean(last), beside, last)
            gains.append(row)
        elif fresh and number(_mean(fresh)) != number(best):
            gains.append(
                gain(f"{split}, fresh runs", "measured after the merge", baseline, _mean(fresh), before, fresh)
            )
        main = (split, row) if split in (gate, "final") else main
    return gains, main


def _mean(runs: list[Measurement]) -> float:
    return mean(run.score or 0 for run in runs)


def _certainty(
    session: Session, tree: Tree, before: list[Measurement], runs: list[Measurement]
) -> tuple[tuple[float, float] | None, str]:
    """The interval of the gain from the baseline to these runs of trunk, and the same in words."""
    if not before or not runs or (split := runs[0].split) not in (gate_split(tree), "final"):
        return None, "not tested"
    others = [[run.score or 0 for run in node.runs(split)] for node in tree.walk() if node is not tree.trunk]
    try:
        old, new = ([Sample(run.score or 0, session.examples(run)) for run in side] for side in (before, runs))
    except MissingEvidence:
        return None, "the files of its runs are missing, and a resume takes them again"
    found = gain_interval(tree.objective, old, new, [*filter(None, others)])
    return found.interval, wording.interval(found.interval, found.confidence)


def _headline(tree: Tree, found: tuple[Split, Gain] | None) -> str:
    if tree.root.dev is None:
        return "No result: the baseline has no score."
    if not tree.merged:
        scores = wording.listed({split: score(tree, tree.root, split) for split in ("dev", "test", "final")})
        return f"Nothing was merged, so the baseline stands: {tree.metric} {scores}."
    if not found:
        return f"Trunk is at {wording.name(tree.trunk)}."
    split, main = found
    where = "on dev" if split == "dev" else f"on the held-out {split} split"
    percent = "" if main.percent is None else f" ({main.percent:+.1f}%)"
    return (
        f"{tree.metric} went from {number(main.baseline)} to {number(main.best)} {where}: "
        f"a gain of {wording.signed(main.gain)}{percent}; {main.certainty}."
    )


def warnings(tree: Tree) -> list[str]:
    """What weakens every score of the study."""
    scorer = tree.config["task"]["eval"]
    found = {
        tree.damage: tree.damage,
        wording.NOT_SEALED: not tree.sealed,
        wording.RESTS_ON_DEV: gate_split(tree) == "dev",
    }
    found |= {
        wording.SHARED_CHECKOUT: scorer["produce"] and not scorer.get("outputs"),
        wording.INPUTS_CHANGED: tree.inputs[1:],
    }
    return [text for text, holds in found.items() if holds]


def _fallbacks(tree: Tree) -> list[str]:
    llm = tree.config["llm"]
    own = [llm["coordinator_model"] or llm["model"], llm["executor_model"] or llm["model"]]
    return [
        f"The fallback model {name} took over while a provider was down: {wording.spending(usage)}."
        for name, usage in tree.usage_by_model.items()
        if name in llm.get("fallback_models", []) and name not in own
    ]


def _caveats(tree: Tree, found: tuple[Split, Gain] | None) -> list[str]:
    caveats = [*warnings(tree), *_fallbacks(tree)]
    if not found:
        return caveats
    split, main = found
    if main.interval is None:
        caveats.append(
            "Noise could not be measured, so there is no interval: that takes repeated runs whose scores vary, "
            "or `per_example` scores. A lucky seed would look the same as a real gain."
        )
    elif main.interval[0] <= 0:
        caveats.append(f"The interval on {main.split} does not lie above zero, so that split does not show a gain.")
    if split == "test":
        cure = (
            "The final split has not been scored."
            if tree.config["task"]["eval"]["final"]
            else "Set `task.eval.final` for a split that only confirms."
        )
        caveats.append(f"The test split chose the winners, so it may flatter them. {cure}")
    return caveats


def commands(tree: Tree) -> dict[str, str]:
    """Shell lines by what they are for. Each works from any folder."""
    started, task, quote = tree.started, tree.config["task"], shlex.quote
    there, lines = f"cd {quote(tree.repo)}", {}
    if any(node.experiment for node in tree.nodes.values()):
        lines["Compare the nodes"] = f"{there} && dvc exp show --rev {started.base}"
    if tree.merged:
        clone = [
            f"REPO={quote(tree.repo)}",
            'cd "$(mktemp -d)"',
            f'git clone -q --branch {quote(started.trunk)} "$REPO" .',
        ]
        needs_data = task["data"] and not task["prepare"] and not tree.recipe
        title = f"Reproduce the best{' (the clone needs a copy of task.data)' if needs_data else ''}"
        lines[title] = f"({' && '.join([*clone, *(tree.recipe or ['dvc repro arbor_dev'])])})"
        lines["Merge it"] = f"{there} && arbor merge {quote(tree.run)}"
        lines["Or merge with git alone"] = f"{there} && git merge {quote(started.trunk)}"
    if tree.stopped and not tree.has_ended:
        lines["Resume the study"] = resume_command(tree)
    if tree.stopped and tree.stopped.reason == "error" and tree.running:
        lines["If one node keeps stopping it, first drop that"] = f"{there} && arbor send --run {tree.run} /drop NODE"
    return lines


def resume_command(tree: Tree) -> str:
    return shlex.join(["arbor", "run", "--resume", "--run-name", tree.run, "--cwd", tree.repo])
