"""Commands that hand a result over: `ship`, `judge`, `push`, `pull` and `verify`."""

from pathlib import Path
from typing import Annotated

import typer

from arbor.cli.options import HERE, AsJson, ConfigFile, Cwd, Overrides, Yes, find_config_file

app = typer.Typer()

RunAndOverrides = Annotated[
    list[str] | None, typer.Argument(metavar="[RUN] [KEY=VALUE]...", show_default=False)
]
Run = Annotated[str | None, typer.Argument(help="A study's name.", show_default=False)]
Remote = Annotated[str, typer.Option(help="A git remote, by name or URL.")]


@app.command()
def ship(
    words: RunAndOverrides = None,
    ablation: Annotated[
        bool, typer.Option(help="Take each change out in turn, and drop the idle ones.")
    ] = True,
    pr: Annotated[
        bool, typer.Option("--pr", help="Push the branch, and open a pull request with gh.")
    ] = False,
    remote: Remote = "origin",
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Ship even a result that is worse than its base.")
    ] = False,
    rest: Annotated[
        bool,
        typer.Option("--rest", help="If your branch has a part of the changes, ship the rest."),
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Make a branch of the changes that matter, and a pull request's text with their proof."""
    from arbor.cli.operations.handover import find_session_and_overrides, ship_result

    session, overrides = find_session_and_overrides(cwd, words or [])
    ship_result(
        session,
        overrides,
        ablation=ablation,
        pr=pr,
        remote=remote,
        yes=yes,
        anyway=anyway,
        rest=rest,
    )


@app.command(
    help="Is HEAD really better than BASE? "
    "Exits 0 for a proven gain, 1 for none, and 2 if it can't judge."
)
def judge(
    base: Annotated[
        str, typer.Argument(help="The commit to beat. The evaluator and the settings are its own.")
    ],
    head: Annotated[str, typer.Argument(help="The commit with the change.")],
    overrides: Overrides = None,
    direct: Annotated[
        bool,
        typer.Option("--direct", help="Compare with BASE as it is, even if HEAD left it earlier."),
    ] = False,
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for verdict.md and .json.")
    ] = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
) -> None:
    from arbor.cli.operations.judge import judge_commits
    from arbor.config import Invocation

    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides or [], config_file=config_file)
    judge_commits(invocation, base, head, output, as_json=as_json, markdown=markdown, direct=direct)


@app.command(
    help="Share a study, by default the latest, over a git remote. "
    "No held-out data, log or transcript goes."
)
def push(run: Run = None, remote: Remote = "origin", yes: Yes = False, cwd: Cwd = HERE) -> None:
    from arbor.cli.ask import say
    from arbor.cli.consent import consent_to_send
    from arbor.cli.finding import find_study
    from arbor.handover import remote as sharing

    say(sharing.push(find_study(cwd, run), remote, consent_to_send(yes)))


@app.command()
def pull(run: Run = None, remote: Remote = "origin", cwd: Cwd = HERE) -> None:
    """Get the studies that were shared, or one of them. Nothing in them is run."""
    from arbor.cli.ask import say
    from arbor.handover import remote as sharing

    for line in sharing.pull(cwd, run, remote):
        say(line)


@app.command()
def verify(
    words: RunAndOverrides = None,
    shipped: Annotated[
        bool, typer.Option("--ship", help="Check the shipped branch, instead of trunk.")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Run a study's baseline and result again. Exits 0 if its claim holds, and 1 if not."""
    from arbor.cli.operations.handover import find_session_and_overrides, verify_claim

    session, overrides = find_session_and_overrides(cwd, words or [])
    verify_claim(session, overrides, shipped=shipped, yes=yes)
