"""Picks the keys and the variables that a study needs on its host, and no others."""

import os
import re

from arbor.config import Config
from arbor.config.schema.agents import program_of
from arbor.lab.sandbox.environment import key_prefix, key_variables
from arbor.secrets import looks_secret

_LENT_KEY = "ARBOR_LLM_API_KEY"
# What tells a provider's client where to go, after the provider's own prefix.
_ADDRESS = r"(API_)?BASE(_URL)?|API_VERSION|(DEFAULT_)?REGION(_NAME)?|PROJECT|LOCATION|ORGANIZATION"
_PROGRAM_VARIABLES = {"claude_code": ["CLAUDE_CODE_OAUTH_TOKEN"], "codex": []}
_TRACKER_VARIABLES = {
    "wandb": ["WANDB_API_KEY", "WANDB_BASE_URL", "WANDB_ENTITY", "WANDB_PROJECT", "WANDB_MODE"],
    "mlflow": [
        *("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"),
        *("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"),
    ],
}


def calls_a_model(config: Config) -> bool:
    """Return whether anything in the study would call one of `llm`'s models."""
    is_strategist = config.strategist.kind in ("auto", "llm")
    has_ideas = is_strategist or bool(config.ideas)
    is_executor = has_ideas and config.executor.kind in ("llm", "mini_swe_agent")
    return is_strategist or is_executor or config.reviews or _LENT_KEY in config.task.env


def without_api_key(config: Config) -> Config:
    return config.model_copy(update={"llm": config.llm.model_copy(update={"api_key": None})})


def needed_variables(config: Config) -> dict[str, str]:
    """Return those of this shell's variables that the settings name or imply."""
    names = {*config.task.env, *config.executor.env}
    if calls_a_model(config):
        names |= _model_variables(config)
    if config.scout.enabled and "brave" in config.scout.backends:
        names.add("BRAVE_API_KEY")
    names.update(_TRACKER_VARIABLES.get(config.tracker, []))
    return {name: os.environ[name] for name in sorted(names) if name in os.environ}


def _model_variables(config: Config) -> set[str]:
    llm = config.llm
    roles = [llm.model, llm.coordinator_model, llm.executor_model]
    models = [model for model in [*roles, *llm.fallback_models] if model]
    names: set[str] = set()
    for model in models:
        if program := program_of(model):
            names.update(_PROGRAM_VARIABLES[program])
            continue
        prefix = key_prefix(model)
        address = re.compile(rf"(?i)({prefix})_({_ADDRESS})")
        names.update(filter(address.fullmatch, os.environ))
        has_key = llm.api_key and prefix == key_prefix(models[0])
        if not has_key:
            names |= key_variables(model, os.environ)
    # That one names a file of this machine.
    return {name for name in names if not name.endswith("_CREDENTIALS")}


def secret_settings(config: Config) -> list[str]:
    """Return the keys of the settings that hold a secret."""
    values = {"llm.api_key": config.llm.api_key, "notify": config.notify}
    names = [name for name, value in values.items() if value]
    return names + [f"task.vars.{name}" for name in config.task.vars if looks_secret(name)]
