"""`arbor send`: gives a study one slash command."""

import asyncio
from pathlib import Path

from arbor.cli.finding import find_study
from arbor.errors import UsageError
from arbor.text import plain
from arbor.tree import Session
from arbor.views.data import load_now
from arbor.views.terminal import rich_text, slash


def send_command(cwd: Path, run: str | None, command: str) -> None:
    """Carry out a command such as "/steer try smaller models", and print the reply."""
    name, text = slash.parse(command)
    session = find_study(cwd, run)
    if name == "ask":
        print(plain(_ask_companion(session, text)))
    elif name in slash.VERBS:
        print(plain(slash.deliver(session, load_now(session), name, text)))
    else:
        console = rich_text.console()
        console.print(slash.look(session, load_now(session), name, text, console.width))


def _ask_companion(session: Session, question: str) -> str:
    from arbor.study.companion import companion

    ask = companion(session)
    if not ask:
        raise UsageError(slash.NO_COMPANION)

    # `asyncio.run` takes only a coroutine, and `ask` may return any awaitable.
    async def answer() -> str:
        return await ask(question)

    return asyncio.run(answer())
