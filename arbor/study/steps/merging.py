"""The `decide` and `promote` phases: a node is merged with today's tip, judged, and carried or made trunk."""

from collections.abc import Awaitable, Callable

from arbor.errors import NoScore
from arbor.gate.rule import Rule
from arbor.lab import Lab, Worktree, experiment_ref, in_thread
from arbor.study.steps.editing import purpose
from arbor.study.steps.gatekeeper import Gatekeeper
from arbor.study.steps.scoring import Scoring
from arbor.tree import Ledger, Node, Review, events as ev


class Merging:
    def __init__(
        self, lab: Lab, ledger: Ledger, scoring: Scoring, gate: Gatekeeper, rule: Rule
    ) -> None:
        self._lab, self._ledger, self._tree = lab, ledger, ledger.tree
        self._scoring, self._gate, self._rule = scoring, gate, rule
        self.review: Callable[[Node], Awaitable[Review | None]] | None = (
            None  # reads each winner's diff
        )

    async def decide(self, node: Node) -> None:
        """The node ends here, unless a conflict leaves it to be resolved."""
        await self.promote_winner()
        await self.settle_pile()
        if (
            node.phase == "decide"
            and not node.verdict
            and await self._scoring.passes_dev(node)
            and await self._catch_up(node)
        ):
            verdict, contest = await self._gate.judge(node)
            review = (
                await self.review(node)
                if self.review and (verdict.merge or verdict.carry)
                else None
            )
            self._ledger.add(
                ev.Judged(node=node.id, verdict=verdict, contest=contest, review=review)
            )
        if node.phase == "decide" and node.concern:
            self._scoring.end(node, "done", f"the reviewer holds it for the user: {node.concern}")
        elif node.phase == "decide" and node.verdict:
            self._scoring.end(node, "done", node.verdict.reason, self._rule.refusal)
        await self.promote_winner()
        await self.settle_pile()

    async def _catch_up(self, node: Node) -> bool:
        """Merges a tip that has moved into the node, and scores the result. False if the node can't go on."""
        trunk, scoring = self._tree.tip, self._scoring
        if node.base == trunk.commit:
            return True
        assert node.code and node.commit and trunk.commit
        if (
            node.start_from
        ):  # its files stay as they are. As the tip's child, it can take its place in git too
            await scoring.record(
                node,
                node.last_dev_run,
                merged=self._lab.experiments.succeeding(node.code, trunk.commit),
            )
            return True
        worktree = Worktree(self._lab, node.id)
        await worktree.open(
            purpose(node, trunk.commit, merging=True), node.commit, trunk.commit, since=node.base
        )
        if (conflicts := worktree.conflicts) and not node.conflicts:
            self._ledger.add(ev.Conflicted(node=node.id, base=trunk.commit))
            return False
        snapshot = await worktree.snapshot(f"Merge trunk into node {node.id}")
        await in_thread(worktree.remove)
        if troubles := conflicts or snapshot.objections:
            scoring.end(node, "done", f"it conflicts with trunk again, in {', '.join(troubles)}")
            return False
        run, shortfall = await scoring.with_tip(node, snapshot.code)
        if shortfall:
            scoring.end(
                node, "done", f"better alone, but once merged with trunk ({trunk.id}), {shortfall}"
            )
            return False
        await scoring.record(node, run, merged=snapshot.code)
        return await scoring.passes_dev(node)

    async def promote_winner(self) -> None:
        """There is at most one, since no node is judged while another waits to be merged or carried."""
        tree = self._tree
        for node in [node for node in tree.running.values() if node.phase == "promote"]:
            if node.verdict and node.verdict.carry:
                self._ledger.add(ev.Carried(node=node.id))
                self._point_at_tip()
            else:
                await self._move_trunk(node)
                self._ledger.add(ev.Merged(node=node.id))
            try:
                await self._gate.settle_tip()
            except NoScore as error:  # the next contest tries again, and stops the study if it must
                self._ledger.note(
                    f"The new {'tip' if tree.pile else 'trunk'} could not be measured afresh: {error}"
                )

    async def settle_pile(self, is_last: bool = False) -> None:
        """Trunk takes a pile that is proven, and one that is bad is shed."""
        await self._gate.try_pile(is_last)
        if self._tree.is_pile_proven:
            await self._move_trunk(self._tree.tip)
            self._ledger.add(ev.PileMerged(node=self._tree.tip.id))
        if self._lab.config.carries:
            self._point_at_tip()

    async def _move_trunk(self, node: Node) -> None:
        assert node.commit and node.experiment and self._tree.trunk.commit
        ref = experiment_ref(self._lab.base, node.experiment)
        await self._lab.experiments.promote(
            ref, node.commit, self._tree.started.trunk, self._tree.trunk.commit
        )

    def _point_at_tip(self) -> None:
        """A user who has checked the branch out keeps it as it is."""
        tree, git = self._tree, self._lab.git
        if not git.checked_out_at(tree.tip_branch):
            git.set_refs({f"refs/heads/{tree.tip_branch}": tree.tip.commit if tree.pile else None})
