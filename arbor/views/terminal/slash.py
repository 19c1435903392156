"""The slash commands, for the dashboard and `arbor send`. Some show the study, and some leave it a command."""

from collections.abc import Callable
from typing import cast, get_args

from rich.console import Group, RenderableType

from arbor.errors import UsageError
from arbor.text import did_you_mean, number
from arbor.tree import ROOT, Session, Tree
from arbor.tree.inbox import Command, Verb, send
from arbor.views.data import files, find_node, gate_verdict, gauges, outcome, wording
from arbor.views.data.result import resume_command
from arbor.views.report.report import write_report
from arbor.views.terminal import rich_text

HELP = {
    "status": ("", "the scores and the budget"),
    "tree": ("", "every node"),
    "show": ("NODE", "one node, with its diff"),
    "evidence": ("", "the result, how sure it is, and each verdict of the gate"),
    "branches": ("", "each node's git branch and DVC experiment"),
    "cost": ("", "budgets, and tokens and cost by role"),
    "report": ("", "write REPORT.md now"),
    "steer": ("ADVICE", "advise the next ideas"),
    "ask": ("QUESTION", "ask a read-only companion; the coordinator never hears of it"),
    "pause": ("", "start nothing new; running experiments finish"),
    "resume": ("", "go on after a pause"),
    "abort": ("", "stop the study now"),
    "retry": ("NODE", "run a failed node again"),
    "drop": ("NODE", "give up a node that an error has held up"),
    "approve": ("[NODE]", "run the idea under review, or send a held node back to the gate"),
    "edit": ("WORDING", "run the idea under review, in your words"),
    "skip": ("[REASON]", "drop the idea under review"),
    "help": ("", "this list"),
}
VERBS = get_args(Verb)


def parse(line: str) -> tuple[str, str]:
    """A command's name and what follows it."""
    word, *rest = line.split(maxsplit=1) or [""]
    name, text = word.removeprefix("/").lower(), "".join(rest).strip()
    if name not in HELP:
        raise UsageError(
            f"There is no command /{name}. {did_you_mean(f'/{name}', [f'/{each}' for each in HELP])}"
        )
    argument, _ = HELP[name]
    if text and not argument:
        raise UsageError(f"/{name} takes nothing after it.")
    if argument and not text and not argument.startswith("["):
        raise UsageError(f"Something must follow: /{name} {argument}")
    return name, text


def _command(tree: Tree, verb: Verb, text: str, live: bool) -> Command:
    if verb in ("retry", "drop", "approve") and text:
        return Command(verb=verb, node=find_node(tree, text).id)
    awaits_resume = (
        not live and not tree.question
    )  # it will answer the review that the study stopped at
    if verb not in ("approve", "edit", "skip") or awaits_resume:
        return Command(verb=verb, text=text)
    if not tree.question:
        raise UsageError(f"Nothing is under review, so there is nothing to {verb}.")
    if verb == "edit" and tree.question.node == ROOT:
        raise UsageError("The question is about direction. Answer it with /steer ADVICE, or /skip.")
    # Naming the node keeps an answer that comes late from settling the next question.
    return Command(verb=verb, text=text, node=tree.question.node)


def deliver(session: Session, tree: Tree, verb: str, text: str) -> str:
    """Leaves a command for the study, and says what becomes of it."""
    live = not tree.stopped and session.is_live()
    send(session, _command(tree, cast(Verb, verb), text, live))
    if live:
        return f"Sent /{verb}."
    return f"The study is not running, so /{verb} waits in its inbox until: {resume_command(tree)}"


def _evidence(session: Session, tree: Tree) -> RenderableType:
    verdicts = [(node.id, gate_verdict(tree, node)) for node in tree.walk() if node.verdict]
    return Group(
        rich_text.text("\n".join([*outcome(session, tree), ""])), rich_text.pairs(verdicts)
    )


def _branches(tree: Tree) -> RenderableType:
    rows = [["trunk", "", number(tree.trunk.dev), tree.started.trunk, ""]]
    rows += [
        [n.id, n.status, number(n.dev), n.branch, n.experiment or ""]
        for n in tree.walk()
        if n.branch
    ]
    return rich_text.table(["node", "status", "dev", "branch", "experiment"], rows, right=[2])


def _cost(tree: Tree) -> RenderableType:
    rows = [
        [
            role,
            f"{use.input_tokens:,}",
            f"{use.cached_tokens:,}",
            f"{use.output_tokens:,}",
            wording.dollars(use.cost),
        ]
        for role, use in [*tree.usage_by_role.items(), ("all", tree.usage)]
    ]
    used = [
        (gauge.label, " of ".join(filter(None, [gauge.used, gauge.limit])))
        for gauge in gauges(tree, tree.clock)
    ]
    titles = ["role", "input tokens", "cached", "output tokens", "cost"]
    return Group(rich_text.pairs(used), "", rich_text.table(titles, rows, right=range(1, 5)))


def _show(session: Session, tree: Tree, id: str) -> RenderableType:
    node = find_node(tree, id)
    return Group(
        rich_text.node_card(tree, node), "", rich_text.patch(files.diff(session, node.id, 20_000))
    )


def look(session: Session, tree: Tree, name: str, text: str, width: int) -> RenderableType:
    """The answer to a command that changes nothing in the study."""
    answers: dict[str, Callable[[], RenderableType]] = {
        "status": lambda: rich_text.status(session, tree),
        "tree": lambda: Group(*rich_text.tree_lines(tree, width)),
        "show": lambda: _show(session, tree, text),
        "evidence": lambda: _evidence(session, tree),
        "branches": lambda: _branches(tree),
        "cost": lambda: _cost(tree),
        "report": lambda: rich_text.text(f"Wrote {write_report(session)}"),
        "help": lambda: rich_text.pairs(
            (f"/{name} {argument}", purpose) for name, (argument, purpose) in HELP.items()
        ),
    }
    return answers[name]()
