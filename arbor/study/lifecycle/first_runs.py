"""The baseline's first runs, which show what it needs of the user's files outside git, and what it writes."""

import json

from arbor.lab import scaffold
from arbor.lab.repo.paths import is_within
from arbor.study.steps.measuring import no_score
from arbor.study.study import Study
from arbor.text import one_line
from arbor.tree import Measurement, Sharing, events as ev

LEAN = Sharing(settled=False, leftovers=False)


async def settle_inputs(study: Study) -> Measurement:
    """Returns the baseline's dev run. Files that look like results are left out, unless it can't run without them."""
    inputs = study.lab.inputs
    runs = await _first_runs(study)
    for need, names in {"untracked": inputs.untracked, "leftovers": inputs.leftovers}.items():
        if _has_failed(runs) and names and not getattr(inputs.sharing, need):
            _share(study, afresh=True, **{need: True})
            runs = await _first_runs(study)
    if not inputs.sharing.settled:
        _raise_unless_scored(runs)
        written = _written(study, runs)
        overwritten = [name for name in inputs.copies if name in written]
        _share(study, afresh=bool(overwritten), settled=True, written=written)
        if (
            _has_failed(runs := await _first_runs(study)) and overwritten
        ):  # it reads them as well, as with a database
            _share(study, afresh=True, copied=overwritten)
            runs = await _first_runs(study)
        _raise_unless_scored(runs)
        _tell(study)
    _raise_unless_scored(runs)
    return runs[0]


async def _first_runs(study: Study) -> list[Measurement]:
    """On dev, and on test if that could write to an input. Those that there are already cost nothing."""
    root, measurer = study.tree.root, study.measurer
    assert root.code
    take = len([run for run in root.measurements if run.score is None and run.split == "dev"])
    runs = [await measurer.measure(root.code, "dev", study.config.seed, node=root, take=take)]
    inputs = study.lab.inputs
    if (
        runs[0].score is not None
        and study.config.task.eval.test
        and (inputs.copies or inputs.leftovers or inputs.untracked or inputs.sharing.written)
    ):
        runs += root.runs("test")[:1] or [await study.gate.first_run()]
    return runs


def _has_failed(runs: list[Measurement]) -> bool:
    return runs[-1].score is None and "timed out" not in runs[-1].error.partition("\n")[0]


def _raise_unless_scored(runs: list[Measurement]) -> None:
    if runs[-1].score is None:
        raise no_score(runs[-1])


def _share(study: Study, afresh: bool, **changes: object) -> None:
    sharing = study.tree.sharing.model_copy(update=changes)
    study.ledger.add(ev.Shared(sharing=sharing, afresh=afresh))
    study.lab.inputs.share(sharing)


def _written(study: Study, runs: list[Measurement]) -> list[str]:
    """The final split is not run until the end, and is taken to write as the others do."""
    lab, names = study.lab, set()
    for run in runs:
        own = json.loads(study.session.evidence(run, scaffold.kept_name(scaffold.WRITTEN)) or "[]")
        names |= {
            *own,
            *(name.replace(run.split, "final") for name in own if study.config.task.eval.final),
        }
    writable = [
        path.relative_to(lab.repo).as_posix()
        for path in lab.boundaries.writable
        if lab.repo in path.parents
    ]
    return sorted(
        name for name in names if not lab.policy.is_masked(name) and not is_within(name, writable)
    )[:500]


def _tell(study: Study) -> None:
    inputs = study.lab.inputs
    sharing, results = (
        inputs.sharing,
        [name for name in inputs.leftovers if name.rstrip("/") not in inputs.logs],
    )
    said = {
        "Evaluations go without these ignored files, which look like results of your own runs: {}. "
        "If one is an input, list your inputs in task.data.": [] if sharing.leftovers else results,
        "The baseline needs ignored files that look like results, so these are inputs, the same for every node: {}. "
        "If your code makes one, make it in the evaluation too.": results
        if sharing.leftovers
        else [],
        "The baseline needs files that are not committed, so these are shared, and no node can change them: {}. "
        "Commit those that a clone needs.": inputs.untracked if sharing.untracked else [],
        "The baseline needs these ignored files and changes them, so each run gets a copy: {}.": sharing.copied,
    }
    for text, names in said.items():
        if names:
            study.ledger.note(text.format(one_line(", ".join(names), 200)))
