"""Asks the user about scripts that both train and score."""

from arbor.cli.ask import confirm, say
from arbor.config.loading.overrides import quoted


def choose_editable(scripts: list[str]) -> list[str]:
    """Ask about each script, and return those that agents may edit."""
    editable = []
    for script in scripts:
        say(
            f"\n{script} is run by the evaluation, so it is protected, "
            "but it seems to be the code to improve as well. "
            "If agents may edit it, they could change how it is scored, "
            "and only the reviewer would notice."
        )
        if confirm(f"May agents edit {script}?"):
            editable.append(script)
    return editable


def unprotecting_override(protected: list[str], scripts: list[str]) -> str:
    """Return the override that adds an exception for each script to `task.protected`."""
    exceptions = [f"!/{script}" for script in scripts]
    return quoted("task.protected", [*protected, *exceptions])
