"""Turns a study's records into what the gate and its claims work with."""

from collections.abc import Sequence

from arbor.config import Task
from arbor.gate.conditions import Circumstances
from arbor.gate.rule import Sample
from arbor.tree import Measurement, RunFiles, Tree, upgrade


def as_samples(task: Task, files: RunFiles | None, runs: Sequence[Measurement]) -> list[Sample]:
    """Return runs as the rules take them. Without `files`, they have no per-example scores."""
    samples = []
    for run in runs:
        is_time = run.timing if task.metric.timing is None else task.metric.timing
        # These scores owe nothing to which examples there are, or get new ones in every run.
        is_no_fixed_sample = task.metric.exact or is_time or task.eval.has_fresh_examples
        examples = None
        groups = None
        if files and not is_no_fixed_sample:
            examples = files.examples(run)
            groups = files.groups(run)
        size = task.eval.sample_size
        samples.append(Sample(run.score or 0, examples, size, run.metrics, groups, run.timing))
    return samples


def circumstances_of(tree: Tree) -> Circumstances:
    """Return what a study's journal says of the conditions of a proof."""
    return Circumstances(
        config=tree.config,
        is_sealed=tree.sealed,
        rule=tree.config.gate.kind,
        exposed=tree.sharing.exposed,
        has_hidden_nothing=upgrade.has_hidden_nothing(tree.started, tree.config),
        unread=[node.id for node in tree.merged if node.is_unread],
        jitter=tree.jitter,
        has_unseeded_stages=bool(tree.unseeded),
        reuse=tree.reuse,
        left_open=tree.recalled.left_open if tree.recalled else (),
    )
