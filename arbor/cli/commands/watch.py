"""Commands that follow and steer a study from another terminal: watch, web and send."""

import asyncio
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, Run, RunName
from arbor.errors import UsageError
from arbor.text import plain
from arbor.tree import find_session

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

    session = find_session(cwd, run)
    if not lines and sys.stdin.isatty() and sys.stdout.isatty():
        from arbor.study.companion import companion
        from arbor.views.terminal.dashboard import Dashboard

        dashboard = Dashboard(session, companion(session))
        dashboard.run()
        raise typer.Exit(dashboard.return_code or 0)

    from arbor.views.data import Follower, closing
    from arbor.views.data.result import resume_command

    follower = Follower(session)
    for line in follower.lines():
        print(line, flush=True)
    if follower.tree.stopped:
        print(f"\n{closing(session, follower.tree)}")
    else:
        print(
            plain(f"\nNo process is running the study. To go on: {resume_command(follower.tree)}")
        )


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

    from arbor.views.web.server import serve

    with serve(find_session(cwd, run), port) as url, suppress(KeyboardInterrupt):
        print(f"{url}\nCtrl-C stops the page, not the study.", flush=True)
        if browser:
            typer.launch(url)
        threading.Event().wait()


@app.command()
def send(
    command: Annotated[
        list[str], typer.Argument(help='Such as "/steer try smaller models". /help lists them.')
    ],
    run: RunName = None,
    cwd: Cwd = HERE,
) -> None:
    """Give a study one slash command."""
    from arbor.views.data import wording
    from arbor.views.terminal import rich_text, slash

    name, text = slash.parse(" ".join(command))
    session = find_session(cwd, run)
    if name == "ask":
        from arbor.study.companion import companion

        if not (ask := companion(session)):
            raise UsageError(wording.NO_COMPANION)

        async def answer() -> str:
            return await ask(text)

        print(plain(asyncio.run(answer())))
    elif name in slash.VERBS:
        print(plain(slash.deliver(session, session.load(), name, text)))
    else:
        console = rich_text.console()
        console.print(slash.look(session, session.load(), name, text, console.width))
