"""Measures the user's own commit, before anything is spent."""

from arbor.errors import LabError, UsageError
from arbor.lab import preflight
from arbor.lab.dvc.recipe import recipe
from arbor.lab.evaluation.stage_cache import unseeded
from arbor.study.lifecycle import rehearsal
from arbor.study.lifecycle.first_runs import settle_inputs
from arbor.study.study import Study
from arbor.tree import ROOT, events as ev


async def measure_baseline(study: Study, gated: bool = True) -> None:
    """Without `gated`, on dev alone, and with no rehearsal."""
    tree, task, root = study.tree, study.config.task, study.tree.root
    assert root.code
    is_new = not root.commit
    try:
        if is_new:
            run = await settle_inputs(study)
            direction = task.metric.direction
            if task.metric.lower_is_better_key in run.metrics:
                direction = "minimize" if run.metrics[str(task.metric.lower_is_better_key)] else "maximize"
            commit = study.lab.experiments.commit_result(root.code, run, ROOT, "Measure the baseline")
            facts = {"recipe": recipe(study.lab), "unseeded": unseeded(study.lab.work / "stages")}
            study.ledger.add(ev.Baselined(commit=commit, dev=run.score, direction=direction, **facts))
        if gated:
            await study.gate.settle_tip()
    except LabError as error:
        landlocked = study.lab.sandbox.sealed and not study.lab.sandbox.mounts
        whole, public = (
            f"The baseline has no score, so nothing was spent: {text}{_hint(text, landlocked)}"
            for text in (str(error), error.public)
        )
        raise UsageError(whole, public=public) from None
    if is_new and gated:
        preflight.check_guards(task, tree.root.measurements)
        _check_experiment_time(study)
        await rehearsal.rehearse(study, run, commit)
        if not task.eval.manual:
            study.ledger.note(study.gate.cost())
        for name in (name for name, guard in task.guards.items() if guard.worse_by is not None and not guard.direction):
            better = "higher" if task.direction_of(name) == "maximize" else "lower"
            study.ledger.note(f"A {better} {name} counts as better. If it isn't, set task.guards.{name}.direction.")


def _check_experiment_time(study: Study) -> None:
    allowed, seconds = study.config.coordinator.experiment_time, study.tree.root.runs("dev")[0].seconds
    if allowed and seconds > allowed / 2:
        raise UsageError(
            f"The baseline took {seconds:.0f} s on dev, over half of an experiment's {allowed:g} s. "
            "Raise coordinator.experiment_time."
        )


def _hint(error: str, landlocked: bool) -> str:
    if "Read-only file system" in error:
        return (
            "\nEvaluations can't write to protected files, large inputs, or outside the repository and your home. "
            "Delete a large output that your own run left, or list the real inputs in task.data. "
            "A folder elsewhere goes in sandbox.writable."
        )
    if "Permission denied" in error and landlocked:
        return (
            "\nUnder Landlock, commands write only to their checkout, $TMPDIR and sandbox.writable, and held-out runs "
            "not even to the last. Multiprocessing needs sandbox.writable=[/dev/shm]. Your own checkout can't be read, "
            "so use relative paths, and give an editable install that isn't found its folder in task.vars.PYTHONPATH."
        )
    if "No such file" in error or "not found" in error or "Permission denied" in error:
        return "\nEvaluations see committed files and task.data. Only test and final runs see task.hidden."
    return ""
