"""Who proposes and who implements: picked by the config, and checked before anything is spent."""

import shutil
from dataclasses import replace
from pathlib import Path

from arbor.agents import scout
from arbor.agents.executors.coding_agents import AGENTS
from arbor.agents.executors.command import CommandExecutor, PresetExecutor
from arbor.agents.executors.model import ModelExecutor
from arbor.agents.executors.params import ParamsExecutor
from arbor.agents.executors.params_file import check_space
from arbor.agents.llm import check_models
from arbor.agents.roles import (
    AgentContext,
    Assignment,
    Executor,
    ExecutorFailed,
    Strategist,
    Workspace,
)
from arbor.agents.skills import load_skills
from arbor.agents.strategists.model import ModelStrategist
from arbor.agents.strategists.search import SearchStrategist
from arbor.config import Config, Settings
from arbor.errors import UsageError
from arbor.lab import check_model_may_write_code, trusted_environment


def make_strategist(config: Config, repo: Path) -> Strategist | None:
    """`auto` must have been resolved."""
    if config.strategist.kind == "none":
        return None
    if config.strategist.kind == "search":
        return SearchStrategist(config)
    return ModelStrategist(config, load_skills(config, repo))


class Executors:
    """Gives a node to the executor that the config names, or to the params file's if it only has choices."""

    def __init__(self, config: Config, repo: Path) -> None:
        self._config, self._skills = (
            config,
            load_skills(config, repo) if config.executor.kind == "llm" else [],
        )

    async def implement(
        self, context: AgentContext, workspace: Workspace, assignment: Assignment
    ) -> str:
        config, kind = self._config, self._config.executor.kind
        executor: Executor
        if context.view[assignment.node].choices:
            executor = ParamsExecutor(config)
        elif kind != "llm":
            executor = CommandExecutor(config) if kind == "command" else PresetExecutor(config)
        elif config.llm.model or config.llm.executor_model:
            executor = ModelExecutor(config, self._skills)
        else:
            raise ExecutorFailed(
                "there is no executor for it. Run `arbor setup`, or use executor=command"
            )
        return await executor.implement(context, workspace, assignment)


def resolve(settings: Settings) -> Settings:
    """The settings with `strategist=auto` decided, and a notice where that isn't the model."""
    config = settings.config
    if config.strategist.kind != "auto":
        return settings
    if config.llm.model or config.llm.coordinator_model:
        kind, notices = "llm", []
    elif config.task.space:
        kind, notices = (
            "search",
            ["No model is set, so this is the model-free search over task.space."],
        )
    elif config.ideas:
        kind, notices = "none", ["No model is set, so only your own ideas are tried."]
    else:
        raise UsageError(
            "No model is set, and there is no task.space to search and no ideas. Run `arbor setup`."
        )
    config = config.model_copy(
        update={"strategist": config.strategist.model_copy(update={"kind": kind})}
    )
    return replace(settings, config=config, notices=[*settings.notices, *notices])


def check(config: Config, repo: Path) -> list[str]:
    """Returns warnings."""
    kind, llm = config.strategist.kind, config.llm
    needs_executor = config.ideas or kind == "llm"
    needs_model = needs_executor and config.executor.kind == "llm"
    if kind == "llm" and not (llm.model or llm.coordinator_model):
        raise UsageError("strategist=llm needs a model. Run `arbor setup`, or set llm.model.")
    if needs_model and not (llm.model or llm.executor_model):
        raise UsageError(
            "Ideas need an executor. Run `arbor setup` for a model, or use executor=command."
        )
    if config.executor.command and config.executor.kind == "llm":
        raise UsageError(
            "executor.command is set, but the executor is the model. Add executor=command."
        )
    if config.executor.kind == "command" and not (config.executor.command or "").strip():
        raise UsageError("executor=command needs a command. Add executor.command='...'.")
    if config.executor.kind != "llm" and needs_executor:
        _check_command(config)
    if kind == "search" and not config.task.space:
        raise UsageError("strategist=search needs choices to search. Declare them in task.space.")
    if kind == "search":
        check_space(config, repo)
    scout.check(config.scout)
    if kind == "llm" or (needs_executor and config.executor.kind != "command"):
        check_model_may_write_code(config)
    return check_models(config) if kind == "llm" or needs_model else []


def _check_command(config: Config) -> None:
    """A limit that the executor can't be held to is refused."""
    executor, budget = config.executor, config.budget
    if executor.kind not in AGENTS:
        if budget.node.cost or budget.node.tokens:
            raise UsageError(
                "What a command spends is unknown, so budget.node can't be kept. Use executor.timeout."
            )
        return
    agent = AGENTS[executor.kind](config)
    agent.check()
    if budget.tokens or budget.node.tokens:
        raise UsageError(
            f"{agent.name} takes no limit on tokens. Remove budget.tokens and budget.node.tokens."
        )
    if not config.sandbox.network:
        raise UsageError(
            f"{agent.name} runs in the sandbox and must reach its model. Remove sandbox.network=false."
        )
    program = str(executor.command).strip().partition(" ")[0]
    if program.isalpha() and not shutil.which(program, path=trusted_environment(config)["PATH"]):
        raise UsageError(
            f"executor={executor.kind} runs `{program}`, which is not on PATH. Install {agent.name}."
        )
