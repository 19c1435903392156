"""What a stored study resumes with, and what may not change."""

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
from arbor.tree import Tree, upgrade


def check_is_ours(tree: Tree) -> None:
    if source := tree.started.pulled_from:
        raise UsageError(
            f"Study {tree.run} was pulled from {source}, so it can only be read and verified."
        )


def stored_settings(tree: Tree, typed: Invocation | None = None) -> Settings:
    """The first command's settings, from today's files, with what was typed this time on top."""
    repo, typed = Path(tree.repo), typed or Invocation(cwd=Path())
    if not tree.invocation:  # made through the API, from a config object
        return with_secrets(Settings(rebuild(tree.stored_config, typed.overrides, repo), repo))
    before = Invocation(**tree.invocation)
    was_below = before.cwd.is_relative_to(tree.started.repo)  # the repository may have moved
    cwd = repo / before.cwd.relative_to(tree.started.repo) if was_below else repo
    cwd = repo.parents[1] if tree.config.task.example else cwd
    if (file := before.config_file) and file.is_relative_to(before.cwd):
        file = cwd / file.relative_to(before.cwd)
    overrides = [
        *(override for override in before.overrides if override not in typed.overrides),
        *typed.overrides,
    ]
    now = Invocation(
        cwd=cwd,
        overrides=overrides,
        config_file=typed.config_file or file,
        goal=typed.goal or before.goal,
    )
    settings = relative_to_repository(compose(now))
    config = upgrade.keep_first_rules(settings, tree.started)
    return with_secrets(replace(settings, repo=repo, config=config))


def with_secrets(settings: Settings) -> Settings:
    """A secret that was typed is not stored. One of task.vars may come from the environment instead."""
    config = settings.config
    exported = {
        name: os.environ.get(name, value)
        for name, value in config.task.vars.items()
        if REDACTED in value
    }
    config = config.model_copy(
        update={"task": config.task.model_copy(update={"vars": config.task.vars | exported})}
    )
    for key, value in keys.leaves(config.without_secrets()):
        if REDACTED in str(value) and key[0] != "ideas" and key != ("task", "goal"):
            cure = f"Export {key[-1]}, or give" if key[:2] == ("task", "vars") else "Give"
            raise UsageError(
                f"{keys.dotted(key)} held a secret, which is never stored. {cure} it again as key=value."
            )
    return replace(settings, config=config)


def settings_for_agent(tree: Tree, overrides: list[str]) -> Settings:
    """An agent may raise a budget, and nothing else. It can edit files too, so only their budgets are taken."""
    plain, wanted = (
        stored_settings(tree),
        stored_settings(tree, Invocation(cwd=Path(), overrides=overrides)),
    )
    for key, was, now in _changes(plain.config.without_secrets(), wanted.config, str):
        if keys.on_resume(key) is not OnResume.BUDGET or (now or inf) < (was or inf) or now == 0:
            raise UsageError(
                f"{keys.dotted(key)} is for the user to change. An agent may only raise a budget."
            )
    changes = _changes(tree.stored_config, wanted.config, Secrets.of(wanted.config, wanted.repo))
    kept = {key: was for key, was, _ in changes if keys.on_resume(key) is OnResume.FREE}
    data = (
        keys.values(wanted.config.without_secrets())
        | kept
        | {("llm", "api_key"): wanted.config.llm.api_key}
    )
    news = [keys.dotted(key) for key in kept if key[0] not in ("llm", "strategist")]
    notices = [
        f"{name} has changed in a file, and has no effect until the user resumes the study."
        for name in news
    ]
    return replace(wanted, config=Config.model_validate(keys.nested(data)), notices=notices)


def _changes(
    stored: dict[str, Any], config: Config, redact: Callable[[str], str]
) -> Iterator[tuple[keys.Key, Any, Any]]:
    """Yield each key that differs, with both values. A secret may change."""
    before = keys.values(each_text(stored, redact))
    now = keys.values(each_text(config.without_secrets(), redact))
    for key, value in before.items():
        if value != now[key]:
            yield key, value, now[key]


def check_unchanged(tree: Tree, config: Config, redact: Callable[[str], str]) -> None:
    for key, was, now in _changes(tree.stored_config, config, redact):
        if keys.on_resume(key) is OnResume.FIXED:
            change = f"{keys.dotted(key)} has changed since study {tree.run} began"
            cure = "so its scores could not be compared. Put it back, or start a new study."
            raise UsageError(
                f"{change}, from {was!r} to {now!r}, {cure}", public=f"{change}, {cure}"
            )


def check_scripts(project: Project, run: str) -> None:
    scripts = [f":(literal){path}" for path in project.protection.scripts]
    if scripts and (
        changed := project.git.paths("diff", "--name-only", project.base, "--", *scripts)
    ):
        raise UsageError(
            f"The evaluator ({changed[0]}) has changed since study {run} began, and the study would "
            "go on with the old one. Put it back, or start a new study.",
            public="The evaluator has changed since the study began. Ask the user to put it back.",
        )


def new_ideas(tree: Tree, ideas: list[str], redact: Callable[[str], str]) -> Iterator[str]:
    """Those that the tree doesn't have yet. An idea that is listed twice is tried twice."""
    known = Counter(tree.users_ideas)
    for idea in ideas:
        known[stored := redact(idea.strip())] -= 1
        if known[stored] < 0:
            yield idea
