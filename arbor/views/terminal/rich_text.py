"""A study as Rich text. Strings go in as `Text`, which Rich never reads as markup."""

import time
from collections.abc import Collection, Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from arbor.digits import ScoreFormat
from arbor.text import one_line, plain
from arbor.tree import Node, Session, Tree
from arbor.views.data import details, node_kind, scores, wording
from arbor.views.data.glossary import NODE_KINDS
from arbor.views.data.headline import headline
from arbor.views.data.state import study_state
from arbor.views.data.status import Status, study_status
from arbor.views.data.stored_summary import load_summary
from arbor.views.terminal.tree_table import MARKS, legend_rows, printable_lines

_PIPE_WIDTH = 200
_UNLIMITED_WIDTH = 10_000
# Of the table of studies. A narrow one does without the optional columns, in this order.
_OPTIONAL_COLUMNS = ("started", "why", "cost", "merged", "baseline")
_NUMBER_COLUMNS = ("baseline", "best", "cost")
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
        print("\n".join(["", *printable_lines(summary.outline, output), ""]))
        output.print(pairs(legend_rows(summary.outline)), style="dim")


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
    name, meaning = NODE_KINDS[kind]
    if node.parent:
        title = Text.assemble((f"{mark} {node.id}  {name}", style), (f": {meaning}", "dim"))
    else:
        title = Text.assemble(f"{node.id}  baseline", (": the code before any change", "dim"))
    return Group(title, pairs(details(tree, node)))


def studies(loaded: Iterable[tuple[Session, Tree]], width: int) -> Text:
    """Return a table with a row for each study, and with the columns that fit the width."""
    rows = [_study_row(session, tree) for session, tree in loaded]
    titles = [title for title in rows[0] if any(row[title] for row in rows)]

    def with_columns() -> Text:
        right = [index for index, title in enumerate(titles) if title in _NUMBER_COLUMNS]
        return table(titles, ([row[title] for title in titles] for row in rows), right)

    for optional in _OPTIONAL_COLUMNS:
        is_too_wide = any(line.cell_len > width for line in with_columns().split())
        if is_too_wide and optional in titles:
            titles.remove(optional)
    return with_columns()


def _study_row(session: Session, tree: Tree) -> dict[str, str]:
    result = headline(tree, session)
    state = study_state(tree)
    first = result.first  # what was won, which may be a further objective
    before = first.before if first else result.baseline
    after = first.after if first else result.baseline
    digits = ScoreFormat.of([before, after])
    outcome: str = "" if result.standing == "none" else result.standing
    for loss in result.losses:
        outcome += f", giving up {one_line(loss.metric, 20)} {loss.in_short}"
    return {
        "study": session.name,
        "started": time.strftime("%Y-%m-%d %H:%M", time.localtime(tree.started.at)),
        "state": state.label,
        "why": state.reason,
        "merged": f"{len(tree.merged)} of {tree.cycles}",
        "metric": f"{one_line(first.metric if first else tree.metric, 20)} on {result.split}",
        "baseline": digits.score(before),
        "best": digits.score(after),
        "cost": wording.dollars(tree.usage.cost),
        "result": outcome,
    }


def side_by_side(tree: Tree, *nodes: Node) -> Text:
    """Return a table of these nodes' scores."""
    digits = ScoreFormat.of(value for node in nodes for value in scores(tree, node).values())
    rows = []
    for node in nodes:
        values = [digits.score(value) for value in scores(tree, node).values()]
        if node.parent:
            status = NODE_KINDS[node_kind(tree, node)].name
            rows.append([node.id, status, *values, one_line(node.summary)])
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
