"""Finds the project file that takes precedence, and the contract that intake saved for it."""

from pathlib import Path

from arbor.config.settings import Invocation

PROJECT_FILES = ("research_config.yaml", "arbor.yaml", "autoresearch.yaml")
CONTRACTS = Path(".arbor/contracts")


def project_file(invocation: Invocation) -> Path | None:
    """Return the file given with `--config`, or else the first project file that exists."""
    if invocation.config_file:
        return (invocation.cwd / invocation.config_file).absolute()
    for name in PROJECT_FILES:
        if (invocation.cwd / name).exists():
            return invocation.cwd / name
    return None


def contract_file(cwd: Path, project: Path) -> Path:
    """Return where intake saves its additions to a project file, which it never rewrites."""
    return cwd / CONTRACTS / project.name
