"""The one way to compare two commits: measure either one again until a rule has a verdict."""

from collections.abc import Callable, Sequence
from typing import Protocol

from arbor.errors import NoScore
from arbor.gate.claim import Claim, make_claim
from arbor.gate.rule import Repeat
from arbor.measure.measurer import Measurer
from arbor.measure.runs import RunStore
from arbor.tree import Code, Measurement, Split, Verdict

# Given both sides' runs, it returns a verdict or the side to run: "trunk" is the first.
Decide = Callable[[list[Measurement], list[Measurement]], Verdict | Repeat]


class Side(Protocol):
    """One commit's part in a comparison."""

    @property
    def split(self) -> Split: ...

    @property
    def code(self) -> Code: ...

    def runs(self) -> list[Measurement]:
        """Return the runs that count."""

    async def run_again(self) -> None:
        """Take one more run. Raise `NoScore` if it gives none."""

    def depends_on(self) -> list[tuple[Measurement, Code]]:
        """Return each run that must have had today's inputs, with its code."""


class CandidateFailed(NoScore):
    """The second commit gave no score, although the first still does."""


async def compare(
    measurer: Measurer, before: Side, after: Side, decide: Decide, baseline: Side | None = None
) -> Claim:
    """Return what can be claimed of `after` against `before`. Raise `NoScore` if either fails.

    `baseline` is what guards count from, if that is not `before`.
    """
    while True:
        await measurer.refresh_runs(lambda: [*before.depends_on(), *after.depends_on()])
        step = decide(before.runs(), after.runs())
        if isinstance(step, Verdict):
            break
        if step == "candidate":
            await run_candidate(before, after)
        elif step == "baseline" and baseline:
            await baseline.run_again()
        else:
            await before.run_again()
    if step.merge:
        await measurer.measure_jitter(after.runs(), after.code)

    store = measurer.runs
    samples_before = store.samples(before.runs())
    samples_after = store.samples(after.runs())
    return make_claim(
        store.circumstances, store.objective, before.split, samples_before, samples_after, [step]
    )


async def run_candidate(before: Side, after: Side) -> None:
    """Take one more run of `after`. Raise `CandidateFailed` if only that side gives no score."""
    try:
        await after.run_again()
    except NoScore as error:
        await before.run_again()  # if that fails too, the fault is not the candidate's
        raise CandidateFailed(str(error), public=error.public) from None


def has_other_examples(
    store: RunStore,
    before: Sequence[Measurement],
    after: Sequence[Measurement],
    trust_one_run: bool,
) -> bool:
    """Return whether `before` is always scored on the same examples, and `after` on others.

    One run can't show that the seed doesn't choose the examples, unless `trust_one_run`.
    """
    ids_before = {frozenset(store.files.examples(run) or ()) for run in before}
    ids_after = {frozenset(store.files.examples(run) or ()) for run in after}
    is_known = len(before) > 1 or trust_one_run
    is_fixed = is_known and len(ids_before) == 1 and frozenset() not in ids_before
    return is_fixed and ids_after != ids_before
