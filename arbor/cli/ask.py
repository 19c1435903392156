"""Plain lines and questions on the terminal."""

import getpass
import sys
from contextlib import suppress

from arbor.cli import once
from arbor.errors import UsageError
from arbor.text import plain


def say(text: str = "") -> None:
    """Print the text at once, without anything that a terminal would act on."""
    print(plain(text), flush=True)


def warn(*warnings: str) -> None:
    """Print each warning on standard error, unless this command has said it already."""
    for warning in warnings:
        if news := once.unsaid(warning):
            print(f"arbor: {plain(news)}", file=sys.stderr, flush=True)


def ask(question: str, default: str = "", *, secret: bool = False) -> str:
    """Return the user's answer, or the default if it is empty."""
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    try:
        answer = _read_line(plain(prompt), secret)
    except EOFError:
        say()
        raise UsageError(
            "No answer came. Run this in a terminal, or unattended: see --help."
        ) from None
    return answer.strip() or default


def insist(question: str, default: str = "") -> str:
    """Ask until there is an answer."""
    while True:
        answer = ask(question, default)
        if answer:
            return answer
        say("This one needs an answer.")


def confirm(question: str) -> bool:
    """Ask a question whose default answer is no."""
    return ask(f"{question} (y/N)").lower() in ("y", "yes")


def _read_line(prompt: str, secret: bool) -> str:
    if not sys.stdin.isatty():
        return input(prompt)
    with suppress(ImportError):
        import readline  # noqa: F401 - gives `input` its arrow keys
    if secret:
        return getpass.getpass(prompt)
    return input(prompt)
