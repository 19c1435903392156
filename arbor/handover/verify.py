"""`arbor verify`: checks a study's result by its record, its data and new runs."""

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from arbor.config import DvcStage
from arbor.digits import ScoreFormat
from arbor.errors import NoScore, UsageError
from arbor.gate.claim import Claim
from arbor.gate.guards import Guards
from arbor.gate.rule import Sample
from arbor.gate.statistics import RunNoise, scores
from arbor.handover import changes, pull_request, shipment
from arbor.handover.merge import check_has_a_result
from arbor.handover.recorded import recorded_settings
from arbor.lab import Git, choose_sandbox
from arbor.lab.repo.digests import digests
from arbor.lab.repo.paths import Patterns
from arbor.measure.commit_sides import CommitSide, NoiseTest
from arbor.measure.compare import compare
from arbor.measure.testbed import Testbed, open_testbed
from arbor.text import duration, one_line
from arbor.tree import Measurement, Node, Objective, Session, Split, Tree
from arbor.views.data.gain_text import signed
from arbor.views.data.headline import study_claim

_SHORTFALL = 3  # standard errors by which new runs may fall short of the record
_ANOTHER_MACHINE = 0.1  # of the gain: libraries and hardware move even a score that has no seed
_TIMINGS_ELSEWHERE = 0.5  # of a speed-up
_ROUNDING = 1e-9


@dataclass(frozen=True)
class RecordedResult:
    """What the study or its shipment says was measured."""

    base: str  # the user's own commit
    baseline: str  # that, with the changes of any study that this one went on from
    code: str  # the commit without Arbor's files
    branch: str
    branch_commit: str  # where the branch should be
    split: Split
    before: float
    after: float
    runs: tuple[int, int]
    data: dict[str, str] | None


class Refuted(Exception):
    """The result doesn't hold, and the message says why."""


def _result_of_trunk(git: Git, tree: Tree) -> RecordedResult:
    most_independent_first: list[Split] = ["final", "test", "dev"]
    split = next(
        split
        for split in most_independent_first
        if tree.trunk.runs(split) and tree.root.runs(split)
    )
    before = _least_biased_runs(tree.root, split)
    after = _least_biased_runs(tree.trunk, split)
    return RecordedResult(
        base=tree.started.base,
        baseline=tree.start_commit,
        code=changes.plain_code(git, tree, tree.trunk),
        branch=tree.started.trunk,
        branch_commit=str(tree.trunk.commit),
        split=split,
        before=fmean(run.score or 0 for run in before),
        after=fmean(run.score or 0 for run in after),
        runs=(len(before), len(after)),
        data=tree.data,
    )


def _least_biased_runs(node: Node, split: Split) -> list[Measurement]:
    """Return the runs that did not choose the node, or all if there are no others."""
    runs = node.latest_runs(split)
    return [run for run in runs if run.purpose not in ("screen", "contest")] or runs


def _result_of_shipment(session: Session, tree: Tree) -> RecordedResult:
    made = shipment.stored(session)
    if not made:
        raise UsageError(
            f"Study {tree.run} has not been shipped. Leave out --ship to check its trunk."
        )
    return RecordedResult(
        base=made.base,
        baseline=made.baseline or made.base,
        code=made.commit,
        branch=shipment.branch_of(tree),
        branch_commit=made.commit,
        split=made.outcome.split,
        before=made.outcome.before,
        after=made.outcome.after,
        runs=made.outcome.runs,
        data=made.data,
    )


class Verifying:
    def __init__(self, session: Session, overrides: list[str], shipped: bool) -> None:
        self._git = Git(session.repo)
        self.tree = session.load()
        check_has_a_result(session, self.tree)
        self._studys_claim = study_claim(self.tree, session)
        if shipped:
            self._recorded = _result_of_shipment(session, self.tree)
        else:
            self._recorded = _result_of_trunk(self._git, self.tree)
        self.settings = recorded_settings(session, self.tree, overrides, self._recorded.base)
        self._config = self.settings.config

    @property
    def plan(self) -> list[str]:
        """Return the lines that tell the user what will run, and where."""
        recorded = self._recorded
        task = self._config.task
        is_sealed = choose_sandbox(self._config).sealed
        where = "in the sandbox" if is_sealed else "unconfined, with all your rights"
        seconds = max((run.seconds for run in self.tree.root.runs(recorded.split)), default=0)
        most = 2 * self._config.gate.max_repeats + 1
        digits = ScoreFormat.of([recorded.before, recorded.after])
        lines = [
            f"The claim, on {recorded.split}: {task.metric.name} "
            f"from {digits.score(recorded.before)} to {digits.score(recorded.after)}.",
            f"These commands run {where}, on {recorded.baseline[:10]} and on "
            f"{recorded.branch_commit[:10]}, 5 to {most} times "
            f"(each about {duration(max(1, seconds))}):",
        ]
        steps = {
            "setup": task.setup,
            "train": task.eval.train,
            "produce": task.eval.produce,
            "dev": task.eval.dev,
            recorded.split: task.eval.command(recorded.split),
        }
        for name, step in steps.items():
            if isinstance(step, DvcStage):
                lines.append(f"  {name}: the DVC stage {step.stage}")
            elif step:
                lines.append(f"  {name}: {step}")
        if task.prepare:
            lines.append(f"First, unconfined, in your checkout: {task.prepare}")
        return lines

    async def run(self, say: Callable[[str], None]) -> str:
        """Return what was found, if the result holds. Raise `Refuted` if it doesn't."""
        self._check_record()
        makes_its_data = self._config.task.prepare or self._config.hooks.on_workspace_setup
        if not makes_its_data:
            self._check_data(say)
        async with open_testbed(self.settings, reuses_stages=False) as testbed:
            if makes_its_data:
                self._check_data(say)
            return await self._measure(testbed, say)

    async def _measure(self, testbed: Testbed, say: Callable[[str], None]) -> str:
        config = self._config
        recorded = self._recorded
        salt = uuid.uuid4().hex

        def side(commit: str, name: str) -> CommitSide:
            code = testbed.code_of(commit)
            return CommitSide(testbed.measurer, code, recorded.split, salt, name, say)

        baseline = side(recorded.baseline, "the baseline")
        result = side(recorded.code, "the result")
        gate = config.gate
        test = NoiseTest(
            config, testbed.runs, gate.false_merge_rate, baseline.name, gate.max_repeats
        )
        try:
            claim = await compare(testbed.measurer, baseline, result, test)
        except NoScore as error:
            raise Refuted(str(error)) from None

        claim = claim.with_gaps_of(self._studys_claim)
        found = f"Now, {pull_request.headline(claim)} {pull_request.proof(claim)}"
        before = testbed.runs.samples(baseline.runs())
        after = testbed.runs.samples(result.runs())
        broken_guards = Guards(config.task, before).clearly_broken(after)
        problem = broken_guards[0] if broken_guards else self._shortfall(claim, before, after)
        if problem:
            raise Refuted(f"{problem}. {found}")
        return found

    def _check_record(self) -> None:
        branch = self._recorded.branch
        measured = self._recorded.branch_commit
        commit = self._git.resolve(f"refs/heads/{branch}")
        if commit and commit != measured:
            raise Refuted(
                f"{branch} is at {commit[:10]}, "
                f"and not at the commit that was measured, {measured[:10]}."
            )
        code = self.tree.trunk.code
        if not code or self._git.resolve(f"{code.commit}^{{tree}}") != code.tree:
            raise Refuted("the result's commit has other files than those that were measured.")

    def _check_data(self, say: Callable[[str], None]) -> None:
        recorded = self._recorded.data
        if recorded is None:
            say(
                "The record has no digests of its data: "
                "the study hasn't ended, or an older Arbor ran it."
            )
            return
        present = digests(self._git.path, recorded)
        if altered := [name for name in present if present[name] != recorded[name]]:
            names = one_line(", ".join(altered), 300)
            raise Refuted(f"this data is not what the study had: {names}.")

        if missing := [name for name in recorded if name not in present]:
            task = self._config.task
            names = one_line(", ".join(missing), 300)
            held_out = Patterns([*task.hidden, *task.labels, *task.answers])
            if task.data or any(name in held_out for name in missing):
                raise UsageError(
                    f"The study had data that isn't here: {names}. "
                    "Get it from whoever ran the study."
                )
            say(
                "The study's checkout had files that this one lacks, "
                f"and that it may not need: {names}"
            )
        if present:
            say("Your data is the same as the study's, by its checksums.")

    def _shortfall(self, claim: Claim, before: list[Sample], after: list[Sample]) -> str:
        """Return how the new runs fall short of the record, or an empty text."""
        recorded = self._recorded
        recorded_gain = Objective(claim.direction).gain(recorded.before, recorded.after)
        noise = RunNoise.of(scores(before), scores(after), ())
        error = noise.error(len(before), len(after))
        allowed = _SHORTFALL * math.hypot(error, noise.error(*recorded.runs))
        allowed += _ANOTHER_MACHINE * abs(recorded_gain) + _ROUNDING

        if self._config.task.eval.exclusive and recorded.before:
            recorded_gain *= claim.before / recorded.before  # to this machine's speed
            allowed = max(allowed, _TIMINGS_ELSEWHERE * abs(recorded_gain))
        elif not claim.is_noisy and abs(claim.after - recorded.after) > allowed:
            digits = ScoreFormat.of([claim.after, recorded.after])
            return (
                f"the result scores {digits.score(claim.after)}, "
                f"and the record says {digits.score(recorded.after)}"
            )
        if claim.gain < recorded_gain - allowed:
            return f"the gain is {signed(claim.gain)}, and the record says {signed(recorded_gain)}"

        if any(move.verdict.objective for move in self.tree.moves):
            shows_a_gain = self._gained_in_another_objective(claim)
        else:
            shows_a_gain = claim.gain > error
        return "" if claim.is_proven or shows_a_gain else "no gain shows"

    def _gained_in_another_objective(self, claim: Claim) -> bool:
        directions = self._config.task.objectives
        for figure in claim.others:
            direction = directions.get(figure.name)
            if direction and Objective(direction).gain(figure.before, figure.after) > 0:
                return True
        return False
