"""Picks the strategist and the executor that the config names."""

from pathlib import Path

from arbor.agents.executors.command import CommandExecutor
from arbor.agents.executors.model import ModelExecutor
from arbor.agents.executors.preset import PresetExecutor
from arbor.agents.roles import Executor, Strategist
from arbor.agents.skills import load_skills
from arbor.agents.strategists.model import ModelStrategist
from arbor.config.schema.config import Config


def make_strategist(config: Config, repo: Path) -> Strategist | None:
    """`auto` must have been resolved."""
    if config.strategist.kind == "none":
        return None
    if config.strategist.kind == "search":
        from arbor.agents.strategists.search import SearchStrategist

        return SearchStrategist(config)
    return ModelStrategist(config, load_skills(config, repo))


def make_executor(config: Config, repo: Path) -> Executor:
    if config.executor.kind == "llm":
        return ModelExecutor(config, load_skills(config, repo))
    return CommandExecutor(config) if config.executor.kind == "command" else PresetExecutor(config)
