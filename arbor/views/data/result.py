"""What a study achieved, and how sure that is."""

from dataclasses import dataclass

from arbor.digits import ScoreFormat
from arbor.text import one_line
from arbor.tree import Session, Tree
from arbor.views.data import wording
from arbor.views.data.caveats import caveats
from arbor.views.data.gain_text import verdict_gain
from arbor.views.data.gains import Gain, certainty, gains, mean_of
from arbor.views.data.headline import Headline, headline
from arbor.views.data.objectives import Figure, figures
from arbor.views.data.summary import gate_split


@dataclass(frozen=True)
class Conclusion:
    """A study's result. Its fields are stored in `run_stats.json`."""

    headline: str  # the sentence of `lead`
    lead: Headline
    gains: list[Gain]
    caveats: list[str]
    figures: list[Figure]
    carried: str  # what is on the tip, with its estimate


def result(session: Session, tree: Tree) -> Conclusion:
    """Work out the study's result, with its intervals and caveats."""
    lead = headline(tree, session)
    return Conclusion(
        headline=lead.sentence,
        lead=lead,
        gains=gains(tree, session),
        caveats=caveats(tree, lead),
        figures=figures(tree),
        carried=describe_pile(session, tree),
    )


def describe_pile(session: Session, tree: Tree) -> str:
    """Say which changes are carried and what they seem to gain, or nothing if there are none."""
    if not tree.pile:
        return ""
    changes = wording.count(len(tree.pile), "carried change")
    ids = one_line(", ".join(node.id for node in tree.pile), 200)
    text = (
        f"Unproven, on the branch {tree.tip_branch}: {changes} ({ids}). "
        "A carried change probably helps, but is not merged until a test proves it."
    )
    if estimate := _estimate_pile_gain(session, tree):
        text += f" Over trunk on {gate_split(tree)}: {estimate}."
    interval = tree.tried.verdict.interval if tree.tried else None
    looks_proven = interval is not None and interval[0] > 0
    if looks_proven:
        text += (
            " That is not enough. They were picked for scoring well, so the bar is higher, and at "
            "least five examples, or groups of them, must get better. More held-out data could "
            "prove them."
        )
    return text


def _estimate_pile_gain(session: Session, tree: Tree) -> str:
    """Return the gain from the latest try at a proof, or else from the runs that there are."""
    if tree.tried and tree.tried.verdict.gain is not None:
        return verdict_gain(tree, tree.tried.verdict)

    split = gate_split(tree)
    trunk_runs = tree.trunk.runs(split)
    tip_runs = tree.tip.runs(split)
    if not trunk_runs or not tip_runs:
        return ""
    scores = (mean_of(trunk_runs), mean_of(tip_runs))
    gain = ScoreFormat.of(scores).gain(tree.objective.gain(*scores))
    _, how_sure = certainty(session, tree, trunk_runs, tip_runs)
    return f"gain {gain} ({how_sure})"
