"""What weakens a study's scores or its result."""

from arbor.gate import conditions
from arbor.text import one_line
from arbor.tree import Tree, events as ev
from arbor.views.data import wording
from arbor.views.data.headline import Headline
from arbor.views.data.memory import describe_origin
from arbor.views.data.summary import gate_split

NOT_SEALED = str(conditions.NOT_SEALED)
SHARED_CHECKOUT = (
    "The scorer runs among the candidate's files. If it imports or runs any of them, that code "
    "could read the labels. Name what `produce` makes in `task.eval.outputs`, and the scorer "
    "gets nothing else."
)
INPUTS_CHANGED = (
    "The data, the installed packages, a held-out stage's outputs or what the sandbox opens "
    "changed during the study. Both sides of each comparison had the same inputs. But the scores "
    "of earlier nodes, here and in DVC, are from before the change."
)
_DRIFTED = (
    "The same code scored differently later in the study, so the machine or a service may have "
    "changed. Scores from before and after that can't be compared, and gains on dev may be off."
)
RESTS_ON_DEV = str(conditions.NO_HELD_OUT)
_NARROW_PROOF = (
    "The proof is narrow. Its test is one-sided, so it can pass although the two-sided confidence "
    "interval reaches below zero."
)


def warnings(tree: Tree) -> list[str]:
    """Return what weakens every score of the study."""
    lines = [tree.damage] if tree.damage else []
    lines += setup_warnings(tree)
    if len(tree.inputs) > 1:
        lines.append(INPUTS_CHANGED)
    if tree.drifts:
        lines.append(_DRIFTED)
    if tree.audit and tree.audit.holes:
        lines.append(describe_audit(tree.audit))
    return lines + describe_origin(tree)


def setup_warnings(tree: Tree) -> list[str]:
    """Return the warnings about how the study is set up, which it gives as it starts."""
    evaluation = tree.config.task.eval
    lines = []
    if not tree.sealed:
        lines.append(NOT_SEALED)
    if gate_split(tree) == "dev" and not tree.is_exact:
        lines.append(RESTS_ON_DEV)
    if tree.unseeded and not tree.is_exact:
        lines.append(unseeded(tree.unseeded))
    if evaluation.produce and not evaluation.outputs:
        lines.append(SHARED_CHECKOUT)
    return lines


def caveats(tree: Tree, headline: Headline) -> list[str]:
    """Return the warnings, and all else that a reader of the headline should know."""
    # The headline has named the first condition that is missing.
    lines = [f"{gap['problem']} {gap['cure']}" for gap in headline.missing[1:]]
    said_by_the_claim = []
    if any(gap["condition"] == "held_out" for gap in headline.missing):
        said_by_the_claim = [RESTS_ON_DEV if gate_split(tree) == "dev" else NOT_SEALED]
    lines += [warning for warning in warnings(tree) if warning not in said_by_the_claim]
    return lines + _on_fallbacks(tree) + _on_reviews(tree) + _on_the_gain(tree, headline)


def unseeded(stages: list[str]) -> str:
    """Warn that these stages ignore the seed."""
    return (
        "Repeats run only the stage that scores, and reuse what the earlier ones made "
        f"({one_line(', '.join(stages), 200)}), since none of those reads $ARBOR_SEED. "
        "If one of them trains, a lucky training can pass for a gain. "
        "Seed it from that variable, so that each repeat trains afresh."
    )


def describe_audit(audit: ev.Audited | None) -> str:
    """Say what an audit of the evaluation found."""
    if not audit:
        return (
            "The evaluation has not been audited for ways to cheat, as `arbor check --audit` does."
        )
    if audit.holes:
        holes = one_line(". ".join(audit.holes), 600)
        text = f"An audit got a false gain out of this evaluation: {holes}."
    else:
        probes = wording.count(audit.probes, "probe")
        text = f"An audit of the evaluation found no way to a false gain, in {probes}."
    if audit.suspicions:
        suspicions = one_line(". ".join(dict.fromkeys(audit.suspicions.values())), 400)
        text += f" It suspects this, but has not shown it: {suspicions}."
    return text


def _on_fallbacks(tree: Tree) -> list[str]:
    llm = tree.config.llm
    usual_models = [llm.coordinator_model or llm.model, llm.executor_model or llm.model]
    lines = []
    for model, usage in tree.usage_by_model.items():
        if model in llm.fallback_models and model not in usual_models:
            lines.append(
                f"The fallback model {model} took over while a provider was down: "
                f"{wording.spending(usage)}."
            )
    return lines


def _on_reviews(tree: Tree) -> list[str]:
    lines = []
    for node in tree.held:
        concern = one_line(node.concern, 400)
        lines.append(f"Node {node.id} won, and the reviewer holds it for you: {concern}")

    winners = tree.merged + tree.pile
    for node in winners:
        if node.overruled:
            lines.append(
                f"The reviewer held node {node.id}, and the user approved it. "
                f"The concern: {one_line(node.overruled, 400)}"
            )

    unreviewed = [node.id for node in winners if node.review and node.review.skipped]
    if unreviewed:
        ids = one_line(", ".join(unreviewed), 200)
        lines.append(f"The reviewer could not read these winners: {ids}.")
    return lines


def _on_the_gain(tree: Tree, headline: Headline) -> list[str]:
    if headline.gain is None:
        return []
    if tree.is_exact and headline.interval is None:
        return []

    lines = []
    if headline.interval and headline.interval[0] <= 0 and headline.split != "final":
        was_proven_as_a_pile = tree.trunk.merged_with is not None
        won_in_another_objective = any(move.verdict.objective for move in tree.moves)
        if headline.gain > 0 and was_proven_as_a_pile:
            lines.append(_NARROW_PROOF)
        elif not won_in_another_objective:
            lines.append(
                f"The confidence interval on {headline.split} does not lie above zero, "
                "so that split does not show a gain."
            )

    if headline.split == "test":
        if tree.config.task.eval.final:
            advice = "The final split has not been scored."
        else:
            advice = "For an unbiased score, set `task.eval.final` to a third split."
        lines.append(
            f"The test split chose the winners, so their gain on it may be too high. {advice}"
        )
    return lines
