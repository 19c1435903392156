"""The strategist that is a model."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from pydantic import Field

from arbor.agents.diffs import fold_removals, shorten_diff
from arbor.agents.llm import MAX_REPAIRS, Agent, OutOfTurns, Tool, Transcript, Unusable
from arbor.agents.llm.connection import Connection, connect_in_study
from arbor.agents.llm.file_tools import outline, read_tool, search_tool
from arbor.agents.lookup import node_tools
from arbor.agents.observe import Level, levels_above, overview, task_facts
from arbor.agents.plots.tools import strategist_plot_tools
from arbor.agents.roles import AgentContext, Archive, Outlook, Plan, Reflection
from arbor.agents.skills import Skill, skill_tools
from arbor.agents.strategists.decisions import plan_tool, reflect_tool
from arbor.agents.templates import render
from arbor.config import Config
from arbor.text import clip, plain
from arbor.tree import ROOT, AgentView, NodeView

# How many experiments one ideation may propose.
_MAX_IDEAS = 3
_MAX_IDEAS_FOR_A_RIVAL = 1

# How much a reflection is shown.
_MAX_DIFF_CHARS = 4000
_MAX_REMOVED_LINES = 2  # in a row
_MAX_EXAMPLES = 2
_MAX_QUEUED = 6

_DEFAULT_LOOK_TIMEOUT = 120  # seconds
_MAX_LOOK_TIMEOUT = 600
_MAX_LOOK_CHARS = 8000


class ModelStrategist:
    """A strategist that asks a model, in short episodes that each start afresh."""

    def __init__(self, config: Config, skills: list[Skill]) -> None:
        self._config = config
        self._skills = skills
        self._last_episode: dict[Path, int] = {}  # its number, by folder

    async def ideate(self, context: AgentContext, archive: Archive, outlook: Outlook) -> Plan:
        config = self._config
        view = context.view
        insights = config.coordinator.insights
        max_ideas = _MAX_IDEAS_FOR_A_RIVAL if outlook.turn.start_from else _MAX_IDEAS
        max_ideas = min(max_ideas, outlook.experiments_left)
        files = await archive.trunk(outlook.turn.start_from)
        is_busy = bool(view.running or view.queue)

        system = render(
            "ideate_system",
            task=task_facts(config, context),
            prompts=config.prompts,
            skills=self._skills,
            lessons=view.lessons,
            max_depth=config.coordinator.max_depth,
            insights=insights,
        )
        client = self._client(context)
        tools = [
            read_tool(files),
            search_tool(files),
            *node_tools(view, archive, insights),
            *skill_tools(self._skills),
            _look_tool(archive),
            *strategist_plot_tools(archive, client),
        ]
        finish = plan_tool(archive, outlook, max_ideas, is_busy)
        transcript = self._new_transcript(context.folder, "ideate")
        agent = Agent(client, system, tools, finish, transcript)

        prompt = render(
            "ideate",
            files=outline(files.paths()),
            overview=overview(view, insights),
            leaders=archive.leaders(),
            steering=view.steering,
            outlook=outlook,
            most=max_ideas,
            is_busy=is_busy,
            prompts=config.prompts,
            is_first=all(node.by_user for node in view.values() if node.id != ROOT),
        )
        agent.say(prompt)
        try:
            return await agent.run(config.strategist.max_turns)
        except Unusable as error:
            advice = " Raise strategist.max_turns." if isinstance(error, OutOfTurns) else ""
            raise Unusable(f"The coordinator's model made no plan. {error}{advice}") from None

    async def reflect(self, context: AgentContext, archive: Archive, node: str) -> Reflection:
        config = self._config
        system = render("reflect_system", task=task_facts(config, context), prompts=config.prompts)
        lineage = [member.id for member in context.view.lineage(node)]
        levels = levels_above(context.view, node)
        wanted = _worth_an_insight(context.view[node], levels)
        finish = reflect_tool(archive, lineage, wanted)
        transcript = self._new_transcript(context.folder, "reflect")
        agent = Agent(self._client(context), system, [], finish, transcript)
        agent.say(_reflection_prompt(context.view, archive, levels, wanted))
        try:
            reflection = await agent.run(MAX_REPAIRS + 1)
        except Unusable as error:
            context.act(f"no insight for {node}: {error}")
            return Reflection()
        return replace(reflection, insights=_passed_up(reflection.insights, lineage, wanted))

    def _client(self, context: AgentContext) -> Connection:
        return connect_in_study(self._config, "coordinator", context)

    def _new_transcript(self, agent_folder: Path, kind: str) -> Transcript:
        """Start the transcript of the next episode, named such as 0007-ideate.jsonl."""
        folder = agent_folder / "episodes"
        if folder not in self._last_episode:
            self._last_episode[folder] = _highest_episode_number(folder)
        self._last_episode[folder] += 1
        return Transcript(folder / f"{self._last_episode[folder]:04}-{kind}.jsonl")


def _highest_episode_number(folder: Path) -> int:
    prefixes = [path.name.split("-")[0] for path in folder.glob("*.jsonl")]
    numbers = [int(prefix) for prefix in prefixes if prefix.isdecimal()]
    return max(numbers, default=0)


def _worth_an_insight(node: NodeView, levels: list[Level]) -> list[str]:
    """Return the ids of the node, and of the ancestors that have more to weigh than it alone."""
    return [node.id, *(level.ancestor.id for level in levels if level.has_more_to_weigh)]


def _passed_up(insights: dict[str, str], lineage: list[str], wanted: list[str]) -> dict[str, str]:
    """Give each ancestor that needed no insight of its own that of its child."""
    insights = dict(insights)
    for child, parent in pairwise(lineage):
        if parent not in wanted and child in insights:
            insights.setdefault(parent, insights[child])
    return insights


def _reflection_prompt(
    view: AgentView, archive: Archive, levels: list[Level], wanted: list[str]
) -> str:
    """Describe the result of the first node in `wanted`, and its ancestors."""
    node_id = wanted[0]
    diff = fold_removals(archive.diff(node_id, most=None), _MAX_REMOVED_LINES)
    return render(
        "reflect",
        node=view[node_id],
        diff=shorten_diff(diff, _MAX_DIFF_CHARS),
        examples=archive.examples(node_id, most=_MAX_EXAMPLES),
        levels=levels,
        wanted=wanted,
        trunk=view.tip,
        queue=[view[queued] for queued in view.queue[:_MAX_QUEUED]],
        steering=view.steering,
    )


def _look_tool(archive: Archive) -> Tool[str]:
    @Tool
    async def look(
        command: str,
        timeout: Annotated[float, Field(gt=0, le=_MAX_LOOK_TIMEOUT)] = _DEFAULT_LOOK_TIMEOUT,
    ) -> str:
        """Run a shell command on a copy of the code that is then thrown away. $ARBOR_TOOLBOX has
        executors' files.
        """
        exit_code, output = await archive.look(command, timeout)
        text = clip(plain(output).strip(), _MAX_LOOK_CHARS)
        status = "stopped" if exit_code is None else f"exit code {exit_code}"
        return f"{text}\n[{status}]"

    return look
