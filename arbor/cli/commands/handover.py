"""`arbor ship`, `arbor judge`, `arbor push`, `arbor pull` and `arbor verify`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

import typer

from arbor.cli.ask import confirm, say
from arbor.cli.options import HERE, AsJson, ConfigFile, Cwd, Overrides, Yes
from arbor.config import Invocation, Settings
from arbor.errors import UsageError, explained
from arbor.text import plain
from arbor.tree import Session, Tree, find_session
from arbor.views.data.wording import count

app = typer.Typer()

Words = Annotated[
    list[str] | None, typer.Argument(metavar="[RUN] [KEY=VALUE]...", show_default=False)
]
Run = Annotated[str | None, typer.Argument(help="A study's name.", show_default=False)]
Remote = Annotated[str, typer.Option(help="A git remote, by name or URL.")]


def _study_and_settings(cwd: Path, words: list[str] | None) -> tuple[Session, list[str]]:
    names, overrides = (
        [it for it in words or [] if "=" not in it],
        [it for it in words or [] if "=" in it],
    )
    if len(names) > 1:
        raise UsageError(f"Name one study, and not {' and '.join(names)}.")
    return find_session(cwd, names[0] if names else None), overrides


def _agreed(settings: Settings, tree: Tree, yes: bool) -> bool:
    """A terminal is asked. A script is not, unless a pulled study would reach outside the sandbox."""
    from arbor.handover.recorded import reaching_out
    from arbor.lab import choose_sandbox

    risks = reaching_out(settings, tree)
    risks += (
        ["There is no sandbox here."]
        if tree.started.pulled_from and not choose_sandbox(settings.config).sealed
        else []
    )
    if risks:
        say(
            "\n  ".join(
                ["This study is someone else's, and it would act with your own rights:", *risks]
            )
        )
    if risks and not (yes or sys.stdin.isatty()):
        raise UsageError("Nothing was run. If you trust it, add --yes.")
    return yes or not sys.stdin.isatty() or confirm("Go on?")


@app.command()
def ship(
    words: Words = None,
    ablation: Annotated[
        bool, typer.Option(help="Take each change out in turn, and drop the idle ones.")
    ] = True,
    pr: Annotated[
        bool, typer.Option("--pr", help="Push the branch, and open a pull request with gh.")
    ] = False,
    remote: Remote = "origin",
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Make a branch of the changes that matter, and a pull request's text with their proof."""
    from arbor.handover import pull_request, shipment
    from arbor.handover.ship import Shipping

    session, overrides = _study_and_settings(cwd, words)
    if pr:
        pull_request.check_gh()
    shipping = Shipping(session, overrides, ablation)
    say(shipping.cost)
    if not _agreed(shipping.settings, shipping.tree, yes):
        return
    made, text = asyncio.run(shipping.run(say)), session.path / shipment.TEXT
    say(f"\n{pull_request.headline(made.outcome)} {pull_request.proof(made.outcome)}")
    for share in made.shares:
        say(
            f"  {'kept' if share.is_kept else 'dropped':<8}{share.title}. {pull_request.share_in_words(share)}".rstrip()
        )
    say(f"\nThe branch: {shipping.branch}\nThe request's text: {text}")
    if shipping.unpushed:
        commits = count(shipping.unpushed, "commit")
        say(
            f"No remote has {commits} of your own branch. Push that first, or the request will include it."
        )
    if pr and not made.outcome.is_proven and made.outcome.gain <= 0:
        raise UsageError("The branch is no better than its base, so no request was opened.")
    say(
        pull_request.open_request(shipping.tree, made, text, remote)
        if pr
        else "To open it: arbor ship --pr"
    )


@app.command()
def judge(
    base: Annotated[
        str, typer.Argument(help="The commit to beat. The evaluator and the settings are its own.")
    ],
    head: Annotated[str, typer.Argument(help="The commit with the change.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for verdict.md and .json.")
    ] = None,
    cwd: Cwd = HERE,
    config: ConfigFile = None,
) -> None:
    """Is HEAD really better than BASE? Exits 0 for a proven gain, 1 for none, and 2 if it can't judge."""
    from arbor.handover.judge import judge as run

    typed = Invocation(
        cwd=cwd, overrides=overrides or [], config_file=config and (cwd / config).resolve()
    )
    try:
        found = asyncio.run(
            run(typed, base, head, lambda line: print(plain(line), file=sys.stderr, flush=True))
        )
        texts = {"json": found.model_dump_json(indent=2) + "\n", "md": found.as_markdown()}
        for suffix, text in texts.items() if output else []:
            Path(output or "").mkdir(parents=True, exist_ok=True)
            Path(output or "", f"verdict.{suffix}").write_text(text, encoding="utf-8")
    except Exception as error:  # noqa: BLE001 - exit code 1 is a verdict, which no error may pass for
        raise UsageError(explained(error).public) from None
    say(texts["json"] if as_json else texts["md"] if markdown else found.in_words())
    raise typer.Exit(0 if found.verdict == "better" else 1)


@app.command()
def push(run: Run = None, remote: Remote = "origin", cwd: Cwd = HERE) -> None:
    """Share a study, by default the latest, over a git remote. No held-out data, log or transcript goes."""
    from arbor.handover import remote as sharing

    say(sharing.push(find_session(cwd, run), remote))


@app.command()
def pull(run: Run = None, remote: Remote = "origin", cwd: Cwd = HERE) -> None:
    """Get the studies that were shared, or one of them. Nothing in them is run."""
    from arbor.handover import remote as sharing

    for line in sharing.pull(cwd, run, remote):
        say(line)


@app.command()
def verify(
    words: Words = None,
    shipped: Annotated[
        bool, typer.Option("--ship", help="Check the shipped branch, instead of trunk.")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Run a study's baseline and result again. Exits 0 if its claim holds, and 1 if not."""
    from arbor.handover.verify import Refuted, Verifying

    session, overrides = _study_and_settings(cwd, words)
    verifying = Verifying(session, overrides, shipped)
    say("\n".join(verifying.plan))
    if not _agreed(verifying.settings, verifying.tree, yes):
        raise UsageError("Nothing was run.")
    try:
        say(f"The claim holds. {asyncio.run(verifying.run(say))}")
    except Refuted as refuted:
        say(f"The claim does not hold: {refuted}")
        raise typer.Exit(1) from None
