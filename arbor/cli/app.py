"""Builds the Typer app from the families of commands, and gives it the arguments."""

import sys

import typer

from arbor.cli.commands import (
    afterwards,
    agent,
    bench,
    handover,
    inspect,
    run,
    settings,
    start,
    watch,
)
from arbor.cli.options import HELP_FLAGS

_FAMILIES = (start, bench, run, watch, inspect, handover, afterwards, settings, agent)


def dispatch(args: list[str]) -> None:
    """Run the command that the arguments name."""
    args = _with_default_command(args)
    app = complete_app()
    if args[0] in HELP_FLAGS:
        from arbor.cli.help import print_help

        print_help(app)
        sys.exit(0)
    app(args, prog_name="arbor")


def _with_default_command(args: list[str]) -> list[str]:
    """Read `arbor` alone, `arbor "a goal"` and `arbor --yes` as `arbor start`.

    Also read `--version` as a command, and `help` as a flag.
    """
    if not args:
        return ["start"]
    first = args[0]
    if first == "--version":
        return ["version"]
    if first == "help":
        return [*args[1:], "--help"]
    # One word is a command, perhaps misspelt.
    is_one_word = first.isascii() and first.isalpha()
    if is_one_word or first in HELP_FLAGS:
        return args
    return ["start", *args]


def complete_app() -> typer.Typer:
    """Return the app that can run every command."""
    app = typer.Typer(
        help=(
            "Arbor improves a repository against a metric. In a study, a model proposes changes. "
            "Arbor measures each one as an experiment, or node, and merges those that win on data "
            "which the model can't see."
        ),
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": HELP_FLAGS},
    )
    for family in _FAMILIES:
        app.add_typer(family.app)
    return app
