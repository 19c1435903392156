"""The model strategist: short episodes that choose what to try next, and that say what a result taught."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated

from pydantic import Field

from arbor.agents.llm import MAX_REPAIRS, Agent, Client, Tool, Transcript, Unusable
from arbor.agents.llm.file_tools import outline, read_tool, search_tool
from arbor.agents.lookup import node_tools
from arbor.agents.observe import overview, task_facts, telling_children
from arbor.agents.roles import AgentContext, Archive, Outlook, Plan, Reflection
from arbor.agents.skills import Skill, skill_tools
from arbor.agents.strategists.decisions import plan_tool, reflect_tool
from arbor.agents.templates import render
from arbor.config import Config
from arbor.text import clip, plain
from arbor.tree import ROOT

_MOST_IDEAS = 3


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
            plan_tool(context, archive, most, outlook),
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
        finish = reflect_tool(archive, [each.id for each in lineage])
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
