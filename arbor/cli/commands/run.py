"""`arbor run` and `arbor version`."""

from typing import Annotated

import typer

from arbor.cli.options import HERE, ConfigFile, Cwd, Goal, Mode, Overrides, RunName, Yes
from arbor.config import Invocation
from arbor.errors import UsageError

app = typer.Typer()


@app.command()
def run(
    overrides: Overrides = None,
    run_name: RunName = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a study; by default the latest.")
    ] = False,
    goal: Goal = None,
    multirun: Annotated[
        bool, typer.Option("--multirun", "-m", help="A study for each of KEY=A,B,...")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
    max_cycles: Annotated[int | None, typer.Option(help="How many experiments to run.")] = None,
    mode: Mode = None,
    allow_non_base_branch: Annotated[
        bool, typer.Option("--allow-non-base-branch", help="Start from here.")
    ] = False,
    webui_port: Annotated[
        int | None, typer.Option(help="Serve the live page on this port.")
    ] = None,
    no_webui: Annotated[bool, typer.Option("--no-webui", help="Serve no live page.")] = False,
) -> None:
    """Run a study."""
    from arbor.cli.launch import flag_overrides, launch, resume_study, run_sweep
    from arbor.config.loading.compose import compose

    flags = flag_overrides(max_cycles, mode, allow_non_base_branch, webui_port, no_webui)
    typed = Invocation(
        cwd=cwd,
        overrides=[*(overrides or []), *flags],
        config_file=config and config.resolve(),
        goal=goal,
    )
    if multirun and resume:
        raise UsageError(
            "A sweep is resumed one study at a time: arbor run --resume --run-name NAME."
        )
    if multirun:
        run_sweep(typed, run_name)
    elif resume:
        resume_study(typed, run_name, yes)
    else:
        launch(compose(typed), run_name, yes)


@app.command()
def version() -> None:
    """Print Arbor's version."""
    from importlib.metadata import version as installed

    print(f"arbor {installed('arbor-dvc')}")
