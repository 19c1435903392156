"""The user's hand in a running study: their commands, and the questions that each mode asks."""

from arbor.errors import UsageError
from arbor.study import plans
from arbor.study.steps import manual
from arbor.study.study import Study
from arbor.tree import events as ev
from arbor.tree import inbox
from arbor.tree.node import Node
from arbor.tree.records import ROOT

_DIRECTION_QUESTION = "Where should the next ideas go?"


class Steering:
    def __init__(self, study: Study) -> None:
        self._study, self._tree, self._add, self._ui = study, study.tree, study.ledger.add, study.config.ui
        self.aborted = False

    def listen(self) -> None:
        for command in inbox.drain(self._study.session):
            try:
                self.obey(command)
            except UsageError as error:
                self._study.ledger.note(f"/{command.verb} was refused: {error}")
        if self._is_overdue() and self._ui.unanswered in ("approve", "skip"):
            self._study.ledger.note(f"Nobody answered, and ui.unanswered is {self._ui.unanswered}.")
            self.obey(inbox.Command.model_validate({"verb": self._ui.unanswered}))

    def obey(self, command: inbox.Command) -> None:
        question = self._tree.question
        match command.verb:
            case "pause" | "resume":
                self._add(ev.Paused(paused=command.verb == "pause"))
            case "abort":
                self.aborted = True
            case "retry":
                self._study.retry(self._study.node(command.node or command.text.strip()))
            case "record":
                manual.enter(self._study.ledger, command.values)
            case "steer":
                self._add(ev.Steered(text=plans.check_text(command.text, "piece of advice")))
                if question and question.node == ROOT:
                    self._add(ev.Answered(node=ROOT))
            case _ if id := command.node or (question and question.node):
                self._review(self._study.node(id), command)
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
        elif node.status != "pending":
            raise UsageError(f"node {node.id} is {node.status}, not pending.")
        elif command.verb == "skip":
            self._study.prune(node, f"Skipped at review. {command.text}")
        elif command.verb == "edit" and node.choices:
            raise UsageError(f"node {node.id} sets values in the params file, which new wording would not change.")
        else:
            wording = plans.check_text(command.text, "hypothesis") if command.verb == "edit" else None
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
        return question is not None and self._study.ledger.clock - question.clock >= self._ui.answer_timeout

    @property
    def gave_up(self) -> bool:
        return self._is_overdue() and self._ui.unanswered == "stop"
