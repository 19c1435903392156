"""`arbor install`, `arbor mcp` and `arbor step`: a coding agent as the coordinator."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, RunName
from arbor.errors import UsageError

app = typer.Typer()


@app.command()
def install(
    claude: Annotated[bool, typer.Option("--claude", help="For Claude Code only.")] = False,
    codex: Annotated[bool, typer.Option("--codex", help="For Codex only.")] = False,
    project: Annotated[
        bool, typer.Option("--project", help="In this repository, not in your home folder.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace skills that are not Arbor's, or were edited.")
    ] = False,
    cwd: Cwd = HERE,
) -> None:
    """Install the skills with which Claude Code and Codex run a study."""
    from arbor.mcp import skills

    if not project and cwd != Path.cwd():
        raise UsageError(
            "--cwd names the repository for --project. Add --project, or leave --cwd out."
        )
    hosts = (
        [skills.CLAUDE, skills.CODEX]
        if claude == codex
        else [skills.CLAUDE if claude else skills.CODEX]
    )
    for line in skills.install(hosts, cwd if project else Path.home(), force):
        print(line)


@app.command()
def mcp(
    cwd: Cwd = HERE,
    run_name: RunName = None,
    patience: Annotated[
        float,
        typer.Option(
            min=0, help="Seconds after which a long call answers with a ticket to wait on."
        ),
    ] = 45,
) -> None:
    """Serve a study's verbs to a coding agent, over standard input and output."""

    from arbor.mcp.server import serve

    asyncio.run(serve(cwd, run_name, patience))


# The verbs import the whole engine, so their commands are built only when one is asked for.
@app.command(
    add_help_option=False,
    context_settings={
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "allow_interspersed_args": False,
    },
)
def step(context: typer.Context) -> None:
    """Drive a study one step at a time: the verbs of `arbor mcp`, as commands."""
    from arbor.cli.step import main

    main(context.args)
