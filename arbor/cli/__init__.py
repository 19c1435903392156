"""The `arbor` command: sets the process up, and turns errors into exit codes."""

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
    from arbor.cli.app import complete_app

    return complete_app()


def main() -> None:
    """Run the command that was typed. An error ends in one line and an exit code."""
    _tune_garbage_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks a letter must not end a study.
        sys.stdout.reconfigure(errors="backslashreplace")

    try:
        # Imported late, so that Typer loads with the garbage collector tuned.
        from arbor.cli.app import dispatch

        dispatch(sys.argv[1:])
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
