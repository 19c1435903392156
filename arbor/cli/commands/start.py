"""From a plain repository to a running study: `start`, `init`, `check`, `setup` and `doctor`."""

import asyncio
from typing import Annotated

import typer

from arbor.cli.ask import say
from arbor.cli.options import HERE, ConfigFile, Cwd, Goal, Mode, Overrides, RunName, Yes
from arbor.config import Invocation
from arbor.errors import UsageError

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
    max_cycles: Annotated[int | None, typer.Option(help="How many experiments to run.")] = None,
    allow_non_base_branch: Annotated[
        bool, typer.Option("--allow-non-base-branch", help="Start from here.")
    ] = False,
    mode: Mode = None,
    no_webui: Annotated[bool, typer.Option("--no-webui", help="Serve no live page.")] = False,
    webui_port: Annotated[
        int | None, typer.Option(help="Serve the live page on this port.")
    ] = None,
) -> None:
    """Turn a goal into a contract, and start a study. `arbor` alone does the same."""
    from arbor.cli.launch import flag_overrides, launch, resume_study
    from arbor.cli.onboarding.contract import Contract
    from arbor.cli.onboarding.intake import Conversation, is_setting
    from arbor.lab.repo.preflight import check_run_name

    flags = flag_overrides(max_cycles, mode, allow_non_base_branch, webui_port, no_webui)
    goal = (
        " ".join(
            filter(None, [goal, *(word for word in words or [] if not is_setting(word))])
        ).strip()
        or None
    )
    typed = Invocation(
        cwd=cwd, overrides=[*filter(is_setting, words or []), *flags], config_file=config, goal=goal
    )
    if resume:
        return resume_study(typed, run_name, yes)
    if run_name:
        check_run_name(run_name)
    contract = Contract(typed)
    if not Conversation(contract, unattended=yes).run():
        return say("Nothing was saved or started.")
    return launch(contract.settings, run_name, yes)


@app.command()
def init(
    overrides: Overrides = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
    goal: Goal = None,
    yes: Yes = False,
) -> None:
    """Write a contract from a few questions, with no model."""
    from arbor.cli.onboarding import questions
    from arbor.cli.onboarding.contract import Contract
    from arbor.cli.onboarding.screen import contract_screen
    from arbor.study.lifecycle.dry_run import dry_run

    contract = Contract(
        Invocation(cwd=cwd, overrides=overrides or [], config_file=config, goal=goal)
    )
    if contract.settings.config.task.example:
        raise UsageError("A bundled task has its contract already. Start it with `arbor run`.")
    if yes:
        questions.guess(contract)
    else:
        questions.interview(contract)
    path = contract.save()  # first, so that a failed evaluation loses no answer
    say(f"The contract is in {path}. Measuring the baselines ...")
    try:
        measured = dry_run(contract.settings)
    except UsageError as error:
        raise UsageError(
            f"{error}\nMend that, in {path} if need be, and then run `arbor check`."
        ) from None
    say(
        f"\n{contract_screen(contract.settings.config, measured)}\n\nStart the study with: arbor run"
    )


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
    from arbor.audit import audit as auditing
    from arbor.cli.onboarding.screen import audit_screen, check_screen
    from arbor.config.loading.compose import compose
    from arbor.study.lifecycle.dry_run import dry_run

    # Nothing is merged here, so any branch will do.
    typed = ["git.allow_non_base_branch=true", *(overrides or [])]
    settings = compose(Invocation(cwd=cwd, overrides=typed, config_file=config))
    for line in (*settings.notices_for("arbor"), "Measuring the baselines ..."):
        say(line)
    if not audit:
        if minutes is not None:
            raise UsageError("--minutes is for --audit.")
        return say(check_screen(settings.config, dry_run(settings, repeats)))

    def announce(cost: str, seconds: float) -> bool:
        say(cost)
        return True

    done = asyncio.run(
        auditing.audit(
            settings, announce, repeats, auditing.MINUTES if minutes is None else minutes
        )
    )
    say(f"{check_screen(settings.config, done.measured)}\n\n{audit_screen(done)}")
    if done.findings and done.findings.holes:
        say('\nTo have a model mend the evaluation, run `arbor`, and type "mend it".')
        raise typer.Exit(UsageError.exit_code)
    return None


@app.command()
def setup(
    model: Annotated[
        str | None, typer.Option(help="A litellm model name. With it, nothing is asked.")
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
def doctor(overrides: Overrides = None, cwd: Cwd = HERE, config: ConfigFile = None) -> None:
    """Check git, DVC, the sandbox, the model and the repository."""
    from arbor.cli.onboarding.doctor import examine

    if not examine(Invocation(cwd=cwd, overrides=overrides or [], config_file=config)):
        raise typer.Exit(UsageError.exit_code)
