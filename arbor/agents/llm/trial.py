"""Tries a model as a study will use it: two turns with tool calls, under a budget, with the user's parameters."""

import asyncio
from contextlib import suppress

from arbor.agents.llm.client import Client, Unmetered
from arbor.agents.llm.loop import Agent, Unusable
from arbor.agents.llm.models import Role
from arbor.agents.llm.tools import Tool
from arbor.agents.templates import render
from arbor.config import Config
from arbor.errors import UsageError


class _Allowance(Unmetered):
    """Tight enough for an output limit to be sent, which is what some servers refuse."""

    def __init__(self, config: Config) -> None:
        self._tokens = 40_000 + 2 * (config.llm.thinking_budget_tokens or 0)

    def room(self) -> tuple[float, float]:
        return self._tokens, float("inf")


def try_model(config: Config, role: Role = "coordinator") -> bool:
    """Whether it called a tool. An error says what the provider refused."""

    @Tool
    async def look(names: list[str]) -> str:
        """Look up words by their names."""
        return "The word is maple."

    @Tool
    async def ready(word: str = "") -> None:
        """End the test."""

    llm = config.llm.model_copy(
        update={"max_retries": min(config.llm.max_retries, 1), "fallback_models": []}
    )
    client = Client(config.model_copy(update={"llm": llm}), role, _Allowance(config))
    if missing := client.model.missing_keys:
        raise UsageError(
            f"{client.model.name} needs a key. Set {' or '.join(missing)}, or give one to `arbor setup`."
        )
    agent = Agent(client, render("trial"), [look], ready)

    async def converse() -> None:
        for text in ("Begin.", "Once more: call `ready`."):
            if sum("model" in message for message in agent.transcript.messages) < 2:
                agent.say(text)
                with suppress(Unusable):
                    await agent.run(2)

    asyncio.run(converse())
    return any(message["role"] == "tool" for message in agent.transcript.messages)
