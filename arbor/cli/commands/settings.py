"""Commands that show what can be set: `config`, `tasks` and `plugin`."""

import typer

from arbor.cli.options import HERE, AsJson, ConfigFile, Cwd, Goal, Overrides, find_config_file

app = typer.Typer()


@app.command()
def config(
    overrides: Overrides = None,
    cwd: Cwd = HERE,
    config_file: ConfigFile = None,
    goal: Goal = None,
    as_json: AsJson = False,
) -> None:
    """Print the settings that `arbor run` would use.

    The API key is left out.
    """
    from arbor.cli.operations.config import print_config
    from arbor.config import Invocation

    config_file = find_config_file(config_file, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides or [], config_file=config_file, goal=goal)
    print_config(invocation, as_json)


@app.command()
def tasks(cwd: Cwd = HERE) -> None:
    """List the ready-made tasks, for `arbor run task=NAME`."""
    from arbor.cli.operations.config_groups import list_tasks

    list_tasks(cwd)


@app.command()
def plugin(cwd: Cwd = HERE) -> None:
    """List the plugins: sets of settings that `plugin=NAME` loads."""
    from arbor.cli.operations.config_groups import list_plugins

    list_plugins(cwd)
