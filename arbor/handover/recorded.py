"""The settings with which a finished study's commits are measured again."""

from arbor.config import Invocation, Settings, keys
from arbor.config.loading.compose import compose, rebuild
from arbor.errors import UsageError
from arbor.study.lifecycle.resuming import with_secrets
from arbor.tree import Session, Tree

# What a pulled study could use to act outside the sandbox, or to open it.
_REACHES_OUT = (
    *(("task", name) for name in ("prepare", "env", "vars")),
    *(("sandbox", name) for name in ("writable", "readable", "ports")),
    ("hooks", "on_workspace_setup"),
)


def recorded_settings(session: Session, tree: Tree, overrides: list[str], base: str) -> Settings:
    """The study's own, whatever the project file says today. Only the model is today's, since its key is not stored."""
    config = rebuild(tree.stored_config, overrides, session.repo)
    if config.task.eval.manual:
        raise UsageError(
            "A person measures this task, so Arbor can't measure it again. Use `arbor merge`."
        )
    if any(name.startswith("ARBOR_LLM") for name in config.task.env):
        config = config.model_copy(update={"llm": compose(Invocation(cwd=session.repo)).config.llm})
    private = [
        name
        for name in tree.started.private_files
        if not (tree.started.pulled_from and name.startswith("/"))
    ]
    return with_secrets(Settings(config, session.repo, private_files=private, base=base))


def reaching_out(settings: Settings, tree: Tree) -> list[str]:
    """Those of a pulled study's settings that need the user's consent: any that their own config doesn't have too."""
    if not tree.started.pulled_from:
        return []
    try:
        own = dict(
            keys.leaves(
                compose(
                    Invocation(cwd=settings.repo / settings.config.task.folder)
                ).config.model_dump()
            )
        )
    except UsageError:
        own = {}
    given = keys.leaves(settings.config.model_dump())
    return [
        f"{keys.dotted(key)}: {it}"
        for key, it in given
        if key[:2] in _REACHES_OUT and it and own.get(key) != it
    ]
