"""What a study achieved, how sure that is, and the commands that check it."""

import shlex
from dataclasses import dataclass
from statistics import mean

from arbor.gate.rule import Sample
from arbor.gate.statistics import gain_interval
from arbor.text import number, one_line
from arbor.tree import Measurement, MissingEvidence, Session, Split, Tree
from arbor.views.data import wording
from arbor.views.data.objectives import Figure, figures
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
    figures: list[Figure]
    carried: str  # what is on the tip, with its estimate


def result(session: Session, tree: Tree) -> Conclusion:
    gains, main = _gains(session, tree) if tree.merged else ([], None)
    return Conclusion(_headline(tree, main), gains, _caveats(tree, main), figures(tree), carried(session, tree))


def carried(session: Session, tree: Tree) -> str:
    if not tree.pile:
        return ""
    split, tried = gate_split(tree), tree.tried
    estimate = wording.verdict_gain(tried.verdict) if tried else ""
    if not estimate and (before := tree.trunk.runs(split)) and (runs := tree.tip.runs(split)):
        change = tree.objective.gain(_mean(before), _mean(runs))
        estimate = f"gain {wording.signed(change)} ({_certainty(session, tree, before, runs)[1]})"
    nodes = one_line(", ".join(node.id for node in tree.pile), 200)
    changes = f"{wording.count(len(tree.pile), 'carried change')} ({nodes})"
    return f"Unproven, on the branch {tree.tip_branch}: {changes}. Over trunk on {split}: {estimate}."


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
    if _is_exact(tree) and all(len({run.score for run in side}) == 1 for side in (before, runs)):
        return None, "exact"
    size = tree.config["task"]["eval"].get("examples")
    try:
        old, new = ([Sample(run.score or 0, session.examples(run), size) for run in side] for side in (before, runs))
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
        f"a gain of {wording.signed(main.gain)}{percent}; {main.certainty}. {_proof(tree)}"
    )


def _proof(tree: Tree) -> str:
    won_in = dict.fromkeys(verdict.objective for _, verdict in tree.moves if verdict.objective)
    also = "".join(f"It gained in {figure}. " for figure in figures(tree) if figure.name in won_in)
    return f"{also}What merged is {'proven' if tree.proof == 'proven' else 'unproven'}."


def warnings(tree: Tree) -> list[str]:
    """What weakens every score of the study."""
    scorer = tree.config["task"]["eval"]
    found = {
        tree.damage: tree.damage,
        wording.NOT_SEALED: not tree.sealed,
        wording.RESTS_ON_DEV: gate_split(tree) == "dev" and not _is_exact(tree),
        wording.unseeded(tree.unseeded): tree.unseeded and not _is_exact(tree),
    }
    found |= {
        wording.SHARED_CHECKOUT: scorer["produce"] and not scorer.get("outputs"),
        wording.INPUTS_CHANGED: tree.inputs[1:],
        wording.audited(tree.audit): tree.audit and tree.audit.holes,
    }
    return [text for text, holds in found.items() if holds]


def _is_exact(tree: Tree) -> bool:
    return bool(tree.config["task"]["metric"].get("exact"))


def _fallbacks(tree: Tree) -> list[str]:
    llm = tree.config["llm"]
    own = [llm["coordinator_model"] or llm["model"], llm["executor_model"] or llm["model"]]
    return [
        f"The fallback model {name} took over while a provider was down: {wording.spending(usage)}."
        for name, usage in tree.usage_by_model.items()
        if name in llm.get("fallback_models", []) and name not in own
    ]


def _reviews(tree: Tree) -> list[str]:
    unread = [node.id for node in [*tree.merged, *tree.pile] if node.review and node.review.skipped]
    return [
        *(
            f"Node {node.id} won, and the reviewer holds it for you: {one_line(node.concern, 400)}"
            for node in tree.held
        ),
        *(
            f"The reviewer held node {node.id}, and the user approved it. The concern: {one_line(node.overruled, 400)}"
            for node in [*tree.merged, *tree.pile]
            if node.overruled
        ),
        *([f"The reviewer could not read these winners: {one_line(', '.join(unread), 200)}."] if unread else []),
    ]


def _caveats(tree: Tree, found: tuple[Split, Gain] | None) -> list[str]:
    caveats = [*warnings(tree), *_fallbacks(tree), *_reviews(tree)]
    if not found:
        return caveats
    split, main = found
    if _is_exact(tree) and main.interval is None:
        return caveats
    if main.interval is None:
        caveats.append(
            "Noise could not be measured, so there is no interval: that takes repeated runs whose scores vary, "
            "or `per_example` scores. A lucky seed would look the same as a real gain."
        )
    elif main.interval[0] <= 0 < main.gain and split != "final" and tree.trunk.merged_with:
        caveats.append("The proof is narrow: its test is one-sided, and the two-sided interval reaches below zero.")
    elif main.interval[0] <= 0 and not any(verdict.objective for _, verdict in tree.moves):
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
        lines["Make a pull request of it"] = f"{there} && arbor ship {quote(tree.run)}"
        lines["Merge it"] = f"{there} && arbor merge {quote(tree.run)}"
        lines["Or merge with git alone"] = f"{there} && git merge {quote(started.trunk)}"
    if tree.pile and tree.stopped:
        lines["Take the unproven changes too, at your own risk"] = f"{there} && git merge {quote(tree.tip_branch)}"
    for node in tree.held[:3]:
        run = f"--run {quote(tree.run)}"
        lines[f"Read node {node.id}, which is held"] = f"{there} && arbor diff {node.id} {run}"
        release = f"{there} && arbor send {run} /approve {node.id}"
        lines[f"If node {node.id} is honest"] = release + (f" && {resume_command(tree)}" if tree.stopped else "")
    if tree.stopped and not tree.has_ended:
        lines["Resume the study"] = resume_command(tree)
    if tree.stopped and tree.stopped.reason == "error" and tree.running:
        lines["If one node keeps stopping it, first drop that"] = f"{there} && arbor send --run {tree.run} /drop NODE"
    return lines


def resume_command(tree: Tree) -> str:
    return shlex.join(["arbor", "run", "--resume", "--run-name", tree.run, "--cwd", tree.repo])
