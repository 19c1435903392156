"""Plain questions on the terminal."""

import getpass
import sys
from contextlib import suppress

from arbor.errors import UsageError
from arbor.text import plain


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def ask(question: str, default: str = "", *, secret: bool = False) -> str:
    prompt = plain(f"{question} [{default}]: " if default else f"{question}: ")
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 - gives `input` its arrow keys
    try:
        answer = getpass.getpass(prompt) if secret and sys.stdin.isatty() else input(prompt)
    except EOFError:
        say()
        raise UsageError(
            "No answer came. Run this in a terminal, or unattended: see --help."
        ) from None
    return answer.strip() or default


def insist(question: str, default: str = "") -> str:
    while not (answer := ask(question, default)):
        say("This one needs an answer.")
    return answer


def confirm(question: str) -> bool:
    return ask(f"{question} (y/N)").lower() in ("y", "yes")
