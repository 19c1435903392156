"""The `decide` and `promote` phases: a node is merged with today's trunk, judged, and made the new trunk."""

from arbor.errors import NoScore
from arbor.gate.rule import Rule
from arbor.lab import Lab, Worktree, experiment_ref, in_thread
from arbor.study.steps.editing import purpose
from arbor.study.steps.evidence import Gatekeeper
from arbor.study.steps.scoring import Scoring
from arbor.tree import Ledger, Node, events as ev


class Merging:
    def __init__(self, lab: Lab, ledger: Ledger, scoring: Scoring, gate: Gatekeeper, rule: Rule) -> None:
        self._lab, self._ledger, self._tree = lab, ledger, ledger.tree
        self._scoring, self._gate, self._rule = scoring, gate, rule

    async def decide(self, node: Node) -> None:
        """The node ends here, unless a conflict leaves it to be resolved."""
        await self.promote_winner()
        if (
            node.phase == "decide"
            and not node.verdict
            and await self._scoring.passes_dev(node)
            and await self._catch_up(node)
        ):
            verdict, contest = await self._gate.judge(node)
            self._ledger.add(ev.Judged(node=node.id, verdict=verdict, contest=contest))
        if node.phase == "decide" and node.verdict:
            self._scoring.end(node, "done", node.verdict.reason, self._rule.refusal)
        await self.promote_winner()

    async def _catch_up(self, node: Node) -> bool:
        """Merges a trunk that has moved into the node, and scores the result. False if the node can't go on."""
        trunk, scoring = self._tree.trunk, self._scoring
        if node.base == trunk.commit:
            return True
        assert node.commit and trunk.commit
        worktree = Worktree(self._lab, node.id)
        await worktree.open(purpose(node, trunk.commit, merging=True), node.commit, trunk.commit)
        if (conflicts := worktree.conflicts) and not node.conflicts:
            self._ledger.add(ev.Conflicted(node=node.id, base=trunk.commit))
            return False
        snapshot = await worktree.snapshot(f"Merge trunk into node {node.id}")
        await in_thread(worktree.remove)
        if troubles := conflicts or snapshot.objections:
            scoring.end(node, "done", f"it conflicts with trunk again, in {', '.join(troubles)}")
            return False
        run, shortfall = await scoring.with_trunk(node, snapshot.code)
        if shortfall:
            scoring.end(node, "done", f"better alone, but once merged with trunk ({trunk.id}), {shortfall}")
            return False
        await scoring.record(node, run, merged=snapshot.code)
        return await scoring.passes_dev(node)

    async def promote_winner(self) -> None:
        """There is at most one, since no node is judged while another waits to be merged."""
        tree = self._tree
        for node in [node for node in tree.running.values() if node.phase == "promote"]:
            assert node.commit and node.experiment and node.base
            ref = experiment_ref(self._lab.base, node.experiment)
            await self._lab.experiments.promote(ref, node.commit, tree.started.trunk, node.base)
            self._ledger.add(ev.Merged(node=node.id))
            try:
                await self._gate.settle_trunk()
            except NoScore as error:  # the next contest tries again, and stops the study if it must
                self._ledger.note(f"The new trunk could not be measured afresh: {error}")
