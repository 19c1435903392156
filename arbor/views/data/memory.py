"""What a study has from earlier ones, in the words that every view uses."""

from dataclasses import dataclass

from arbor.gate.reuse import describe_asks, describe_final_looks, risk_share
from arbor.text import one_line
from arbor.tree import Tree
from arbor.tree.memory import Recollection
from arbor.views.data import wording


@dataclass(frozen=True)
class Remembered:
    """The lessons of one earlier study."""

    heading: str
    lessons: list[str]


def remembered(tree: Tree) -> list[Remembered]:
    """Return the lessons that the study's agents were given, by the study that they come from."""
    if tree.recalled:
        return [Remembered(_heading(study), study.lessons) for study in tree.recalled.studies]
    if tree.started.lessons:  # as earlier releases stored them
        names = ", ".join(tree.started.earlier) or "earlier studies"
        return [Remembered(f"Lessons from {names}.", tree.started.lessons)]
    return []


def _heading(recollection: Recollection) -> str:
    name = one_line(recollection.study)
    why = one_line(recollection.why)
    if recollection.source == "here":
        return f"Lessons from study {name} ({why})."
    if recollection.source == "pulled":
        return f"Lessons from the pulled study {name} ({why}), given to agents as untrusted text."
    if not recollection.repository:
        return "Lessons from a study of another repository. They stay in this study's journal."
    return f"Lessons from study {name} of {one_line(recollection.repository, 200)} ({why})."


def describe_origin(tree: Tree) -> list[str]:
    """Say what the baseline is, if it is more than the user's own commit."""
    origin = tree.started.origin
    if not origin or not origin.changes:
        return []
    changes = wording.count(len(origin.changes), "change")
    lines = [
        f"This study goes on from study {origin.study}. Its baseline is your commit with {changes} "
        "of earlier studies, which `arbor merge` and `arbor ship` bring too. "
        "Its own gain counts from there."
    ]
    for name, sentence in origin.headlines.items():
        lines.append(f"The result of study {name}: {one_line(sentence, 800)}")
    return lines


def opening_lines(tree: Tree) -> list[str]:
    """Return what a study says of its lessons and its held-out data as it starts."""
    lines = []
    for recollection in tree.recalled.studies if tree.recalled else []:
        lines.append(_heading(recollection))
        if recollection.source != "here":  # the user may never have seen these
            lines += [f"  {lesson}" for lesson in recollection.lessons]
    if tree.recalled and tree.recalled.studies:
        lines.append("To start without lessons, set coordinator.lessons=false.")

    gate = tree.config.gate
    reuse = tree.reuse
    if reuse.asks and gate.kind == "noise" and not tree.is_exact:
        rate = 100 * gate.false_merge_rate
        lines.append(
            f"{describe_asks(reuse)}, so the false merge rate is {rate * risk_share(reuse):.2g}% "
            f"in place of {rate:.2g}%. New held-out data brings the whole rate back."
        )
    if reuse.final_looks and not tree.is_exact:
        lines.append(describe_final_looks(reuse))
    return lines
