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
from arbor.secrets import Secrets, looks_secret

_KEYS = {
    "claude": "ANTHROPIC",
    r"gpt|o\d": "OPENAI",
    "gemini": "GEMINI|GOOGLE_API",
    "vertex": "VERTEXAI|GOOGLE_APPLICATION",
    "bedrock": "AWS",
}


def trusted_environment(config: Config) -> dict[str, str]:
    """For the user's own scripts that run outside the sandbox."""
    llm = config.llm
    model = {
        "ARBOR_LLM_MODEL": llm.model,
        "ARBOR_LLM_BASE_URL": llm.base_url,
        "ARBOR_LLM_API_KEY": llm.api_key and llm.api_key.get_secret_value(),
        "ARBOR_LLM_INPUT_PRICE": None if llm.input_price is None else str(llm.input_price),
        "ARBOR_LLM_OUTPUT_PRICE": None if llm.output_price is None else str(llm.output_price),
    }
    # A bundled task's packages are Arbor's; any other task's own Python comes first.
    path = [os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
    return {
        **{name: value for name, value in model.items() if value and name in config.task.env},
        **os.environ,
        **config.task.vars,
        "PATH": os.pathsep.join(reversed(path) if config.task.example else path),
        "ARBOR_EXAMPLES": str(bundled.EXAMPLES),
        "DVC_NO_ANALYTICS": "1",
    }


def _providers_variables(model: str, names: Iterable[str]) -> set[str]:
    """Those in which litellm finds a model's key. They start with the provider's name, but for a few."""
    provider = model.partition("/")[0]
    start = next(
        (start for pattern, start in _KEYS.items() if re.match(pattern, provider)),
        re.escape(provider),
    )
    wanted = rf"(?i)({start.replace('_', '_?')})_(\w+_)?(KEY|KEY_ID|TOKEN|CREDENTIALS)(_BEDROCK)?"
    return {name for name in names if re.fullmatch(wanted, name) and "ADMIN" not in name}


def confined_environment(config: Config, secrets: Secrets, study_id: str) -> dict[str, str]:
    """For agents' commands and evaluations: no secret, unless the task names it."""
    everything, named = trusted_environment(config), {*config.task.env, *config.task.vars}
    if "ARBOR_LLM_API_KEY" in named and not config.llm.api_key:
        named |= _providers_variables(config.llm.model or "", everything)
    withheld = {
        name for name, value in everything.items() if looks_secret(name) or value in secrets.values
    } - named
    kept = {name: value for name, value in everything.items() if name not in withheld}
    return kept | secrets.environment(kept) | {STUDY_MARK: study_id, "PYTHONUNBUFFERED": "1"}


def keeping_library_paths(env: dict[str, str], folder: Path) -> dict[str, str]:
    """Return the variables that have bash set `DYLD_*` again. macOS drops those whenever it starts its own shell."""
    lines = [
        f"export {name}={shlex.quote(value)}"
        for name, value in env.items()
        if re.fullmatch(r"DYLD_\w+", name)
    ]
    if not lines:
        return {}
    if env.get("BASH_ENV"):
        lines.append(f". {shlex.quote(env['BASH_ENV'])}")
    script = folder / "library-paths.sh"
    script.write_bytes(os.fsencode("\n".join(lines)))
    return {"BASH_ENV": str(script)}
