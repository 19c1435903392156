"""Works out the settings of a study that goes on from an earlier one."""

from dataclasses import replace
from pathlib import Path

from arbor.config import Invocation, Settings, keys
from arbor.config.loading.compose import compose, rebuild
from arbor.config.loading.overrides import command_line, quoted
from arbor.config.loading.project_files import project_file
from arbor.study.lifecycle.resuming import repeated_invocation, with_secrets
from arbor.text import one_line
from arbor.tree import Tree

_GOAL = ("task", "goal")
_METRIC = ("task", "metric")
# These were meant for the earlier study alone.
_NOT_INHERITED = [("ideas",), ("budget", "target"), ("git", "trunk_branch")]


def next_settings(tree: Tree, typed: Invocation) -> Settings:
    """Return today's files, then what was typed for the earlier study, then what is typed now."""
    typed_keys = set(command_line(typed.overrides).values)
    dropped: list[keys.Key] = list(_NOT_INHERITED)
    if (*_METRIC, "name") in typed_keys:  # a direction or a regex belongs to its metric
        dropped.append(_METRIC)
    if tree.invocation:
        settings = _from_files(tree, typed, typed_keys, dropped)
    else:
        settings = _from_stored_config(tree, typed, dropped)
    return with_secrets(settings)


def sets_ideas(typed: Invocation) -> bool:
    return ("ideas",) in command_line(typed.overrides).values


def _from_files(
    tree: Tree, typed: Invocation, typed_keys: set[keys.Key], dropped: list[keys.Key]
) -> Settings:
    earlier = Invocation(**tree.invocation or {})
    overrides = []
    for override in earlier.overrides:
        sets = set(command_line([override]).values)
        is_replaced = bool(sets) and sets <= typed_keys | ({_GOAL} if typed.goal else set())
        if not is_replaced and not any(_is_below(key, dropped) for key in sets):
            overrides.append(override)
    goal = None if _GOAL in typed_keys or typed.goal else earlier.goal
    earlier = earlier.model_copy(update={"overrides": overrides, "goal": goal})
    settings = compose(repeated_invocation(tree, earlier, typed))

    in_force = [*overrides, quoted("task.goal", goal)] if goal else overrides
    if not in_force:
        return settings
    notice = f"Typed for study {tree.run}, and still in force: {one_line(' '.join(in_force), 600)}"
    return replace(settings, notices=[*settings.notices, notice])


def _from_stored_config(tree: Tree, typed: Invocation, dropped: list[keys.Key]) -> Settings:
    """Return the settings after a study that was given a whole config, through the API."""
    if typed.config_file:
        return compose(typed)
    repo = Path(tree.repo)
    stored = keys.leaves(tree.stored_config)
    kept = {key: value for key, value in stored if not _is_below(key, dropped)}
    if typed.goal:
        kept[_GOAL] = typed.goal
    config = rebuild(keys.nested(kept), typed.overrides, repo)
    # The project file isn't used, but it may name held-out commands.
    unused_file = project_file(Invocation(cwd=repo))
    private_files = {*tree.started.private_files, *([unused_file.name] if unused_file else [])}
    return Settings(config, repo, private_files=sorted(private_files))


def _is_below(key: keys.Key, sections: list[keys.Key]) -> bool:
    return any(key[: len(section)] == section for section in sections)
