"""What each panel of the dashboard shows, as Rich text of a given size."""

from dataclasses import replace

from rich.text import Text

from arbor.digits import ScoreFormat
from arbor.text import duration, one_line
from arbor.tree import ROOT, Tree
from arbor.views.data import current_activity, gate_split, gauges
from arbor.views.data.headline import Headline
from arbor.views.data.next_steps import possible_answers
from arbor.views.data.objectives import figures
from arbor.views.data.state import if_unanswered, study_state
from arbor.views.report.chart import Axis, Point, points, without_outliers
from arbor.views.terminal.rich_text import align, text

_STATE_COLOURS = {
    "running": "green",
    "paused": "yellow",
    "waiting": "yellow",
    "failed": "red",
    "not running": "red",
}
_STANDING_COLOURS = {"proven": "green", "worse": "red"}
_SPLIT_COLOURS = {"dev": "blue", "test": "green", "final": "yellow"}
# On a narrower screen, the study's name would push out how far the result is proven.
_MIN_WIDTH_FOR_NAME = 100
_MIN_WIDTH_FOR_GOAL = 12
_MAX_BAR_LENGTH = 20
_SPACES_PER_GAUGE = 4
_NEARLY_USED_UP = 0.85

Marks = dict[tuple[int, int], tuple[str, str]]  # a character and its colour, by row and column


def headline(tree: Tree, result: Headline, width: int) -> Text:
    """Return the study's state and its result so far. Only its name and goal may be left out."""
    state = study_state(tree)
    line = Text()
    line.append(f" {state} ", f"bold reverse {_STATE_COLOURS.get(state.label, 'blue')}")
    line.append(" ")
    if width >= _MIN_WIDTH_FOR_NAME:
        line.append(f"{one_line(tree.run, 24)}  ", "bold")
    line.append_text(_result(tree, result))
    if tree.pile:
        line.append(f"  {len(tree.pile)} carried, not merged", "cyan")
    if not tree.sealed:
        line.append("  no sandbox", "yellow")
    room = width - line.cell_len - 2
    if room >= _MIN_WIDTH_FOR_GOAL:
        line.append(f"  {one_line(tree.goal, room)}", "dim")
    return line


def _result(tree: Tree, result: Headline) -> Text:
    """Return what was won and how far that is proven, what it cost, and the other metrics."""
    first = result.first
    line = Text()
    line.append(f"{one_line(first.metric if first else tree.metric, 16)} on {result.split} ", "dim")
    if first:
        line.append(f"{first.digits.score(first.before)} → ")
        line.append(first.digits.score(first.after), "bold")
        colour = _STANDING_COLOURS.get(result.standing, "yellow")
        line.append(f" {first.in_short}, {result.standing}", colour)
    else:
        line.append(ScoreFormat().score(result.baseline))

    for change in result.others:
        name = one_line(change.metric, 16)
        if change in result.losses:
            line.append(f", giving up {name} {change.in_short}", "yellow")
        else:
            line.append(f"  {name} {change.digits.score(change.after)}")
    named = {change.metric for change in result.changes}
    for figure in figures(tree):
        if figure.name not in named:
            line.append(f"  {one_line(figure.name, 16)} {figure.digits.score(figure.best)}")
    return line


def budget_bars(tree: Tree, clock: float, width: int) -> Text:
    """Return each budget's figures, with a bar if it has a limit and there is room."""
    budgets = gauges(tree, clock)
    room = width
    for gauge in budgets:
        room -= len(gauge.label) + len(gauge.figures("/")) + _SPACES_PER_GAUGE
    bar_count = sum(gauge.share is not None for gauge in budgets)
    bar_length = min(_MAX_BAR_LENGTH, room // bar_count)

    line = Text()
    for gauge in budgets:
        line.append(f"{gauge.label} ", "dim")
        if gauge.share is not None and bar_length > 1:
            filled = round(gauge.share * bar_length)
            line.append("━" * filled, "yellow" if gauge.share > _NEARLY_USED_UP else "green")
            line.append("─" * (bar_length - filled) + " ", "dim")
        line.append(f"{gauge.figures('/')}  ")
    line.rstrip()
    return line


def plot(tree: Tree, width: int, height: int) -> Text:
    """Draw trunk as a line and other scores as dots, in the order in which experiments ended."""
    scored = points(tree)
    if not scored:
        return Text("Measuring the baseline…" if tree.is_live else "No scores.", "dim")

    without_bars = [replace(point, low=point.score, high=point.score) for point in scored]
    values = without_outliers(without_bars)
    low = min(values)
    high = max(values)
    height = max(1, height - 1)  # the last line names the marks
    bottom = height - 1
    digits = ScoreFormat.of([low, high])
    labels = {0: digits.score(high), bottom: digits.score(low)}
    label_width = max(len(label) for label in labels.values())
    columns = max(1, width - label_width - 1)
    x = Axis(0, len(tree.finished) + 1, 0, columns - 1)
    y = Axis(low, high, bottom, 0) if low < high else Axis.around(values, bottom, 0)

    marks: Marks = {}
    for split in _SPLIT_COLOURS:
        marks.update(_marks_of_split(scored, split, x, y, columns))

    lines = []
    for row in range(height):
        label = labels.get(row, "").rjust(label_width)
        tick = "┤" if row in labels else "│"
        cells = [marks.get((row, column), " ") for column in range(columns)]
        lines.append(Text.assemble((label + tick, "dim"), *cells))
    has_carried = any(point.node.carried for point in scored)
    lines.append(Text("● trunk ↑ carried · other" if has_carried else "● trunk · other", "dim"))
    return Text("\n").join(lines)


def _marks_of_split(scored: list[Point], split: str, x: Axis, y: Axis, columns: int) -> Marks:
    colour = _SPLIT_COLOURS[split]
    marks: Marks = {}
    trunk_cells = []
    carried_cells = []
    for point in scored:
        if point.split == split:
            cell = (round(y(point.score)), round(x(point.position)))
            marks[cell] = ("·", colour)
            if point.node.carried:
                carried_cells.append(cell)
            elif point.on_trunk:
                trunk_cells.append(cell)

    if split != "final":
        # Each level of trunk runs on to the next, and the last one to the right edge.
        ends = [column for _, column in trunk_cells[1:]] + [columns]
        for (row, start), end in zip(trunk_cells, ends, strict=False):
            for column in range(start, end):
                marks[row, column] = ("─", colour)
    for cell in carried_cells:
        marks[cell] = ("↑", colour)
    for cell in trunk_cells:
        marks[cell] = ("●", colour)
    return marks


def legend(tree: Tree) -> Text:
    """Return each split of the plot in its colour."""
    splits = ["dev", "test"] if gate_split(tree) == "test" else ["dev"]
    if tree.root.runs("final"):
        splits.append("final")
    return Text(" ").join(Text(f"■ {split}", _SPLIT_COLOURS[split]) for split in splits)


def executors(tree: Tree, clock: float, width: int) -> Text:
    """Return what each running experiment is doing, and for how long it has run."""
    if not tree.is_live:
        return Text("No process is running the study.", "dim")
    rows = []
    for node in tree.running.values():
        elapsed = duration(clock - (node.began or 0))
        activity = one_line(current_activity(tree, node), 300)
        rows.append([Text(node.id, "bold yellow"), Text(elapsed, "dim"), Text(activity)])
    lines = align(rows, width, right=[1])

    has_free_executor = len(rows) < tree.config.coordinator.parallel
    if tree.root.activity and has_free_executor:
        activity = one_line(f"strategist, last: {tree.root.activity}", max(width, 2))
        lines.append(Text(activity, "dim"))
    elif not lines:
        lines.append(Text("Paused." if tree.paused else "No experiment is running.", "dim"))
    return Text("\n").join(lines)


def question(tree: Tree) -> Text:
    """Return the study's question and the ways to answer it, or nothing if it has none."""
    asked = tree.question
    if not asked:
        return Text()
    commands = possible_answers(asked)
    if asked.node == ROOT:
        subject = "Direction"
    else:
        subject = f"Review {asked.node}"
        commands.append(f"/show {asked.node}")
    return Text.assemble(
        (f"{subject}: ", "bold yellow"),
        text(one_line(asked.text, 300)),
        "\n",
        ("  ".join(commands), "bold"),
        (f"\n{if_unanswered(tree)}", "dim"),
    )
