"""From a plain repository to a running study: `start`, `init`, `check`, `setup` and `doctor`."""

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
    NoWebui,
    Overrides,
    RunName,
    WebuiPort,
    Yes,
    find_config_file,
    flag_overrides,
)

app = typer.Typer()


@app.command()
def start(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[GOAL] [KEY=VALUE]...", show_default=False)
    ] = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
    goal: Goal = None,
    yes: Yes = False,
    run_name: RunName = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a study instead.")] = False,
    max_cycles: MaxCycles = None,
    allow_non_base_branch: AllowNonBaseBranch = False,
    mode: Mode = None,
    no_webui: NoWebui = False,
    webui_port: WebuiPort = None,
) -> None:
    """Turn a goal into a contract, and start a study. `arbor` alone does the same."""
    from arbor.cli.operations.start import split_goal_and_overrides, start_study
    from arbor.config import Invocation

    goal, overrides = split_goal_and_overrides(goal, words or [])
    overrides += flag_overrides(max_cycles, mode, allow_non_base_branch, webui_port, no_webui)
    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides, config_file=config_file, goal=goal)
    start_study(invocation, run_name, resume=resume, yes=yes)


@app.command()
def init(
    overrides: Overrides = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
    goal: Goal = None,
    yes: Yes = False,
) -> None:
    """Write a contract from a few questions, with no model."""
    from arbor.cli.operations.init import write_contract
    from arbor.config import Invocation

    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides or [], config_file=config_file, goal=goal)
    write_contract(invocation, yes)


@app.command()
def check(
    overrides: Overrides = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
    repeats: Annotated[
        int, typer.Option(min=1, help="At least this many runs of each, to see the noise.")
    ] = 3,
    audit: Annotated[
        bool, typer.Option("--audit", help="Also try to get a false gain. Exits 2 if that works.")
    ] = False,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="The audit's time for probes. Default: 15.")
    ] = None,
) -> None:
    """Run the evaluations, and show the score that Arbor reads, its noise and its time."""
    from arbor.cli.operations.check import check_evaluation
    from arbor.config import Invocation

    # Nothing is merged here, so any branch will do.
    overrides = ["git.allow_non_base_branch=true", *(overrides or [])]
    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides, config_file=config_file)
    check_evaluation(invocation, repeats, with_audit=audit, minutes=minutes)


@app.command()
def setup(
    model: Annotated[
        str | None,
        typer.Option(help="A litellm model, claude_code or codex. With it, nothing is asked."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="The server, if it is not the provider's own.")
    ] = None,
    api_key: Annotated[
        str | None, typer.Option(help="Default: the provider's environment variable.")
    ] = None,
) -> None:
    """Pick a model, try it, and save it for every repository."""
    from arbor.cli.onboarding.model_setup import set_up

    set_up(model, base_url, api_key)
    print('Next, in your repository: arbor "what should get better"')


@app.command()
def doctor(
    overrides: Overrides = None,
    on: Annotated[
        str | None,
        typer.Option("--on", metavar="HOST", help="Check this SSH host, and install Arbor there."),
    ] = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
) -> None:
    """Check git, DVC, the sandbox, the model and the repository."""
    from arbor.cli.onboarding.doctor import examine
    from arbor.config import Invocation
    from arbor.errors import UsageError

    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides or [], config_file=config_file)
    can_start = examine(invocation, host=on)
    if not can_start:
        raise typer.Exit(UsageError.exit_code)
