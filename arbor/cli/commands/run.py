"""`arbor run` and `arbor version`."""

from typing import Annotated

import typer

from arbor.cli.options import (
    HERE,
    AllowNonBaseBranch,
    ConfigFile,
    Cwd,
    Goal,
    MaxCycles,
    Mode,
    NewRunName,
    NoWebui,
    Overrides,
    Resume,
    WebuiPort,
    Yes,
    find_config_file,
    flag_overrides,
)

app = typer.Typer()


@app.command()
def run(
    overrides: Overrides = None,
    run_name: NewRunName = None,
    resume: Resume = False,
    from_run: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="RUN", help="Start a new study from the result of the study RUN."
        ),
    ] = None,
    goal: Goal = None,
    multirun: Annotated[
        bool, typer.Option("--multirun", "-m", help="Run one study for each value in KEY=A,B,C.")
    ] = False,
    on: Annotated[
        str | None,
        typer.Option("--on", metavar="HOST", help="Run the whole study on this SSH host."),
    ] = None,
    detach: Annotated[
        bool,
        typer.Option(
            "--detach", help="With --on: return once the study is under way, and leave it running."
        ),
    ] = False,
    here: Annotated[
        bool,
        typer.Option(
            "--here", help="With --resume: move a study from its SSH host to this machine."
        ),
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
    max_cycles: MaxCycles = None,
    mode: Mode = None,
    allow_non_base_branch: AllowNonBaseBranch = False,
    webui_port: WebuiPort = None,
    no_webui: NoWebui = False,
) -> None:
    """Run a study with the saved settings, or resume one.

    The settings come from arbor.yaml, or from a bundled task, as in
    `arbor run task=flights`. `arbor config` prints them.
    """
    from arbor.cli.operations.run import Place, run_study
    from arbor.config import Invocation

    flags = flag_overrides(max_cycles, mode, allow_non_base_branch, webui_port, no_webui)
    overrides = [*(overrides or []), *flags]
    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides, config_file=config_file, goal=goal)
    place = Place(host=on, detach=detach, is_here=here)
    run_study(
        invocation,
        run_name,
        resume=resume,
        multirun=multirun,
        yes=yes,
        place=place,
        from_run=from_run,
    )


@app.command()
def version() -> None:
    """Print Arbor's version."""
    from importlib import metadata

    print(f"arbor {metadata.version('arbor-dvc')}")
