"""A trivial change takes every step of a winner, so that what would stop one is met before anything is paid."""

from arbor.errors import LabError, UsageError
from arbor.lab import Worktree, experiment_ref, in_thread
from arbor.study.study import Study
from arbor.tree import Code, Measurement

_NAME = "rehearsal"
_FILE = "NOTES-rehearsal.md"
_LONGEST_REPEATED = (
    120  # seconds. A longer evaluation, or one that is given keys, is not paid for again
)


async def rehearse(study: Study, baseline: Measurement, trunk: str) -> None:
    """`trunk` is the baseline's commit."""
    try:
        code = await _commit(study, trunk)
        await _promote(study, code, await _evaluate(study, code, baseline), trunk)
    except LabError as error:
        problem = "A rehearsal with a trivial change failed, so no winner could merge, and nothing was spent"
        raise UsageError(f"{problem}: {error}", public=f"{problem}: {error.public}") from None


async def _commit(study: Study, trunk: str) -> Code:
    worktree = Worktree(study.lab, _NAME)
    try:
        await worktree.open(_NAME, trunk, trunk)
        exit_code, output = await worktree.run(f"echo A rehearsal > {_FILE}", timeout=600)
        snapshot = await worktree.snapshot("Rehearse")
    finally:
        await in_thread(worktree.remove)
    if exit_code != 0:
        raise LabError(f"an executor's command can't run: {output}")
    if objections := [text for text in snapshot.objections if _FILE not in text]:
        raise LabError(f"it would be void, since {objections[0]}")
    return snapshot.code


async def _evaluate(study: Study, code: Code, baseline: Measurement) -> Measurement:
    task = study.config.task
    if task.eval.manual or task.env or baseline.seconds > _LONGEST_REPEATED:
        return baseline
    if (
        run := await study.measurer.measure(code, "dev", study.config.seed, purpose="trunk")
    ).score is None:
        raise LabError(run.error)
    return run


async def _promote(study: Study, code: Code, run: Measurement, trunk: str) -> None:
    lab, name = study.lab, study.tree.run
    commit = lab.experiments.commit_result(code, run, _NAME, "Rehearse")
    if isinstance(row := await lab.experiments.table_row(commit), str):
        raise LabError(f"DVC can't read its commit: {row}")
    branch = f"{study.config.git.branch_prefix}/{name}/{_NAME}"
    try:
        lab.git.set_refs({f"refs/heads/{branch}": trunk})
        await lab.experiments.promote(
            experiment_ref(lab.base, f"{name}-{_NAME}"), commit, branch, trunk
        )
    finally:
        lab.git.set_refs({f"refs/heads/{branch}": None})
