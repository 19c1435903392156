"""Commands that make a coding agent the coordinator: `install`, `mcp` and `step`."""

from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, RunName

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
    from arbor.cli.operations.install import install_skills

    install_skills(cwd, claude=claude, codex=codex, in_project=project, force=force)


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
    import asyncio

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
