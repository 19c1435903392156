"""Works out the settings that a stored study resumes with, and refuses what may not change."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from arbor.config import Config, Invocation, OnResume, Settings, keys
from arbor.config.loading.compose import compose, rebuild
from arbor.config.subfolder import relative_to_repository
from arbor.errors import UsageError
from arbor.lab.repo.project import Project
from arbor.secrets import Secrets
from arbor.text import REDACTED, each_text
from arbor.tree import SESSIONS, Tree, upgrade
from arbor.tree.whereabouts import Whereabouts


def check_is_ours(tree: Tree) -> None:
    """Refuse a study that was pulled, or that was last run on a host."""
    check_was_not_pulled(tree)
    if stay := Whereabouts.of(Path(tree.repo, SESSIONS, tree.run)).current:
        raise UsageError(
            f"Study {tree.run} is on {stay.host}. `arbor run --resume` goes on there, "
            "and --here brings it to this machine."
        )


def check_was_not_pulled(tree: Tree) -> None:
    if source := tree.started.pulled_from:
        raise UsageError(
            f"Study {tree.run} was pulled from {source}, so it can only be read and verified."
        )


def stored_settings(tree: Tree, typed: Invocation | None = None) -> Settings:
    """Return the first command's settings, from today's files, with what is typed now on top."""
    repo = Path(tree.repo)
    if typed is None:
        typed = Invocation(cwd=Path())
    if not tree.invocation:  # it was made through the API, from a config object
        config = rebuild(tree.stored_config, typed.overrides, repo)
        return with_secrets(Settings(config, repo))

    invocation = repeated_invocation(tree, Invocation(**tree.invocation), typed)
    settings = relative_to_repository(compose(invocation))
    config = upgrade.keep_first_rules(settings, tree.started)
    return with_secrets(replace(settings, repo=repo, config=config))


def repeated_invocation(tree: Tree, earlier: Invocation, typed: Invocation) -> Invocation:
    """Return the earlier command with the typed one on top. The repository may have moved."""
    repo = Path(tree.repo)
    if tree.config.task.example:  # its repository is arbor-work/NAME, below where it was typed
        cwd = repo.parents[1]
    elif earlier.cwd.is_relative_to(tree.started.repo):
        cwd = repo / earlier.cwd.relative_to(tree.started.repo)
    else:
        cwd = repo

    config_file = earlier.config_file
    if config_file and config_file.is_relative_to(earlier.cwd):
        config_file = cwd / config_file.relative_to(earlier.cwd)
    not_repeated = [override for override in earlier.overrides if override not in typed.overrides]
    return Invocation(
        cwd=cwd,
        overrides=[*not_repeated, *typed.overrides],
        config_file=typed.config_file or config_file,
        goal=typed.goal or earlier.goal,
    )


def with_secrets(settings: Settings) -> Settings:
    """Fill in the secrets of `task.vars` from the environment, and refuse any that still lack.

    A secret that was typed is never stored.
    """
    task = settings.config.task
    variables = dict(task.vars)
    for name, value in task.vars.items():
        if REDACTED in value:
            variables[name] = os.environ.get(name, value)
    task = task.model_copy(update={"vars": variables})
    config = settings.config.model_copy(update={"task": task})
    _check_no_secret_lacks(config)
    return replace(settings, config=config)


def _check_no_secret_lacks(config: Config) -> None:
    for key, value in keys.leaves(config.without_secrets()):
        is_prose = key[0] == "ideas" or key == ("task", "goal")
        if is_prose or REDACTED not in str(value):
            continue
        cure = "Give it again as key=value."
        if key[:2] == ("task", "vars"):
            cure = f"Export {key[-1]}, or give it again as key=value."
        raise UsageError(f"{keys.dotted(key)} held a secret, which is never stored. {cure}")


def settings_for_agent(tree: Tree, overrides: list[str]) -> Settings:
    """Return the settings with which an agent resumes. It may raise a budget, and nothing else."""
    unchanged = stored_settings(tree)
    wanted = stored_settings(tree, Invocation(cwd=Path(), overrides=overrides))
    _check_only_raises_budgets(unchanged.config, wanted.config)

    # An agent can edit the config files too, so their other changes are undone.
    values = keys.values(wanted.config.without_secrets())
    notices = []
    redact = Secrets.of(wanted.config, wanted.repo)
    for key, stored_value, _ in _changes(tree.stored_config, wanted.config, redact):
        if keys.on_resume(key) is not OnResume.FREE:
            continue
        values[key] = stored_value
        if key[0] not in ("llm", "strategist"):
            notices.append(
                f"{keys.dotted(key)} has changed in a file, "
                "and has no effect until the user resumes the study."
            )
    values["llm", "api_key"] = wanted.config.llm.api_key
    return replace(wanted, config=Config.model_validate(keys.nested(values)), notices=notices)


def _check_only_raises_budgets(before: Config, after: Config) -> None:
    for key, old, new in _changes(before.without_secrets(), after, redact=lambda text: text):
        if key == ("budget", "cost"):
            is_lowered = _is_lowered(before.budget.max_dollars, after.budget.max_dollars)
        else:
            is_lowered = keys.on_resume(key) is OnResume.BUDGET and _is_lowered(old, new)
        if keys.on_resume(key) is not OnResume.BUDGET or is_lowered:
            raise UsageError(
                f"{keys.dotted(key)} is for the user to change. An agent may only raise a budget."
            )


def _is_lowered(old: float | None, new: float | None) -> bool:
    """Return whether a budget has shrunk. None stands for no limit."""
    return new == 0 or (new or inf) < (old or inf)


def _changes(
    stored: dict[str, Any], config: Config, redact: Callable[[str], str]
) -> Iterator[tuple[keys.Key, Any, Any]]:
    """Yield each key that differs, with its old and its new value. A secret may change."""
    before = keys.values(each_text(stored, redact))
    after = keys.values(each_text(config.without_secrets(), redact))
    for key, value in before.items():
        if value != after[key]:
            yield key, value, after[key]


def check_unchanged(tree: Tree, config: Config, redact: Callable[[str], str]) -> None:
    """Refuse a change to a setting that scores depend on."""
    for key, old, new in _changes(tree.stored_config, config, redact):
        if keys.on_resume(key) is OnResume.FIXED:
            change = f"{keys.dotted(key)} has changed since study {tree.run} began"
            cure = "so its scores could not be compared. Put it back, or start a new study."
            message = f"{change}, from {old!r} to {new!r}, {cure}"
            raise UsageError(message, public=f"{change}, {cure}")


def check_scripts(project: Project, run: str) -> None:
    """Refuse a checkout whose evaluator is no longer the one that the study runs."""
    scripts = [f":(literal){path}" for path in project.protection.scripts]
    if not scripts:
        return
    changed = project.git.paths("diff", "--name-only", project.base, "--", *scripts)
    if changed:
        raise UsageError(
            f"The evaluator ({changed[0]}) has changed since study {run} began, and the study "
            "would go on with the old one. Put it back, or start a new study.",
            public="The evaluator has changed since the study began. Ask the user to put it back.",
        )


def new_ideas(tree: Tree, ideas: list[str], redact: Callable[[str], str]) -> Iterator[str]:
    """Yield the ideas that the tree doesn't have yet. One that is listed twice is tried twice."""
    unmatched = Counter(tree.users_ideas)
    if tree.started.origin:
        unmatched.update(tree.started.origin.tried_ideas)
    for idea in ideas:
        as_stored = redact(idea.strip())
        if unmatched[as_stored]:
            unmatched[as_stored] -= 1
        else:
            yield idea
