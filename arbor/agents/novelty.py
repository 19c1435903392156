"""Asks a model how new an idea is, given the sources that the scout found."""

from typing import Annotated, Literal

from pydantic import Field

from arbor.agents.llm import Agent, Tool, connect
from arbor.agents.roles import AgentContext
from arbor.agents.templates import render
from arbor.config import Config
from arbor.text import one_line
from arbor.tree import Source

_MAX_TURNS = 2
_MAX_REASON_CHARS = 300


async def judge(
    config: Config, context: AgentContext, hypothesis: str, sources: list[Source]
) -> str:
    """Return a short verdict on how new the hypothesis is.

    It is empty if there is no model or no source.
    """
    has_model = config.llm.model or config.llm.coordinator_model
    if not sources or not has_model:
        return ""
    client = connect(
        config,
        "coordinator",
        context.meter,
        redact=context.redact,
        wait=context.wait,
        warn=context.warn,
    )
    agent = Agent(client, render("novelty_system"), [], _novelty_tool())
    agent.say(render("novelty", hypothesis=hypothesis, sources=sources))
    return await agent.run(_MAX_TURNS)


def _novelty_tool() -> Tool[str]:
    @Tool
    async def novelty(
        verdict: Literal["known", "a variation", "not in these sources"],
        why: Annotated[str, Field(min_length=1)],
    ) -> str:
        """Give the verdict, and why in one sentence that names the nearest source."""
        return f"{verdict.capitalize()}: {one_line(why, _MAX_REASON_CHARS)}"

    return novelty
