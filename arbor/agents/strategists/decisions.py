"""The tools with which the model strategist submits a plan or a reflection.

The model reads the docstrings of the tools, and would read those of their arguments' classes too.
"""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, StringConstraints

from arbor.agents.llm import Arguments, AskAgain, Tool
from arbor.agents.roles import Archive, Idea, Outlook, Plan, Reflection, Turn
from arbor.agents.templates import render
from arbor.errors import UsageError

_MAX_INSIGHT_WORDS = 199
_MAX_INSIGHT_CHARS = 1600  # some scripts have no spaces to count words by

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
RunFirst = Annotated[list[str], Field(description="Ids of queued nodes to put ahead")]
WhyStop = Annotated[str, Field(description="Only to end the study: why nothing is worth trying")]


class Proposal(Arguments):
    parent: str
    hypothesis: Text
    children: list[Text] = Field(
        [], description="Only for a new direction: the hypotheses to run under it"
    )
    build_on: str | None = None
    start_from: str | None = None
    combine: list[str] = []

    def count_experiments(self) -> int:
        return len(self.children) or 1

    def to_idea(self, turn: Turn) -> Idea:
        """Return the idea. In a direction, it is the children that start from the chosen code."""
        idea = Idea(
            self.parent,
            self.hypothesis,
            build_on=self.build_on,
            start_from=self._starting_point(turn),
            combine=self.combine,
        )
        if not self.children:
            return idea
        children = [replace(idea, parent="", hypothesis=text) for text in self.children]
        return Idea(self.parent, self.hypothesis, children)

    def _starting_point(self, turn: Turn) -> str | None:
        """Return where its rival line starts, or None for trunk. By default the turn says."""
        start = self.start_from
        if not start and not self.build_on:
            start = turn.start_from
        if not start or start.lower() in ("trunk", "tip"):
            return None
        return start


class Pruning(Arguments):
    node: str
    lesson: Text


class Insight(Arguments):
    node: str
    insight: str


def plan_tool(
    archive: Archive, outlook: Outlook, max_experiments: int, is_busy: bool
) -> Tool[Plan]:
    """Return the tool that ends an ideation. Early in a study, it refuses to stop once.

    `is_busy` is whether the prompt shows work running or queued. That work may end while the
    model thinks.
    """
    may_stop = not outlook.is_early
    has_room = max_experiments > 0

    @Tool
    async def plan(
        ideas: list[Proposal] = [],  # noqa: B006 - pydantic copies a default
        prune: list[Pruning] = [],  # noqa: B006
        run_first: RunFirst = [],  # noqa: B006
        stop: WhyStop = "",
    ) -> Plan:
        """Submit your decisions, and end this episode."""
        nonlocal may_stop
        stop = stop.strip()
        count = sum(proposal.count_experiments() for proposal in ideas)
        if count > max_experiments:
            raise UsageError(
                f"that is {count} experiments, and at most {max_experiments} fit. Keep the best."
            )
        if ideas and stop:
            raise UsageError(
                "`stop` ends the study, so these ideas would not run. "
                "Give ideas or `stop`, not both."
            )
        if has_room and not (ideas or stop or is_busy):
            raise UsageError(
                "nothing is running or queued. Propose an idea, or give `stop` with the reason."
            )
        if has_room and stop and not may_stop:
            may_stop = True
            raise AskAgain(render("remark", kind="early"))
        decisions = Plan(
            ideas=[proposal.to_idea(outlook.turn) for proposal in ideas],
            prune=_lessons_by_node(prune),
            run_first=run_first,
            stop=stop,
        )
        archive.check(decisions)
        return decisions

    return plan


def reflect_tool(archive: Archive, lineage: list[str], wanted: list[str]) -> Tool[Reflection]:
    """Return the tool that ends a reflection. Of the lineage, `wanted` need an insight.

    It objects once. After that it keeps whatever is usable, since a study goes on well enough
    without the rest.
    """
    has_objected = False

    @Tool
    async def reflect(
        insights: list[Insight],
        prune: list[Pruning] = [],  # noqa: B006 - pydantic copies a default
        run_first: RunFirst = [],  # noqa: B006
    ) -> Reflection:
        """Record what was learned."""
        nonlocal has_objected
        usable_insights, problems = _clean_insights(insights, lineage, wanted)
        decisions = Plan(prune=_lessons_by_node(prune), run_first=run_first)
        try:
            archive.check(decisions)
        except UsageError as error:
            problems.append(str(error))
            decisions = Plan()
        if problems and not has_objected:
            has_objected = True
            raise UsageError(f"{' '.join(problems)} Send the whole call again.")
        return Reflection(usable_insights, decisions.prune, decisions.run_first)

    return reflect


def _lessons_by_node(prunings: list[Pruning]) -> dict[str, str]:
    return {pruning.node: pruning.lesson for pruning in prunings}


def _clean_insights(
    insights: list[Insight], lineage: list[str], wanted: list[str]
) -> tuple[dict[str, str], list[str]]:
    """Return the lineage's insights by node, cut to length, and what was wrong with them."""
    given = {entry.node: entry.insight for entry in insights if entry.node in lineage}
    usable = {}
    too_long = []
    for node_id, text in given.items():
        words = text.split()
        if not words:
            continue
        usable[node_id] = " ".join(words[:_MAX_INSIGHT_WORDS])[:_MAX_INSIGHT_CHARS]
        if usable[node_id] != " ".join(words):
            too_long.append(f"The insight of {node_id} is too long.")
    missing = [f"{node_id} has no insight." for node_id in wanted if node_id not in usable]
    return usable, missing + too_long
