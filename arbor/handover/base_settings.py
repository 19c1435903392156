"""Reads the settings that a commit has, so that a change under judgement can't loosen them."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from arbor.config import Invocation, Settings
from arbor.config.loading import project_files
from arbor.config.loading.compose import compose
from arbor.config.loading.files import MAX_BYTES
from arbor.config.subfolder import relative_to_repository
from arbor.errors import UsageError
from arbor.guesses.commands import scripts
from arbor.lab import Git


def settings_at(base: str, typed: Invocation) -> Settings:
    """Compose the settings from the base's own files, and the user's that git doesn't have."""
    project = typed.cwd
    with tempfile.TemporaryDirectory() as scratch:
        _copy_committed(Git(project), base, Path(scratch))
        _copy_uncommitted(Git(project), Path(scratch))
        settings = compose(typed.model_copy(update={"cwd": Path(scratch)}))
    if not settings.config.task.eval.dev or settings.config.task.example:
        raise UsageError(
            "The base has no evaluation. Commit an arbor.yaml before it, or give one with --config."
        )

    private = list(settings.private_files)
    if typed.config_file and project in typed.config_file.parents:
        private.append(os.path.relpath(typed.config_file, project))
    private = list(dict.fromkeys([*private, *project_files.PROJECT_FILES]))
    settings = relative_to_repository(
        replace(settings, repo=project, private_files=private, base=base)
    )
    _check_preparation(settings, base)
    return settings


def _copy_committed(git: Git, base: str, target: Path) -> None:
    for entry in git.paths("ls-tree", "-r", "--long", base):
        mode, _, blob, size, name = entry.split(maxsplit=4)
        is_yaml_file = name.endswith((".yaml", ".yml")) and mode.startswith("100")
        if is_yaml_file and int(size) <= MAX_BYTES:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(git.blob(blob))


def _copy_uncommitted(git: Git, target: Path) -> None:
    """Add the user's untracked files. Head's are never among them, even if it is checked out."""
    patterns = [
        *project_files.PROJECT_FILES,
        f"{project_files.CONTRACTS}/*.yaml",
        "*plugins/*.yaml",
    ]
    names = git.paths("ls-files", "--others", "--", *patterns)
    for name in git.paths("ls-files", "--others", "--", "conf/*.y*ml"):
        if not (git.path / name).is_symlink():  # it could lead to a file that head has changed
            names.append(name)
    for name in names:
        if not (target / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(git.path / name, target / name)


def _check_preparation(settings: Settings, base: str) -> None:
    """Refuse preparation scripts unlike the base's: they run in the checkout, with no sandbox."""
    config = settings.config
    commands = [step for step in (config.task.prepare, config.hooks.on_workspace_setup) if step]
    if not commands:
        return
    git = Git(settings.repo / config.task.folder)
    changed = git.paths("diff", "--name-only", "--relative", base)
    if changed_scripts := list(scripts(" ; ".join(commands), changed)):
        raise UsageError(
            f"{changed_scripts[0]} prepares the data unconfined, and your checkout's differs from "
            f"the base's. Judge from the base: git switch --detach {base[:10]}"
        )
