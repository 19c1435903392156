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
        bool, typer.Option("--project", help="Install in this repository, not in your home folder.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace skills that are not Arbor's, or were edited.")
    ] = False,
    cwd: Cwd = HERE,
) -> None:
    """Install the skills that let Claude Code or Codex run a study."""
    from arbor.cli.operations.install import install_skills

    install_skills(cwd, claude=claude, codex=codex, in_project=project, force=force)


@app.command()
def mcp(
    cwd: Cwd = HERE,
    run_name: RunName = None,
    patience: Annotated[
        float,
        typer.Option(
            min=0, help="Seconds after which a slow call returns, and tells the agent to wait."
        ),
    ] = 45,
) -> None:
    """Give a coding agent Arbor's tools, as an MCP server.

    It talks over standard input and output.
    """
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
    """Run a study one step at a time, from a script or an agent."""
    from arbor.cli.step import main

    main(context.args)
