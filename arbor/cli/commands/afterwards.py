"""Commands for a study that has stopped: `record`, `retry`, `repair`, `merge` and `clean`."""

from typing import Annotated

import typer

from arbor.cli.options import HERE, Cwd, Overrides, Run, RunName, Yes

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True})  # a negative number is no option
def record(
    values: Annotated[
        list[float], typer.Argument(help="Measurements of the code that the study asked about.")
    ],
    run_name: RunName = None,
    cwd: Cwd = HERE,
) -> None:
    """Enter scores that you measured by hand.

    A study asks for them when task.eval.manual is set.
    """
    from arbor.cli.operations.record import record_values

    record_values(cwd, run_name, values)


@app.command()
def retry(
    node: Annotated[str, typer.Argument(help="An experiment that was not merged, such as 1.2.")],
    overrides: Overrides = None,
    run_name: RunName = None,
    later: Annotated[
        bool, typer.Option("--later", help="Only queue it, for the next resume.")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Try an experiment again, starting from its earlier edits.

    It counts as one more experiment, and resumes a study that has stopped.
    """
    from arbor.cli.operations.retry import retry_node

    retry_node(cwd, run_name, node, overrides or [], later=later, yes=yes)


@app.command()
def repair(run: Run = None, cwd: Cwd = HERE) -> None:
    """Make a study with a damaged journal resumable.

    The journal is cut back to the last event before the damage.
    """
    from arbor.cli.operations.repair import repair_study

    repair_study(cwd, run)


@app.command()
def merge(
    run: Run = None,
    scaffold: Annotated[
        bool, typer.Option(help="Also bring Arbor's DVC stage, so that `dvc repro` works.")
    ] = False,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Merge even a result that is worse than the baseline.")
    ] = False,
    rest: Annotated[
        bool,
        typer.Option(
            "--rest", help="If your branch has some of the changes already, take the others."
        ),
    ] = False,
    cwd: Cwd = HERE,
) -> None:
    """Merge a study's result into your current branch."""
    from arbor.cli.finding import find_study
    from arbor.handover.merge import merge_trunk
    from arbor.text import plain

    session = find_study(cwd, run)
    print(plain(merge_trunk(session, scaffold, anyway, rest)))


@app.command()
def clean(
    run: Run = None,
    branches: Annotated[
        bool,
        typer.Option("--branches", help="Also delete its branches, even the one with its result."),
    ] = False,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="Also delete its DVC experiments.")
    ] = False,
    losers: Annotated[
        bool,
        typer.Option("--losers", help="Also delete the branches and experiments that lost."),
    ] = False,
    stages: Annotated[
        bool, typer.Option("--stages", help="Also forget all cached results of your DVC stages.")
    ] = False,
    stub: Annotated[
        bool, typer.Option("--stub", help="Also remove the empty .dvc/ that Arbor added.")
    ] = False,
    yes: Yes = False,
    cwd: Cwd = HERE,
) -> None:
    """Free disk space by removing a study's working copies.

    Its journal, report and logs stay.
    """
    from arbor.cli.operations.clean import clean_study

    clean_study(
        cwd,
        run,
        branches=branches,
        experiments=experiments,
        stub=stub,
        losers=losers,
        stages=stages,
        yes=yes,
    )
