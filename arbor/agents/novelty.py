"""A short verdict on how new an idea is, from the sources that the scout found."""

from typing import Annotated, Literal

from pydantic import Field

from arbor.agents.llm import Agent, Client, Tool
from arbor.agents.roles import AgentContext
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import ArborError, StudyEnded
from arbor.text import one_line
from arbor.tree import Source


async def judge(
    config: Config, context: AgentContext, hypothesis: str, sources: list[Source]
) -> str:
    """Nothing if there is no model or no source, or the model fails: no experiment waits for this."""

    @Tool
    async def novelty(
        verdict: Literal["known", "a variation", "not in these sources"],
        why: Annotated[str, Field(min_length=1)],
    ) -> str:
        """Give the verdict, and why in one sentence that names the nearest source."""
        return f"{verdict.capitalize()}: {one_line(why, 300)}"

    if not sources or not (config.llm.model or config.llm.coordinator_model):
        return ""
    agent = Agent(
        Client(config, "coordinator", context.meter, redact=context.redact),
        render("novelty_system"),
        [],
        novelty,
    )
    agent.say(render("novelty", hypothesis=hypothesis, sources=sources))
    try:
        return await agent.run(2)
    except StudyEnded:
        raise
    except ArborError:
        return ""
