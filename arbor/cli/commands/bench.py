"""`arbor bench table` and `arbor bench speed`."""

from pathlib import Path
from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, Goal

app = typer.Typer()
bench = typer.Typer(
    help="Write an evaluation for a table of data, or for speed.", no_args_is_help=True
)
app.add_typer(bench, name="bench")

CommitUnasked = Annotated[bool, typer.Option("--yes", "-y", help="Commit it without asking.")]


@bench.command()
def table(
    file: Annotated[Path, typer.Argument(help="A CSV or Parquet file.", show_default=False)],
    target: Annotated[str, typer.Option(help="The column to predict.")],
    run: Annotated[
        str,
        typer.Option(
            help=(
                "Your command that trains and predicts, such as "
                "'python model.py {train} {input} {output}'."
            )
        ),
    ],
    metric: Annotated[
        str | None,
        typer.Option(
            help="The score, such as auc, f1 or mae. Default: accuracy, or rmse for numbers."
        ),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(help="Which of two classes is the positive one. Default: the rarer."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(help="Keep rows with the same value in this column in the same split."),
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="Split by this column, and hold out the latest rows.")
    ] = None,
    independent: Annotated[
        bool,
        typer.Option(
            "--independent", help="The rows are unrelated, so they need no --group or --time."
        ),
    ] = False,
    folds: Annotated[
        int | None,
        typer.Option(help="Cross-validate with this many folds, such as 5. For a small table."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(help="A column to leave out. It may be repeated.")
    ] = None,
    goal: Goal = None,
    yes: CommitUnasked = False,
    cwd: Cwd = HERE,
) -> None:
    """Split a table into training and held-out rows, and write a scorer and arbor.yaml."""
    from arbor.bench.table.build import Request, build
    from arbor.cli.onboarding.benchmarks import offer

    path = cwd / file.expanduser()
    request = Request(
        path, target, run, metric, positive, group, time, drop or [], independent, folds
    )
    offer(cwd, lambda: build(cwd, request), goal, yes)


@bench.command()
def speed(
    run: Annotated[
        str, typer.Option(help="The command to time. It may hold {input} and {output}.")
    ],
    test: Annotated[str | None, typer.Option(help="A command that must still pass.")] = None,
    build: Annotated[
        str | None, typer.Option(help="A command that runs first, and isn't timed.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", help="A file, folder or glob to put in place of {input}."),
    ] = None,
    held_out: Annotated[
        list[str] | None, typer.Option(help="Like --input, for inputs that the model can't see.")
    ] = None,
    ignore: Annotated[
        str | None, typer.Option(help="A regular expression for output lines that may differ.")
    ] = None,
    protect: Annotated[
        list[str] | None, typer.Option(help="Another path that the model may not change.")
    ] = None,
    goal: Goal = None,
    yes: CommitUnasked = False,
    cwd: Cwd = HERE,
) -> None:
    """Time a command whose output must stay the same, and write arbor.yaml."""
    from arbor.bench import speed as timing
    from arbor.cli.onboarding.benchmarks import offer

    request = timing.Request(run, test, build, inputs or [], held_out or [], ignore, protect or [])
    offer(cwd, lambda: timing.build(cwd, request), goal, yes)
