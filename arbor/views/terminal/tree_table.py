"""A study's tree as a table with a line for each node."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style
from rich.text import Text

from arbor.views.data.glossary import NODE_KINDS, SPLITS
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
_MIN_HYPOTHESIS_WIDTH = 30  # with less, nodes are hard to tell apart
_DROPPED_FIRST = ("status", "test", "dev")  # the columns that a narrow table does without
_COLUMN_MEANINGS = {
    "dev": f"its score on {SPLITS['dev']}",
    "gain": "on dev, over the code that it had to beat: trunk, with any carried changes",
    "test": f"its score on {SPLITS['test']}",
}
_RIVAL = "(rival)"


class _Line(NamedTuple):
    """The cells of one line, before they are aligned."""

    branches: str
    label: Cell
    columns: dict[str, Cell]
    objectives: list[str]
    hypothesis: Cell


def tree_lines(outline: Outline, width: int) -> list[Text]:
    """Return a heading and a line for each node, with the columns that fit the width."""
    return [Text.assemble(*cells, no_wrap=True) for cells in _aligned(outline, width)]


def printable_lines(outline: Outline, console: Console) -> Iterator[str]:
    """Yield the same lines, ready to print. Rich would take seconds to render a large study."""
    colours = None if console.no_color else COLOR_SYSTEMS.get(console.color_system or "")
    for cells in _aligned(outline, console.width):
        yield "".join([_styled(text, style, colours) for text, style in cells])


def short_legend(outline: Outline, width: int) -> Text:
    """Return the name of each mark in the table, in as many lines as the width calls for."""
    lines = [Text()]
    for kind in _kinds_in(outline):
        mark, style = MARKS[kind]
        key = f"{mark} {NODE_KINDS[kind].name}"
        if lines[-1].cell_len + len(key) > width:
            lines.append(Text())
        lines[-1].append(key + _GAP, style)
    return Text("\n").join(lines)


def legend_rows(outline: Outline | None = None) -> list[tuple[str, str]]:
    """Return what the table's marks and columns mean. Without a table, return all there can be."""
    rows = []
    for kind in _kinds_in(outline) if outline else MARKS:
        mark, _ = MARKS[kind]
        name, meaning = NODE_KINDS[kind]
        rows.append((f"{mark} {name}", meaning))
    for title, meaning in _COLUMN_MEANINGS.items():
        if title != "test" or not outline or outline.has_test_split:
            rows.append((title, meaning))
    if outline:
        rows += [
            (name, "its value of this further objective, on dev") for name in outline.objectives
        ]
    if not outline or any(row.is_rival for row in outline.rows):
        rows.append((_RIVAL, "another design, built on other code; its gain is over that code"))
    return rows


def _kinds_in(outline: Outline) -> list[str]:
    present = {row.kind for row in outline.rows}
    return [kind for kind in MARKS if kind in present]


def _styled(text: str, style: str, colours: ColorSystem | None) -> str:
    if not colours or not style:
        return text
    return Style.parse(style).render(text, color_system=colours)


def _aligned(outline: Outline, width: int) -> Iterator[list[Cell]]:
    """Yield each line's cells, padded to their columns, with the hypothesis cut to fit."""
    titles = ["status", "dev", "gain", "test"]
    if not outline.has_test_split:
        titles.remove("test")
    heading = _Line(
        branches="",
        label=("node", "dim"),
        columns={title: (title, "dim") for title in titles},
        objectives=outline.objectives,
        hypothesis=("hypothesis", "dim"),
    )
    lines = [heading, *(_line(row) for row in outline.rows)]

    label_width = max(len(line.branches) + len(line.label[0]) for line in lines)
    widths = {title: max(len(line.columns[title][0]) for line in lines) for title in titles}
    objective_widths = []
    for values in zip(*(line.objectives for line in lines), strict=True):
        objective_widths.append(max(map(cell_len, values)))

    def room() -> int:
        columns = [label_width, *widths.values(), *objective_widths]
        return max(1, width - sum(columns) - len(_GAP) * len(columns))

    for title in _DROPPED_FIRST:
        if room() < _MIN_HYPOTHESIS_WIDTH:
            widths.pop(title, None)
    hypothesis_width = room()

    for line in lines:
        label, style = line.label
        cells = [(line.branches, "dim"), (label.ljust(label_width - len(line.branches)), style)]
        for title, column_width in widths.items():
            text, style = line.columns[title]
            padded = text.ljust(column_width) if title == "status" else text.rjust(column_width)
            cells.append((_GAP + padded, style))
        for text, column_width in zip(line.objectives, objective_widths, strict=True):
            cells.append((_GAP + text.rjust(column_width), "dim" if line is heading else ""))
        hypothesis, style = line.hypothesis
        if cell_len(hypothesis) > hypothesis_width:
            hypothesis = set_cell_size(hypothesis, hypothesis_width - 1) + "…"
        cells.append((_GAP + hypothesis, style))
        yield cells


def _line(row: NodeRow) -> _Line:
    mark, style = MARKS[row.kind]
    columns = {
        "status": (NODE_KINDS[row.kind].name, style),
        "dev": (row.dev, ""),
        "gain": (row.gain, _gain_style(row.gain)),
        "test": (row.test, ""),
    }
    text = f"{_RIVAL} {row.hypothesis}" if row.is_rival else row.hypothesis
    label = (f"{mark} {row.id}", style)
    return _Line(row.branches, label, columns, row.objectives, (text, _hypothesis_style(row)))


def _gain_style(gain: str) -> str:
    if not gain:
        return ""
    return "green" if gain.startswith("+") else "dim"


def _hypothesis_style(row: NodeRow) -> str:
    if row.kind == "pruned":
        return "dim"
    return "bold" if row.is_direction else ""
