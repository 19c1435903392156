"""What a study has from earlier ones, in the words that every view uses."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from arbor.gate.reuse import describe_asks, describe_final_looks, risk_share
from arbor.text import number, one_line
from arbor.tree import Measurement, Tree
from arbor.tree.memory import Recollection, Yardstick
from arbor.tree.yardstick import yardstick_of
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
        yardstick = origin.yardsticks.get(name)
        quoted = one_line(sentence, 800)
        if yardstick == yardstick_of(tree):
            lines.append(f"The result of study {name}: {quoted}")
        else:
            lines.append(
                f"The result of study {name} is about its own code, and may not hold here. "
                f"{_measured_again(tree, yardstick)} That study found: {quoted}"
            )
    return lines


def describe_earlier_metrics(tree: Tree) -> list[str]:
    """Say what became of the result of each inherited study that was scored differently."""
    origin = tree.started.origin
    if not origin or not origin.changes:
        return []
    return [
        f"Study {name} was scored differently. {_measured_again(tree, yardstick)}"
        for name, yardstick in origin.yardsticks.items()
        if yardstick != yardstick_of(tree)
    ]


def _measured_again(tree: Tree, yardstick: Yardstick | None) -> str:
    """Say what this study's runs show of an earlier study's metric."""
    if not yardstick or yardstick.command != yardstick_of(tree).command:
        return "It was not measured again."
    split = tree.config.task.gate_split
    name = one_line(yardstick.metric, 60)
    before = _mean_of(tree.root.runs(split), yardstick.metric)
    after = _mean_of(tree.trunk.runs(split), yardstick.metric)
    if before is None or after is None:
        return f"This study has not measured {name} again."
    at_first = f"On {split}, {name} is {number(before)} at this study's baseline"
    return f"{at_first} and {number(after)} at its trunk." if tree.merged else f"{at_first}."


def _mean_of(runs: Sequence[Measurement], metric: str) -> float | None:
    values = [run.metrics[metric] for run in runs if metric in run.metrics]
    return fmean(values) if values else None


def _advice_on_guards(tree: Tree) -> list[str]:
    """Name each metric in which earlier studies won, and that nothing now keeps from falling."""
    origin = tree.started.origin
    if not origin:
        return []
    task = tree.config.task
    watched = {tree.metric, *task.guards, *task.objectives}
    advice = {}
    for study, yardstick in origin.yardsticks.items():
        if study in origin.headlines and yardstick.metric not in watched:
            name = one_line(yardstick.metric, 60)
            key = f"task.guards.{name}"
            guard = shlex.join([f"{key}.worse_by=1%", f"{key}.direction={yardstick.direction}"])
            advice[name] = (
                f"Nothing keeps this study from undoing what study {study} won in {name}. "
                f"To guard it, have the evaluation report {name}, and start with: {guard}"
            )
    return list(advice.values())


def opening_lines(tree: Tree) -> list[str]:
    """Return what a study says of earlier results, lessons and held-out data as it starts."""
    lines = _advice_on_guards(tree)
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
