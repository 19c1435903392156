"""The variables that a command gets."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from arbor import bundled
from arbor.config import Config
from arbor.lab.compute.processes import STUDY_MARK
from arbor.lab.sandbox import trackers
from arbor.secrets import Secrets, looks_secret

# How the variable with a model's key starts, where that is not with the provider's name.
_KEY_PREFIXES = {
    "claude": "ANTHROPIC",
    r"gpt|o\d": "OPENAI",
    "gemini": "GEMINI|GOOGLE_API",
    "vertex": "VERTEXAI|GOOGLE_APPLICATION",
    "bedrock": "AWS",
}


def trusted_environment(config: Config) -> dict[str, str]:
    """Return the variables for the user's own scripts, which run outside the sandbox."""
    path = [os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
    if config.task.example:  # its packages are Arbor's, so Arbor's Python comes first
        path.reverse()
    return {
        **_model_variables(config),
        **os.environ,
        **config.task.vars,
        "PATH": os.pathsep.join(path),
        "ARBOR_EXAMPLES": str(bundled.EXAMPLES),
        "DVC_NO_ANALYTICS": "1",
    }


def _model_variables(config: Config) -> dict[str, str]:
    """Return those settings of Arbor's model that `task.env` asks for."""
    llm = config.llm
    offered = {
        "ARBOR_LLM_MODEL": llm.model,
        "ARBOR_LLM_BASE_URL": llm.base_url,
        "ARBOR_LLM_API_KEY": llm.api_key.get_secret_value() if llm.api_key else None,
        "ARBOR_LLM_INPUT_PRICE": None if llm.input_price is None else str(llm.input_price),
        "ARBOR_LLM_OUTPUT_PRICE": None if llm.output_price is None else str(llm.output_price),
    }
    return {name: value for name, value in offered.items() if value and name in config.task.env}


def key_variables(model: str, names: Iterable[str]) -> set[str]:
    """Return the names of the variables in which litellm finds a model's key."""
    pattern = rf"(?i)({key_prefix(model)})_(\w+_)?(KEY|KEY_ID|TOKEN|CREDENTIALS)(_BEDROCK)?"
    return {name for name in names if re.fullmatch(pattern, name) and "ADMIN" not in name}


def key_prefix(model: str) -> str:
    """Return a pattern for how the variables of a model's provider start."""
    provider = model.partition("/")[0]
    prefixes = [prefix for pattern, prefix in _KEY_PREFIXES.items() if re.match(pattern, provider)]
    prefix = prefixes[0] if prefixes else re.escape(provider)
    return prefix.replace("_", "_?")


def confined_environment(config: Config, secrets: Secrets, study_id: str) -> dict[str, str]:
    """Return the variables for agents and evaluations: no secret, unless the task names it."""
    everything = trusted_environment(config)
    named = {*config.task.env, *config.task.vars}
    if "ARBOR_LLM_API_KEY" in named and not config.llm.api_key:
        named |= key_variables(config.llm.model or "", everything)
    kept = {}
    for name, value in everything.items():
        is_secret = looks_secret(name) or value in secrets.values
        leads_to_ray = config.compute.kind == "ray" and name.startswith("RAY_")
        if name in named or not (is_secret or leads_to_ray):
            kept[name] = value
    kept = trackers.without_trackers(config, kept)
    return kept | secrets.environment(kept) | {STUDY_MARK: study_id, "PYTHONUNBUFFERED": "1"}


def keeping_library_paths(env: dict[str, str], folder: Path) -> dict[str, str]:
    """Return the variables that have bash set `DYLD_*` again.

    macOS drops those whenever it starts its own shell.
    """
    names = [name for name in env if re.fullmatch(r"DYLD_\w+", name)]
    lines = [f"export {name}={shlex.quote(env[name])}" for name in names]
    if not lines:
        return {}
    if env.get("BASH_ENV"):
        lines.append(f". {shlex.quote(env['BASH_ENV'])}")
    script = folder / "library-paths.sh"
    script.write_bytes(os.fsencode("\n".join(lines)))
    return {"BASH_ENV": str(script)}
