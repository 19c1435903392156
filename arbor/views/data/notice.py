"""What a person must know about a study at once, and the commands to act on it."""

import shlex
from dataclasses import dataclass, field

from arbor.text import one_line, plain
from arbor.tree import ROOT, Tree
from arbor.views.data import wording
from arbor.views.data.progress import answers
from arbor.views.data.result import resume_command


@dataclass(frozen=True)
class Notice:
    text: str
    commands: list[str] = field(default_factory=list)


def notice(tree: Tree, live: bool) -> Notice | None:
    """`live` is whether a process holds the study."""
    if tree.damage:
        return Notice(tree.damage)
    if tree.has_ended:
        return Notice(plain(wording.ending(tree))) if wording.all_failed(tree) else None
    if tree.stopped:
        return Notice(f"{plain(wording.ending(tree))}\nTo go on:", [resume_command(tree)])
    if not live:
        cause = "No process is running this study: it was killed, or another tool drives it step by step."
        return Notice(f"{cause} What had finished is kept. To go on:", [resume_command(tree)])
    if question := tree.question:
        subject = "a direction" if question.node == ROOT else f"your review of node {question.node}"
        where = ["--run", tree.run, "--cwd", tree.repo]
        return Notice(
            f"The study waits for {subject}: {one_line(question.text, 1000)}\n{wording.if_unanswered(tree)}",
            [shlex.join(["arbor", "send", answer, *where]) for answer in answers(question)],
        )
    return None
