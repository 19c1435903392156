"""Commands that show what can be set: `config`, `tasks` and `plugin`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from arbor.cli.options import HERE, AsJson, ConfigFile, Cwd, Goal, Overrides
from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.text import one_line, plain

if TYPE_CHECKING:
    from arbor.config.loading.groups import Option

app = typer.Typer()


@app.command()
def config(
    overrides: Overrides = None,
    cwd: Cwd = HERE,
    config_file: ConfigFile = None,
    goal: Goal = None,
    as_json: AsJson = False,
) -> None:
    """Print the settings that `arbor run` would use, without the API key."""
    from arbor.config.loading.compose import compose
    from arbor.config.loading.files import to_yaml

    settings = compose(
        Invocation(cwd=cwd, overrides=overrides or [], config_file=config_file, goal=goal)
    )
    for notice in settings.notices_for("arbor"):
        print(plain(notice), file=sys.stderr)
    data = settings.config.without_secrets()
    print(json.dumps(data, indent=2) if as_json else plain(to_yaml(data)).rstrip("\n"))


@app.command()
def tasks(cwd: Cwd = HERE) -> None:
    """List the tasks that `arbor run task=NAME` can run."""
    rows = []
    for name, option in _readable("task", cwd).items():
        description, needs = (
            str(option.layer.values.get(("task", key), "")) for key in ("description", "needs")
        )
        rows.append((name, description, needs))
    _table(("Task", "What it improves", "Needs"), rows)


@app.command()
def plugin(cwd: Cwd = HERE) -> None:
    """List the plugins that `plugin=NAME` can load, with their profiles."""
    from arbor.config.loading.groups import is_built_in

    rows = []
    for name, option in _readable("plugin", cwd).items():
        file = option.layer.file or cwd
        origin = (
            "built in"
            if is_built_in(file)
            else str(file.relative_to(cwd) if file.is_relative_to(cwd) else file)
        )
        rows.append((name, option.description, ", ".join(option.profiles), origin))
    _table(("Plugin", "What it is for", "Profiles", "From"), rows)


def _readable(group: str, cwd: Path) -> "dict[str, Option]":
    """One broken file does not hide the others."""
    from arbor.config.loading import groups

    found = {}
    for name in groups.options(group, cwd):
        try:
            found[name] = groups.load(group, name, cwd)
        except UsageError as error:
            print(plain(str(error)), file=sys.stderr)
    return found


def _table(header: tuple[str, ...], rows: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (
        Column(name, no_wrap=not index, overflow="fold") for index, name in enumerate(header)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(one_line(cell, 300)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
