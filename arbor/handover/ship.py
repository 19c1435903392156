"""`arbor ship`: the changes that still matter, as a branch to review, measured once more against its base."""

from collections.abc import Callable
from contextlib import closing
from statistics import fmean

from arbor.config import Settings
from arbor.errors import UsageError
from arbor.gate.statistics import varies
from arbor.handover import changes as plain, pull_request, shipment
from arbor.handover.ablation import Ablation, Share, trees_of
from arbor.handover.changes import Change
from arbor.handover.merge import check_has_a_result
from arbor.handover.recorded import recorded_settings
from arbor.handover.scales import Scales, Side, scales
from arbor.handover.shipment import Shipment
from arbor.lab import Git, scaffold
from arbor.lab.repo.replay import replay
from arbor.text import duration, one_line
from arbor.tree import Ledger, Session
from arbor.views.data.wording import count, dollars

_RUNS_FOR_AN_INTERVAL = 5


class Shipping:
    def __init__(self, session: Session, overrides: list[str], ablates: bool) -> None:
        self._session, self._git, self._ablates = session, Git(session.repo), ablates
        self.tree = tree = session.load()
        check_has_a_result(tree)
        self.branch, self._own_base = shipment.branch_of(tree), tree.started.base
        self._author = plain.as_the_user(self._git, tree.at)
        self._check_branch()
        head = self._git.resolve("HEAD") or self._own_base
        has_moved = not self._git.attempt("merge-base", "--is-ancestor", self._own_base, head)[0]
        self.base = head if has_moved else self._own_base
        self._changes = self._rebased(plain.merged_changes(self._git, tree))
        self.settings: Settings = recorded_settings(session, tree, overrides, self.base)
        split = self.settings.config.task.gate_split
        self._is_noisy = any(
            varies([run.score or 0 for run in it.runs(split)]) for it in (tree.root, *tree.merged)
        )

    def _check_branch(self) -> None:
        if place := self._git.checked_out_at(self.branch):
            raise UsageError(
                f"{self.branch} is checked out in {place}. Switch to your own branch there first."
            )
        earlier, now = (
            shipment.stored(self._session),
            self._git.resolve(f"refs/heads/{self.branch}"),
        )
        if now and now != (earlier and earlier.commit):
            raise UsageError(
                f"{self.branch} has commits that Arbor didn't make. Rename it first: git branch -m"
            )

    def _rebased(self, changes: list[Change]) -> list[Change]:
        """Without those that the base has already."""
        moved, before = [], self.base
        whole = replay(self._git, self._own_base, changes[-1].after, self.base)
        if not self._git.changed(self.base, whole.tree):
            raise UsageError(f"The changes of study {self.tree.run} are in this branch already.")
        if whole.clashes:
            raise UsageError(
                f"Your branch and the study have both changed the same lines of {one_line(', '.join(whole.clashes))}. "
                f"To ship from where the study began: git switch --detach {self._own_base[:10]}. Or use `arbor merge`."
            )
        for change in changes:
            after = replay(self._git, self._own_base, change.after, self.base).tree
            moved += (
                [Change(change.node, before, after)] if self._git.changed(before, after) else []
            )
            before = after
        return moved

    @property
    def cost(self) -> str:
        config, runs = (
            self.settings.config,
            self.tree.root.runs(self.settings.config.task.gate_split),
        )
        most, weighed = (
            config.gate.max_repeats,
            len(self._changes) * (self._ablates and len(self._changes) > 1),
        )
        sides = (2 * weighed if config.task.eval.exclusive else weighed + bool(weighed)) + 2
        fewest = 1 + (sides * min(3, most) if self._is_noisy else sides + 2)
        worst = (
            1 + (2 * weighed + 2) * most
            if self._is_noisy or config.task.objectives
            else fewest + weighed
        )
        seconds, price = (
            fmean(it)
            for it in zip(*((r.seconds, self._price(r.metrics)) for r in runs), strict=True)
        )
        amount = f"{fewest} to {worst}" if worst > fewest else str(worst)
        paid = f" and {dollars(worst * price)}" if price else ""
        moved = f" Your branch has moved, so they are rebased onto {self.base[:10]}." * (
            self.base != self._own_base
        )
        return (
            f"Study {self.tree.run} merged {count(len(self._changes), 'change')}.{moved} Measuring takes about "
            f"{amount} evaluations, or up to {duration(worst * (seconds + 0.5))}{paid}, and no model. "
            "If it is stopped, the same command goes on from there."
        )

    @property
    def unpushed(self) -> int:
        """Commits of the base that no remote has, and that a request would bring along."""
        return (
            int(self._git("rev-list", "--count", self.base, "--not", "--remotes"))
            if self._git("branch", "-r")
            else 0
        )

    def _price(self, metrics: dict[str, float | bool]) -> float:
        return float(metrics.get(self.settings.config.task.eval.cost or "", 0))

    async def run(self, say: Callable[[str], None]) -> Shipment:
        session, task = self._session, self.settings.config.task
        with closing(Ledger(session)):  # nobody resumes or ships it meanwhile
            async with scales(
                self.settings, self.tree.started.id, say, session.path / "ship-runs.jsonl"
            ) as weighing:
                kept, shares = (
                    self._changes,
                    [Share(node=it.node.id, title=it.node.title) for it in self._changes],
                )
                if self._ablates and len(kept) > 1:
                    ablation = Ablation(weighing, kept, self._is_noisy, say)
                    shares, kept = await ablation.run(), ablation.kept
                if not kept:
                    raise UsageError("No change earns anything now, so there is nothing to ship.")
                trees = trees_of(self._git, self.base, kept)
                say(f"Measuring {count(len(kept), 'change')} against the base")
                split = "final" if task.eval.final else task.gate_split
                sides = [
                    Side(weighing.code(tree), split, "result", name)
                    for tree, name in ((self.base, "the base"), (trees[-1], "the branch"))
                ]
                risk = self.settings.config.gate.false_merge_rate
                outcome = await weighing.duel(sides[0], sides[1], risk, _RUNS_FOR_AN_INTERVAL)
                told = {share.node: pull_request.share_in_words(share) for share in shares}
                steps = [
                    (tree, it.message(told[it.node.id]))
                    for tree, it in zip(trees, kept, strict=True)
                ]
                steps.append((await self._with_reports(weighing, trees[-1]), plain.REPORTS_MESSAGE))
                commit = plain.commit_series(self._author, self.base, steps)
                made = Shipment(
                    base=self.base,
                    commit=commit,
                    shares=shares,
                    outcome=outcome,
                    data=weighing.data,
                )
            (session.path / shipment.TEXT).write_text(
                pull_request.text(self.tree, made), encoding="utf-8"
            )
            self._git.set_refs(
                {f"refs/heads/{self.branch}": None}
            )  # so that no stop leaves it unlike the record
            (session.path / shipment.FILE).write_text(
                made.model_dump_json(indent=2) + "\n", encoding="utf-8"
            )
            self._git.set_refs({f"refs/heads/{self.branch}": commit})
        return made

    async def _with_reports(self, weighing: Scales, tree: str) -> str:
        """A user who commits their metrics or their lock file gets those of the code that is shipped."""
        lab = weighing.lab
        own = [
            path
            for path in lab.reports
            if path in lab.policy.tracked and not path.startswith(scaffold.FOLDER)
        ]
        if not (own and lab.config.task.uses_dvc_stages):
            return tree
        run = await weighing.study.measurer.measure(
            code := weighing.code(tree), "dev", lab.config.seed
        )
        if run.score is None:
            raise UsageError(f"The branch has no score on dev: {run.error}")
        result = lab.experiments.commit_result(code, run, "ship", "Measure what is shipped")
        return plain.with_reports(self._git, self.base, code.commit, result, tree)
