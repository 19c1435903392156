"""Commands that read a study: `show`, `runs`, `diff`, `report` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from arbor.cli.options import HERE, AsJson, Cwd, Run, RunName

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
    from arbor.cli.operations.show import show_study

    show_study(cwd, run, node, as_json)


@app.command()
def runs(as_json: AsJson = False, cwd: Cwd = HERE) -> None:
    """List the studies here, the latest last."""
    from arbor.cli.operations.runs import list_studies

    list_studies(cwd, as_json)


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
    from arbor.cli.operations.diff import compare_nodes

    compare_nodes(cwd, run, first, second)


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
    from arbor.cli.operations.report import report_study

    report_study(cwd, run, output)


@app.command(
    help="Save the web page as one HTML file, and the nodes as CSV. "
    "By default, in the study's folder."
)
def export(
    run: Run = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .html file, a .csv file, or a folder for both."),
    ] = None,
    cwd: Cwd = HERE,
) -> None:
    from arbor.cli.operations.export import export_study

    export_study(cwd, run, output)
