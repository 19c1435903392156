"""A read-only agent that answers the user's questions about a study."""

from pathlib import Path

from arbor.agents.llm import Agent, OutOfTurns, Transcript, connect, read_tool, search_tool
from arbor.agents.lookup import node_tools
from arbor.agents.observe import overview, task_facts
from arbor.agents.roles import AgentContext, Archive
from arbor.agents.skills import load_skills, skill_tools
from arbor.agents.templates import render
from arbor.config import Config


class Companion:
    """One conversation with the user. No other agent sees it."""

    def __init__(self, config: Config, repo: Path) -> None:
        self._config = config
        self._skills = load_skills(config, repo)
        self._transcript = Transcript()
        self._last_overview = ""

    async def ask(self, question: str, context: AgentContext, archive: Archive) -> str:
        """Answer a question. Ask only one at a time.

        Raises `ArborError` if the model gives no answer. It can then be asked again.
        """
        config = self._config
        insights = config.coordinator.insights
        trunk = await archive.trunk()
        tools = [
            read_tool(trunk),
            search_tool(trunk),
            *node_tools(context.view, archive, insights),
            *skill_tools(self._skills),
        ]
        client = connect(config, "coordinator", context.meter, context.act, context.redact)
        system = render("companion_system", task=task_facts(config, context), skills=self._skills)
        agent: Agent[str] = Agent(client, system, tools, transcript=self._transcript)

        # The overview is sent again only if it changed, or if a summary may have replaced it.
        current_overview = overview(context.view, insights)
        was_compacted = bool(self._transcript.since("compacts"))
        needs_overview = current_overview != self._last_overview or was_compacted
        shown_overview = current_overview if needs_overview else ""
        agent.say(render("companion", overview=shown_overview, question=question))
        self._last_overview = current_overview
        try:
            return await agent.talk(config.strategist.max_turns)
        except OutOfTurns as error:
            raise OutOfTurns(f"{error} Raise strategist.max_turns.") from None
