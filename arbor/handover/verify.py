"""`arbor verify`: whether a study's claim holds, by its record, its data and new runs."""

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from arbor.config import DvcStage, Settings
from arbor.errors import NoScore, UsageError
from arbor.gate.rule import Sample
from arbor.gate.statistics import RunNoise, scores, varies
from arbor.handover import changes, pull_request, shipment
from arbor.handover.merge import check_has_a_result
from arbor.handover.recorded import recorded_settings
from arbor.handover.scales import Outcome, Side, scales
from arbor.lab import Git, choose_sandbox
from arbor.lab.repo.digests import digests
from arbor.lab.repo.paths import Patterns
from arbor.text import duration, number, one_line
from arbor.tree import Objective, Session, Split, Tree
from arbor.views.data.wording import signed

_SHORTFALL = 3  # standard errors by which new runs may fall short of the claim
_ANOTHER_MACHINE = 0.1  # of the gain: libraries and hardware move even a score that has no seed
_TIMINGS_ELSEWHERE = 0.5  # of a speed-up, in percent


@dataclass(frozen=True)
class Claim:
    base: str
    commit: str  # without Arbor's files
    branch: tuple[str, str]  # and where it should be
    split: Split
    before: float
    after: float
    runs: tuple[int, int]
    data: dict[str, str] | None


class Refuted(Exception):
    """The claim doesn't hold, and the message says why."""


class Verifying:
    def __init__(self, session: Session, overrides: list[str], shipped: bool) -> None:
        self._git, self.tree = Git(session.repo), session.load()
        check_has_a_result(self.tree)
        self.claim = self._of_the_shipment(session) if shipped else self._of_trunk(self.tree)
        self.settings: Settings = recorded_settings(session, self.tree, overrides, self.claim.base)

    def _of_trunk(self, tree: Tree) -> Claim:
        split: Split = next(
            it for it in reversed(get_args(Split)) if tree.trunk.runs(it) and tree.root.runs(it)
        )
        # The runs that chose trunk flatter it, so they are the claim only if there are no others.
        every = [node.runs(split) for node in (tree.root, tree.trunk)]
        sides = [
            [run for run in runs if run.purpose not in ("screen", "contest")] or runs
            for runs in every
        ]
        before, after = (fmean(run.score or 0 for run in side) for side in sides)
        branch, plain = (
            (tree.started.trunk, str(tree.trunk.commit)),
            changes.plain_code(self._git, tree, tree.trunk),
        )
        return Claim(
            tree.started.base,
            plain,
            branch,
            split,
            before,
            after,
            (len(sides[0]), len(sides[1])),
            tree.data,
        )

    def _of_the_shipment(self, session: Session) -> Claim:
        if not (made := shipment.stored(session)):
            raise UsageError(
                f"Study {self.tree.run} has not been shipped. Leave out --ship to check its trunk."
            )
        branch, it = (shipment.branch_of(self.tree), made.commit), made.outcome
        return Claim(
            made.base, made.commit, branch, it.split, it.before, it.after, it.runs, made.data
        )

    @property
    def plan(self) -> list[str]:
        claim, task, most = (
            self.claim,
            self.settings.config.task,
            self.settings.config.gate.max_repeats,
        )
        steps = {
            "setup": task.setup,
            "train": task.eval.train,
            "produce": task.eval.produce,
            "dev": task.eval.dev,
        }
        steps[claim.split] = task.eval.command(claim.split)
        shown = {
            name: f"the DVC stage {it.stage}" if isinstance(it, DvcStage) else it
            for name, it in steps.items()
        }
        seconds = max((run.seconds for run in self.tree.root.runs(claim.split)), default=0)
        is_sealed = choose_sandbox(self.settings.config).sealed
        where = "in the sandbox" if is_sealed else "unconfined, with all your rights"
        return [
            f"The claim, on {claim.split}: {task.metric.name} from {number(claim.before)} to {number(claim.after)}.",
            f"These commands run {where}, on {claim.base[:10]} and on {claim.branch[1][:10]}, "
            f"5 to {2 * most + 1} times (each about {duration(max(1, seconds))}):",
            *(f"  {name}: {command}" for name, command in shown.items() if command),
            *([f"First, unconfined, in your checkout: {task.prepare}"] if task.prepare else []),
        ]

    async def run(self, say: Callable[[str], None]) -> str:
        """What was found, if the claim holds. Otherwise it raises `Refuted`."""
        claim, config = self.claim, self.settings.config
        self._check_record()
        if not (config.task.prepare or config.hooks.on_workspace_setup):
            self._check_data(say)
        async with scales(self.settings, uuid.uuid4().hex, say) as weighing:
            if config.task.prepare or config.hooks.on_workspace_setup:
                self._check_data(say)
            sides = [Side(weighing.code(claim.base), claim.split, "verify", "the baseline")]
            sides.append(Side(weighing.code(claim.commit), claim.split, "verify", "the result"))
            try:
                outcome = await weighing.duel(
                    sides[0], sides[1], config.gate.false_merge_rate, config.gate.max_repeats
                )
            except NoScore as error:
                raise Refuted(str(error)) from None
            found = f"Now, {pull_request.headline(outcome)} {pull_request.proof(outcome)}"
            broken = weighing.tradeoffs(sides[0]).broken(sides[1].runs)
            if problem := next(iter(broken), "") or self._shortfall(
                weighing.objective, outcome, *(it.runs for it in sides)
            ):
                raise Refuted(f"{problem}. {found}")
            return found

    def _check_record(self) -> None:
        git, (branch, commit), trunk = self._git, self.claim.branch, self.tree.trunk
        if (now := git.resolve(f"refs/heads/{branch}")) not in (None, commit):
            raise Refuted(
                f"{branch} is at {str(now)[:10]}, and not at the commit that was measured, {commit[:10]}."
            )
        if not trunk.code or git.resolve(f"{trunk.code.commit}^{{tree}}") != trunk.code.tree:
            raise Refuted("the result's commit has other files than those that were measured.")

    def _check_data(self, say: Callable[[str], None]) -> None:
        if (recorded := self.claim.data) is None:
            return say(
                "The record has no digests of its data: the study hasn't ended, or an older Arbor ran it."
            )
        found = digests(self._git.path, recorded)
        if altered := [name for name, digest in found.items() if digest != recorded[name]]:
            raise Refuted(
                f"this data is not what the study had: {one_line(', '.join(altered), 300)}."
            )
        task = self.settings.config.task
        named = [*(task.data or []), *task.hidden, *task.labels, *task.answers]
        if missing := [name for name in recorded if name not in found]:
            listed = one_line(", ".join(missing), 300)
            if task.data or any(name in Patterns(named) for name in missing):
                raise UsageError(
                    f"The study had data that isn't here: {listed}. Get it from whoever ran the study."
                )
            say(
                f"The study's checkout had files that this one lacks, and that it may not need: {listed}"
            )
        return say(f"The data's digests agree ({len(found)}).") if found else None

    def _shortfall(
        self, objective: Objective, outcome: Outcome, before: list[Sample], after: list[Sample]
    ) -> str:
        claim, claimed, gain = (
            self.claim,
            objective.gain(self.claim.before, self.claim.after),
            outcome.gain,
        )
        noise = RunNoise.of(scores(before), scores(after), ())
        error = noise.error(len(before), len(after))
        allowed = (
            _SHORTFALL * math.hypot(error, noise.error(*claim.runs))
            + _ANOTHER_MACHINE * abs(claimed)
            + 1e-9
        )
        if self.settings.config.task.eval.exclusive and claim.before:
            claimed *= outcome.before / claim.before
            allowed = max(allowed, _TIMINGS_ELSEWHERE * abs(claimed))
        elif (
            not any(varies(scores(side)) for side in (before, after))
            and abs(outcome.after - claim.after) > allowed
        ):
            return f"the result scores {number(outcome.after)}, and the record says {number(claim.after)}"
        if gain < claimed - allowed:
            return f"the gain is {signed(gain)}, and the record says {signed(claimed)}"
        won_elsewhere = any(verdict.objective for _, verdict in self.tree.moves)
        shows = _gained_in(outcome, self.settings) if won_elsewhere else gain > error
        return "" if outcome.is_proven or shows else "no gain shows"


def _gained_in(outcome: Outcome, settings: Settings) -> bool:
    """In a further objective."""
    directions = settings.config.task.objectives
    return any(
        Objective(directions[it.name]).gain(it.before, it.after) > 0
        for it in outcome.others
        if it.name in directions
    )
