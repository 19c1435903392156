"""What a person must know about a study at once, and the commands to act on it."""

from dataclasses import dataclass, field

from arbor.text import one_line, plain
from arbor.tree import ROOT, Tree, events as ev
from arbor.views.data.next_steps import answer_commands, resume_command
from arbor.views.data.state import all_failed, ending, if_unanswered

_NOT_RUNNING = (
    "No process is running this study: it was killed, or another tool drives it step by step. "
    "What had finished is kept. To go on:"
)


@dataclass(frozen=True)
class Notice:
    """A message at the top of the page."""

    text: str
    commands: list[str] = field(default_factory=list)


def notice(tree: Tree) -> Notice | None:
    """Return what needs the user's attention, or None."""
    if tree.damage:
        return Notice(tree.damage)
    if tree.has_ended:
        return Notice(plain(ending(tree))) if all_failed(tree) else None
    if tree.stopped:
        return Notice(f"{plain(ending(tree))}\nTo go on:", [resume_command(tree)])
    if not tree.is_live:
        return Notice(_NOT_RUNNING, [resume_command(tree)])
    if tree.question:
        return _waiting_for(tree, tree.question)
    return None


def _waiting_for(tree: Tree, question: ev.Asked) -> Notice:
    subject = "a direction" if question.node == ROOT else f"your review of node {question.node}"
    text = f"The study waits for {subject}: {one_line(question.text, 1000)}"
    return Notice(f"{text}\n{if_unanswered(tree)}", answer_commands(tree, question))
