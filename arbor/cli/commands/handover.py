"""Commands that hand a result over: `ship`, `judge`, `push`, `pull` and `verify`."""

from pathlib import Path
from typing import Annotated

import typer

from arbor.cli.options import HERE, AsJson, ConfigFile, Cwd, Overrides, Yes, find_config_file

app = typer.Typer()

RunAndOverrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[RUN] [KEY=VALUE]...",
        help="A study's name, by default the latest, and any settings to change.",
        show_default=False,
    ),
]
Run = Annotated[str | None, typer.Argument(help="A study's name.", show_default=False)]
Remote = Annotated[str, typer.Option(help="A git remote, by name or URL.")]


@app.command()
def ship(
    words: RunAndOverrides = None,
    ablation: Annotated[
        bool,
        typer.Option(help="Take each change out in turn, and drop those that make no difference."),
    ] = True,
    pr: Annotated[
        bool, typer.Option("--pr", help="Push the branch, and open a pull request with gh.")
    ] = False,
    remote: Remote = "origin",
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Ship even a result that is worse than your own code.")
    ] = False,
    rest: Annotated[
        bool,
        typer.Option(
            "--rest", help="If your branch has some of the changes already, ship the others."
        ),
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Turn a study's result into a branch and a pull request's text.

    Arbor keeps the changes that matter, and measures them again. Your own
    branch stays as it is, and nothing is pushed without --pr.
    """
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


@app.command()
def judge(
    base: Annotated[
        str,
        typer.Argument(help="The commit to beat. Its evaluation and settings are used for both."),
    ],
    head: Annotated[str, typer.Argument(help="The commit with the change.")],
    overrides: Overrides = None,
    direct: Annotated[
        bool,
        typer.Option(
            "--direct",
            help="Compare with BASE itself, and not with the commit where HEAD branched off.",
        ),
    ] = False,
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save verdict.md and verdict.json in this folder."),
    ] = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
) -> None:
    """Test whether one commit really beats another, with no study.

    Exits 0 for a proven gain, 1 for none, and 2 if it can't judge.
    """
    from arbor.cli.operations.judge import judge_commits
    from arbor.config import Invocation

    config_file = find_config_file(config, cwd)
    invocation = Invocation(cwd=cwd, overrides=overrides or [], config_file=config_file)
    judge_commits(invocation, base, head, output, as_json=as_json, markdown=markdown, direct=direct)


@app.command()
def push(run: Run = None, remote: Remote = "origin", yes: Yes = False, cwd: Cwd = HERE) -> None:
    """Share a study, by default the latest, through a git remote.

    No held-out data, log or transcript is sent.
    """
    from arbor.cli.ask import say
    from arbor.cli.consent import consent_to_send
    from arbor.cli.finding import find_study
    from arbor.handover import remote as sharing

    say(sharing.push(find_study(cwd, run), remote, consent_to_send(yes)))


@app.command()
def pull(run: Run = None, remote: Remote = "origin", cwd: Cwd = HERE) -> None:
    """Fetch the studies that others have pushed, or one of them.

    Nothing in them is run.
    """
    from arbor.cli.ask import say
    from arbor.handover import remote as sharing

    for line in sharing.pull(cwd, run, remote):
        say(line)


@app.command()
def verify(
    words: RunAndOverrides = None,
    shipped: Annotated[
        bool, typer.Option("--ship", help="Check the branch that `arbor ship` made.")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Measure a study's result again, to see whether it holds.

    Exits 0 if it holds, 1 if not, and 2 if Arbor can't tell.
    """
    from arbor.cli.operations.handover import find_session_and_overrides, verify_claim

    session, overrides = find_session_and_overrides(cwd, words or [])
    verify_claim(session, overrides, shipped=shipped, yes=yes)
