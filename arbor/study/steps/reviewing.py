"""Has a model read a winner's diff before it is merged or carried."""

from dataclasses import dataclass, replace

from arbor.agents import reviewer
from arbor.config import Config
from arbor.errors import ArborError, StudyEnded
from arbor.study.access import AgentAccess
from arbor.study.limits import Budget
from arbor.text import one_line
from arbor.tree import Node, Review, Tree


@dataclass(frozen=True)
class Reviewer:
    config: Config
    tree: Tree
    access: AgentAccess
    budget: Budget

    async def review(self, node: Node) -> Review | None:
        """Return the review, or None where code made the edit or the user has approved it.

        If the model fails, the node is held, unless it adds no code that could print a score.
        """
        if node.choices or node.overruled:
            return None
        context = self.access.context("reviewer", node.id)
        # Not the node's own budget, or an executor could dodge the review by spending it all.
        context = replace(context, meter=self.budget.meter("reviewer"))
        archive = self.access.archive("reviewer")
        audit = self.tree.audit
        holes = [*audit.holes, *audit.suspicions.values()] if audit else []
        try:
            concern = await reviewer.review_diff(self.config, context, archive, node.id, holes)
        except StudyEnded:
            raise
        except ArborError as error:
            cause = one_line(str(error), 300)
            diff = archive.diff(node.id, most=None)
            if reviewer.changes_only_numbers(diff) and not self.config.task.artifacts:
                return Review(skipped=cause, is_only_numbers=True)
            return Review(concern=f"it could not read the diff: {cause}", skipped=cause)
        return Review(concern=concern)
