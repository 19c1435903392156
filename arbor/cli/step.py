"""`arbor step VERB`: each verb as a command, which holds the study only while it runs."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Callable
from inspect import Parameter, Signature, getdoc, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from arbor.cli.options import HELP_FLAGS, HERE, AsJson, Cwd, RunName
from arbor.errors import explained
from arbor.mcp.lease import Lease, enclosing_study
from arbor.mcp.verbs import Reply, Verb, Verbs
from arbor.text import plain
from arbor.tree import node_id

_SHARED_PARAMETERS = [
    Parameter("run_name", Parameter.KEYWORD_ONLY, annotation=RunName, default=None),
    Parameter("cwd", Parameter.KEYWORD_ONLY, annotation=Cwd, default=HERE),
    Parameter("as_json", Parameter.KEYWORD_ONLY, annotation=AsJson, default=False),
]
_NODE_PARAMETERS = ("node", "parent", "start_from")


def main(args: list[str]) -> None:
    """Run the verb that the arguments name."""
    app = build()
    app([_escape_leading_dash(arg) for arg in args], prog_name="arbor step")


def _escape_leading_dash(arg: str) -> str:
    """Put a space before text that begins with "- ", which the parser would take for an option."""
    if re.match(r"-[^=]*\s", arg):
        return f" {arg}"
    return arg


def build() -> typer.Typer:
    """Return an app with a command for each verb."""
    app = typer.Typer(
        help="Drive a study one step at a time, as a coding agent does. Nothing held out is shown.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": HELP_FLAGS},
    )
    for verb in Verbs(Lease(HERE)).all():
        app.command(verb.__name__, help=_help_text(verb))(_make_command(verb))
    return app


def _help_text(verb: Verb) -> str:
    """Return the verb's docstring with each paragraph on one line, for the terminal to wrap."""
    paragraphs = (getdoc(verb) or "").split("\n\n")
    return "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


def _make_command(verb: Verb) -> Callable[..., None]:
    """Return a function that runs the verb, with the signature from which Typer makes its flags."""

    def command(run_name: str | None, cwd: Path, as_json: bool, **arguments: Any) -> None:
        _run_verb(verb.__name__, arguments, cwd, run_name, as_json)

    parameters = []
    for parameter in signature(verb).parameters.values():
        if parameter.name != "run_name":
            parameters.append(_annotate_for_typer(parameter))
    parameters += _SHARED_PARAMETERS

    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _annotate_for_typer(parameter: Parameter) -> Parameter:
    """Make an option of a keyword-only parameter, and an argument of any other."""
    if parameter.kind is Parameter.KEYWORD_ONLY:
        kind = typer.Option("--" + parameter.name.replace("_", "-"))
    else:
        kind = typer.Argument()
    return parameter.replace(annotation=Annotated[parameter.annotation, kind])


def _run_verb(
    verb_name: str, arguments: dict[str, Any], cwd: Path, run_name: str | None, as_json: bool
) -> None:
    session = enclosing_study(cwd)
    if session:
        cwd = session.repo
        run_name = run_name or session.name
    for name in _NODE_PARAMETERS:
        if arguments.get(name):
            arguments[name] = node_id(arguments[name])

    # The folder that we came from may be a worktree, which `finish` removes.
    os.chdir(cwd)
    try:
        reply = asyncio.run(_call_and_release(Lease(cwd, run_name), verb_name, arguments))
    except Exception as error:  # noqa: BLE001
        # An agent reads this, so only the public message is shown.
        failure = explained(error)
        if as_json:
            print(json.dumps({"error": failure.public}))
        else:
            print(f"arbor: {plain(failure.public)}", file=sys.stderr)
        raise typer.Exit(failure.exit_code) from None

    if as_json:
        print(json.dumps(reply, indent=2, ensure_ascii=False))
    else:
        print(_as_text(reply))


async def _call_and_release(lease: Lease, verb_name: str, arguments: dict[str, Any]) -> Reply:
    try:
        verb = getattr(Verbs(lease), verb_name)
        reply: Reply = await verb(**arguments)
    finally:
        await lease.release()
    return reply


def _as_text(reply: Reply) -> str:
    """Return a line for each field that isn't empty, or a block for one that has several lines."""
    lines = []
    for key, value in reply.items():
        if value in (None, "", [], {}):
            continue
        text = value if isinstance(value, str) else json.dumps(value)
        if "\n" in text:
            lines.append(f"{key}:\n{text}\n")
        else:
            lines.append(f"{key}: {text}")
    return plain("\n".join(lines))
