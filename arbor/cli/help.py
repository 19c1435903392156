"""Prints `arbor --help` as Typer would, and a test holds the two together.

Typer's own printer imports a Markdown parser and a syntax highlighter, and its app builds every
command's arguments. A list of commands needs none of that, and is a third cheaper without it.
"""

from inspect import getdoc

import typer
from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text


def print_help(app: typer.Typer) -> None:
    """Print the app's usage and description, and each command with its summary."""
    usage = Text.assemble(("Usage: ", "yellow"), "arbor [OPTIONS] COMMAND [ARGS]...")
    options = Table(box=None, show_header=False, pad_edge=False)
    flags = "[bold cyan]--help[/]  [bold green]-h[/]      [bold yellow]<bool>[/]"
    options.add_column(no_wrap=True)
    options.add_row(flags, "Show this message and exit.")

    commands = Table(box=None, show_header=False, pad_edge=False, expand=True)
    commands.add_column(style="bold cyan", no_wrap=True)
    commands.add_column(ratio=1)
    for name, summary in _summaries(app).items():
        commands.add_row(Text(name), Text(summary))

    console = Console()
    console.print(Padding(usage, 1), style="bold")
    console.print(Padding(Text(app.info.help or ""), (0, 1, 1, 1)))
    console.print(Panel(options, title="Options", title_align="left", border_style="dim"))
    console.print(Panel(commands, title="Commands", title_align="left", border_style="dim"))
    console.print()


def _summaries(app: typer.Typer) -> dict[str, str]:
    """Return each command's summary by its name, in the order in which Typer lists them."""
    summaries = {}
    for command in app.registered_commands:
        assert command.callback
        name = command.name or command.callback.__name__
        summaries[name] = command.help or getdoc(command.callback) or ""
    for group in app.registered_groups:
        assert group.typer_instance
        if group.name:
            summaries[group.name] = group.typer_instance.info.help or ""
        else:
            # The commands of a group with no name are listed as the app's own.
            summaries |= _summaries(group.typer_instance)
    return summaries
