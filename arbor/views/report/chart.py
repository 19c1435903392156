"""A study's scores as SVG pictures for the report. The page draws the same points itself."""

import math
from dataclasses import dataclass
from statistics import fmean, quantiles
from typing import Literal

from arbor.text import one_line
from arbor.tree import Node, Objective, Split, Tree
from arbor.views.data import gate_split, score, wording
from arbor.views.data.objectives import objectives, pareto_front, tradeoffs
from arbor.views.data.summary import repeated_scores
from arbor.views.rendering import render

Mark = Literal["merged", "carried", "other"]
Range = tuple[float, float, float]  # a score, and the ends of its error bar

_SPLITS: list[Split] = ["dev", "test", "final"]

# In pixels.
_WIDTH = 880
_FRONT_WIDTH = 440
_HEIGHT = 300
_LEFT_MARGIN = 66
_RIGHT_MARGIN = 18
_TOP_MARGIN = 40
_BOTTOM_MARGIN = 68

# The room at each end of an axis, as a share of its range, or of its one value if it is flat.
_PADDING = 0.08
_FLAT_PADDING = 0.05
_POSITION_PADDING = 0.025

_NAMED = 9  # experiments, up to which each one's node is written below it
_CROWDED = 80  # experiments, above which the dots are smaller
_MIN_POINTS_FOR_OUTLIERS = 5
_OUTLIER_DISTANCE = 3  # in widths of the usual range


@dataclass(frozen=True)
class Axis:
    """A linear scale from the values `low` to `high`, onto the pixels `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: list[float], start: float, end: float) -> "Axis":
        """Return an axis that holds the values, with some room at each end."""
        low = min(values, default=0)
        high = max(values, default=1)
        if math.isclose(low, high, abs_tol=1e-300):
            padding = abs(high) * _FLAT_PADDING or 1
        else:
            padding = (high - low) * _PADDING
        return cls(low - padding, high + padding, start, end)

    def __call__(self, value: float) -> float:
        """Return a value's pixel. One that is off the scale sits at its edge."""
        share = min(1, max(0, (value - self.low) / (self.high - self.low)))
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, max_steps: int = 6, min_step: float = 0) -> list[float]:
        """Return round values to label, 1, 2 or 5 times a power of ten apart."""
        rough_step = max((self.high - self.low) / max_steps, min_step)
        if not math.isfinite(rough_step):
            return []
        unit = 10 ** math.floor(math.log10(rough_step))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough_step)
        first = math.ceil(self.low / step)
        last = math.floor(self.high / step)
        return [step * index for index in range(first, last + 1)]


@dataclass(frozen=True)
class Point:
    """A node's score on one split, with the ends of its error bar."""

    node: Node
    position: int  # the baseline is 0, and the first experiment to end is 1
    split: Split
    score: float
    low: float
    high: float
    mark: Mark
    on_trunk: bool  # trunk has been at this commit. Of a merged pile, that is only the last


def chart(tree: Tree) -> str:
    """Draw every score in the order in which the experiments ended."""
    scored = points(tree)
    last = max(len(tree.finished), 1)
    padding = _POSITION_PADDING * last
    x = Axis(-padding, last + padding, _LEFT_MARGIN, _WIDTH - _RIGHT_MARGIN)
    y = _vertical_axis(without_outliers(scored))
    experiments = _positions(tree)[1:]
    return render(
        "chart.svg",
        title=f"{one_line(tree.metric, 48)} ({wording.better(tree)})",
        width=_WIDTH,
        height=_HEIGHT,
        x=x,
        y=y,
        position_labels=_position_labels(tree, x),
        points=scored,
        lines={split: _lines(scored, split, x, y) for split in ("dev", "test")},
        gate_split=gate_split(tree),
        splits=list(dict.fromkeys(point.split for point in scored)),
        unscored=[(position, node) for position, node in experiments if node.dev is None],
        crowded=last > _CROWDED,
    )


def _position_labels(tree: Tree, x: Axis) -> list[tuple[int, str]]:
    """Name each node below its scores if there is room, and else count the experiments."""
    if len(tree.finished) <= _NAMED:
        labels = [(position, wording.name(node)) for position, node in _positions(tree)[1:]]
    else:
        labels = [(int(tick), str(int(tick))) for tick in x.ticks(12, 1) if tick]
    return [(0, "baseline"), *labels]


def front_charts(tree: Tree) -> list[str]:
    """Draw each further objective against the main metric."""
    return [_front_chart(tree, objective) for objective in objectives(tree)]


def _front_chart(tree: Tree, objective: Objective) -> str:
    scored = tradeoffs(tree, objective)
    values = [point.value for point in scored]
    return render(
        "front.svg",
        tree=tree,
        objective=objective,
        points=scored,
        mark_of=mark_of,
        front=pareto_front(scored, objective, tree.objective),
        width=_FRONT_WIDTH,
        height=_HEIGHT,
        x=Axis.around(values, _LEFT_MARGIN, _FRONT_WIDTH - _RIGHT_MARGIN),
        y=_vertical_axis([point.score for point in scored]),
    )


def _vertical_axis(values: list[float]) -> Axis:
    return Axis.around(values, _HEIGHT - _BOTTOM_MARGIN, _TOP_MARGIN)


def _lines(scored: list[Point], split: Split, x: Axis, y: Axis) -> dict[str, str]:
    """Return the SVG paths of trunk on one split, and of the carried changes if there are any."""
    of_split = [point for point in scored if point.split == split]
    trunk = [point for point in of_split if point.on_trunk]
    carried = [point for point in of_split if point.mark == "carried"]
    if not trunk:
        return {}
    start = trunk[0]
    lines = {"trunk": _steps(x(start.position), y(start.score), trunk[1:], x, y)}
    if carried:
        lines["carried"] = _steps(x(carried[0].position), y(trunk[-1].score), carried, x, y)
    return lines


def _steps(left: float, level: float, later: list[Point], x: Axis, y: Axis) -> str:
    """Return a path that starts at these pixels, steps to each point, and runs on to the edge."""
    steps = "".join(f"H{x(point.position)}V{y(point.score)}" for point in later)
    return f"M{left} {level}{steps}H{x.end}"


def trunk_history(tree: Tree) -> list[str]:
    """Return the ids of the nodes at whose commits trunk has been, without those taken back."""
    return [tree.root.id, *(move.node.id for move in tree.moves)]


def mark_of(node: Node) -> Mark:
    """Return how a node's scores are drawn. The baseline is drawn like a merged node."""
    if node.carried:
        return "carried"
    if node.status == "merged" or not node.parent:
        return "merged"
    return "other"


def points(tree: Tree) -> list[Point]:
    """Return every score, by split and then in the order of ending."""
    trunk_ids = set(trunk_history(tree))
    scored = []
    for position, node in _positions(tree):
        on_trunk = node.id in trunk_ids
        for split, (mean, low, high) in ranges(tree, node).items():
            scored.append(Point(node, position, split, mean, low, high, mark_of(node), on_trunk))
    return sorted(scored, key=lambda point: _SPLITS.index(point.split))


def _positions(tree: Tree) -> list[tuple[int, Node]]:
    """Return the baseline, and each node at the position where it last ended."""
    nodes = [tree.root, *tree.finished]
    last_position = {node.id: position for position, node in enumerate(nodes)}
    return [(position, nodes[position]) for position in sorted(last_position.values())]


def ranges(tree: Tree, node: Node) -> dict[Split, Range]:
    """Return a node's score on each split where it has one, with the ends of its error bar."""
    by_split = {}
    for split in _SPLITS:
        mean = score(tree, node, split)
        if mean is not None:
            values = [mean, *_error_bar_values(tree, node, split, mean)]
            by_split[split] = (mean, min(values), max(values))
    return by_split


def ranges_of_metric(node: Node, metric: str) -> dict[Split, Range]:
    """Return the same for a metric beside the main one. Its bar is the range of the repeats."""
    by_split = {}
    for split in _SPLITS:
        runs = node.runs(split)
        values = [float(run.metrics[metric]) for run in runs if metric in run.metrics]
        if values:
            by_split[split] = (fmean(values), min(values), max(values))
    return by_split


def _error_bar_values(tree: Tree, node: Node, split: Split, mean: float) -> list[float]:
    """Return the gate's interval, moved from the gain to the score, or else the repeats' scores."""
    verdict = node.verdict
    if split != gate_split(tree) or not verdict or verdict.objective:
        return repeated_scores(tree, node, split)
    if not verdict.interval or verdict.gain is None:
        return repeated_scores(tree, node, split)
    return [mean + tree.objective.oriented(bound - verdict.gain) for bound in verdict.interval]


def without_outliers(points: list[Point]) -> list[float]:
    """Return the values that an axis should hold. One run that diverged must not flatten the rest.

    The usual range is the middle half of the values, widened to hold what is merged or carried.
    """
    values = _bar_ends(points)
    if len(points) < _MIN_POINTS_FOR_OUTLIERS:
        return values
    first_quartile, _, third_quartile = quantiles(values, n=4)
    kept_values = _bar_ends([point for point in points if point.mark != "other"])
    low = min([first_quartile, *kept_values])
    high = max([third_quartile, *kept_values])
    if low == high:
        return values
    reach = _OUTLIER_DISTANCE * (high - low)
    return [value for value in values if low - reach <= value <= high + reach]


def _bar_ends(points: list[Point]) -> list[float]:
    return [value for point in points for value in (point.low, point.high)]
