"""Codex starts an MCP server with few of its variables, and a study must not quietly run without the others."""

import json
import os
from contextlib import suppress

import psutil

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.compute import gpus

# Those that decide which GPUs, Python and libraries an evaluation gets.
_USUAL = [
    *gpus.VARIABLES,
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "HF_HOME",
]


def codex_settings(*more: str) -> str:
    names = json.dumps(list(dict.fromkeys([*_USUAL, *more])))
    return f'[mcp_servers.arbor]\ncommand = "arbor"\nargs = ["mcp"]\nenv_vars = {names}'


def check_variables(config: Config) -> None:
    """Only their names are looked at. What a host passes on stays the user's choice."""
    with suppress(psutil.Error):
        host = psutil.Process(os.getppid())
        withheld = (
            set(host.environ()) - set(os.environ) if host.name().startswith("codex") else set()
        )
        if lost := [
            name for name in [*_USUAL, *config.task.env] if name in withheld - set(config.task.vars)
        ]:
            raise UsageError(
                f"Codex has {', '.join(lost)}, and doesn't pass that on to Arbor. Ask the user to have this in "
                f"~/.codex/config.toml, and to start Codex again:\n{codex_settings(*config.task.env)}"
            )
