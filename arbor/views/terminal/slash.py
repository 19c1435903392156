"""The slash commands of the dashboard and `arbor send`. Some show the study, and some steer it."""

from typing import cast, get_args

from rich.console import Group, RenderableType

from arbor.errors import UsageError
from arbor.text import did_you_mean, local_time
from arbor.tree import ROOT, Session, Tree
from arbor.tree.inbox import CONTROLS, Command, Verb, send
from arbor.tree.whereabouts import Stay, Whereabouts
from arbor.views.data import files, find_node, gate_verdict, gauges, outcome_lines, wording
from arbor.views.data.glossary import NODE_KINDS
from arbor.views.data.next_steps import resume_command
from arbor.views.data.status import study_outline
from arbor.views.data.summary import node_kind, score_format
from arbor.views.report.report import write_report
from arbor.views.terminal import rich_text
from arbor.views.terminal.tree_table import legend_rows, tree_lines

# Each command's argument, which is optional if it stands in brackets, and its purpose.
HELP = {
    "status": ("", "the scores and the budget"),
    "tree": ("", "every node"),
    "show": ("NODE", "one node, with its diff"),
    "evidence": ("", "the result, how sure it is, and why each node was merged or not"),
    "branches": ("", "each node's git branch and DVC experiment"),
    "cost": ("", "budgets, and tokens and cost by role"),
    "report": ("", "write REPORT.md now"),
    "steer": ("ADVICE", "advise the next ideas"),
    "ask": ("QUESTION", "ask a model about the study; this changes nothing in it"),
    "pause": ("", "start nothing new; running experiments finish"),
    "resume": ("", "go on after a pause"),
    "abort": ("", "stop the study now"),
    "retry": ("NODE", "run a failed node again"),
    "drop": ("NODE", "give up a node that an error has held up"),
    "approve": ("[NODE]", "run the idea under review, or clear a node that the reviewer holds"),
    "edit": ("WORDING", "run the idea under review, in your words"),
    "skip": ("[REASON]", "drop the idea under review"),
    "help": ("", "this list, and what the marks mean"),
}
VERBS = get_args(Verb)  # the commands that go to the study's inbox
NO_COMPANION = "The companion needs a model. Set one with `arbor setup`."
_MAX_DIFF_LENGTH = 20_000


def parse(line: str) -> tuple[str, str]:
    """Return a command's name and the text after it."""
    words = line.split(maxsplit=1)
    name = words[0].removeprefix("/").lower() if words else ""
    text = words[1].strip() if len(words) > 1 else ""
    if name not in HELP:
        if text and not words[0].startswith("/"):
            raise UsageError("That is no command. To advise the study, start with /steer.")
        suggestion = did_you_mean(f"/{name}", [f"/{known}" for known in HELP])
        raise UsageError(f"There is no command /{name}. {suggestion}")

    argument, _ = HELP[name]
    is_optional = argument.startswith("[")
    if text and not argument:
        raise UsageError(f"/{name} takes nothing after it.")
    if argument and not text and not is_optional:
        raise UsageError(f"Something must follow: /{name} {argument}")
    return name, text


def deliver(session: Session, tree: Tree, verb: str, text: str) -> str:
    """Leave a command in the study's inbox, and say what becomes of it."""
    live = not tree.stopped and session.is_live()
    stay = Whereabouts.of(session.path).open_stay
    if stay and stay.is_closing and verb in CONTROLS:
        raise UsageError(f"The study has stopped on {stay.host}, so /{verb} comes too late.")
    send(session, _command(tree, cast(Verb, verb), text, live))
    if stay and not stay.is_closing:
        return _only_queued(stay, verb) if stay.is_silent else f"Sent /{verb}."
    if live:
        return f"Sent /{verb}."
    return f"The study is not running, so /{verb} waits in its inbox until: {resume_command(tree)}"


def _only_queued(stay: Stay, verb: str) -> str:
    otherwise = "is dropped" if verb in CONTROLS else "waits for a resume"
    return (
        f"/{verb} is only queued, since {stay.host} was last heard at {local_time(stay.heard_at)}. "
        f"It is sent when that host answers. If the run has ended by then, it {otherwise}."
    )


def _command(tree: Tree, verb: Verb, text: str, live: bool) -> Command:
    if verb in ("retry", "drop", "approve") and text:
        return Command(verb=verb, node=find_node(tree, text).id)
    if verb not in ("approve", "edit", "skip"):
        return Command(verb=verb, text=text)

    if not tree.question:
        if live:
            raise UsageError(f"Nothing is under review, so there is nothing to {verb}.")
        # After a resume, this answers the review that the study stopped at.
        return Command(verb=verb, text=text)
    if verb == "edit" and tree.question.node == ROOT:
        raise UsageError("The question is about direction. Answer it with /steer ADVICE, or /skip.")
    # Naming the node keeps an answer that comes late from settling the next question.
    return Command(verb=verb, text=text, node=tree.question.node)


def look(session: Session, tree: Tree, name: str, text: str, width: int) -> RenderableType:
    """Answer a command that changes nothing in the study."""
    match name:
        case "status":
            return rich_text.status(session, tree)
        case "tree":
            outline = study_outline(tree)
            return Group(*tree_lines(outline, width), "", rich_text.pairs(legend_rows(outline)))
        case "show":
            return _node_with_diff(session, tree, text)
        case "evidence":
            return _evidence(session, tree)
        case "branches":
            return _branches(tree)
        case "cost":
            return _cost(tree)
        case "report":
            return rich_text.text(f"Wrote {write_report(session)}")
        case "help":
            return _help()
    raise ValueError(f"/{name} shows nothing")


def _node_with_diff(session: Session, tree: Tree, id: str) -> RenderableType:
    node = find_node(tree, id)
    diff = files.diff(session, node.id, _MAX_DIFF_LENGTH)
    return Group(rich_text.node_card(tree, node), "", rich_text.patch(diff))


def _evidence(session: Session, tree: Tree) -> RenderableType:
    outcome = "\n".join(outcome_lines(session, tree))
    verdicts = [(node.id, gate_verdict(tree, node)) for node in tree.walk() if node.verdict]
    return Group(rich_text.text(f"{outcome}\n"), rich_text.pairs(verdicts))


def _branches(tree: Tree) -> RenderableType:
    titles = ["node", "status", "dev", "branch", "experiment"]
    digits = score_format(tree)
    rows = [["trunk", "", digits.score(tree.trunk.dev), tree.started.trunk, ""]]
    for node in tree.walk():
        if node.branch:
            experiment = node.experiment or ""
            status = NODE_KINDS[node_kind(tree, node)].name
            rows.append([node.id, status, digits.score(node.dev), node.branch, experiment])
    return rich_text.table(titles, rows, right=[titles.index("dev")])


def _cost(tree: Tree) -> RenderableType:
    budgets = [(gauge.label, gauge.figures(" of ")) for gauge in gauges(tree, tree.clock)]
    titles = ["role", "input tokens", "cached", "output tokens", "cost"]
    rows = []
    for role, usage in [*tree.usage_by_role.items(), ("all", tree.usage)]:
        tokens = [usage.input_tokens, usage.cached_tokens, usage.output_tokens]
        rows.append([role, *(f"{count:,}" for count in tokens), wording.dollars(usage.cost)])
    by_role = rich_text.table(titles, rows, right=range(1, len(titles)))
    return Group(rich_text.pairs(budgets), "", by_role)


def _help() -> RenderableType:
    rows = [(f"/{name} {argument}", purpose) for name, (argument, purpose) in HELP.items()]
    return Group(rich_text.pairs(rows), "", rich_text.pairs(legend_rows()))
