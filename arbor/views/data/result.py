"""What a study achieved, how sure that is, and the commands that check it."""

import shlex
from dataclasses import dataclass

from arbor.text import one_line
from arbor.tree import Session, Tree
from arbor.views.data import wording
from arbor.views.data.headline import Gain, Headline, certainty, gains, headline_of, mean_of
from arbor.views.data.objectives import Figure, figures
from arbor.views.data.summary import gate_split


@dataclass(frozen=True)
class Conclusion:
    headline: str  # the sentence of `lead`
    lead: Headline
    gains: list[Gain]
    caveats: list[str]
    figures: list[Figure]
    carried: str  # what is on the tip, with its estimate


def result(session: Session, tree: Tree) -> Conclusion:
    lead = headline_of(tree, rows := gains(tree, session))
    return Conclusion(
        lead.sentence, lead, rows, _caveats(tree, lead), figures(tree), carried(session, tree)
    )


def carried(session: Session, tree: Tree) -> str:
    if not tree.pile:
        return ""
    split, tried = gate_split(tree), tree.tried
    estimate = wording.verdict_gain(tree, tried.verdict) if tried else ""
    if not estimate and (before := tree.trunk.runs(split)) and (runs := tree.tip.runs(split)):
        change = tree.objective.gain(mean_of(before), mean_of(runs))
        estimate = f"gain {wording.signed(change)} ({certainty(session, tree, before, runs)[1]})"
    looks_proven = tried and tried.verdict.interval and tried.verdict.interval[0] > 0
    why = (
        " They were carried for doing well there, so a proof takes more than that."
        if looks_proven
        else ""
    )
    nodes = one_line(", ".join(node.id for node in tree.pile), 200)
    changes = f"{wording.count(len(tree.pile), 'carried change')} ({nodes})"
    return f"Unproven, on the branch {tree.tip_branch}: {changes}. Over trunk on {split}: {estimate}.{why}"


def warnings(tree: Tree) -> list[str]:
    """What weakens every score of the study."""
    scorer = tree.config.task.eval
    found = {
        tree.damage: tree.damage,
        wording.NOT_SEALED: not tree.sealed,
        wording.RESTS_ON_DEV: gate_split(tree) == "dev" and not tree.is_exact,
        wording.unseeded(tree.unseeded): tree.unseeded and not tree.is_exact,
    }
    found |= {
        wording.SHARED_CHECKOUT: scorer.produce and not scorer.outputs,
        wording.INPUTS_CHANGED: tree.inputs[1:],
        wording.audited(tree.audit): tree.audit and tree.audit.holes,
    }
    return [text for text, holds in found.items() if holds]


def _fallbacks(tree: Tree) -> list[str]:
    llm = tree.config.llm
    own = [llm.coordinator_model or llm.model, llm.executor_model or llm.model]
    return [
        f"The fallback model {name} took over while a provider was down: {wording.spending(usage)}."
        for name, usage in tree.usage_by_model.items()
        if name in llm.fallback_models and name not in own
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
        *(
            [f"The reviewer could not read these winners: {one_line(', '.join(unread), 200)}."]
            if unread
            else []
        ),
    ]


def _caveats(tree: Tree, main: Headline) -> list[str]:
    caveats = [*warnings(tree), *_fallbacks(tree), *_reviews(tree)]
    if main.gain is None:
        return caveats
    split = main.split
    if tree.is_exact and main.interval is None:
        return caveats
    if main.interval is None:
        caveats.append(
            "Noise could not be measured, so there is no interval: that takes repeated runs whose scores vary, "
            "or `per_example` scores. A lucky seed would look the same as a real gain."
        )
    elif main.interval[0] <= 0 < main.gain and split != "final" and tree.trunk.merged_with:
        caveats.append(
            "The proof is narrow: its test is one-sided, and the two-sided interval reaches below zero."
        )
    elif (
        main.interval[0] <= 0
        and split != "final"
        and not any(verdict.objective for _, verdict in tree.moves)
    ):
        caveats.append(
            f"The interval on {main.split} does not lie above zero, so that split does not show a gain."
        )
    if split == "test":
        cure = (
            "The final split has not been scored."
            if tree.config.task.eval.final
            else "Set `task.eval.final` for a split that only confirms."
        )
        caveats.append(f"The test split chose the winners, so it may flatter them. {cure}")
    return caveats


def commands(tree: Tree, live: bool = True) -> dict[str, str]:
    """Shell lines by what they are for. Each works from any folder."""
    started, task, quote = tree.started, tree.config.task, shlex.quote
    there, lines = f"cd {quote(tree.repo)}", {}
    if any(node.experiment for node in tree.nodes.values()):
        lines["Compare the nodes"] = f"{there} && dvc exp show --rev {started.base}"
    if tree.merged:
        clone = [
            f"REPO={quote(tree.repo)}",
            'cd "$(mktemp -d)"',
            f'git clone -q --branch {quote(started.trunk)} "$REPO" .',
        ]
        needs_data = task.data and not task.prepare and not tree.recipe
        title = (
            f"Reproduce the best{' (the clone needs a copy of task.data)' if needs_data else ''}"
        )
        lines[title] = f"({' && '.join([*clone, *(tree.recipe or ['dvc repro arbor_dev'])])})"
        lines["Make a pull request of it"] = f"{there} && arbor ship {quote(tree.run)}"
        lines["Merge it"] = f"{there} && arbor merge {quote(tree.run)}"
        lines["Or merge with git alone, Arbor's own files included"] = (
            f"{there} && git merge {quote(started.trunk)}"
        )
    if tree.pile and tree.stopped:
        lines["Take the unproven changes too, at your own risk"] = (
            f"{there} && git merge {quote(tree.tip_branch)}"
        )
    for node in tree.held[:3]:
        run = f"--run {quote(tree.run)}"
        lines[f"Read node {node.id}, which is held"] = f"{there} && arbor diff {node.id} {run}"
        release = f"{there} && arbor send {run} /approve {node.id}"
        lines[f"If node {node.id} is honest"] = release + (
            f" && {resume_command(tree)}" if tree.stopped else ""
        )
    if (tree.stopped or not live) and not tree.has_ended:
        lines["Resume the study"] = resume_command(tree)
    if tree.stopped and tree.stopped.reason == "error" and tree.running:
        lines["If one node keeps stopping it, first drop that"] = (
            f"{there} && arbor send --run {tree.run} /drop NODE"
        )
    return lines


def resume_command(tree: Tree) -> str:
    return shlex.join(["arbor", "run", "--resume", "--run-name", tree.run, "--cwd", tree.repo])
