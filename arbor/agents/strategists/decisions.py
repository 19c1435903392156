"""The tools with which the model strategist submits a plan or a reflection."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, StringConstraints

from arbor.agents.llm import Arguments, Tool
from arbor.agents.roles import AgentContext, Archive, Idea, Outlook, Plan, Reflection, Turn
from arbor.agents.templates import render
from arbor.errors import UsageError

_MOST_WORDS = 199
_MOST_CHARACTERS = 1600  # some scripts have no spaces to count words by

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class Proposal(Arguments):
    parent: str = Field(description="The id of an existing node, or ROOT")
    hypothesis: Text
    children: list[Text] = Field(
        [], description="Only for a new direction: the hypotheses to run under it"
    )
    build_on: str | None = Field(
        None, description="A node whose code to start from, in place of trunk's"
    )
    start_from: str | None = Field(None, description='For a rival line: "baseline", or a node')
    combine: list[str] = Field([], description="Nodes whose edits to start with")

    def idea(self, turn: Turn) -> Idea:
        start = self.start_from or (None if self.build_on else turn.start_from)
        start = None if start and start.lower() in ("trunk", "tip") else start
        leaf = Idea(
            self.parent,
            self.hypothesis,
            build_on=self.build_on,
            start_from=start,
            combine=self.combine,
        )
        children = [replace(leaf, parent="", hypothesis=text) for text in self.children]
        return Idea(self.parent, self.hypothesis, children) if children else leaf


class Pruning(Arguments):
    node: str
    lesson: Text


class Insight(Arguments):
    node: str
    insight: str


def plan_tool(context: AgentContext, archive: Archive, most: int, outlook: Outlook) -> Tool[Plan]:
    may_stop = not outlook.is_early
    was_busy = (
        context.view.running or context.view.queue
    )  # as the prompt says; work may end while the model thinks

    @Tool
    async def plan(
        ideas: list[Proposal] = [],  # noqa: B006 - pydantic copies a default
        prune: list[Pruning] = [],  # noqa: B006
        run_first: Annotated[list[str], Field(description="Ids of queued nodes to put ahead")] = [],  # noqa: B006
        stop: Annotated[
            str, Field(description="Only to end the study: why nothing is worth trying")
        ] = "",
    ) -> Plan:
        """Submit your decisions, and end this episode."""
        nonlocal may_stop
        if (count := sum(len(idea.children) or 1 for idea in ideas)) > most:
            raise UsageError(f"that is {count} experiments, and at most {most} fit. Keep the best.")
        if ideas and stop.strip():
            raise UsageError(
                "`stop` ends the study, so these ideas would not run. Give ideas or `stop`, not both."
            )
        if most and not (ideas or stop.strip() or was_busy):
            raise UsageError(
                "nothing is running or queued. Propose an idea, or give `stop` with the reason."
            )
        if stop.strip() and most and not may_stop:
            may_stop = True
            raise UsageError(render("remark", kind="early"))
        made = Plan(
            ideas=[proposal.idea(outlook.turn) for proposal in ideas],
            prune={each.node: each.lesson for each in prune},
            run_first=run_first,
            stop=stop.strip(),
        )
        archive.check(made)
        return made

    return plan


def reflect_tool(archive: Archive, lineage: list[str]) -> Tool[Reflection]:
    """It objects once. After that it keeps whatever is usable, since a study goes on well enough without the rest."""
    objected = False

    @Tool
    async def reflect(
        insights: list[Insight],
        prune: list[Pruning] = [],  # noqa: B006 - pydantic copies a default
        run_first: Annotated[list[str], Field(description="Ids of queued nodes to put ahead")] = [],  # noqa: B006
    ) -> Reflection:
        """Record what was learned."""
        nonlocal objected
        texts = {
            each.node: " ".join(each.insight.split()) for each in insights if each.node in lineage
        }
        kept = {
            id: " ".join(text.split()[:_MOST_WORDS])[:_MOST_CHARACTERS]
            for id, text in texts.items()
            if text
        }
        faults = [f"{id} has no insight." for id in lineage if id not in kept]
        faults += [f"The insight of {id} is too long." for id in kept if kept[id] != texts[id]]
        decisions = Plan(prune={each.node: each.lesson for each in prune}, run_first=run_first)
        try:
            archive.check(decisions)
        except UsageError as error:
            faults.append(str(error))
            decisions = Plan()
        if faults and not objected:
            objected = True
            raise UsageError(f"{' '.join(faults)} Send the whole call again.")
        return Reflection(kept, decisions.prune, decisions.run_first)

    return reflect
