"""What a stored study resumes with, and what may not change."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from arbor.config.loading.compose import build, compose
from arbor.config.loading.layer import Layer
from arbor.config.loading.overrides import command_line
from arbor.config.schema.config import Config
from arbor.config.settings import Invocation, Settings
from arbor.errors import UsageError
from arbor.lab.lab import Lab
from arbor.tree.tree import Tree

# Scores from before and after a change to one of these could not be compared, or held-out data would leak.
_FIXED = [
    *(f"task.eval.{key}" for key in ("dev", "test", "final", "produce", "manual")),
    *(f"task.{key}" for key in ("metric", "guards", "vars", "setup", "artifacts", "required_outputs", "data")),
    *(f"task.{key}" for key in ("protected", "editable", "hidden", "labels", "answers")),
    *("gate.kind", "gate.false_merge_rate", "coordinator.kind", "coordinator.merge_threshold", "seed"),
    *("gate.baseline_runs", "gate.round_runs"),
    *("budget.stages", "git.branch_prefix", "git.trunk_branch", "git.workspace_dir"),
]


def stored_settings(tree: Tree, typed: Invocation | None = None) -> Settings:
    """The first command's settings, from today's files, with what was typed this time on top."""
    repo = Path(tree.started.repo)
    if not tree.invocation:  # made through the API, from a config object
        layers = [Layer.of(tree.config, "the stored study"), command_line(typed.overrides if typed else [])]
        return Settings(build(layers), repo)
    before = Invocation(**tree.invocation)
    if typed:
        earlier = [override for override in before.overrides if override not in typed.overrides]
        before = Invocation(
            cwd=before.cwd,
            overrides=[*earlier, *typed.overrides],
            config_file=typed.config_file or before.config_file,
            goal=typed.goal or before.goal,
        )
    return replace(compose(before), repo=repo)


def check_unchanged(tree: Tree, config: Config) -> None:
    before = Config.model_validate(tree.config)
    for key in _FIXED:
        was, now = _value(before, key), _value(config, key)
        if was != now:
            raise UsageError(
                f"{key} has changed since study {tree.run} began, from {was!r} to {now!r}, so its scores "
                "could not be compared. Put it back, or start a new study."
            )


def _value(config: Config, key: str) -> Any:
    return reduce(lambda section, name: section[name], key.split("."), config.without_secrets())


def check_scripts(lab: Lab) -> None:
    scripts = [f":(literal){path}" for path in lab.policy.scripts]
    if scripts and (changed := lab.git.paths("diff", "--name-only", lab.base, "--", *scripts)):
        raise UsageError(
            f"The evaluator ({changed[0]}) has changed since study {lab.session.name} began, and the study would "
            "go on with the old one. Put it back, or start a new study."
        )


def new_ideas(tree: Tree, ideas: list[str], redact: Callable[[str], str]) -> Iterator[str]:
    """Those that the tree doesn't have yet. An idea that is listed twice is tried twice."""
    known = Counter(tree.users_ideas)
    for idea in ideas:
        known[stored := redact(idea.strip())] -= 1
        if known[stored] < 0:
            yield idea
