"""Picks a study's strategist and executor from the config, and checks them before any spending."""

import shutil
from dataclasses import replace
from pathlib import Path

from arbor.agents import scout
from arbor.agents.executors.coding_agents import CODING_AGENTS
from arbor.agents.executors.command import CodingAgentExecutor, CommandExecutor
from arbor.agents.executors.model import ModelExecutor
from arbor.agents.executors.params import ParamsExecutor
from arbor.agents.executors.params_file import check_space
from arbor.agents.llm.connection import check_players, programs_to_offer
from arbor.agents.llm.programs.client import EPISODES
from arbor.agents.roles import (
    AgentContext,
    Assignment,
    Executor,
    ExecutorFailed,
    Strategist,
    Workspace,
)
from arbor.agents.skills import Skill, load_skills
from arbor.agents.strategists.model import ModelStrategist
from arbor.agents.strategists.search import SearchStrategist
from arbor.config import Config, Settings
from arbor.config.schema.agents import PROGRAMS
from arbor.errors import UsageError
from arbor.lab import check_model_may_write_code, trusted_environment
from arbor.tree import NodeView


def make_strategist(config: Config, repo: Path) -> Strategist | None:
    """Return the strategist that the config names. Call `resolve` first, to decide `auto`."""
    if config.strategist.kind == "none":
        return None
    if config.strategist.kind == "search":
        return SearchStrategist(config)
    return ModelStrategist(config, load_skills(config, repo))


class Executors:
    """An executor that hands each node to the right one.

    That is the one that the config names, unless the node is only choices for the params file.
    """

    def __init__(self, config: Config, repo: Path) -> None:
        self._config = config
        self._skills: list[Skill] = []
        if config.executor.kind == "llm":
            self._skills = [skill for skill in load_skills(config, repo) if not skill.is_built_in]

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        executor = self._executor_for(context.view[assignment.node])
        return await executor.implement(context, workspace, assignment)

    def _executor_for(self, node: NodeView) -> Executor:
        config = self._config
        if node.choices:
            return ParamsExecutor(config)
        if config.executor.kind == "command":
            return CommandExecutor(config)
        if config.executor.kind in CODING_AGENTS:
            return CodingAgentExecutor(config)
        if _has_executor_model(config):
            return ModelExecutor(config, self._skills)
        raise ExecutorFailed(
            "there is no executor for it. Run `arbor setup`, or use executor=command"
        )


def resolve(settings: Settings) -> Settings:
    """Return the settings with `strategist=auto` decided, and a notice if it isn't the model."""
    config = settings.config
    if config.strategist.kind != "auto":
        return settings
    notices = list(settings.notices)
    if _has_coordinator_model(config):
        kind = "llm"
    elif config.task.space:
        kind = "search"
        notices.append("No model is set, so this is the model-free search over task.space.")
    elif config.ideas:
        kind = "none"
        notices.append("No model is set, so only your own ideas are tried.")
    elif config.executor.kind in PROGRAMS:
        kind = "llm"
        llm = config.llm.model_copy(update={"coordinator_model": config.executor.kind})
        config = config.model_copy(update={"llm": llm})
        title = EPISODES[config.executor.kind].title
        notices.append(
            f"No model is set, so {title} has the ideas too. Its commands can read its login; "
            f"with llm={config.executor.kind} in place of the executor, they can't."
        )
    else:
        raise UsageError(
            "No model is set, and there is no task.space to search and no ideas. "
            f"Run `arbor setup`.{programs_to_offer()}"
        )
    strategist = config.strategist.model_copy(update={"kind": kind})
    config = config.model_copy(update={"strategist": strategist})
    return replace(settings, config=config, notices=notices)


def check(config: Config, repo: Path) -> list[str]:
    """Raise `UsageError` if the strategist or the executor can't work. Return any warnings."""
    model_proposes = config.strategist.kind == "llm"
    needs_executor = model_proposes or bool(config.ideas)
    model_implements = needs_executor and config.executor.kind == "llm"
    coding_agent_implements = needs_executor and config.executor.kind in CODING_AGENTS

    if model_proposes and not _has_coordinator_model(config):
        raise UsageError("strategist=llm needs a model. Run `arbor setup`, or set llm.model.")
    _check_executor(config, needs_executor)
    if config.strategist.kind == "search":
        _check_search(config, repo)
    scout.check(config.scout)
    if model_proposes or model_implements or coding_agent_implements:
        check_model_may_write_code(config)
    if model_proposes or model_implements:
        return check_players(config)
    return []


def _has_coordinator_model(config: Config) -> bool:
    return bool(config.llm.model or config.llm.coordinator_model)


def _has_executor_model(config: Config) -> bool:
    return bool(config.llm.model or config.llm.executor_model)


def _check_search(config: Config, repo: Path) -> None:
    if not config.task.space:
        raise UsageError("strategist=search needs choices to search. Declare them in task.space.")
    check_space(config, repo)


def _check_executor(config: Config, is_needed: bool) -> None:
    if config.executor.kind == "llm":
        _check_model_executor(config, is_needed)
    elif config.executor.kind == "command":
        _check_command_executor(config, is_needed)
    elif is_needed:
        _check_coding_agent(config)


def _check_model_executor(config: Config, is_needed: bool) -> None:
    if is_needed and not _has_executor_model(config):
        raise UsageError(
            "Ideas need an executor. Run `arbor setup` for a model, or use executor=command."
        )
    if config.executor.command:
        raise UsageError(
            "executor.command is set, but the executor is the model. Add executor=command."
        )


def _check_command_executor(config: Config, is_needed: bool) -> None:
    command = config.executor.command or ""
    if not command.strip():
        raise UsageError("executor=command needs a command. Add executor.command='...'.")
    if is_needed and (config.budget.node.cost or config.budget.node.tokens):
        raise UsageError(
            "What a command spends is unknown, so budget.node can't be kept. Use executor.timeout."
        )


def _check_coding_agent(config: Config) -> None:
    """Refuse a limit that the agent can't be held to, and an agent that can't run."""
    kind = config.executor.kind
    agent = CODING_AGENTS[kind](config)
    agent.check_settings()
    if config.budget.tokens or config.budget.node.tokens:
        raise UsageError(
            f"{agent.name} takes no limit on tokens. Remove budget.tokens and budget.node.tokens."
        )
    if not config.sandbox.network:
        raise UsageError(
            f"{agent.name} runs in the sandbox and must reach its model. "
            "Remove sandbox.network=false."
        )
    # Only a bare name is looked for. Anything else may be a path, or shell syntax.
    program = str(config.executor.command).strip().partition(" ")[0]
    if program.isalpha() and not shutil.which(program, path=trusted_environment(config)["PATH"]):
        raise UsageError(
            f"executor={kind} runs `{program}`, which is not on PATH. Install {agent.name}."
        )
