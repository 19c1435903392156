"""Each metric as the page shows it: in the header, as a chart, and in the tree's columns."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from arbor.digits import ScoreFormat
from arbor.text import one_line
from arbor.tree import Node, Objective, Split, Tree
from arbor.views.data import gate_split, score, wording
from arbor.views.data.claim_text import Change
from arbor.views.data.gain_text import compared_with, in_percent
from arbor.views.data.headline import Headline
from arbor.views.data.objectives import Figure, figures
from arbor.views.report.chart import Range, ranges, ranges_of_metric

Tone = Literal["good", "bad", "faint"]  # the classes in page.css that colour a number

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Heading:
    """What a chart or a column shows."""

    name: str
    meaning: str
    key: str = "other"  # a column's class in tree.css


class Cell(NamedTuple):
    """A node's entry in one column. There are many, so as JSON it is a bare list."""

    text: str = ""
    note: str = ""
    tone: Tone = "faint"


@dataclass(frozen=True)
class HeaderScore:
    """A metric at the baseline and, if something has merged, at trunk."""

    label: str
    before: str
    after: str = ""
    change: str = ""
    tone: Tone = "faint"
    note: str = ""


def tone_of(gain: float, standing: str = "") -> Tone:
    """Return a gain's colour. A loss is red only in a result that is worse, and not in a trade."""
    if gain > 0:
        return "good"
    return "bad" if gain < 0 and standing == "worse" else "faint"


# The header


def verdict(tree: Tree, lead: Headline) -> str:
    """Say in a few words how far the result is proven."""
    if lead.standing == "none":
        return "no result" if tree.merged else "nothing merged"
    if lead.standing == "proven" and lead.first and lead.first.metric != tree.metric:
        return f"proven for {_name(lead.first.metric)}"
    return lead.standing


def header_scores(tree: Tree, lead: Headline) -> list[HeaderScore]:
    """Return the main metric, each objective and each guard. What was won comes first."""
    if lead.first:
        shown = [_changed_score(lead, change) for change in lead.changes]
        names = {change.metric for change in lead.changes}
    else:
        baseline = ScoreFormat().score(lead.baseline)
        shown = [HeaderScore(_label(tree.metric, lead.split), baseline, note="at the baseline")]
        names = {tree.metric}
    others = [figure for figure in figures(tree) if figure.name not in names]
    return shown + [_other_score(tree, figure) for figure in others]


def _changed_score(lead: Headline, change: Change) -> HeaderScore:
    return HeaderScore(
        label=_label(change.metric, lead.split),
        before=change.digits.score(change.before),
        after=change.digits.score(change.after),
        change=change.in_short,
        tone=tone_of(change.gain, lead.standing),
        note="given up in the trade" if change in lead.losses else "",
    )


def _other_score(tree: Tree, figure: Figure) -> HeaderScore:
    return HeaderScore(
        label=_label(figure.name, figure.split),
        before=figure.digits.score(figure.baseline),
        after=figure.digits.score(figure.best) if tree.merged else "",
        note=_aim(tree, figure.name),
    )


def _label(metric: str, split: Split) -> str:
    return f"{_name(metric)} on {'dev' if split == 'dev' else f'held-out {split}'}"


# The charts


def chart_headings(tree: Tree) -> list[Heading]:
    """Return a heading for the main metric, and for each objective and guard."""
    others = [Heading(_name(metric), _aim(tree, metric)) for metric in _other_metrics(tree)]
    return [Heading(_name(tree.metric), wording.better(tree)), *others]


def chart_scores(tree: Tree, node: Node) -> list[dict[Split, tuple[float, float, float, str]]]:
    """Return a node's marks in each chart: a score, the ends of its bar, and the score as text."""
    others = [ranges_of_metric(node, metric) for metric in _other_metrics(tree)]
    return [_with_text(by_split) for by_split in [ranges(tree, node), *others]]


def _with_text(by_split: dict[Split, Range]) -> dict[Split, tuple[float, float, float, str]]:
    digits = ScoreFormat.of(mean for mean, _, _ in by_split.values())
    return {split: (*values, digits.score(values[0])) for split, values in by_split.items()}


# The tree's columns


def column_headings(tree: Tree) -> list[Heading]:
    """Return the headings of the columns that `cells` fills."""
    headings = [Heading("dev", "guides the search", "dev"), Heading("gain", "on dev", "gain")]
    if gate_split(tree) == "test":
        headings.append(Heading("test", "decides merges", "test"))
    return headings + [Heading(_name(metric), "on dev") for metric in _other_metrics(tree)]


def cells(tree: Tree, node: Node) -> list[Cell]:
    """Return a node's scores, each with the digits that tell it from the one it had to beat."""
    reference = tree.nodes[node.reference.node] if node.reference else None
    digits_from = reference or tree.tip
    row = [_score_cell(tree, node, digits_from, "dev"), _gain_cell(tree, node)]
    if gate_split(tree) == "test":
        row.append(_score_cell(tree, node, digits_from, "test"))
    return row + [_other_cell(tree, node, reference, metric) for metric in _other_metrics(tree)]


def _score_cell(tree: Tree, node: Node, other: Node, split: Split) -> Cell:
    value = score(tree, node, split)
    if value is None:
        return Cell()
    return Cell(ScoreFormat.of([value, score(tree, other, split)]).score(value))


def _gain_cell(tree: Tree, node: Node) -> Cell:
    gain = tree.dev_gain(node)
    if gain is None:
        return Cell()
    text = ScoreFormat.of([node.trunk_dev, node.dev]).gain(gain)
    return Cell(text, f"over {compared_with(node)}", tone_of(gain))


def _other_cell(tree: Tree, node: Node, reference: Node | None, metric: str) -> Cell:
    value = _on_dev(node, metric)
    if value is None:
        return Cell()
    before = _on_dev(reference, metric) if reference else None
    text = ScoreFormat.of([before, value]).score(value)
    if not before or before == value:
        return Cell(text)

    direction = tree.config.task.direction_of(metric)
    if not direction:
        return Cell(text, in_percent(before, value, gain=value - before))
    gain = Objective(direction).gain(before, value)
    return Cell(text, in_percent(before, value, gain), tone_of(gain))


def _on_dev(node: Node, metric: str) -> float | None:
    run = node.last_dev_run
    if node.dev is None or run is None or metric not in run.metrics:
        return None
    return float(run.metrics[metric])


# The metrics beside the main one


def _other_metrics(tree: Tree) -> list[str]:
    task = tree.config.task
    return [name for name in {**task.objectives, **task.guards} if name != tree.metric]


def _aim(tree: Tree, metric: str) -> str:
    """Say which way an objective should go, and which limits a guard sets."""
    task = tree.config.task
    aims = []
    if metric in task.objectives:
        aims.append(wording.better(Objective(task.objectives[metric])))
    if metric in task.guards:
        aims.append(f"must be {wording.bounds(task.guards[metric], task.direction_of(metric))}")
    return one_line("; ".join(aims), _LONGEST_NAME)


def _name(metric: str) -> str:
    return one_line(metric, _LONGEST_NAME)
