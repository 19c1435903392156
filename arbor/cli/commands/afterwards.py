"""`arbor record`, `arbor retry`, `arbor repair`, `arbor merge` and `arbor clean`."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, Overrides, Run, RunName, Yes
from arbor.config import Invocation
from arbor.errors import UsageError
from arbor.text import plain
from arbor.tree import Busy, Ledger, find_session, inbox, node_id

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True})  # a negative number is no option
def record(
    values: Annotated[
        list[float], typer.Argument(help="Measurements of the code that the study asked about.")
    ],
    run_name: RunName = None,
    cwd: Cwd = HERE,
) -> None:
    """Enter measurements that you took yourself (task.eval.manual)."""
    from arbor.study.steps import manual
    from arbor.views.data.result import resume_command

    session = find_session(cwd, run_name)
    try:
        with closing(Ledger(session)) as ledger:
            manual.enter(ledger, values)
    except Busy:
        manual.check(session.load(), values)
        inbox.send(session, inbox.Command(verb="record", values=values))
        print("Sent to the running study.")
        return
    tree = ledger.tree
    print(
        plain(
            manual.request(tree, tree.awaited)
            if tree.awaited
            else f"All in. Go on: {resume_command(tree)}"
        )
    )


@app.command()
def retry(
    node: Annotated[str, typer.Argument(help="A node that ended without a merge.")],
    overrides: Overrides = None,
    run_name: RunName = None,
    later: Annotated[
        bool, typer.Option("--later", help="Only queue it, for the next resume.")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Try a node again, from its earlier edits. It counts as one more experiment."""
    from arbor.cli.launch import resume_study
    from arbor.study.plans import check_retry

    session = find_session(cwd, run_name)
    check_retry(tree := session.load(), node := node_id(node))
    is_live = session.is_live()
    if overrides and (is_live or later):
        raise UsageError("Settings can change only when a study resumes. Leave them out here.")
    inbox.send(session, inbox.Command(verb="retry", node=node))
    if is_live or later:
        print(f"Node {node} is queued for {'the running study' if is_live else 'the next resume'}.")
        return
    room = [f"coordinator.max_cycles={max(tree.cycles + 1, tree.config.coordinator.max_cycles)}"]
    resume_study(Invocation(cwd=cwd, overrides=[*room, *(overrides or [])]), str(session.path), yes)


@app.command()
def repair(run: Run = None, cwd: Cwd = HERE) -> None:
    """Cut a damaged study back to where its journal replays, so that it can be resumed."""
    from arbor.study.lifecycle import repair as repairing
    from arbor.views.data.result import resume_command

    session = find_session(cwd, run)
    print(plain(f"{repairing.repair(session)}\nGo on with: {resume_command(session.load())}"))


@app.command()
def merge(
    run: Run = None,
    scaffold: Annotated[
        bool, typer.Option(help="Also bring Arbor's DVC stage, so that `dvc repro` works.")
    ] = False,
    cwd: Cwd = HERE,
) -> None:
    """Bring a study's trunk into your current branch."""
    from arbor.handover.merge import merge_trunk

    print(plain(merge_trunk(find_session(cwd, run), scaffold)))


@app.command()
def clean(
    run: Run = None,
    branches: Annotated[
        bool, typer.Option("--branches", help="Also delete its branches, trunk included.")
    ] = False,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="Also delete its DVC experiments.")
    ] = False,
    stub: Annotated[
        bool, typer.Option("--stub", help="Also remove the empty .dvc/ that Arbor added.")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Remove a study's worktrees. Its journal, report and logs stay."""
    from arbor.handover import clean as cleaning

    session = find_session(cwd, run)
    editing = [
        node.id
        for node in session.load().running.values()
        if node.phase in ("implement", "resolve")
    ]
    if editing and not yes and not session.is_live():
        raise UsageError(
            f"Node {editing[0]} has edits that only its worktree holds. Resume the study, or add --yes."
        )
    if branches and not yes and sys.stdin.isatty():
        typer.confirm(
            f"Delete the branches of {session.name}, with any gain that you haven't merged?",
            abort=True,
        )
    for line in cleaning.clean(session, branches, experiments, stub):
        print(line)
