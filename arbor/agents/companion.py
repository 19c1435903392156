"""A read-only agent that the user can ask about a study. No other agent sees what they say to each other."""

from pathlib import Path

from arbor.agents.llm import Agent, Client, Transcript, read_tool, search_tool
from arbor.agents.lookup import node_tools
from arbor.agents.observe import overview, task_facts
from arbor.agents.roles import AgentContext, Archive
from arbor.agents.skills import load_skills, skill_tools
from arbor.agents.templates import render
from arbor.config import Config


class Companion:
    def __init__(self, config: Config, repo: Path) -> None:
        self._config, self._skills = config, load_skills(config, repo)
        self._transcript = Transcript()
        self._last_seen = ""

    async def ask(self, question: str, context: AgentContext, archive: Archive) -> str:
        """One question at a time. Raises `ArborError` if the model gives no answer; it can be asked again."""
        config, trunk = self._config, await archive.trunk()
        insights = config.coordinator.insights
        tools = [read_tool(trunk), search_tool(trunk), *node_tools(context.view, archive, insights)]
        agent: Agent[str] = Agent(
            Client(config, "coordinator", context.meter, context.act, context.redact),
            render("companion_system", task=task_facts(config, context), skills=self._skills),
            [*tools, *skill_tools(self._skills)],
            transcript=self._transcript,
        )
        state = overview(context.view, insights)
        is_known = state == self._last_seen and not self._transcript.since("compacts")
        agent.say(render("companion", overview="" if is_known else state, question=question))
        self._last_seen = state
        return await agent.talk(config.strategist.max_turns)
