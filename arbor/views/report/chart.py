"""Scores over the course of a study, as SVG pictures for the report. The page draws the same points itself."""

import math
from dataclasses import dataclass
from statistics import quantiles

from arbor.tree import Node, Split, Tree
from arbor.views.data import gate_split, score, wording
from arbor.views.data.objectives import front, objectives, on_dev
from arbor.views.rendering import render

WIDTH, FRONT_WIDTH, HEIGHT = 880, 440, 270
LEFT, RIGHT, TOP, BOTTOM = 66, 18, 40, 38
SPLITS: list[Split] = ["dev", "test", "final"]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float  # in pixels
    end: float

    @classmethod
    def around(cls, values: list[float], start: float, end: float) -> "Axis":
        low, high = min(values, default=0), max(values, default=1)
        flat = math.isclose(low, high, abs_tol=1e-300)
        margin = (abs(high) * 0.05 or 1) if flat else (high - low) * 0.08
        return cls(low - margin, high + margin, start, end)

    def __call__(self, value: float) -> float:
        """A value off the scale sits at its edge."""
        share = min(1, max(0, (value - self.low) / (self.high - self.low)))
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int = 6, least_step: float = 0) -> list[float]:
        rough = max((self.high - self.low) / most, least_step)
        if not math.isfinite(rough):
            return []
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        return [
            step * index
            for index in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


@dataclass(frozen=True)
class Point:
    node: Node
    position: int  # the baseline is 0, and the first experiment to end is 1
    split: Split
    score: float
    low: float
    high: float
    on_trunk: bool


def positions(tree: Tree) -> list[tuple[int, Node]]:
    """The baseline, and each node where it last ended."""
    last = {node.id: (position, node) for position, node in enumerate([tree.root, *tree.finished])}
    return sorted(last.values(), key=lambda entry: entry[0])


def _noise(tree: Tree, node: Node, split: Split, mean: float) -> list[float]:
    """The gate's interval, moved from the gain to the score. Without one, the scores of the repeats."""
    verdict = node.verdict
    if (
        split == gate_split(tree)
        and verdict
        and verdict.interval
        and verdict.gain is not None
        and not verdict.objective
    ):
        return [mean + tree.objective.oriented(bound - verdict.gain) for bound in verdict.interval]
    return (
        [run.score or 0 for run in node.runs(split)] if split in (gate_split(tree), "final") else []
    )


def ranges(tree: Tree, node: Node) -> dict[Split, tuple[float, float, float]]:
    """A node's score on each split where it has one, with the low and the high end of its bar."""
    found = {}
    for split in SPLITS:
        if (mean := score(tree, node, split)) is not None:
            reach = [mean, *_noise(tree, node, split, mean)]
            found[split] = mean, min(reach), max(reach)
    return found


def points(tree: Tree) -> list[Point]:
    found = [
        Point(node, position, split, *reach, on_trunk=node is tree.root or node.is_kept)
        for position, node in positions(tree)
        for split, reach in ranges(tree, node).items()
    ]
    return sorted(found, key=lambda point: SPLITS.index(point.split))


def worth_showing(points: list[Point]) -> list[float]:
    """One run that diverged must not flatten all the others."""
    values = [value for point in points for value in (point.low, point.high)]
    if len(points) < 5:
        return values
    trunk = [value for point in points if point.on_trunk for value in (point.low, point.high)]
    first, _, third = quantiles(values, n=4)
    low, high = min([first, *trunk]), max([third, *trunk])
    reach = 3 * (high - low) or math.inf
    return [value for value in values if low - reach <= value <= high + reach]


def chart(tree: Tree) -> str:
    scored, last = points(tree), max(len(tree.finished), 1)
    x = Axis(-0.025 * last, 1.025 * last, LEFT, WIDTH - RIGHT)
    steps = []  # of trunk's line: each one's point, its end, and the level that it came from
    for split in ("dev", "test"):
        line = [point for point in scored if point.split == split and point.on_trunk]
        ends = [*(point.position for point in line[1:]), x.high]
        steps += list(zip(line, ends, [point.score for point in [*line[:1], *line]], strict=False))
    return render(
        "chart.svg",
        title=f"{tree.metric} ({wording.better(tree)})",
        width=WIDTH,
        height=HEIGHT,
        x=x,
        y=Axis.around(worth_showing(scored), HEIGHT - BOTTOM, TOP),
        points=scored,
        steps=steps,
        splits=list(dict.fromkeys(point.split for point in scored)),
        unscored=[(position, node) for position, node in positions(tree)[1:] if node.dev is None],
        crowded=last > 80,
    )


def fronts(tree: Tree) -> list[str]:
    """A picture of each further objective against the main metric."""
    pictures = []
    for objective in objectives(tree):
        found = on_dev(tree, objective)
        x = Axis.around([value for _, value, _ in found], LEFT, FRONT_WIDTH - RIGHT)
        y = Axis.around([value for _, _, value in found], HEIGHT - BOTTOM, TOP)
        frame = {"width": FRONT_WIDTH, "height": HEIGHT, "x": x, "y": y}
        pictures.append(
            render(
                "front.svg",
                tree=tree,
                objective=objective,
                points=found,
                front=front(tree, objective),
                **frame,
            )
        )
    return pictures
