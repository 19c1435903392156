"""The `arbor` command: gathers the subcommands, and turns errors into exit codes."""

import gc
import io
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
from arbor.errors import explained
from arbor.text import plain


def build() -> typer.Typer:
    app = typer.Typer(
        help="Improve a repository against a metric. The model proposes, code decides, git and DVC check.",
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in (
        start,
        bench,
        run,
        watch,
        inspect,
        handover,
        afterwards,
        settings,
        agent,
    ):  # as they are met
        app.add_typer(module.app)
    return app


def _with_default_command(args: list[str]) -> list[str]:
    """`arbor` alone, `arbor "a goal"` and `arbor --yes` mean `arbor start`. One word is a command, perhaps misspelt."""
    if args[:1] == ["--version"]:
        return ["version"]
    if args and (args[0] in ("-h", "--help") or (args[0].isascii() and args[0].isalpha())):
        return args
    return ["start", *args]


def main() -> None:
    gc.set_threshold(
        50_000
    )  # by default, Python would scan litellm's million objects again and again
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a terminal that lacks a letter must not end a study
    try:
        build()(_with_default_command(sys.argv[1:]), prog_name="arbor")
    except Exception as error:  # noqa: BLE001 - no traceback reaches the user
        failure = explained(error)
        print(f"arbor: {plain(str(failure))}", file=sys.stderr)
        sys.exit(failure.exit_code)
