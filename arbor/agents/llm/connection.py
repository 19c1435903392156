"""Connects a role to whatever plays it: a provider's model, or a program with the user's login."""

from collections.abc import Callable

from arbor.agents.llm.client import Client
from arbor.agents.llm.models import Role, model_for
from arbor.agents.llm.programs.client import EPISODES, ProgramClient
from arbor.agents.roles import AgentContext, Meter
from arbor.agents.usage_limits import Wait
from arbor.config import Config

Connection = Client | ProgramClient


def connect(
    config: Config,
    role: Role,
    meter: Meter | None = None,
    act: Callable[[str], None] | None = None,
    redact: Callable[[str], str] | None = None,
    wait: Wait | None = None,
) -> Connection:
    """Return the client for one conversation. Without `wait`, a usage limit is an error."""
    if model_for(config, role).provider in EPISODES:
        return ProgramClient(config, role, meter, act, redact, wait)
    return Client(config, role, meter, act, redact)


def connect_in_study(config: Config, role: Role, context: AgentContext) -> Connection:
    """Return the client for one conversation, which spends, reports and waits as the study does."""
    return connect(config, role, context.meter, context.act, context.redact, context.wait)
