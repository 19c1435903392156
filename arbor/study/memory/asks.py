"""Counts how often earlier studies have asked the data that a new one holds out."""

from dataclasses import dataclass

from arbor.gate.reuse import risk_share
from arbor.study.memory.held_out_data import is_same_data, marks_of
from arbor.study.memory.relevance import Candidate
from arbor.tree import Tree, events as ev
from arbor.tree.memory import DataMark, EarlierUse


@dataclass(frozen=True)
class EarlierStudy:
    """An earlier study, read to its end."""

    found: Candidate
    tree: Tree
    verdicts: list[ev.Judged | ev.Tried]

    @classmethod
    def read(cls, found: Candidate) -> "EarlierStudy":
        reader = found.session.reader()
        verdicts = [event for event in reader.read() if isinstance(event, ev.Judged | ev.Tried)]
        return cls(found, reader.tree, verdicts)


def has_fixed_examples(tree: Tree) -> bool:
    """Return whether each verdict rests on the same examples, and so tells something of them."""
    task = tree.config.task
    is_time = task.metric.timing
    if is_time is None:
        is_time = task.eval.exclusive or any(run.timing for run in tree.root.measurements)
    is_no_sample = task.metric.exact or is_time or task.eval.has_fresh_examples
    return bool(task.eval.test) and not is_no_sample


def count_uses(
    tree: Tree, marks: dict[str, DataMark], studies: list[EarlierStudy]
) -> list[EarlierUse]:
    """Return the uses of these studies, and of those that they in turn learned from."""
    origin = tree.started.origin
    uses: dict[str, EarlierUse] = {}
    direct = []
    for study in studies:
        is_in_chain = origin is not None and study.tree.started.id in origin.chain
        # Where each run has new luck, only a chain has several tries at one result.
        if is_in_chain or has_fixed_examples(tree):
            direct.append(_own_use(marks, study, is_in_chain))
            for use in _passed_on(marks, study):
                uses[use.study_id] = _larger(use, uses.get(use.study_id, use))
    uses.update((use.study_id, use) for use in direct)
    return [use for use in uses.values() if use.asks or use.final_looks]


def _is_shared(marks: dict[str, DataMark], ours: str, study: EarlierStudy, theirs: str) -> bool:
    same_repository = study.found.source != "elsewhere"
    return is_same_data(marks.get(ours), marks_of(study.tree).get(theirs), same_repository)


def _own_use(marks: dict[str, DataMark], study: EarlierStudy, is_in_chain: bool) -> EarlierUse:
    tree = study.tree
    final_looks = 0
    if _is_shared(marks, "final", study, "final") and tree.merged and tree.trunk.runs("final"):
        final_looks += 1
    if _is_shared(marks, "final", study, "gate"):
        final_looks += len(study.verdicts)
    if not _is_shared(marks, "gate", study, "gate"):
        return EarlierUse(study_id=tree.started.id, final_looks=final_looks)

    weight = _part_of_risk_spent(study)
    if not is_in_chain and study.found.source != "pulled":
        # A merge that didn't allow for the examples names a lucky change, which agents could make
        # again. In a chain, that change is in the baseline.
        merges = [event.verdict for event in study.verdicts if event.verdict.merge]
        weight += sum(verdict.example_test != "passed" for verdict in merges)
    return EarlierUse(
        study_id=tree.started.id, asks=len(study.verdicts), weight=weight, final_looks=final_looks
    )


def _part_of_risk_spent(study: EarlierStudy) -> float:
    """Return 1 for a study that spent its whole false merge rate, or had none to keep to."""
    spent = 0.0
    for event in study.verdicts:
        if not (event.contest and event.contest.allowance) or study.found.source == "pulled":
            return 1
        spent += event.contest.allowance
    rate = study.tree.config.gate.false_merge_rate * risk_share(study.tree.reuse)
    return min(1, spent / rate)


def _passed_on(marks: dict[str, DataMark], study: EarlierStudy) -> list[EarlierUse]:
    """Return what the study itself had to allow for, on those splits that it shares."""
    recalled = study.tree.recalled
    if not recalled or study.found.source == "pulled":  # its numbers could be anyone's
        return []
    forgotten: dict[str, int] = {}
    if not _is_shared(marks, "gate", study, "gate"):
        forgotten |= {"asks": 0, "weight": 0}
    if not _is_shared(marks, "final", study, "final"):
        forgotten |= {"final_looks": 0}
    return [use.model_copy(update=forgotten) for use in recalled.uses]


def _larger(one: EarlierUse, other: EarlierUse) -> EarlierUse:
    return EarlierUse(
        study_id=one.study_id,
        asks=max(one.asks, other.asks),
        weight=max(one.weight, other.weight),
        final_looks=max(one.final_looks, other.final_looks),
    )
