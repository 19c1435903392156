"""Commands that read a study: show, runs, diff, report and export."""

import json
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from arbor.cli.options import HERE, AsJson, Cwd, Run, RunName
from arbor.errors import ArborError, UsageError
from arbor.tree import find_session, list_sessions

app = typer.Typer()


@app.command()
def show(
    run: Run = None,
    node: Annotated[
        str | None, typer.Argument(help="One node, such as 1.2, baseline or best.")
    ] = None,
    as_json: AsJson = False,
    cwd: Cwd = HERE,
) -> None:
    """Show a study's tree and scores, or one node."""
    from arbor.views.data import find_node, node_summary, summary
    from arbor.views.data.headline import headline

    names_a_node = (
        run
        and not node
        and re.fullmatch(r"n?\d+(\.\d+)*|root|baseline|trunk|best", run, re.IGNORECASE)
    )
    if names_a_node and run not in [session.name for session in list_sessions(cwd)]:
        run, node = None, run
    session = find_session(cwd, run)
    tree = session.load()
    if as_json:
        lead = {} if node else {"headline": asdict(headline(tree, session))}
        print(
            json.dumps(
                node_summary(tree, find_node(tree, node)) if node else summary(tree) | lead,
                indent=2,
            )
        )
        return

    from arbor.views.terminal import rich_text

    console = rich_text.console()
    if node:
        found = find_node(tree, node)
        console.print(rich_text.node_card(tree, found))
        if (folder := session.node_dir(found.id)).is_dir():
            console.print(
                rich_text.text(f"\nIts diff, transcript and logs: {folder}", "dim"), soft_wrap=True
            )
        return
    console.print(rich_text.status(session, tree))
    if tree.root.children:
        print("", *rich_text.plain_lines(tree, console), sep="\n")


@app.command()
def runs(as_json: AsJson = False, cwd: Cwd = HERE) -> None:
    """List the studies here, the latest last."""
    from arbor.views.data import overview
    from arbor.views.terminal import rich_text

    studies = []
    for session in list_sessions(cwd):
        try:
            studies.append((session, session.load()))
        except ArborError as error:  # one damaged study must not hide the others
            print(f"arbor: {error}", file=sys.stderr)
    if as_json:
        print(json.dumps([overview(tree) for _, tree in studies], indent=2))
    elif studies:
        rich_text.console().print(rich_text.studies(studies), soft_wrap=True)
    else:
        print(f"There is no study in {cwd}. Start one with `arbor run`, or pass --cwd.")


@app.command()
def diff(
    first: Annotated[
        str, typer.Argument(metavar="A", help="A node, such as 1.2, baseline or best.")
    ],
    second: Annotated[
        str | None, typer.Argument(metavar="[B]", help="Without it: what A changed on trunk.")
    ] = None,
    run: RunName = None,
    cwd: Cwd = HERE,
) -> None:
    """Compare two nodes: their scores and their code."""
    from arbor.views.data import changes, find_node
    from arbor.views.terminal import rich_text

    tree = find_session(cwd, run).load()
    new = find_node(tree, second or first)
    old = find_node(tree, first) if second else tree.started_from(new)
    patch = changes.between(tree, old, new) or "Their code is the same."
    rich_text.console().print(
        rich_text.side_by_side(tree, old, new), "", rich_text.patch(patch), sep="\n", soft_wrap=True
    )


@app.command()
def report(
    run: Annotated[
        str | None, typer.Argument(help="A study's name or folder, or an arbor-agent tree.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save it here instead of printing it.")
    ] = None,
    cwd: Cwd = HERE,
) -> None:
    """Write a study's REPORT.md again, and print it."""
    from arbor.views.report.legacy import find_old_tree, old_report
    from arbor.views.report.report import copy_report, write_report

    if old := run and find_old_tree(cwd, run):
        text = old_report(old)
        if output:
            output.write_text(text, encoding="utf-8")
    else:
        path = write_report(find_session(cwd, run))
        text = path.read_text(encoding="utf-8")
        print(f"Wrote {path}", file=sys.stderr)
        if output:
            copy_report(path, output)
    print(f"Wrote {output}" if output else text.rstrip())


@app.command()
def export(
    run: Run = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .html file, a .csv file, or a folder for both."),
    ] = None,
    cwd: Cwd = HERE,
) -> None:
    """Save the web page as one HTML file, and the nodes as CSV. By default, in the study's folder."""
    from arbor.views.web.export import nodes_csv, standalone_page

    session = find_session(cwd, run)
    makers = {".html": lambda: standalone_page(session), ".csv": lambda: nodes_csv(session.load())}
    target = output or session.path
    if target.is_dir() or not target.suffix:
        paths = [target / f"{session.name}{suffix}" for suffix in makers]
    elif target.suffix.lower() in makers:
        paths = [target]
    else:
        raise UsageError(f"Can't export to {target}. Name a .html file, a .csv file or a folder.")
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(makers[path.suffix.lower()](), encoding="utf-8", newline="")
        print(f"Wrote {path}")
