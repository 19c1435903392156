"""The `decide` and `promote` phases: a node catches up with the tip, is judged, and is kept."""

from collections.abc import Awaitable, Callable

from arbor.errors import NoScore
from arbor.gate.rule import Rule
from arbor.lab import Git, in_thread
from arbor.lab.checkouts.worktree import Worktrees
from arbor.lab.dvc.commits import Commits
from arbor.lab.dvc.store import ExperimentStore, check_can_move
from arbor.study.lifecycle.refs import move_refs
from arbor.study.steps.editing import purpose_of
from arbor.study.steps.gatekeeper import Gatekeeper
from arbor.study.steps.rechecking import Rechecking
from arbor.study.steps.scoring import Scoring
from arbor.tree import Ledger, Node, Review, events as ev


class Merging:
    def __init__(
        self,
        ledger: Ledger,
        git: Git,
        worktrees: Worktrees,
        commits: Commits,
        experiments: ExperimentStore,
        scoring: Scoring,
        gate: Gatekeeper,
        rechecking: Rechecking,
        rule: Rule,
    ) -> None:
        self._ledger = ledger
        self._tree = ledger.tree
        self._git = git
        self._worktrees = worktrees
        self._commits = commits
        self._experiments = experiments
        self._scoring = scoring
        self._gate = gate
        self._rechecking = rechecking
        self._rule = rule
        # Reads each winner's diff, where a model is there to do so.
        self.review: Callable[[Node], Awaitable[Review | None]] | None = None

    async def decide(self, node: Node) -> None:
        """Take a node to its end, unless a conflict leaves it to be resolved."""
        await self.finish_promotions()
        if node.phase == "decide" and not node.verdict:
            await self._judge(node)
        if node.phase == "decide" and node.concern:
            reason = f"the reviewer holds it for the user: {node.concern}"
            has_failed = node.review is not None and bool(node.review.skipped)
            self._scoring.close(node, "done", reason, infrastructure=has_failed)
        elif node.phase == "decide" and node.verdict:
            self._scoring.close(node, "done", node.verdict.reason, self._rule.refusal)
        await self.finish_promotions()

    async def _judge(self, node: Node) -> None:
        if not await self._scoring.close_unless_ahead(node):
            return
        if not await self._catch_up(node):
            return
        verdict, contest = await self._gate.judge(node)
        review = None
        if self.review and (verdict.merge or verdict.carry):
            review = await self.review(node)
        self._ledger.add(ev.Judged(node=node.id, verdict=verdict, contest=contest, review=review))

    async def _catch_up(self, node: Node) -> bool:
        """Merge a tip that has moved into the node, and score that. Return whether it goes on."""
        tip = self._tree.tip
        if node.base == tip.commit:
            return True
        assert node.code and node.commit and tip.commit
        if node.start_from:
            # A rival's files stay as they are. As the tip's child, it can take its place in git.
            child = self._commits.as_child_of(tip.commit, node.code)
            await self._scoring.record(node, node.last_dev_run, merged=child)
            return True

        worktree = self._worktrees.get(node.id)
        purpose = purpose_of(node, tip.commit, merging=True)
        await worktree.open(purpose, node.commit, tip.commit, since=node.base)
        conflicts = worktree.conflicts
        if conflicts and not node.conflicts:  # an executor gets one try at resolving them
            self._ledger.add(ev.Conflicted(node=node.id, base=tip.commit))
            return False
        snapshot = await worktree.snapshot(f"Merge trunk into node {node.id}")
        await in_thread(worktree.remove)
        if troubles := conflicts or snapshot.objections:
            reason = f"it conflicts with trunk again, in {', '.join(troubles)}"
            self._scoring.close(node, "done", reason)
            return False

        run, shortfall = await self._scoring.screen_merged(node, snapshot.code)
        if shortfall:
            reason = f"better alone, but once merged with trunk ({tip.id}), {shortfall}"
            self._scoring.close(node, "done", reason)
            return False
        await self._scoring.record(node, run, merged=snapshot.code)
        return await self._scoring.close_unless_ahead(node)

    async def finish_promotions(self) -> None:
        """Do what the last verdict left to do, in this process or in one that was killed."""
        await self.promote_winner()
        await self.settle_pile()

    async def promote_winner(self) -> None:
        """Merge or carry the node that has won.

        There is at most one, since no node is judged while another waits for this.
        """
        running = self._tree.running.values()
        winner = next((node for node in running if node.phase == "promote"), None)
        if not winner:
            return
        if winner.verdict and winner.verdict.carry:
            self._ledger.add(ev.Carried(node=winner.id))
            self._update_tip_branch()
        else:
            await self._move_trunk(winner)
            self._ledger.add(ev.Merged(node=winner.id))
        try:
            await self._gate.settle_tip()
        except NoScore as error:  # the next contest tries again, and stops the study if it must
            what = "tip" if self._tree.pile else "trunk"
            self._ledger.note(f"The new {what} could not be measured afresh: {error}")

    async def settle_pile(self, is_last: bool = False) -> None:
        """Let trunk take a pile that passes, shed one that does harm, and recheck trunk."""
        await self._gate.try_pile(is_last)
        if self._tree.has_pile_passed:
            await self._move_trunk(self._tree.tip)
            self._ledger.add(ev.PileMerged(node=self._tree.tip.id))
        while taken_back := await self._rechecking.contradiction(is_last):
            self._move_trunk_back()
            self._ledger.add(taken_back)
        if self._tree.config.carries:
            self._update_tip_branch()

    def is_on_trunk(self, node: Node) -> bool:
        """Return whether trunk's branch is at the node, which the journal may not say yet."""
        return self._git.resolve(self._tree.started.trunk) == node.commit

    async def _move_trunk(self, node: Node) -> None:
        previous = self._tree.trunk.commit
        assert node.commit and node.experiment and previous
        branch = self._tree.started.trunk
        await self._experiments.promote(node.experiment, node.commit, branch, previous)

    def _move_trunk_back(self) -> None:
        move = self._tree.moves[-1]
        branch = self._tree.started.trunk
        assert move.node.commit and move.former.commit
        if self.is_on_trunk(move.former):  # an earlier process got this far
            return
        check_can_move(self._git, branch, move.node.commit)
        self._git("update-ref", f"refs/heads/{branch}", move.former.commit, move.node.commit)

    def _update_tip_branch(self) -> None:
        """Point the branch at the tip, or remove it, unless the user has taken it over."""
        tree = self._tree
        ref = f"refs/heads/{tree.tip_branch}"
        wanted = tree.tip.commit if tree.pile else None
        if self._git.resolve(ref) != wanted:
            move_refs(self._git, tree, {ref: wanted})
