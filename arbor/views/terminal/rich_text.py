"""A study as Rich text, for `arbor show` and the dashboard. Strings go in as `Text`, which is never read as markup."""

import time
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from arbor.text import duration, number, one_line, plain
from arbor.tree import Node, Session, Tree
from arbor.views.data import details, gate_split, kind, score, scores, wording
from arbor.views.data.objectives import figures
from arbor.views.data.result import carried, warnings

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
    return found if (found := Console(highlight=False)).is_terminal else Console(highlight=False, width=200)


def text(words: str, style: str = "") -> Text:
    return Text(plain(words), style)


def gain_text(gain: float | None) -> Text:
    return Text("") if gain is None else Text(wording.signed(gain), "green" if gain > 0 else "dim")


def branches(tree: Tree, parent: Node | None = None, stem: str = "") -> Iterator[tuple[str, Node]]:
    """Each node with the lines that draw its place in the tree."""
    children = (parent or tree.root).children
    for id in children:
        twig, below = ("", "") if not parent else ("└ ", "  ") if id == children[-1] else ("├ ", "│ ")
        yield stem + twig, tree.nodes[id]
        yield from branches(tree, tree.nodes[id], stem + below)


def columns(rows: Sequence[Sequence[Text]], width: int, right: Iterable[int] = ()) -> list[Text]:
    """Aligned lines, cut to the width. At 500 rows Rich's own table takes most of a second."""
    widths, right = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)], set(right)
    lines = []
    for row in rows:
        line = Text(no_wrap=True)
        for index, cell in enumerate(row):
            gap = " " * (widths[index] - cell.cell_len)
            line.append(gap * (index in right)).append_text(cell).append(gap * (index not in right) + "  ")
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return lines


def tree_lines(tree: Tree, width: int, brief: bool = False) -> list[Text]:
    """A heading, and one line for each node in the order of `Tree.walk`."""
    rows = [[Text(title, "dim") for title in ("node", "status", "dev", "gain", "test", "hypothesis")]]
    for stem, node in branches(tree):
        (mark, style), dev = LOOKS[kind(node)], score(tree, node, "dev")
        rows.append(
            [
                Text.assemble((stem, "dim"), (f"{mark} {node.id}", style)),
                Text(kind(node), style),
                Text("" if dev is None else number(dev)),
                gain_text(tree.dev_gain(node)),
                Text("" if node.test is None else number(node.test)),
                Text(one_line(node.hypothesis, 300), "dim" if node.status == "pruned" else "bold" * node.is_direction),
            ]
        )
    kept = [0, 3, 5] if brief else [0, 1, 2, 3, 5] if gate_split(tree) == "dev" else range(6)
    numbers = [index for index, column in enumerate(kept) if column in (2, 3, 4)]
    return columns([[row[column] for column in kept] for row in rows], width, numbers)


def pairs(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(text(label), text(value))
    return table


def status(session: Session, tree: Tree) -> RenderableType:
    best = f"{wording.listed(scores(tree, tree.trunk))} ({wording.name(tree.trunk)})" if tree.merged else "the baseline"
    rows = {
        "Study": f"{tree.run}, {wording.state(tree, bool(tree.stopped) or session.is_live())}",
        "Goal": one_line(tree.goal, 300),
        "Metric": f"{one_line(tree.metric)}, {wording.better(tree)}",
        "Baseline": wording.listed(scores(tree, tree.root)) or "no score",
        "Best": best,
        "Proof": wording.PROOFS[tree.proof],
        "Also": "\n".join(map(str, figures(tree))),
        "Tip": carried(session, tree),
        "Spent": f"{tree.cycles} of {wording.count(tree.config['coordinator']['max_cycles'], 'experiment')}, "
        f"{duration(tree.clock)}, {wording.spending(tree.usage)}",
        "Stopped": tree.stopped.detail if tree.stopped else "",
        "Question": tree.question.text if tree.question else "",
    }
    return Group(pairs(row for row in rows.items() if row[1]), *(text(line, "yellow") for line in warnings(tree)))


def node_card(tree: Tree, node: Node) -> RenderableType:
    mark, style = LOOKS[kind(node)]
    title = f"{mark} {node.id}  {kind(node)}" if node.parent else f"{node.id}  baseline"
    return Group(Text(title, style), pairs(details(tree, node)))


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> Text:
    cells = [[Text(title, "dim") for title in titles], *([Text(one_line(cell, 300)) for cell in row] for row in rows)]
    return Text("\n").join(columns(cells, 10_000, right))


def studies(found: Iterable[tuple[Session, Tree]]) -> Text:
    rows = [
        [
            session.name,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(tree.started.at)),
            wording.state(tree, bool(tree.stopped) or session.is_live()),
            f"{len(tree.merged)} of {tree.cycles}",
            f"{one_line(tree.metric, 20)} on {gate_split(tree)}",
            *(number(score(tree, node, gate_split(tree))) for node in (tree.root, tree.trunk)),
            wording.dollars(tree.usage.cost),
        ]
        for session, tree in found
    ]
    return table(["study", "started", "state", "merged", "metric", "baseline", "best", "cost"], rows, right=[5, 6, 7])


def side_by_side(tree: Tree, *nodes: Node) -> Text:
    rows = [
        [node.id, node.status, *map(number, scores(tree, node).values()), one_line(node.hypothesis)]
        if node.parent
        else ["baseline", "", *map(number, scores(tree, node).values()), ""]
        for node in nodes
    ]
    return table(["node", "status", *scores(tree, tree.root), "hypothesis"], rows)


def patch(diff: str) -> Text:
    styles = {"diff": "bold", "+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}
    lines = plain(diff).splitlines()
    return Text("\n").join(
        Text(line, next((style for start, style in styles.items() if line.startswith(start)), "")) for line in lines
    )
