"""A study as Rich text, for `arbor show` and the dashboard. Strings go in as `Text`, which is never read as markup."""

import time
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import COLOR_SYSTEMS, Console, Group, RenderableType
from rich.style import Style
from rich.table import Table
from rich.text import Text

from arbor.text import duration, number, one_line, plain
from arbor.tree import Node, Session, Tree
from arbor.views.data import describe, details, gate_split, kind, score, scores, wording
from arbor.views.data.headline import headline
from arbor.views.data.objectives import figures
from arbor.views.data.result import carried, resume_command, warnings

LOOKS = {
    "merged": ("✔", "bold green"),
    "carried": ("↑", "green"),
    "held": ("!", "yellow"),
    "running": ("●", "bold yellow"),
    "pending": ("○", "cyan"),
    "done": ("·", ""),
    "failed": ("✘", "red"),
    "pruned": ("✂", "dim"),
    "direction": ("◆", "blue"),
}


def console() -> Console:
    """Lines that go to a pipe are not squeezed into a terminal's width."""
    return (
        found
        if (found := Console(highlight=False)).is_terminal
        else Console(highlight=False, width=200)
    )


def text(words: str, style: str = "") -> Text:
    return Text(plain(words), style)


def branches(tree: Tree, parent: Node | None = None, stem: str = "") -> Iterator[tuple[str, Node]]:
    """Each node with the lines that draw its place in the tree."""
    children = (parent or tree.root).children
    for id in children:
        twig, below = (
            ("", "") if not parent else ("└ ", "  ") if id == children[-1] else ("├ ", "│ ")
        )
        yield stem + twig, tree.nodes[id]
        yield from branches(tree, tree.nodes[id], stem + below)


def columns(rows: Sequence[Sequence[Text]], width: int, right: Iterable[int] = ()) -> list[Text]:
    """Aligned lines, cut to the width. At 500 rows Rich's own table takes most of a second."""
    widths, right = (
        [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)],
        set(right),
    )
    lines = []
    for row in rows:
        line = Text(no_wrap=True)
        for index, cell in enumerate(row):
            gap = " " * (widths[index] - cell.cell_len)
            line.append(gap * (index in right)).append_text(cell).append(
                gap * (index not in right) + "  "
            )
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return lines


def _tree_cells(tree: Tree, width: int, brief: bool) -> Iterator[list[tuple[str, str]]]:
    """A heading, and then each node in the order of `Tree.walk`: aligned pieces of text, each with its style."""
    rows = [
        [
            ("", ""),
            *((title, "dim") for title in ("node", "status", "dev", "gain", "test", "hypothesis")),
        ]
    ]
    for stem, node in branches(tree):
        (mark, style), dev, gain, test = (
            LOOKS[shown := kind(node)],
            score(tree, node, "dev"),
            tree.dev_gain(node),
            node.test,
        )
        words = one_line("(rival) " * bool(node.start_from) + node.summary[:400], 300)
        rows.append(
            [
                (stem, "dim"),
                (f"{mark} {node.id}", style),
                ("stopped" if tree.stopped and shown == "running" else shown, style),
                ("" if dev is None else number(dev), ""),
                ("", "")
                if gain is None
                else (wording.signed(gain), "green" if gain > 0 else "dim"),
                ("" if test is None else number(test), ""),
                (words, "dim" if node.status == "pruned" else "bold" * node.is_direction),
            ]
        )
    middle = [4] if brief else [2, 3, 4] if gate_split(tree) == "dev" else [2, 3, 4, 5]
    first = max(len(row[0][0]) + len(row[1][0]) for row in rows)
    widths = {place: max(len(row[place][0]) for row in rows) for place in middle}
    room = max(1, width - first - sum(widths.values()) - 2 * len(middle) - 2)
    for row in rows:
        cells = [
            (f"  {row[at][0]:{'<' if at == 2 else '>'}{size}}", row[at][1])
            for at, size in widths.items()
        ]
        words = row[6][0]
        words = words if cell_len(words) <= room else f"{set_cell_size(words, room - 1)}…"
        yield [
            row[0],
            (row[1][0].ljust(first - len(row[0][0])), row[1][1]),
            *cells,
            (f"  {words}", row[6][1]),
        ]


def tree_lines(tree: Tree, width: int, brief: bool = False) -> list[Text]:
    return [Text.assemble(*cells, no_wrap=True) for cells in _tree_cells(tree, width, brief)]


def plain_lines(tree: Tree, console: Console) -> Iterator[str]:
    """The same, ready to print. Rich's own rendering would take seconds for a large study."""
    system = COLOR_SYSTEMS.get(console.color_system or "") if not console.no_color else None
    for cells in _tree_cells(tree, console.width, False):
        yield "".join(
            Style.parse(style).render(it, color_system=system) if system and style else it
            for it, style in cells
        )


def pairs(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(text(label), text(value))
    return table


def status(session: Session, tree: Tree) -> RenderableType:
    best = (
        f"{wording.listed(scores(tree, tree.trunk))} ({wording.name(tree.trunk)})"
        if tree.merged
        else "the baseline"
    )
    is_dead = not tree.stopped and not session.is_live()
    rows = {
        "Study": f"{tree.run}, {wording.state(tree, not is_dead)}",
        "Goal": one_line(tree.goal, 300),
        "Metric": f"{one_line(tree.metric)}, {wording.better(tree)}",
        "Baseline": wording.listed(scores(tree, tree.root)) or "no score",
        "Best": best,
        "Result": headline(tree, session).sentence,
        "Also": "\n".join(map(str, figures(tree))),
        "Tip": carried(session, tree),
        "Spent": f"{tree.cycles} of {wording.count(tree.config.coordinator.max_cycles, 'experiment')}, "
        f"{duration(tree.clock)}, {wording.spending(tree.usage)}",
        "Stopped": tree.stopped.detail if tree.stopped else "",
        "Held": ", ".join(node.id for node in tree.held),
        "Question": describe(tree, tree.question) or "" if tree.question else "",
        "To go on": resume_command(tree)
        if (is_dead or tree.stopped) and not tree.has_ended
        else "",
    }
    return Group(
        pairs(row for row in rows.items() if row[1]),
        *(text(line, "yellow") for line in warnings(tree)),
    )


def node_card(tree: Tree, node: Node) -> RenderableType:
    mark, style = LOOKS[kind(node)]
    title = f"{mark} {node.id}  {kind(node)}" if node.parent else f"{node.id}  baseline"
    return Group(Text(title, style), pairs(details(tree, node)))


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> Text:
    cells = [
        [Text(title, "dim") for title in titles],
        *([Text(one_line(cell, 300)) for cell in row] for row in rows),
    ]
    return Text("\n").join(columns(cells, 10_000, right))


def studies(found: Iterable[tuple[Session, Tree]]) -> Text:
    rows = [
        [
            session.name,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(tree.started.at)),
            wording.state(tree, bool(tree.stopped) or session.is_live()),
            f"{len(tree.merged)} of {tree.cycles}",
            f"{one_line(tree.metric, 20)} on {lead.split}",
            *map(number, (lead.baseline, lead.baseline if lead.best is None else lead.best)),
            wording.dollars(tree.usage.cost),
            "" if lead.standing == "none" else lead.standing,
        ]
        for session, tree in found
        for lead in [headline(tree, session)]
    ]
    return table(
        ["study", "started", "state", "merged", "metric", "baseline", "best", "cost", "result"],
        rows,
        right=[5, 6, 7],
    )


def side_by_side(tree: Tree, *nodes: Node) -> Text:
    rows = [
        [node.id, node.status, *map(number, scores(tree, node).values()), one_line(node.summary)]
        if node.parent
        else ["baseline", "", *map(number, scores(tree, node).values()), ""]
        for node in nodes
    ]
    return table(["node", "status", *scores(tree, tree.root), "hypothesis"], rows)


def patch(diff: str) -> Text:
    styles = {"diff": "bold", "+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}
    lines = plain(diff).splitlines()
    return Text("\n").join(
        Text(line, next((style for start, style in styles.items() if line.startswith(start)), ""))
        for line in lines
    )
