"""Commands that follow and steer a study from another terminal: `watch`, `web` and `send`."""

from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, Run, RunName

app = typer.Typer()


@app.command()
def watch(
    run: Run = None,
    lines: Annotated[
        bool, typer.Option("--plain", help="Print plain lines instead of the dashboard.")
    ] = False,
    cwd: Cwd = HERE,
) -> None:
    """Follow and steer a study in the terminal.

    The study goes on when you leave.
    """
    from arbor.cli.operations.watch import watch_study

    watch_study(cwd, run, plain_lines=lines)


@app.command()
def web(
    run: Run = None,
    port: Annotated[
        int,
        typer.Option(
            "--port", min=0, max=65535, help="The port to serve on. 0 takes any free one."
        ),
    ] = 0,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
    cwd: Cwd = HERE,
) -> None:
    """Follow a study in a browser.

    The page is read-only, and is served on this machine until Ctrl-C.
    """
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
    """Send a study a command, such as /pause, /steer or /abort."""
    from arbor.cli.operations.send import send_command

    send_command(cwd, run, " ".join(command))
