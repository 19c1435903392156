"""Checks that the coding agent that started Arbor passed on its environment variables.

Codex starts an MCP server with few of them, and a study must not quietly run without the others.
"""

import json
import os

import psutil

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.compute import gpus

# These decide which GPUs, Python and libraries an evaluation gets.
_EVALUATION_VARIABLES = [
    *gpus.VARIABLES,
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "HF_HOME",
]


def codex_settings(*task_variables: str) -> str:
    """Return the entry for ~/.codex/config.toml that passes on what an evaluation needs."""
    names = list(dict.fromkeys([*_EVALUATION_VARIABLES, *task_variables]))
    return f'[mcp_servers.arbor]\ncommand = "arbor"\nargs = ["mcp"]\nenv_vars = {json.dumps(names)}'


def check_variables(config: Config) -> None:
    """Raise `UsageError` if Codex keeps back a variable that an evaluation needs."""
    task = config.task
    withheld = _variables_withheld_by_codex() - set(task.vars)
    missing = [name for name in [*_EVALUATION_VARIABLES, *task.env] if name in withheld]
    if missing:
        raise UsageError(
            f"Codex has {', '.join(missing)}, and doesn't pass that on to Arbor. "
            "Ask the user to have this in ~/.codex/config.toml, and to start Codex again:\n"
            f"{codex_settings(*task.env)}"
        )


def _variables_withheld_by_codex() -> set[str]:
    """Return only their names: what Codex passes on stays the user's choice."""
    try:
        parent = psutil.Process(os.getppid())
        if not parent.name().startswith("codex"):
            return set()
        return set(parent.environ()) - set(os.environ)
    except psutil.Error:
        return set()
