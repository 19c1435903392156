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
        str | None, typer.Argument(help="One experiment, such as 1.2, baseline or best.")
    ] = None,
    as_json: AsJson = False,
    cwd: Cwd = HERE,
) -> None:
    """Show a study's result and its experiments, or one of them."""
    from arbor.cli.operations.show import show_study

    show_study(cwd, run, node, as_json)


@app.command()
def runs(as_json: AsJson = False, cwd: Cwd = HERE) -> None:
    """List this project's studies, the latest last."""
    from arbor.cli.operations.runs import list_studies

    list_studies(cwd, as_json)


@app.command()
def diff(
    first: Annotated[
        str, typer.Argument(metavar="A", help="An experiment, such as 1.2, baseline or best.")
    ],
    second: Annotated[
        str | None,
        typer.Argument(
            metavar="[B]",
            help="Another one, to compare with A. Without it, you see what A changed.",
        ),
    ] = None,
    run: RunName = None,
    cwd: Cwd = HERE,
) -> None:
    """Show what an experiment changed, or compare two."""
    from arbor.cli.operations.diff import compare_nodes

    compare_nodes(cwd, run, first, second)


@app.command()
def report(
    run: Annotated[
        str | None, typer.Argument(help="A study's name or folder, or a tree file of arbor-agent.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save it here instead of printing it.")
    ] = None,
    cwd: Cwd = HERE,
) -> None:
    """Print a study's report, and bring its REPORT.md up to date."""
    from arbor.cli.operations.report import report_study

    report_study(cwd, run, output)


@app.command()
def export(
    run: Run = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .html file, a .csv file, or a folder for both."),
    ] = None,
    cwd: Cwd = HERE,
) -> None:
    """Save a study as one HTML page, and its experiments as CSV.

    The files go in the study's folder, unless you give --output.
    """
    from arbor.cli.operations.export import export_study

    export_study(cwd, run, output)
