"""Measures the user's own commit, before anything is spent."""

from arbor.errors import LabError, NoScore, UsageError
from arbor.lab import preflight
from arbor.lab.dvc.recipe import recipe
from arbor.lab.evaluation.stage_cache import unseeded
from arbor.lab.sandbox.hints import hints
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
                direction = (
                    "minimize" if run.metrics[str(task.metric.lower_is_better_key)] else "maximize"
                )
            commit = study.lab.experiments.commit_result(
                root.code, run, ROOT, "Measure the baseline"
            )
            facts = {"recipe": recipe(study.lab), "unseeded": unseeded(study.lab.work / "stages")}
            study.ledger.add(
                ev.Baselined(commit=commit, dev=run.score, direction=direction, **facts)
            )
        if gated:
            await study.gate.settle_tip()
    except LabError as error:
        whole, public = (_refusal(study, error, text) for text in (str(error), error.public))
        raise UsageError(whole, public=public) from None
    if is_new and gated:
        preflight.check_guards(task, tree.root.measurements)
        _check_experiment_time(study)
        await rehearsal.rehearse(study, run, commit)
        if not task.eval.manual:
            study.ledger.note(study.gate.cost())
        for name in (
            name
            for name, guard in task.guards.items()
            if guard.worse_by is not None and not guard.direction
        ):
            better = "higher" if task.direction_of(name) == "maximize" else "lower"
            study.ledger.note(
                f"A {better} {name} counts as better. If it isn't, set task.guards.{name}.direction."
            )


def _refusal(study: Study, error: LabError, text: str) -> str:
    advice = hints(study.lab, text) if isinstance(error, NoScore) else []
    return "\n".join([f"The baseline has no score, so nothing was spent: {text}", *advice])


def _check_experiment_time(study: Study) -> None:
    allowed, seconds = (
        study.config.coordinator.experiment_time,
        study.tree.root.runs("dev")[0].seconds,
    )
    if allowed and seconds > allowed / 2:
        raise UsageError(
            f"The baseline took {seconds:.0f} s on dev, over half of an experiment's {allowed:g} s. "
            "Raise coordinator.experiment_time."
        )
