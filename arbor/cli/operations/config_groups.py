"""`arbor tasks` and `arbor plugin`: list the options of a config group."""

import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from arbor.config.loading import groups
from arbor.errors import UsageError
from arbor.text import one_line, plain

_MAX_CELL_LENGTH = 300
_WIDTH_IN_A_PIPE = 200


def list_tasks(cwd: Path) -> None:
    """Print a table of the tasks."""
    rows = []
    for name, option in _load_options("task", cwd).items():
        values = option.layer.merged_values()
        description = values.get(("task", "description")) or ""
        needs = values.get(("task", "needs")) or ""
        rows.append([name, str(description), str(needs)])
    _print_table(["Task", "What it improves", "Needs"], rows)


def list_plugins(cwd: Path) -> None:
    """Print a table of the plugins."""
    rows = []
    for name, option in _load_options("plugin", cwd).items():
        origin = _describe_origin(option.layer.file or cwd, cwd)
        rows.append([name, option.description, ", ".join(option.profiles), origin])
    _print_table(["Plugin", "What it is for", "Profiles", "From"], rows)


def _load_options(group: str, cwd: Path) -> dict[str, groups.Option]:
    """Return the group's options by name. A broken file is reported, and hides no other."""
    options = {}
    for name in groups.options(group, cwd):
        try:
            options[name] = groups.load(group, name, cwd)
        except UsageError as error:
            print(plain(str(error)), file=sys.stderr)
    return options


def _describe_origin(file: Path, cwd: Path) -> str:
    if groups.is_built_in(file):
        return "built in"
    if file.is_relative_to(cwd):
        return str(file.relative_to(cwd))
    return str(file)


def _print_table(headers: list[str], rows: list[list[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, no_wrap=index == 0, overflow="fold")
    for row in rows:
        cells = [Text(one_line(cell, _MAX_CELL_LENGTH)) for cell in row]
        table.add_row(*cells)
    width = None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE
    Console(width=width).print(table)
