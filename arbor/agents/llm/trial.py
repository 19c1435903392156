"""Tries a model as a study will use it: two turns with tool calls, under a budget."""

import asyncio
import math
from contextlib import suppress

from arbor.agents.llm.client import Unmetered
from arbor.agents.llm.connection import connect
from arbor.agents.llm.loop import Agent, Unusable
from arbor.agents.llm.models import Role
from arbor.agents.llm.tools import Tool
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import UsageError

_TURNS = 2  # some faults show only once a reply is sent back
_BUDGET_TOKENS = 40_000


class _TightBudget(Unmetered):
    """A budget that is tight enough for an output limit to be sent, which some servers refuse."""

    def __init__(self, thinking_tokens: int) -> None:
        self._tokens = _BUDGET_TOKENS + 2 * thinking_tokens

    def room(self) -> tuple[float, float]:
        return self._tokens, math.inf


def try_model(config: Config, role: Role = "coordinator") -> bool:
    """Return whether the model called a tool. An error says what its provider refused."""

    @Tool
    async def look(names: list[str]) -> str:
        """Look up words by their names."""
        return "The word is maple."

    @Tool
    async def ready(word: str = "") -> None:
        """End the test."""

    retries = min(config.llm.max_retries, 1)
    llm = config.llm.model_copy(update={"max_retries": retries, "fallback_models": []})
    budget = _TightBudget(llm.thinking_budget_tokens or 0)
    client = connect(config.model_copy(update={"llm": llm}), role, budget)
    if client.model.missing_keys:
        variables = " or ".join(client.model.missing_keys)
        raise UsageError(
            f"{client.model.name} needs a key. Set {variables}, or give one to `arbor setup`."
        )

    agent = Agent(client, render("trial"), [look], ready)
    asyncio.run(_converse(agent))
    return any(message["role"] == "tool" for message in agent.transcript.messages)


async def _converse(agent: Agent[None]) -> None:
    for text in ("Begin.", "Once more: call `ready`."):
        replies = sum("model" in message for message in agent.transcript.messages)
        if replies >= _TURNS:
            return
        agent.say(text)
        with suppress(Unusable):
            await agent.run(_TURNS)
