"""A study as Rich text. Strings go in as `Text`, which Rich never reads as markup."""

import time
from collections.abc import Collection, Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from arbor.text import number, one_line, plain
from arbor.tree import Node, Session, Tree
from arbor.views.data import details, node_kind, scores, wording
from arbor.views.data.headline import headline
from arbor.views.data.state import study_state
from arbor.views.data.status import Status, study_status
from arbor.views.data.stored_summary import load_summary
from arbor.views.terminal.tree_table import MARKS, printable_lines

_PIPE_WIDTH = 200
_UNLIMITED_WIDTH = 10_000
_DIFF_STYLES = {
    "diff": "bold",
    "+++": "bold",
    "---": "bold",
    "@@": "cyan",
    "+": "green",
    "-": "red",
}


def console() -> Console:
    """Return a console. Lines that go to a pipe are not squeezed into a terminal's width."""
    terminal = Console(highlight=False)
    if terminal.is_terminal:
        return terminal
    return Console(highlight=False, width=_PIPE_WIDTH)


def text(words: str, style: str = "") -> Text:
    """Return the words as `Text`, without anything that a terminal would act on."""
    return Text(plain(words), style)


def pairs(rows: Iterable[tuple[str, str]]) -> Table:
    """Return labels and their values in two columns."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(text(label), text(value))
    return grid


def align(rows: Sequence[Sequence[Text]], width: int, right: Collection[int] = ()) -> list[Text]:
    """Return the rows as aligned lines, cut to the width. `right` lists the right-aligned columns.

    At 500 rows, Rich's own table takes most of a second.
    """
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line = Text(no_wrap=True)
        for index, cell in enumerate(row):
            padding = " " * (widths[index] - cell.cell_len)
            if index in right:
                line.append(padding).append_text(cell)
            else:
                line.append_text(cell).append(padding)
            line.append("  ")
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return lines


def table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[int] = ()
) -> Text:
    """Return a table with a heading. `right` lists the right-aligned columns."""
    cells = [[Text(title, "dim") for title in titles]]
    for row in rows:
        cells.append([Text(one_line(cell, 300)) for cell in row])
    return Text("\n").join(align(cells, _UNLIMITED_WIDTH, right))


def print_study(session: Session) -> None:
    """Print a study's status and its tree, from its stored summary if that still holds."""
    summary = load_summary(session)
    output = console()
    output.print(_status_card(summary.status))
    if summary.outline.rows:
        print("\n".join(["", *printable_lines(summary.outline, output)]))


def status(session: Session, tree: Tree) -> RenderableType:
    """Return the study's state, its result and its warnings."""
    return _status_card(study_status(session, tree))


def _status_card(status: Status) -> RenderableType:
    warnings = [text(warning, "yellow") for warning in status.warnings]
    return Group(pairs(status.rows), *warnings)


def node_card(tree: Tree, node: Node) -> RenderableType:
    """Return all the details of one node, under a title."""
    kind = node_kind(tree, node)
    mark, style = MARKS[kind]
    title = f"{mark} {node.id}  {kind}" if node.parent else f"{node.id}  baseline"
    return Group(Text(title, style), pairs(details(tree, node)))


def studies(loaded: Iterable[tuple[Session, Tree]]) -> Text:
    """Return a table with a row for each study."""
    titles = ["study", "started", "state", "merged", "metric", "baseline", "best", "cost", "result"]
    rows = [_study_row(session, tree) for session, tree in loaded]
    return table(titles, rows, right=[titles.index(name) for name in ("baseline", "best", "cost")])


def _study_row(session: Session, tree: Tree) -> list[str]:
    result = headline(tree, session)
    best = result.baseline if result.best is None else result.best
    return [
        session.name,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(tree.started.at)),
        str(study_state(tree)),
        f"{len(tree.merged)} of {tree.cycles}",
        f"{one_line(tree.metric, 20)} on {result.split}",
        number(result.baseline),
        number(best),
        wording.dollars(tree.usage.cost),
        "" if result.standing == "none" else result.standing,
    ]


def side_by_side(tree: Tree, *nodes: Node) -> Text:
    """Return a table of these nodes' scores."""
    rows = []
    for node in nodes:
        values = [number(value) for value in scores(tree, node).values()]
        if node.parent:
            rows.append([node.id, node.status, *values, one_line(node.summary)])
        else:
            rows.append(["baseline", "", *values, ""])
    splits = list(scores(tree, tree.root))
    return table(["node", "status", *splits, "hypothesis"], rows)


def patch(diff: str) -> Text:
    """Return a diff in colour."""
    return Text("\n").join(Text(line, _diff_style(line)) for line in plain(diff).splitlines())


def _diff_style(line: str) -> str:
    for start, style in _DIFF_STYLES.items():
        if line.startswith(start):
            return style
    return ""
