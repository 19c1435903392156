"""The Typer app that holds every command."""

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

app = typer.Typer(
    help=(
        "Improve a repository against a metric. "
        "The model proposes, code decides, git and DVC check."
    ),
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# The help lists them in this order, which is the one in which a user meets them.
for family in (start, bench, run, watch, inspect, handover, afterwards, settings, agent):
    app.add_typer(family.app)
