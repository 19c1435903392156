"""Commands that follow and steer a study from another terminal: `watch`, `web` and `send`."""

from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, Run, RunName

app = typer.Typer()


@app.command()
def watch(
    run: Run = None,
    lines: Annotated[
        bool, typer.Option("--plain", help="Print lines, as when there is no terminal.")
    ] = False,
    cwd: Cwd = HERE,
) -> None:
    """Follow a study and steer it. Leaving does not stop it."""
    from arbor.cli.operations.watch import watch_study

    watch_study(cwd, run, plain_lines=lines)


@app.command()
def web(
    run: Run = None,
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, help="0 takes any free port.")
    ] = 0,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
    cwd: Cwd = HERE,
) -> None:
    """Serve a study's live page on this machine, read-only, until Ctrl-C."""
    from arbor.cli.operations.web import serve_page

    serve_page(cwd, run, port, open_browser=browser)


@app.command()
def send(
    command: Annotated[
        list[str], typer.Argument(help='Such as "/steer try smaller models". /help lists them.')
    ],
    run: RunName = None,
    cwd: Cwd = HERE,
) -> None:
    """Give a study one slash command."""
    from arbor.cli.operations.send import send_command

    send_command(cwd, run, " ".join(command))
