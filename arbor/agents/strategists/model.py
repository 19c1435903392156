"""The model strategist: short episodes that choose what to try next, and that say what a result taught."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from arbor.agents.llm import MAX_REPAIRS, Agent, Arguments, Client, Tool, Transcript, Unusable
from arbor.agents.llm.file_tools import outline, read_tool, search_tool
from arbor.agents.observe import node_tools, overview, task_facts, telling_children
from arbor.agents.roles import AgentContext, Archive, Idea, Outlook, Plan, Reflection, Turn
from arbor.agents.skills import Skill, skill_tools
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import UsageError
from arbor.text import clip, plain
from arbor.tree import ROOT

_MOST_IDEAS = 3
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


class ModelStrategist:
    def __init__(self, config: Config, skills: list[Skill]) -> None:
        self._config, self._skills = config, skills
        self._episodes: dict[Path, int] = {}

    async def ideate(self, context: AgentContext, archive: Archive, outlook: Outlook) -> Plan:
        config, view = self._config, context.view
        most, insights = (
            min(1 if outlook.turn.start_from else _MOST_IDEAS, outlook.experiments_left),
            config.coordinator.insights,
        )
        trunk = await archive.trunk(outlook.turn.start_from)
        system = render(
            "ideate_system",
            task=task_facts(config, context),
            prompts=config.prompts,
            skills=self._skills,
            lessons=view.lessons,
            max_depth=config.coordinator.max_depth,
            insights=insights,
        )
        tools = [
            read_tool(trunk),
            search_tool(trunk),
            *node_tools(view, archive, insights),
            *skill_tools(self._skills),
        ]
        tools.append(_look_tool(archive))
        agent = Agent(
            self._client(context),
            system,
            tools,
            _plan_tool(context, archive, most, outlook),
            self._episode(context, "ideate"),
        )
        observation = render(
            "ideate",
            files=outline(trunk.paths()),
            overview=overview(view, insights),
            leaders=archive.leaders(),
            steering=view.steering,
            outlook=outlook,
            most=most,
            is_busy=bool(view.running or view.queue),
            prompts=config.prompts,
            is_first=all(node.by_user for node in view.values() if node.id != ROOT),
        )
        agent.say(observation)
        try:
            return await agent.run(config.strategist.max_turns)
        except Unusable as error:
            raise Unusable(f"The coordinator's model made no plan. {error}") from None

    async def reflect(self, context: AgentContext, archive: Archive, node: str) -> Reflection:
        view = context.view
        lineage = view.lineage(node)
        system = render(
            "reflect_system", task=task_facts(self._config, context), prompts=self._config.prompts
        )
        finish = _reflect_tool(archive, [each.id for each in lineage])
        agent = Agent(self._client(context), system, [], finish, self._episode(context, "reflect"))
        levels = [
            (
                parent,
                telling_children(view, parent, but=child.id, most=3 if child.id == node else 2),
            )
            for child, parent in pairwise(lineage)
        ]
        observation = render(
            "reflect",
            node=lineage[0],
            diff=archive.diff(node),
            examples=archive.examples(node, most=2),
            levels=levels,
            trunk=view.tip,
            queue=[view[id] for id in view.queue[:6]],
            steering=view.steering,
        )
        agent.say(observation)
        try:
            return await agent.run(MAX_REPAIRS + 1)
        except Unusable as error:
            context.act(f"no insight for {node}: {error}")
            return Reflection()

    def _client(self, context: AgentContext) -> Client:
        return Client(self._config, "coordinator", context.meter, context.act, context.redact)

    def _episode(self, context: AgentContext, kind: str) -> Transcript:
        folder = context.folder / "episodes"
        if folder not in self._episodes:
            numbers = [path.name.split("-")[0] for path in folder.glob("*.jsonl")]
            self._episodes[folder] = max(
                (int(number) for number in numbers if number.isdecimal()), default=0
            )
        self._episodes[folder] += 1
        return Transcript(folder / f"{self._episodes[folder]:04}-{kind}.jsonl")


def _look_tool(archive: Archive) -> Tool[str]:
    @Tool
    async def look(command: str, timeout: Annotated[float, Field(gt=0, le=600)] = 120) -> str:
        """Run a shell command on a copy of the code that is then thrown away. $ARBOR_TOOLBOX has executors' files."""
        exit_code, output = await archive.look(command, timeout)
        return f"{clip(plain(output).strip(), 8000)}\n[{'stopped' if exit_code is None else f'exit code {exit_code}'}]"

    return look


def _plan_tool(context: AgentContext, archive: Archive, most: int, outlook: Outlook) -> Tool[Plan]:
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


def _reflect_tool(archive: Archive, lineage: list[str]) -> Tool[Reflection]:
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
