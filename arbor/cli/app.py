"""Builds the Typer app from the families of commands, and gives it the arguments."""

from inspect import getdoc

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

# The help lists them in this order, which is the one in which a user meets them.
_FAMILIES = (start, bench, run, watch, inspect, handover, afterwards, settings, agent)


def dispatch(args: list[str]) -> None:
    """Run the command that the arguments name."""
    args = _with_default_command(args)
    app = _listing_app() if args[0] in HELP_FLAGS else complete_app()
    app(args, prog_name="arbor")


def _with_default_command(args: list[str]) -> list[str]:
    """Read `arbor` alone, `arbor "a goal"` and `arbor --yes` as `arbor start`."""
    if not args:
        return ["start"]
    first = args[0]
    if first == "--version":
        return ["version"]
    # One word is a command, perhaps misspelt.
    is_one_word = first.isascii() and first.isalpha()
    if is_one_word or first in HELP_FLAGS:
        return args
    return ["start", *args]


def complete_app() -> typer.Typer:
    """Return the app that can run every command."""
    app = _empty_app()
    for family in _FAMILIES:
        app.add_typer(family.app)
    return app


def _listing_app() -> typer.Typer:
    """Return an app with only each command's name and summary, which is all that `--help` shows.

    It spares Typer the work of building every command's arguments.
    """
    app = _empty_app()
    for family in _FAMILIES:
        for command in family.app.registered_commands:
            assert command.callback
            name = command.name or command.callback.__name__
            summary = command.help or getdoc(command.callback)
            app.command(name, help=summary)(_do_nothing)
        for group in family.app.registered_groups:
            assert group.typer_instance
            app.command(group.name, help=group.typer_instance.info.help)(_do_nothing)
    return app


def _empty_app() -> typer.Typer:
    return typer.Typer(
        help=(
            "Improve a repository against a metric. "
            "The model proposes, code decides, git and DVC check."
        ),
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": HELP_FLAGS},
    )


def _do_nothing() -> None:
    pass
