"""The live terminal dashboard: the tree, the scores, the executors, the budgets and a command line."""

import asyncio
from collections.abc import Awaitable, Callable

from rich.console import RenderableType
from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.suggester import SuggestFromList
from textual.widgets import ContentSwitcher, Input, OptionList, RichLog, Static
from textual.widgets.option_list import Option

from arbor.errors import ArborError, UsageError
from arbor.tree import Session, events as ev
from arbor.views.data import POLL_SECONDS, Follower, describe, wording
from arbor.views.data.headline import headline
from arbor.views.terminal import panels, slash
from arbor.views.terminal.rich_text import text, tree_lines

Ask = Callable[[str], Awaitable[str]]
LOG_LINES = 200
QUIET = (
    ev.Acted,
    ev.Spent,
    ev.Ticked,
    ev.Submitted,
    ev.Reflected,
)  # these change neither the tree's rows nor the plot


class Dashboard(App[None]):
    """`attached`: the study runs in this process, and the dashboard ends with it. `page`: the live page's URL."""

    CSS_PATH = "../templates/dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("ctrl+c", "quit", priority=True),
        Binding("escape", "study"),
        *(
            Binding(key, f"move({by})")
            for key, by in {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}.items()
        ),
    ]

    def __init__(
        self, session: Session, ask: Ask | None = None, attached: bool = False, page: str = ""
    ) -> None:
        super().__init__()
        self._session, self._ask, self._attached = session, ask, attached
        self._follower = Follower(session)
        self._conversation, self._turn = (
            Text(),
            asyncio.Lock(),
        )  # the companion takes one question at a time
        self._stale, self._page, self._lead = True, page, headline(self._follower.tree)

    def compose(self) -> ComposeResult:
        yield Static(id="headline")
        yield Static(id="budgets")
        if self._page:
            yield Static(text(f"Live page: {self._page}", "dim"), id="page")
        with ContentSwitcher(id="body", initial="study"):
            with Vertical(id="study"):
                with Horizontal(id="top"):
                    yield Vertical(Static(id="columns"), OptionList(id="nodes"), id="tree")
                    yield Vertical(Static(id="plot"), Static(id="executors"), id="side")
                yield RichLog(id="log", max_lines=LOG_LINES, wrap=True)
            yield VerticalScroll(Static(id="words"), id="answer")
        yield Static(id="question")
        yield Static(id="hint")
        yield Input(
            id="line", compact=True, suggester=SuggestFromList([f"/{name}" for name in slash.HELP])
        )

    def on_mount(self) -> None:
        for id, title in {
            "tree": "Tree",
            "plot": "Scores",
            "executors": "Executors",
            "log": "Log",
        }.items():
            self.query_one(f"#{id}").border_title = title
        self.query_one("#tree").border_subtitle = "↑↓ choose, enter opens"
        self.query_one("#answer").border_subtitle = "↑↓ scroll, esc goes back"
        for widget in self.query("#nodes, #log, #answer"):
            widget.can_focus = False  # typing always reaches the command line
        self.query_one(Input).focus()
        self.call_after_refresh(self.catch_up)
        self.set_interval(POLL_SECONDS, self.catch_up)

    def on_resize(self) -> None:
        self._stale = True

    def _panel(self, id: str) -> Static:
        return self.query_one(f"#{id}", Static)

    def _update(self, id: str, content: Text) -> None:
        """Repaints only on a change: the study may share this event loop."""
        if (panel := self._panel(id)).content != content:
            panel.update(content)

    def catch_up(self) -> None:
        try:
            if self.is_running:
                self._take_news()
        except (ArborError, OSError) as error:
            self.exit(return_code=1, message=text(f"arbor: {error}"))

    def _take_news(self) -> None:
        tree, lines, asked = self._follower.tree, [], self._follower.tree.question
        for event in self._follower.news():
            self._stale |= not isinstance(event, QUIET)
            line = wording.ending(tree) if isinstance(event, ev.Stopped) else describe(tree, event)
            if line and not isinstance(event, ev.Asked):
                style = (
                    "green"
                    if isinstance(event, ev.Merged)
                    else "yellow"
                    if isinstance(event, ev.Noted)
                    else ""
                )
                lines.append(text(line, style))
        if lines:
            self.query_one(RichLog).write(
                Text("\n").join(lines[-LOG_LINES:]), width=self.size.width - 5
            )
        if self._attached and tree.stopped:
            self.exit()
        self._draw()
        if tree.question != asked:
            self._hint("")  # it was about the last question
            self._stale = True  # the panels have a new height

    def _draw(self) -> None:
        tree, live = self._follower.tree, self._attached or self._follower.is_live()
        clock, plot, executors = (
            self._follower.clock(live),
            self._panel("plot"),
            self._panel("executors"),
        )
        self._lead = headline(tree, self._session) if self._stale else self._lead
        self._update("headline", panels.headline(tree, live, self._lead, self.size.width))
        self._update("budgets", panels.budget_bars(tree, clock, self.size.width - 2))
        self._update("executors", panels.executors(tree, clock, live, executors.size.width))
        self._update("question", panels.question(tree))
        self._panel("question").display = bool(tree.question)
        leaving = "ctrl+c interrupts the study" if self._attached else "ctrl+c leaves"
        chat = (
            "Paused: ask anything, or /resume"
            if tree.paused and self._ask
            else "/steer ADVICE  /ask QUESTION  /pause"
        )
        self.query_one(Input).placeholder = f"{chat}  /help   {leaving}"
        if self._stale and plot.size.height:  # it has no size while an answer covers it
            self._stale = False
            plot.update(panels.plot(tree, plot.size.width, plot.size.height), layout=False)
            plot.border_subtitle = panels.legend(tree)
            self._draw_tree()

    def _draw_tree(self) -> None:
        tree, nodes = self._follower.tree, self.query_one(OptionList)
        heading, *lines = tree_lines(tree, nodes.size.width - 1, brief=nodes.size.width < 70)
        chosen, ids = nodes.highlighted_option, [node.id for node in tree.walk()]
        self._panel("columns").update(heading, layout=False)
        place = nodes.scroll_y
        nodes.set_options(Option(line, id) for line, id in zip(lines, ids, strict=True))
        nodes.scroll_to(y=place, animate=False, immediate=True)
        if chosen:
            nodes.highlighted = ids.index(chosen.id or "")
        elif latest := [*tree.finished, *tree.running.values()]:
            nodes.scroll_to(y=ids.index(latest[-1].id) - nodes.size.height // 2, animate=False)

    def _hint(self, words: str, style: str = "dim") -> None:
        self._panel("hint").update(text(words, style))
        self._panel("hint").display = bool(words)

    def _answer(self, title: str, content: RenderableType) -> None:
        self._panel("words").update(content)
        self.query_one("#answer").border_title = text(title)
        self.query_one("#answer").scroll_home(animate=False)
        self.query_one(ContentSwitcher).current = "answer"

    def action_study(self) -> None:
        switcher = self.query_one(ContentSwitcher)
        if switcher.current == "study":
            self.query_one(OptionList).highlighted = None
        switcher.current, self._stale = "study", True
        self._hint("")

    def action_move(self, by: int) -> None:
        nodes = self.query_one(OptionList)
        if self.query_one(ContentSwitcher).current == "answer":
            self.query_one("#answer").scroll_relative(y=by, animate=False)
        elif nodes.option_count:
            nodes.highlighted = (
                int(nodes.scroll_y) if nodes.highlighted is None else nodes.highlighted + by
            )

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._obey(f"/show {event.option_id}")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._hint("")
        if not (line := event.value.strip()):
            self.query_one(OptionList).action_select()
            return
        try:
            self._obey(line)
        except (ArborError, OSError) as error:
            self._hint(str(error), "red")  # the line stays, to be mended
        else:
            event.input.clear()

    def _obey(self, line: str) -> None:
        tree = self._follower.tree
        if not line.startswith("/") and not tree.paused:
            raise UsageError(
                "Start with /steer to advise the study, or with /ask to ask about it. /help has more."
            )
        name, rest = slash.parse(line) if line.startswith("/") else ("ask", line)
        if name == "ask":
            if not self._ask:
                raise UsageError(wording.NO_COMPANION)
            self._converse(self._ask, rest)
        elif name in slash.VERBS:
            self.action_study()
            self._hint(slash.deliver(self._session, tree, name, rest))
        else:
            self._take_news()
            self._answer(
                f"/{name} {rest}".strip(),
                slash.look(self._session, tree, name, rest, self.size.width - 5),
            )

    @work
    async def _converse(self, ask: Ask, question: str) -> None:
        async with self._turn:
            self._say(text(f"> {question}", "bold"))
            self._hint("The companion is thinking…")
            try:
                self._say(text(f"{await ask(question)}\n"))
            except ArborError as error:
                self._say(text(f"{error}\n", "red"))
            self._hint("")

    def _say(self, words: Text) -> None:
        self._conversation.append_text(words).append("\n")
        self._answer(
            "Companion (read-only; the coordinator never hears this)", self._conversation.copy()
        )
        self.query_one("#answer").scroll_end(animate=False)
