"""The `arbor` command: gathers the subcommands, and turns errors into exit codes."""

import atexit
import gc
import io
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer

# Python's default is far lower, and has it scan litellm's million objects again and again.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def build() -> "typer.Typer":
    """Return the app with every command. What a command does is imported only when it runs."""
    # Imported late, so that `main` has tuned the garbage collector by then.
    from arbor.cli.app import app

    return app


def main() -> None:
    """Run the command that was typed. An error ends in one line and an exit code."""
    _tune_garbage_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks a letter must not end a study.
        sys.stdout.reconfigure(errors="backslashreplace")

    args = _with_default_command(sys.argv[1:])
    try:
        app = build()
        app(args, prog_name="arbor")
    except Exception as error:  # noqa: BLE001 - no traceback reaches the user
        from arbor.errors import explained
        from arbor.text import plain

        failure = explained(error)
        print(f"arbor: {plain(str(failure))}", file=sys.stderr)
        sys.exit(failure.exit_code)


def _tune_garbage_collector() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # Otherwise Python scans every object on its way out, for memory that is freed anyway.
    atexit.register(gc.freeze)


def _with_default_command(args: list[str]) -> list[str]:
    """Read `arbor` alone, `arbor "a goal"` and `arbor --yes` as `arbor start`."""
    if not args:
        return ["start"]
    first = args[0]
    if first == "--version":
        return ["version"]
    # One word is a command, perhaps misspelt.
    is_one_word = first.isascii() and first.isalpha()
    if is_one_word or first in ("-h", "--help"):
        return args
    return ["start", *args]
