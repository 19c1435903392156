"""What a stored study resumes with, and what may not change."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from arbor.config import Config, Invocation, OnResume, Settings, keys
from arbor.config.loading.compose import build, compose
from arbor.config.loading.layer import Layer
from arbor.config.loading.overrides import command_line
from arbor.errors import UsageError
from arbor.lab import Lab
from arbor.tree import Tree


def stored_settings(tree: Tree, typed: Invocation | None = None) -> Settings:
    """The first command's settings, from today's files, with what was typed this time on top."""
    repo, typed = Path(tree.repo), typed or Invocation(cwd=Path())
    if not tree.invocation:  # made through the API, from a config object
        return Settings(build([Layer.of(tree.config, "the stored study"), command_line(typed.overrides)]), repo)
    before = Invocation(**tree.invocation)
    cwd = repo.parents[1] if tree.config["task"]["example"] else repo  # the repository may have moved
    if (file := before.config_file) and file.is_relative_to(before.cwd):
        file = cwd / file.relative_to(before.cwd)
    overrides = [*(override for override in before.overrides if override not in typed.overrides), *typed.overrides]
    now = Invocation(
        cwd=cwd, overrides=overrides, config_file=typed.config_file or file, goal=typed.goal or before.goal
    )
    return replace(compose(now), repo=repo)


def settings_for_agent(tree: Tree, overrides: list[str]) -> Settings:
    """An agent may raise a budget, and nothing else. It can edit files too, so only their budgets are taken."""
    plain, wanted = stored_settings(tree), stored_settings(tree, Invocation(cwd=Path(), overrides=overrides))
    for key, was, now in _changes(plain.config.without_secrets(), wanted.config):
        if keys.on_resume(key) is not OnResume.BUDGET or (now or inf) < (was or inf) or now == 0:
            raise UsageError(f"{keys.dotted(key)} is for the user to change. An agent may only raise a budget.")
    kept = {key: was for key, was, _ in _changes(tree.config, wanted.config) if keys.on_resume(key) is OnResume.FREE}
    data = keys.values(wanted.config.without_secrets()) | kept | {("llm", "api_key"): wanted.config.llm.api_key}
    news = [keys.dotted(key) for key in kept if key[0] not in ("llm", "strategist")]
    notices = [f"{name} has changed in a file, and has no effect until the user resumes the study." for name in news]
    return replace(wanted, config=Config.model_validate(keys.nested(data)), notices=notices)


def _changes(stored: dict[str, Any], config: Config) -> Iterator[tuple[keys.Key, Any, Any]]:
    now = keys.values(config.without_secrets())
    return ((key, was, now[key]) for key, was in keys.values(stored).items() if was != now[key])


def check_unchanged(tree: Tree, config: Config) -> None:
    for key, was, now in _changes(tree.config, config):
        if keys.on_resume(key) is OnResume.FIXED:
            change = f"{keys.dotted(key)} has changed since study {tree.run} began"
            cure = "so its scores could not be compared. Put it back, or start a new study."
            raise UsageError(f"{change}, from {was!r} to {now!r}, {cure}", public=f"{change}, {cure}")


def check_scripts(lab: Lab) -> None:
    scripts = [f":(literal){path}" for path in lab.policy.scripts]
    if scripts and (changed := lab.git.paths("diff", "--name-only", lab.base, "--", *scripts)):
        raise UsageError(
            f"The evaluator ({changed[0]}) has changed since study {lab.session.name} began, and the study would "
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
