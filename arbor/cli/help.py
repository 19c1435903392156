"""Prints `arbor --help`: the commands in groups, with the everyday ones first.

Typer's own printer imports a Markdown parser and a syntax highlighter, and its app builds every
command's arguments. A list of commands needs none of that, and is a third cheaper without it.
"""

from inspect import getdoc

import typer
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

# A test checks that each command is in one group, and that the manual lists them in the same way.
GROUPS = {
    "Everyday": ("setup", "start", "run", "show", "ship"),
    "Prepare a project": ("init", "bench", "check", "doctor"),
    "Follow a running study": ("watch", "web", "send", "record"),
    "Look at results": ("runs", "diff", "report", "export"),
    "Use, check and share a result": ("merge", "verify", "judge", "push", "pull"),
    "Recover and tidy up": ("retry", "repair", "clean"),
    "Let a coding agent run the study": ("install", "mcp", "step"),
    "Settings and version": ("config", "tasks", "plugin", "version"),
}

_USAGE = """\
Usage: arbor "what should get better" [KEY=VALUE]...
       arbor COMMAND [OPTIONS]"""
_FOOTER = "`arbor COMMAND --help` explains a command and its options."
_INDENT = 2


def print_help(app: typer.Typer) -> None:
    """Print the app's usage and description, and then each group of commands."""
    summary_of = summaries(app)
    name_width = max(len(name) for name in summary_of)

    console = Console(highlight=False)
    console.print(Text(_USAGE, style="bold"))
    console.print(Text(f"\n{app.info.help}"))
    for title, names in GROUPS.items():
        table = Table.grid(padding=(0, _INDENT))
        table.add_column(style="bold cyan", no_wrap=True)
        for name in names:
            table.add_row(Text(name.ljust(name_width)), Text(summary_of[name]))
        console.print(Text(f"\n{title}", style="bold"))
        console.print(Padding.indent(table, _INDENT))
    console.print(Text(f"\n{_FOOTER}"))


def summaries(app: typer.Typer) -> dict[str, str]:
    """Return the first line of each command's help, by the command's name."""
    summary_of = {}
    for command in app.registered_commands:
        assert command.callback
        name = command.name or command.callback.__name__
        summary_of[name] = (getdoc(command.callback) or "").partition("\n")[0]
    for group in app.registered_groups:
        assert group.typer_instance
        if group.name:
            summary_of[group.name] = group.typer_instance.info.help or ""
        else:
            # The commands of a group with no name are listed as the app's own.
            summary_of |= summaries(group.typer_instance)
    return summary_of
