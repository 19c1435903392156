"""Runs a task's evaluation as a study would, to show the user what it gives."""

import asyncio
from dataclasses import dataclass

from arbor.config import Settings
from arbor.errors import UsageError
from arbor.gate.conditions import Gap
from arbor.lab.repo.editable import training_scripts
from arbor.measure.file_guesses import describe_files
from arbor.measure.measurer import no_score
from arbor.measure.testbed import Testbed, open_testbed
from arbor.tree import Measurement, Split
from arbor.views.data.terms import Row


@dataclass(frozen=True)
class DryRun:
    runs: dict[Split, list[Measurement]]  # each has a score and its seconds
    direction: str
    sealed: bool
    files: list[Row]  # which are editable, protected, hidden and input
    gate: list[Row]  # what it will cost, and what it could prove
    gaps: list[Gap]  # what any gain would lack for a proof
    training: list[str]  # those scripts that seem to train as well as score


def dry_run(settings: Settings, repeats: int = 1) -> DryRun:
    """Score the baseline at least `repeats` times on dev and on test. Raise `UsageError`."""

    async def run() -> DryRun:
        async with open_testbed(settings) as testbed:
            return await dry_run_on(testbed, repeats)

    return asyncio.run(run())


async def dry_run_on(testbed: Testbed, repeats: int) -> DryRun:
    await testbed.rehearse_study()
    task = testbed.config.task
    baseline = testbed.runs.baseline
    splits: list[Split] = ["dev", "test"] if task.eval.test else ["dev"]
    for split in splits:
        while len(baseline.runs(split)) < repeats:
            run = await testbed.measurer.repeat(baseline, split, "trunk")
            if run.score is None:
                problem = f"On {split}, with ARBOR_SEED={run.seed}, {run.error}"
                raise UsageError(problem, public=no_score(run).public)
    scripts = training_scripts(testbed.project)
    return DryRun(
        runs={split: baseline.runs(split) for split in splits},
        direction=testbed.runs.objective.direction,
        sealed=testbed.seal.sandbox.sealed,
        files=describe_files(testbed.project),
        gate=testbed.baseline.describe_gate(),
        gaps=testbed.baseline.missing_conditions(),
        training=[script.removeprefix(f"{task.folder}/") for script in scripts],
    )
