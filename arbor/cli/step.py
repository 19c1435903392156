"""`arbor step VERB`: each verb as a command, which holds the study only while it runs."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Callable
from inspect import Parameter, getdoc, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from arbor.cli.options import HERE, AsJson, Cwd, RunName
from arbor.errors import explained
from arbor.mcp.lease import Lease, enclosing_study
from arbor.mcp.verbs import Reply, Verb, Verbs
from arbor.text import plain
from arbor.tree import node_id

_SHARED = [
    Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
    for name, annotation, default in [
        ("run_name", RunName, None),
        ("cwd", Cwd, HERE),
        ("as_json", AsJson, False),
    ]
]


def main(args: list[str]) -> None:
    # A report that begins with "- " is text, and the parser would take it for an option.
    build()(
        [f" {arg}" if re.match(r"-[^=]*\s", arg) else arg for arg in args], prog_name="arbor step"
    )


def build() -> typer.Typer:
    app = typer.Typer(
        help="Drive a study one step at a time, as a coding agent does. Nothing held out is shown.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for verb in Verbs(Lease(HERE)).all():
        app.command(verb.__name__, help=getdoc(verb))(_command(verb))
    return app


def _command(verb: Verb) -> Callable[..., None]:
    def command(run_name: str | None, cwd: Path, as_json: bool, **arguments: Any) -> None:
        if session := enclosing_study(cwd):
            cwd, run_name = session.repo, run_name or session.name
        arguments |= {
            name: node_id(it)
            for name in ("node", "parent", "start_from")
            if (it := arguments.get(name))
        }
        os.chdir(cwd)  # the folder that we came from may be a worktree, which `finish` removes
        try:
            reply = asyncio.run(_call(Lease(cwd, run_name), verb.__name__, arguments))
        except Exception as error:  # noqa: BLE001 - an agent reads this, so only the public message is shown
            told = explained(error)
            message = (
                json.dumps({"error": told.public}) if as_json else f"arbor: {plain(told.public)}"
            )
            print(message, file=sys.stdout if as_json else sys.stderr)
            raise typer.Exit(told.exit_code) from None
        print(json.dumps(reply, indent=2, ensure_ascii=False) if as_json else _as_text(reply))

    own = [
        _for_typer(parameter)
        for name, parameter in signature(verb).parameters.items()
        if name != "run_name"
    ]
    command.__signature__ = signature(command).replace(parameters=[*own, *_SHARED])  # type: ignore[attr-defined]
    command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in [*own, *_SHARED]
    }
    return command


def _for_typer(parameter: Parameter) -> Parameter:
    is_option = parameter.kind is Parameter.KEYWORD_ONLY
    kind = typer.Option("--" + parameter.name.replace("_", "-")) if is_option else typer.Argument()
    return parameter.replace(annotation=Annotated[parameter.annotation, kind])


async def _call(lease: Lease, verb: str, arguments: dict[str, Any]) -> Reply:
    try:
        reply: Reply = await getattr(Verbs(lease), verb)(**arguments)
    finally:
        await lease.release()
    return reply


def _as_text(reply: Reply) -> str:
    shown = {key: value for key, value in reply.items() if value not in (None, "", [], {})}
    texts = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in shown.items()
    }
    return plain(
        "\n".join(
            f"{key}:\n{text}\n" if "\n" in text else f"{key}: {text}" for key, text in texts.items()
        )
    )
