"""Asks the user about a script that both trains and scores."""

from arbor.cli.ask import confirm, say
from arbor.config import Settings
from arbor.config.loading.overrides import quoted


def may_agents_edit(script: str) -> bool:
    say(
        f"\n{script} is run by the evaluation, so it is protected, but it seems to be the code to improve as well. "
        "If agents may edit it, they could change how it is scored, and only the reviewer would notice."
    )
    return confirm(f"May agents edit {script}?")


def opened_for_agents(settings: Settings, scripts: list[str]) -> str:
    """The setting that does it."""
    return quoted(
        "task.protected", [*settings.config.task.protected, *(f"!/{script}" for script in scripts)]
    )
