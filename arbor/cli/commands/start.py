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
def start(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[GOAL] [KEY=VALUE]...",
            help="What should get better, in quotes, and any settings, such as budget.time=8h.",
            show_default=False,
        ),
    ] = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
    goal: Goal = None,
    yes: Yes = False,
    run_name: NewRunName = None,
    resume: Resume = False,
    max_cycles: MaxCycles = None,
    allow_non_base_branch: AllowNonBaseBranch = False,
    mode: Mode = None,
    no_webui: NoWebui = False,
    webui_port: WebuiPort = None,
) -> None:
    """Set up a study from your goal, and run it. Short: arbor "a goal"

    A model reads the repository, and finds or writes the evaluation. Arbor
    scores your code as it stands, and shows what it will measure, protect
    and spend. The study starts when you agree.
    """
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
    """Write arbor.yaml from a few questions, with no model.

    It scores your code once to try your answers, and starts no study.
    """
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
        int,
        typer.Option(min=1, help="How often to run each evaluation, at least, to see its noise."),
    ] = 3,
    audit: Annotated[
        bool,
        typer.Option("--audit", help="Also try to cheat the evaluation. Exits 2 if that works."),
    ] = False,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="How long --audit may keep trying. Default: 15.")
    ] = None,
) -> None:
    """Run your evaluation, and show its score, noise and time."""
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
        typer.Option(help="PROVIDER/MODEL, claude_code or codex. Skips the questions."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="The server's URL, if it is not the provider's own.")
    ] = None,
    api_key: Annotated[
        str | None, typer.Option(help="The API key. Default: the provider's environment variable.")
    ] = None,
) -> None:
    """Choose a model, try it, and save it for all your projects."""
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
    """Check that git, DVC, the sandbox and the model work.

    It also checks the settings and the repository, and exits 2 if a study
    could not start. The model gets one short conversation.
    """
    from arbor.cli.onboarding.doctor import examine
    from arbor.config import Invocation
    from arbor.errors import UsageError

    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides or [], config_file=config_file)
    can_start = examine(invocation, host=on)
    if not can_start:
        raise typer.Exit(UsageError.exit_code)
