"""Runs a task's evaluators as a study would, and leaves no study behind."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from arbor.config import Settings
from arbor.errors import UsageError
from arbor.lab.repo.editable import training_scripts
from arbor.study.lifecycle import opening
from arbor.study.lifecycle.baseline import measure_baseline
from arbor.study.steps.measuring import no_score
from arbor.study.study import Study
from arbor.tree import Measurement, Split


@dataclass(frozen=True)
class DryRun:
    runs: dict[Split, list[Measurement]]  # each has a score and its seconds
    direction: str
    sealed: bool
    protected: list[str]  # with the scripts that are protected by default
    gate_cost: str
    training: list[str]  # those scripts that seem to train as well as score


def dry_run(settings: Settings, repeats: int = 1) -> DryRun:
    """At least `repeats` runs on dev and on test. Raises `UsageError` with the cause if one has no score."""

    async def run() -> DryRun:
        async with throwaway(settings) as study:
            return await baselines(study, repeats)

    return asyncio.run(run())


@asynccontextmanager
async def throwaway(settings: Settings, gated: bool = True) -> AsyncIterator[Study]:
    """A study that only measures. Its baseline has been scored on dev, and if `gated`, as the gate would."""
    if settings.config.task.eval.manual:
        raise UsageError(
            "A person measures this task, so there is no evaluator to run. Start with `arbor run`."
        )
    async with opening.start(settings, "arbor", keep=False) as study:
        await measure_baseline(study, gated)
        yield study


async def baselines(study: Study, repeats: int) -> DryRun:
    root, lab = study.tree.root, study.lab
    splits: list[Split] = ["dev", "test"] if lab.config.task.eval.test else ["dev"]
    for split in splits:
        while len(root.runs(split)) < repeats:
            if (run := await study.measurer.repeat(root, split, "trunk")).score is None:
                raise UsageError(
                    f"On {split}, with ARBOR_SEED={run.seed}, {run.error}",
                    public=no_score(run).public,
                )
    runs = {split: root.runs(split) for split in splits}
    training = [
        script.removeprefix(f"{lab.config.task.folder}/") for script in training_scripts(lab)
    ]
    return DryRun(
        runs,
        study.tree.direction,
        lab.sandbox.sealed,
        lab.protection.patterns,
        study.gate.cost(),
        training,
    )
