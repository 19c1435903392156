"""Draws charts as one PNG image, as the page draws them."""

import io
import math
import warnings
from typing import TYPE_CHECKING

from arbor.agents.llm.pictures import MAX_SIDE
from arbor.curves import Chart, Curve
from arbor.text import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CHARTS = 6

_DOTS_PER_INCH = 100
_CHART_HEIGHT = 330  # pixels
_SINGLE_CHART = (720, 420)
_COLOURS = ["#255ba6", "#c96500", "#0d6b3f", "#a03fa8"]
_MAX_DOTTED = 30  # points of a line on which each gets a dot
_LARGEST_DRAWN = 1e100  # matplotlib's ticks overflow near the largest numbers
# In characters.
_LABEL_LENGTH = 40
_LEGEND_WIDTH = 64
_KEY_WIDTH = 6
# For each value that isn't finite: its marker, its height in the chart, and its name.
_MARKS = {"nan": ("x", 0.03, "NaN"), "inf": ("^", 0.97, "+inf"), "-inf": ("v", 0.03, "-inf")}


def draw(charts: list[Chart], other_name: str) -> bytes:
    """Return an image of the charts. The curves of the other run are dashed."""
    from matplotlib import style
    from matplotlib.figure import Figure

    columns = min(2, len(charts))
    rows = math.ceil(len(charts) / columns)
    width, height = _SINGLE_CHART if len(charts) == 1 else (MAX_SIDE, rows * _CHART_HEIGHT)
    image = io.BytesIO()
    # A name is no formula, and a matplotlibrc in the project is not meant for this.
    with style.context(["default", {"text.parse_math": False}]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as that the font lacks a letter
        size = (width / _DOTS_PER_INCH, height / _DOTS_PER_INCH)
        figure = Figure(figsize=size, dpi=_DOTS_PER_INCH, layout="constrained")
        for place, chart in enumerate(charts, start=1):
            _draw_chart(figure.add_subplot(rows, columns, place), chart, other_name)
        figure.savefig(image, format="png")
    return image.getvalue()


def _draw_chart(axes: "Axes", chart: Chart, other_name: str) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

    legend = {}
    drawn = []
    for (curve, other), colour in zip(chart.lines, _COLOURS, strict=False):
        if other:
            _draw_curve(axes, other, colour, is_other=True)
            drawn.append(other)
        _draw_curve(axes, curve, colour, is_other=False)
        drawn.append(curve)
        legend[Line2D([], [], color=colour)] = curve.name
    if len(drawn) > len(chart.lines):
        legend[Line2D([], [], color="grey", linestyle="--")] = other_name
    values = {str(value) for curve in drawn for _, value in curve.points}
    for kind, (marker, _, name) in _MARKS.items():
        if kind in values:
            legend[Line2D([], [], color="grey", marker=marker, linestyle="")] = name

    title = one_line(chart.title, _LABEL_LENGTH)
    if chart.is_logarithmic:
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(NullFormatter())
        title += " (log scale)"
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.6g}"))
    if all(x.is_integer() for curve in drawn for x, _ in curve.points):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.set_ylabel(title)
    axes.set_xlabel(one_line(chart.axis, _LABEL_LENGTH))
    axes.margins(y=0.1)
    axes.grid(alpha=0.25)
    # Above the chart, it covers no curve.
    labels = [one_line(name, _LABEL_LENGTH) for name in legend.values()]
    columns = max(1, _LEGEND_WIDTH // (max(map(len, labels)) + _KEY_WIDTH))
    axes.legend(
        list(legend),
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        fontsize=9,
        frameon=False,
        borderaxespad=0,
        columnspacing=1,
    )


def _draw_curve(axes: "Axes", curve: Curve, colour: str, is_other: bool) -> None:
    xs: list[float] = []
    values: list[float] = []
    for x, value in curve.points:
        if xs and x < xs[-1]:  # a restart. A NaN breaks the line
            xs.append(_clamped(x))
            values.append(math.nan)
        xs.append(_clamped(x))
        values.append(_clamped(value) if math.isfinite(value) else math.nan)
    alpha = 0.55 if is_other else 1
    axes.plot(
        xs,
        values,
        color=colour,
        alpha=alpha,
        linestyle="--" if is_other else "-",
        linewidth=1 if is_other else 1.4,
        marker="o",
        markersize=3,
        markevery=[len(xs) <= _MAX_DOTTED or _is_alone(values, place) for place in range(len(xs))],
    )
    for kind, (marker, height, _) in _MARKS.items():
        places = [_clamped(x) for x, value in curve.points if str(value) == kind]
        if places:
            axes.plot(
                places,
                [height] * len(places),
                marker,
                color=colour,
                alpha=alpha,
                transform=axes.get_xaxis_transform(),
            )


def _is_alone(values: list[float], place: int) -> bool:
    """Return whether no line reaches a point, which would then not be seen."""
    neighbours = [*values[max(0, place - 1) : place], *values[place + 1 : place + 2]]
    return all(map(math.isnan, neighbours))


def _clamped(value: float) -> float:
    return min(_LARGEST_DRAWN, max(-_LARGEST_DRAWN, value))
