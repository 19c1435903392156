"""Carries out the user's commands in a running study, and asks the questions of each mode."""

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
    """The user's say in a study. A question about the root asks for a direction."""

    def __init__(self, ui: UiSettings, ledger: Ledger, drop: Callable[[Node], None]) -> None:
        """`drop` closes a node at the user's command."""
        self._ui = ui
        self._ledger = ledger
        self._tree = ledger.tree
        self._drop = drop
        self.aborted = False
        self.is_closing = False  # from then on, no command is obeyed

    def listen(self) -> None:
        """Obey the commands in the inbox, settle an overdue question, and record the time."""
        if self.is_closing:
            return
        self._obey_inbox()
        default_answer = self._ui.unanswered
        if self._is_overdue() and default_answer in ("approve", "skip"):
            self._ledger.note(f"Nobody answered, and ui.unanswered is {default_answer}.")
            self.obey(inbox.Command.model_validate({"verb": default_answer}))
        if self._ledger.clock - self._tree.clock > _TICK_SECONDS:
            self._ledger.add(ev.Ticked())

    def _obey_inbox(self) -> None:
        for command in inbox.drain(self._ledger.session):
            if isinstance(command, Path):
                self._ledger.note(f"A command could not be read, and is skipped: {command}")
                continue
            try:
                self.obey(command)
            except UsageError as error:
                self._ledger.note(f"/{command.verb} was refused: {error}")

    def drop_late_controls(self) -> None:
        """Keep a /pause or an /abort that came while the study closed from acting on a resume."""
        for verb in dict.fromkeys(inbox.withdraw_controls(self._ledger.session)):
            self._ledger.note(f"/{verb} came as the study was stopping, and won't act on a resume.")

    def obey(self, command: inbox.Command) -> None:
        """Carry out a command, or raise `UsageError`."""
        match command.verb:
            case "pause" | "resume":
                self._ledger.add(ev.Paused(paused=command.verb == "pause"))
            case "abort":
                self.aborted = True
            case "retry":
                plans.retry(self._ledger, command.node or command.text.strip())
            case "drop":
                self._drop(self._tree.node(str(command.node)))
            case "record":
                manual.enter(self._ledger, command.values)
            case "steer":
                self._steer(command.text)
            case _:
                self._review(self._node_under_review(command), command)

    def _steer(self, advice: str) -> None:
        question = self._tree.question
        self._ledger.add(ev.Steered(text=plans.check_text(advice, "piece of advice")))
        if question and question.node == ROOT:
            self._ledger.add(ev.Answered(node=ROOT))

    def _node_under_review(self, command: inbox.Command) -> Node:
        tree = self._tree
        if command.node:
            return tree.node(command.node)
        if tree.question:
            return tree.node(tree.question.node)
        # The command was left while no process held the study. It answers the review at which the
        # study stopped.
        if tree.queue and self._is_in_mode("review"):
            return tree.nodes[tree.queue[0]]
        raise UsageError("no question is open.")

    def _review(self, node: Node, command: inbox.Command) -> None:
        """Approve, skip or edit a node."""
        is_held_by_reviewer = node.concern and not node.phase
        if node.id == ROOT:
            if command.verb == "edit":
                raise UsageError("there is no hypothesis to edit. Give a direction with /steer.")
            self._ledger.add(ev.Answered(node=ROOT))
        elif is_held_by_reviewer and command.verb == "approve":
            self._ledger.add(ev.Released(node=node.id))
        elif node.status != "pending":
            raise UsageError(f"node {node.id} is {node.status}, not pending.")
        elif command.verb == "skip":
            plans.prune(self._ledger, node.id, f"Skipped at review. {command.text}")
        elif command.verb == "edit":
            self._edit(node, command.text)
        else:
            self._ledger.add(ev.Answered(node=node.id))

    def _edit(self, node: Node, text: str) -> None:
        if node.choices:
            raise UsageError(
                f"node {node.id} sets values in the params file, "
                "which new wording would not change."
            )
        hypothesis = plans.check_text(text, "hypothesis")
        self._ledger.add(ev.Answered(node=node.id, hypothesis=hypothesis))

    def ask_to_ideate(self) -> bool:
        """Ask for a direction if the mode wants one. Return whether new ideas may be made now."""
        return self._ask(self._tree.root, "direction", _DIRECTION_QUESTION)

    def ask_to_begin(self, node: Node) -> bool:
        """Ask for a review if the mode wants one. Return whether the node may begin now."""
        return self._ask(node, "review", node.hypothesis)

    def _ask(self, node: Node, mode: str, question: str) -> bool:
        if node.approved or not self._is_in_mode(mode):
            return True
        if not self._tree.question:
            self._ledger.add(ev.Asked(node=node.id, text=question))
        return False

    def _is_in_mode(self, mode: str) -> bool:
        """Return whether a mode's questions are asked. The collaborative mode asks all."""
        return self._ui.mode in (mode, "collaborative")

    def _is_overdue(self) -> bool:
        question = self._tree.question
        if not question:
            return False
        return self._ledger.clock - question.clock >= self._ui.answer_timeout

    @property
    def gave_up(self) -> bool:
        """Whether the study should stop because a question went unanswered."""
        return self._is_overdue() and self._ui.unanswered == "stop"
