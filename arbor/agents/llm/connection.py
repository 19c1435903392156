"""Connects a role to whatever plays it: a provider's model, or a program with the user's login."""

import os
import shutil
from collections.abc import Callable

from arbor.agents.llm.client import Client
from arbor.agents.llm.models import Role, check_models, model_for
from arbor.agents.llm.programs.client import EPISODES, ProgramClient
from arbor.agents.roles import AgentContext, Meter
from arbor.agents.usage_limits import Wait
from arbor.config import Config
from arbor.config.schema.agents import program_of
from arbor.errors import UsageError

Connection = Client | ProgramClient
_MODEL_VARIABLE = "ARBOR_LLM_MODEL"


def connect(
    config: Config,
    role: Role,
    meter: Meter | None = None,
    act: Callable[[str], None] | None = None,
    redact: Callable[[str], str] | None = None,
    wait: Wait | None = None,
    warn: Callable[[str], None] | None = None,
) -> Connection:
    """Return the client for one conversation. Without `wait`, a usage limit is an error."""
    if model_for(config, role).provider in EPISODES:
        return ProgramClient(config, role, meter, act, redact, wait, warn)
    return Client(config, role, meter, act, redact, warn)


def connect_in_study(config: Config, role: Role, context: AgentContext) -> Connection:
    """Return the client for one conversation, which spends, reports and waits as the study does."""
    return connect(
        config, role, context.meter, context.act, context.redact, context.wait, context.warn
    )


def check_players(config: Config) -> list[str]:
    """Refuse a model or a program that can't play its role. Return any warnings."""
    llm = config.llm
    names = [llm.coordinator_model or llm.model, llm.executor_model or llm.model]
    programs = [EPISODES[program] for program in dict.fromkeys(map(program_of, names)) if program]
    if llm.fallback_models and (programs or any(map(program_of, llm.fallback_models))):
        raise UsageError(
            "Claude Code and Codex take no fallback, and can't be one: their limits are waited "
            "out. Set llm.fallback_models=[]."
        )
    evaluation_variables = {*os.environ, *config.task.vars}
    lends_model = _MODEL_VARIABLE in set(config.task.env) - evaluation_variables
    if lends_model and program_of(llm.model):
        raise UsageError(
            "This task's evaluation calls llm.model, and no evaluation gets your login. Set "
            f"llm.model to a provider's model, with llm.coordinator_model={llm.model} and "
            f"llm.executor_model={llm.model}."
        )
    warnings = check_models(config)
    for program in programs:
        program.path()
        if config.budget.needs_prices or config.budget.node.cost:
            warnings.append(
                f"A limit in dollars doesn't count what {program.title} uses of your subscription. "
                "budget.tokens does."
            )
    return warnings


def installed_programs() -> dict[str, str]:
    """Return the title of each program that is on PATH, by its name as a model."""
    return {name: one.title for name, one in EPISODES.items() if shutil.which(one.command)}


def programs_to_offer() -> str:
    """Return a sentence to add for a user who has no model, if a program could be one."""
    choices = [f"llm={name} for {title}" for name, title in installed_programs().items()]
    if not choices:
        return ""
    return f" To use your subscription, add {', or '.join(choices)}."
