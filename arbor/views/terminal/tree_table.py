"""A study's tree as a table with a line for each node."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style
from rich.text import Text

from arbor.views.data.status import NodeRow, Outline

Cell = tuple[str, str]  # a text and its style

MARKS: dict[str, Cell] = {
    "merged": ("✔", "bold green"),
    "carried": ("↑", "green"),
    "held": ("!", "yellow"),
    "running": ("●", "bold yellow"),
    "unfinished": ("◌", "yellow"),
    "pending": ("○", "cyan"),
    "done": ("·", ""),
    "failed": ("✘", "red"),
    "pruned": ("✂", "dim"),
    "direction": ("◆", "blue"),
}
_GAP = "  "


class _Line(NamedTuple):
    """The cells of one line, before they are aligned."""

    branches: str
    label: Cell
    columns: dict[str, Cell]
    hypothesis: Cell


def tree_lines(outline: Outline, width: int, brief: bool = False) -> list[Text]:
    """Return a heading and a line for each node. A brief table has no score but the gain."""
    return [Text.assemble(*cells, no_wrap=True) for cells in _aligned(outline, width, brief)]


def printable_lines(outline: Outline, console: Console) -> Iterator[str]:
    """Yield the same lines, ready to print. Rich would take seconds to render a large study."""
    colours = None if console.no_color else COLOR_SYSTEMS.get(console.color_system or "")
    for cells in _aligned(outline, console.width, brief=False):
        yield "".join([_styled(text, style, colours) for text, style in cells])


def _styled(text: str, style: str, colours: ColorSystem | None) -> str:
    if not colours or not style:
        return text
    return Style.parse(style).render(text, color_system=colours)


def _aligned(outline: Outline, width: int, brief: bool) -> Iterator[list[Cell]]:
    """Yield each line's cells, padded to their columns, with the hypothesis cut to fit."""
    if brief:
        titles = ["gain"]
    elif outline.has_test_split:
        titles = ["status", "dev", "gain", "test"]
    else:
        titles = ["status", "dev", "gain"]
    heading_columns = {title: (title, "dim") for title in titles}
    heading = _Line("", ("node", "dim"), heading_columns, ("hypothesis", "dim"))
    lines = [heading, *(_line(row) for row in outline.rows)]

    label_width = max(len(line.branches) + len(line.label[0]) for line in lines)
    widths = {title: max(len(line.columns[title][0]) for line in lines) for title in titles}
    used = label_width + sum(widths.values()) + len(_GAP) * (len(titles) + 1)
    room = max(1, width - used)

    for line in lines:
        label, style = line.label
        cells = [(line.branches, "dim"), (label.ljust(label_width - len(line.branches)), style)]
        for title, column_width in widths.items():
            text, style = line.columns[title]
            padded = text.ljust(column_width) if title == "status" else text.rjust(column_width)
            cells.append((_GAP + padded, style))
        hypothesis, style = line.hypothesis
        if cell_len(hypothesis) > room:
            hypothesis = set_cell_size(hypothesis, room - 1) + "…"
        cells.append((_GAP + hypothesis, style))
        yield cells


def _line(row: NodeRow) -> _Line:
    mark, style = MARKS[row.kind]
    columns = {
        "status": (row.status, style),
        "dev": (row.dev, ""),
        "gain": (row.gain, _gain_style(row.gain)),
        "test": (row.test, ""),
    }
    hypothesis = (row.hypothesis, _hypothesis_style(row))
    return _Line(row.branches, (f"{mark} {row.id}", style), columns, hypothesis)


def _gain_style(gain: str) -> str:
    if not gain:
        return ""
    return "green" if gain.startswith("+") else "dim"


def _hypothesis_style(row: NodeRow) -> str:
    if row.kind == "pruned":
        return "dim"
    return "bold" if row.is_direction else ""
