"""The live terminal dashboard: the tree, scores, executors and budgets, and a command line."""

import asyncio
from collections.abc import Awaitable, Callable

from rich.console import RenderableType
from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.geometry import Size
from textual.suggester import SuggestFromList
from textual.widgets import ContentSwitcher, Input, OptionList, RichLog, Static
from textual.widgets.option_list import Option

from arbor.errors import ArborError, UsageError
from arbor.tree import Session, Tree, events as ev
from arbor.views.data import POLL_SECONDS, Follower, describe, wording
from arbor.views.data.headline import headline
from arbor.views.data.state import ending
from arbor.views.data.status import study_outline
from arbor.views.terminal import panels, slash
from arbor.views.terminal.rich_text import text
from arbor.views.terminal.tree_table import short_legend, tree_lines

Ask = Callable[[str], Awaitable[str]]

_LOG_LINES = 200
_FRAME_WIDTH = 5  # columns that a full-width panel loses to its border, padding and scrollbar
# These change neither the tree's rows nor the plot.
_MINOR_EVENTS = (ev.Acted, ev.Spent, ev.Ticked, ev.Submitted, ev.Reflected)
_PANEL_TITLES = {"tree": "Tree", "executors": "Running now", "log": "Log"}


class Dashboard(App[None]):
    """A full-screen view that follows a study's journal.

    `ask` answers questions about the study, and `page` is the live page's URL. If `attached`, the
    study runs in this process, and the dashboard ends with it.
    """

    CSS_PATH = "../templates/dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (80, "-wide")]  # a narrow screen has no plot
    BINDINGS = [
        Binding("ctrl+c", "quit", priority=True),
        Binding("escape", "back_to_study"),
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
    ]

    def __init__(
        self, session: Session, ask: Ask | None = None, attached: bool = False, page: str = ""
    ) -> None:
        super().__init__()
        self._session = session
        self._ask = ask
        self._attached = attached
        self._page = page
        self._follower = Follower(session, attached)
        self._headline = headline(self._follower.tree, session)
        self._needs_redraw = True  # of the tree and the plot, which are slow to draw
        self._drawn_sizes: tuple[Size, Size] | None = None
        self._conversation = Text()
        self._companion_lock = asyncio.Lock()  # it takes one question at a time

    def compose(self) -> ComposeResult:
        yield Static(id="headline")
        yield Static(id="budgets")
        if self._page:
            yield Static(text(f"Live page: {self._page}", "dim"), id="page")
        with ContentSwitcher(id="body", initial="study"):
            with Vertical(id="study"):
                with Horizontal(id="top"):
                    with Vertical(id="tree"):
                        yield Static(id="columns")
                        yield OptionList(id="nodes")
                        yield Static(id="legend")
                    yield Vertical(Static(id="plot"), Static(id="executors"), id="side")
                yield RichLog(id="log", max_lines=_LOG_LINES, wrap=True)
            yield VerticalScroll(Static(id="words"), id="answer")
        yield Static(id="question")
        yield Static(id="hint")
        suggester = SuggestFromList([f"/{name}" for name in slash.HELP])
        yield Input(id="line", compact=True, suggester=suggester)

    def on_mount(self) -> None:
        for id, title in _PANEL_TITLES.items():
            self.query_one(f"#{id}").border_title = title
        self.query_one("#tree").border_subtitle = "↑↓ choose, enter opens"
        self.query_one("#answer").border_subtitle = "↑↓ scroll, esc goes back"
        for widget in self.query("#nodes, #log, #answer"):
            widget.can_focus = False  # typing always reaches the command line
        self.query_one(Input).focus()
        self.call_after_refresh(self.catch_up)
        self.set_interval(POLL_SECONDS, self.catch_up)

    # Following the study

    def catch_up(self) -> None:
        """Show what has happened since the last call. Exit if the journal can't be read."""
        try:
            if self.is_running:
                self._show_new_events()
        except (ArborError, OSError) as error:
            self.exit(return_code=1, message=text(f"arbor: {error}"))

    def _show_new_events(self) -> None:
        tree = self._follower.tree
        earlier_question = tree.question
        was_live = tree.is_live
        lines = []
        for event in self._follower.new_events():
            if not isinstance(event, _MINOR_EVENTS):
                self._needs_redraw = True
            line = _log_line(tree, event)
            if line is not None:
                lines.append(line)
        if tree.is_live != was_live:
            self._needs_redraw = True
        if lines:
            latest = Text("\n").join(lines[-_LOG_LINES:])
            self.query_one(RichLog).write(latest, width=self.size.width - _FRAME_WIDTH)
        if self._attached and tree.stopped:
            self.exit()
        self._draw()
        if tree.question != earlier_question:
            self._show_hint("")  # it was about the last question

    def _draw(self) -> None:
        tree = self._follower.tree
        clock = self._follower.clock()
        width = self.size.width
        if self._needs_redraw:
            self._headline = headline(tree, self._session)

        self._update("headline", panels.headline(tree, self._headline, width - 2))
        self._update("budgets", panels.budget_bars(tree, clock, width - 2))
        executors_width = self._panel("executors").size.width
        self._update("executors", panels.executors(tree, clock, executors_width))
        self._update("question", panels.question(tree))
        self._panel("question").display = bool(tree.question)
        self.query_one(Input).placeholder = self._placeholder()

        # The panels change size with the screen, and when a line above or below them wraps.
        sizes = (self._panel("plot").size, self.query_one("#tree").size)
        if sizes != self._drawn_sizes:
            self._drawn_sizes = sizes
            self._needs_redraw = True
        # They have no size while an answer covers them.
        if self._needs_redraw and self.query_one(OptionList).size.width:
            self._needs_redraw = False
            self._draw_plot()
            self._draw_tree()

    def _draw_plot(self) -> None:
        tree = self._follower.tree
        plot = self._panel("plot")
        if plot.size.height:
            plot.update(panels.plot(tree, plot.size.width, plot.size.height), layout=False)
            plot.border_title = f"Scores: {wording.better(tree)}"
            plot.border_subtitle = panels.legend(tree)

    def _placeholder(self) -> str:
        if self._follower.tree.paused and self._ask:
            commands = "Paused: ask anything, or /resume"
        else:
            commands = "/steer ADVICE  /ask QUESTION  /pause"
        way_out = "ctrl+c interrupts the study" if self._attached else "ctrl+c leaves"
        return f"{commands}  /help   {way_out}"

    def _draw_tree(self) -> None:
        tree = self._follower.tree
        node_list = self.query_one(OptionList)
        width = node_list.size.width
        outline = study_outline(tree)
        heading, *lines = tree_lines(outline, width - 1)
        ids = [row.id for row in outline.rows]

        chosen = node_list.highlighted_option
        scroll_y = node_list.scroll_y
        self._panel("columns").update(heading, layout=False)
        self._update("legend", short_legend(outline, width))
        node_list.set_options(Option(line, id) for line, id in zip(lines, ids, strict=True))
        node_list.scroll_to(y=scroll_y, animate=False, immediate=True)

        started = [*tree.finished, *tree.running.values()]
        if chosen:
            node_list.highlighted = ids.index(chosen.id or "")
        elif started:
            latest_row = ids.index(started[-1].id)
            node_list.scroll_to(y=latest_row - node_list.size.height // 2, animate=False)

    def _panel(self, id: str) -> Static:
        return self.query_one(f"#{id}", Static)

    def _update(self, id: str, content: Text) -> None:
        """Repaint a panel only if it has changed, since the study may share this event loop."""
        panel = self._panel(id)
        if panel.content != content:
            panel.update(content)

    def _show_hint(self, hint: str, style: str = "dim") -> None:
        self._panel("hint").update(text(hint, style))
        self._panel("hint").display = bool(hint)

    def _show_answer(self, title: str, content: RenderableType) -> None:
        self._panel("words").update(content)
        answer = self.query_one("#answer")
        answer.border_title = text(title)
        answer.scroll_home(animate=False)
        self.query_one(ContentSwitcher).current = "answer"

    # Keys and commands

    def action_back_to_study(self) -> None:
        """Close the answer that covers the study, or else let go of the chosen node."""
        switcher = self.query_one(ContentSwitcher)
        if switcher.current == "study":
            self.query_one(OptionList).highlighted = None
        switcher.current = "study"
        self._needs_redraw = True
        self._show_hint("")

    def action_move(self, rows: int) -> None:
        """Scroll the answer if one is shown, or else choose another node."""
        if self.query_one(ContentSwitcher).current == "answer":
            self.query_one("#answer").scroll_relative(y=rows, animate=False)
            return
        node_list = self.query_one(OptionList)
        if not node_list.option_count:
            return
        if node_list.highlighted is None:
            node_list.highlighted = int(node_list.scroll_y)
        else:
            node_list.highlighted += rows

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._run_command(f"/show {event.option_id}")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._show_hint("")
        line = event.value.strip()
        if not line:
            self.query_one(OptionList).action_select()
            return
        try:
            self._run_command(line)
        except (ArborError, OSError) as error:
            self._show_hint(str(error), "red")  # the line stays, to be corrected
        else:
            event.input.clear()

    def _run_command(self, line: str) -> None:
        tree = self._follower.tree
        name, argument = _parse(line, tree.paused)
        if name == "ask":
            if not self._ask:
                raise UsageError(slash.NO_COMPANION)
            self._ask_companion(self._ask, argument)
        elif name in slash.VERBS:
            self.action_back_to_study()
            self._show_hint(slash.deliver(self._session, tree, name, argument))
        else:
            self._show_new_events()
            answer = slash.look(self._session, tree, name, argument, self.size.width - _FRAME_WIDTH)
            self._show_answer(f"/{name} {argument}".strip(), answer)

    @work
    async def _ask_companion(self, ask: Ask, question: str) -> None:
        async with self._companion_lock:
            self._add_to_conversation(text(f"> {question}", "bold"))
            self._show_hint("The companion is thinking…")
            try:
                answer = await ask(question)
            except ArborError as error:
                self._add_to_conversation(text(f"{error}\n", "red"))
            else:
                self._add_to_conversation(text(f"{answer}\n"))
            self._show_hint("")

    def _add_to_conversation(self, message: Text) -> None:
        self._conversation.append_text(message).append("\n")
        title = "Your questions, which change nothing in the study"
        self._show_answer(title, self._conversation.copy())
        self.query_one("#answer").scroll_end(animate=False)


def _parse(line: str, paused: bool) -> tuple[str, str]:
    """Return a command's name and argument. In a pause, a line without a slash is a question."""
    if line.startswith("/"):
        return slash.parse(line)
    if paused:
        return "ask", line
    raise UsageError(
        "Start with /steer to advise the study, or with /ask to ask about it. /help has more."
    )


def _log_line(tree: Tree, event: ev.Event) -> Text | None:
    if isinstance(event, ev.Asked):  # a question has a panel of its own
        return None
    if isinstance(event, ev.Stopped):
        return text(ending(tree))
    line = describe(tree, event)
    if not line:
        return None
    if isinstance(event, ev.Merged | ev.PileMerged):
        return text(line, "green")
    if isinstance(event, ev.Noted):
        return text(line, "yellow")
    return text(line)
