"""Has a model read a winner's diff before it is merged or carried."""

from dataclasses import replace

from arbor.agents import reviewer
from arbor.errors import ArborError, StudyEnded
from arbor.study.access import StudyArchive, agent_context
from arbor.study.study import Study
from arbor.text import one_line
from arbor.tree import Node, Review


async def review(study: Study, node: Node) -> Review | None:
    """None where code made the edit, or the user has approved it. A model that fails holds nothing."""
    if node.choices or node.overruled:
        return None
    context = agent_context(study.lab, study.ledger, study.budget, "reviewer", node.id)
    context = replace(
        context, meter=study.budget.meter("reviewer")
    )  # an executor that spends all can't dodge it
    archive = StudyArchive(study.lab, study.tree, "reviewer")
    holes = study.tree.audit.holes if study.tree.audit else []
    try:
        return Review(
            concern=await reviewer.read_diff(study.config, context, archive, node.id, holes)
        )
    except StudyEnded:
        raise
    except ArborError as error:
        return Review(skipped=one_line(str(error), 300))
