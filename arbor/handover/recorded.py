"""Gives the settings with which a finished study's commits are measured again."""

from pathlib import Path
from typing import Any

from arbor.config import Invocation, Settings, keys
from arbor.config.loading.compose import compose, rebuild
from arbor.errors import UsageError
from arbor.study.lifecycle.resuming import with_secrets
from arbor.tree import Session, Tree

# What a pulled study could use to act outside the sandbox, or to open it.
_UNSANDBOXED_KEYS = (
    ("task", "prepare"),
    ("task", "env"),
    ("task", "vars"),
    ("sandbox", "writable"),
    ("sandbox", "readable"),
    ("sandbox", "ports"),
    ("hooks", "on_workspace_setup"),
)


def recorded_settings(session: Session, tree: Tree, overrides: list[str], base: str) -> Settings:
    """Return the study's own settings, whatever the project file says today."""
    config = rebuild(tree.stored_config, overrides, session.repo)
    if config.task.eval.manual:
        raise UsageError(
            "A person measures this task, so Arbor can't measure it again. Use `arbor merge`."
        )
    evaluation_calls_model = any(name.startswith("ARBOR_LLM") for name in config.task.env)
    if evaluation_calls_model:  # it gets today's model, since the key was not stored
        today = compose(Invocation(cwd=session.repo)).config
        config = config.model_copy(update={"llm": today.llm})

    private = list(tree.started.private_files)
    if tree.started.pulled_from:  # an absolute path is one of another machine's
        private = [name for name in private if not name.startswith("/")]
    return with_secrets(Settings(config, session.repo, private_files=private, base=base))


def unsandboxed_settings(settings: Settings, tree: Tree) -> list[str]:
    """Return a line for each setting of a pulled study that needs the user's consent.

    Those reach past the sandbox, and the user's own config doesn't have them too.
    """
    if not tree.started.pulled_from:
        return []
    users_values = _users_values(settings.repo / settings.config.task.folder)
    lines = []
    for key, value in keys.leaves(settings.config.model_dump()):
        if key[:2] in _UNSANDBOXED_KEYS and value and users_values.get(key) != value:
            lines.append(f"{keys.dotted(key)}: {value}")
    return lines


def _users_values(folder: Path) -> dict[keys.Key, Any]:
    try:
        config = compose(Invocation(cwd=folder)).config
    except UsageError:
        return {}
    return dict(keys.leaves(config.model_dump()))
