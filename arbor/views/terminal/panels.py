"""What each panel of the dashboard shows, as Rich text of a given size."""

from dataclasses import replace

from rich.text import Text

from arbor.text import duration, number, one_line
from arbor.tree import ROOT, Tree
from arbor.views.data import answers, doing, gate_split, gauges, wording
from arbor.views.data.headline import Headline
from arbor.views.data.objectives import figures
from arbor.views.report.chart import Axis, points, worth_showing
from arbor.views.terminal.rich_text import columns, text

STATE_COLOURS = {
    "running": "green",
    "paused": "yellow",
    "waiting": "yellow",
    "stopped: error": "red",
    "not running": "red",
}
SPLIT_COLOURS = {"dev": "blue", "test": "green", "final": "yellow"}


def headline(tree: Tree, live: bool, lead: Headline, width: int) -> Text:
    state = wording.state(tree, live)
    line = Text.assemble((f" {state} ", f"bold reverse {STATE_COLOURS.get(state, 'blue')}"), " ")
    if width >= 100:  # or it would push out how far the result is proven
        line.append(f"{one_line(tree.run, 24)}  ", "bold")
    line.append(f"{one_line(tree.metric, 16)} on {lead.split} ", "dim")
    line.append(number(lead.baseline))
    if lead.best is not None:
        colour = {"proven": "green", "worse": "red"}.get(lead.standing, "yellow")
        line.append(" → ").append(number(lead.best), "bold").append(
            f" {lead.change}, {lead.standing}", colour
        )
    if tree.pile:
        line.append(f"  {len(tree.pile)} carried", "green")
    for figure in figures(tree):
        line.append(f"  {one_line(figure.name, 16)} {number(figure.best)}")
    if not tree.sealed:
        line.append("  not sealed", "yellow")
    return line.append(f"  {one_line(tree.goal, 200)}", "dim")


def budget_bars(tree: Tree, clock: float, width: int) -> Text:
    shown = gauges(tree, clock)
    figures = ["/".join(filter(None, [gauge.used, gauge.limit])) for gauge in shown]
    spare = width - sum(
        len(gauge.label) + len(figure) + 4 for gauge, figure in zip(shown, figures, strict=True)
    )
    length = min(20, spare // sum(gauge.share is not None for gauge in shown))
    line = Text()
    for gauge, figure in zip(shown, figures, strict=True):
        line.append(f"{gauge.label} ", "dim")
        if gauge.share is not None and length > 1:
            full = round(gauge.share * length)
            line.append("━" * full, "yellow" if gauge.share > 0.85 else "green").append(
                "─" * (length - full) + " ", "dim"
            )
        line.append(f"{figure}  ")
    return line


def plot(tree: Tree, width: int, height: int) -> Text:
    """Trunk as a line and every other score as a dot, in the order in which experiments ended."""
    if not (scored := points(tree)):
        return Text("Measuring the baseline…" if not tree.stopped else "No scores.", "dim")
    values = worth_showing(
        [replace(point, low=point.score, high=point.score) for point in scored]
    )  # no bars here
    low, high = min(values), max(values)
    labels = {0: f"{high:.4g}", height - 1: f"{low:.4g}"}
    margin = max(map(len, labels.values()))
    room = max(1, width - margin - 1)
    x = Axis(0, len(tree.finished) + 1, 0, room - 1)
    y = Axis(low, high, height - 1, 0) if low < high else Axis.around(values, height - 1, 0)
    cells: dict[tuple[int, int], tuple[str, str]] = {}
    for split, colour in SPLIT_COLOURS.items():
        own = [
            (round(y(p.score)), round(x(p.position)), p.on_trunk)
            for p in scored
            if p.split == split
        ]
        trunk = [(row, column) for row, column, on_trunk in own if on_trunk]
        cells |= {(row, column): ("·", colour) for row, column, _ in own}
        if split != "final":
            for (row, start), (_, end) in zip(trunk, [*trunk[1:], (0, room)], strict=False):
                cells |= {(row, column): ("─", colour) for column in range(start, end)}
        cells |= dict.fromkeys(trunk, ("●", colour))
    return Text("\n").join(
        Text.assemble(
            (f"{labels.get(row, ''):>{margin}}{'┤' if row in labels else '│'}", "dim"),
            *(cells.get((row, column), " ") for column in range(room)),
        )
        for row in range(height)
    )


def legend(tree: Tree) -> Text:
    splits = ["dev", "test"] if gate_split(tree) == "test" else ["dev"]
    return Text(" ").join(
        [
            *(Text(f"● {split}", SPLIT_COLOURS[split]) for split in splits),
            Text(f"{'↑' if tree.direction == 'maximize' else '↓'} is better"),
        ]
    )


def executors(tree: Tree, clock: float, live: bool, width: int) -> Text:
    rows = [
        [
            Text(node.id, "bold yellow"),
            Text(duration(clock - (node.began or 0)), "dim"),
            Text(one_line(doing(node), 300)),
        ]
        for node in tree.running.values()
    ]
    lines = columns(rows, width, right=[1])
    if not live:
        return Text("\n").join([*lines, Text("No process is running the study.", "dim")])
    if tree.root.activity and len(rows) < tree.config.coordinator.parallel:
        lines.append(
            Text(one_line(f"strategist, last: {tree.root.activity}", max(width, 2)), "dim")
        )
    return Text("\n").join(
        lines or [Text("Paused." if tree.paused else "No experiment is running.", "dim")]
    )


def question(tree: Tree) -> Text:
    if not (asked := tree.question):
        return Text()
    about = "Direction" if asked.node == ROOT else f"Review {asked.node}"
    return Text.assemble(
        (f"{about}: ", "bold yellow"),
        text(one_line(asked.text, 300)),
        "\n",
        ("  ".join([*answers(asked), *[f"/show {asked.node}"] * (asked.node != ROOT)]), "bold"),
        (f"\n{wording.if_unanswered(tree)}", "dim"),
    )
