"""The variables that a command gets."""

import os
import sys
from pathlib import Path

from arbor import bundled
from arbor.config import Config
from arbor.lab.compute.processes import STUDY_MARK
from arbor.secrets import Secrets, looks_secret


def trusted_environment(config: Config) -> dict[str, str]:
    """For the user's own scripts that run outside the sandbox."""
    llm = config.llm
    model = {
        "ARBOR_LLM_MODEL": llm.model,
        "ARBOR_LLM_BASE_URL": llm.base_url,
        "ARBOR_LLM_API_KEY": llm.api_key and llm.api_key.get_secret_value(),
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


def confined_environment(config: Config, secrets: Secrets, study_id: str) -> dict[str, str]:
    """For agents' commands and evaluations: no secret, unless the task names it."""
    everything, named = trusted_environment(config), {*config.task.env, *config.task.vars}
    withheld = {name for name, value in everything.items() if looks_secret(name) or value in secrets.values} - named
    kept = {name: value for name, value in everything.items() if name not in withheld}
    return kept | secrets.environment(kept) | {STUDY_MARK: study_id, "PYTHONUNBUFFERED": "1"}
