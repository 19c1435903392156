"""The user's hand in a running study: their commands, and the questions that each mode asks."""

from collections.abc import Callable
from pathlib import Path

from arbor.config import UiSettings
from arbor.errors import UsageError
from arbor.study import plans
from arbor.study.steps import manual
from arbor.tree import ROOT, Ledger, Node, events as ev, inbox

POLL_SECONDS = 0.2  # how soon a command in the inbox is noticed
_TICK_SECONDS = 30  # the most of the clock that a `kill -9` can lose
_DIRECTION_QUESTION = "Where should the next ideas go?"


class Steering:
    def __init__(self, ui: UiSettings, ledger: Ledger, drop: Callable[[Node], None]) -> None:
        self._ui, self._ledger, self._tree, self._add, self._drop = (
            ui,
            ledger,
            ledger.tree,
            ledger.add,
            drop,
        )
        self.aborted = False
        self.is_closing = False  # from then on, commands wait for the next process

    def listen(self) -> None:
        if self.is_closing:
            return
        for command in inbox.drain(self._ledger.session):
            if isinstance(command, Path):
                self._ledger.note(f"A command could not be read, and is skipped: {command}")
                continue
            try:
                self.obey(command)
            except UsageError as error:
                self._ledger.note(f"/{command.verb} was refused: {error}")
        if self._is_overdue() and self._ui.unanswered in ("approve", "skip"):
            self._ledger.note(f"Nobody answered, and ui.unanswered is {self._ui.unanswered}.")
            self.obey(inbox.Command.model_validate({"verb": self._ui.unanswered}))
        if self._ledger.clock - self._tree.clock > _TICK_SECONDS:
            self._add(ev.Ticked())

    def obey(self, command: inbox.Command) -> None:
        question = self._tree.question
        match command.verb:
            case "pause" | "resume":
                self._add(ev.Paused(paused=command.verb == "pause"))
            case "abort":
                self.aborted = True
            case "retry":
                plans.retry(self._ledger, command.node or command.text.strip())
            case "drop":
                self._drop(self._tree.node(str(command.node)))
            case "record":
                manual.enter(self._ledger, command.values)
            case "steer":
                self._add(ev.Steered(text=plans.check_text(command.text, "piece of advice")))
                if question and question.node == ROOT:
                    self._add(ev.Answered(node=ROOT))
            case _ if id := command.node or (question and question.node):
                self._review(self._tree.node(id), command)
            case _:
                # Left while no process held the study: it answers the review that the study stopped at.
                if not self._tree.queue or self._ui.mode not in ("review", "collaborative"):
                    raise UsageError("no question is open.")
                self._review(self._tree.nodes[self._tree.queue[0]], command)

    def _review(self, node: Node, command: inbox.Command) -> None:
        if node.id == ROOT:
            if command.verb == "edit":
                raise UsageError("there is no hypothesis to edit. Give a direction with /steer.")
            self._add(ev.Answered(node=ROOT))
        elif node.concern and not node.phase and command.verb == "approve":
            self._add(ev.Released(node=node.id))
        elif node.status != "pending":
            raise UsageError(f"node {node.id} is {node.status}, not pending.")
        elif command.verb == "skip":
            plans.prune(self._ledger, node.id, f"Skipped at review. {command.text}")
        elif command.verb == "edit" and node.choices:
            raise UsageError(
                f"node {node.id} sets values in the params file, which new wording would not change."
            )
        else:
            wording = (
                plans.check_text(command.text, "hypothesis") if command.verb == "edit" else None
            )
            self._add(ev.Answered(node=node.id, hypothesis=wording))

    def may_ideate(self) -> bool:
        return self._is_approved(self._tree.root, "direction", _DIRECTION_QUESTION)

    def may_begin(self, node: Node) -> bool:
        return self._is_approved(node, "review", node.hypothesis)

    def _is_approved(self, node: Node, mode: str, question: str) -> bool:
        if self._ui.mode not in (mode, "collaborative") or node.approved:
            return True
        if not self._tree.question:
            self._add(ev.Asked(node=node.id, text=question))
        return False

    def _is_overdue(self) -> bool:
        question = self._tree.question
        return (
            question is not None and self._ledger.clock - question.clock >= self._ui.answer_timeout
        )

    @property
    def gave_up(self) -> bool:
        return self._is_overdue() and self._ui.unanswered == "stop"
