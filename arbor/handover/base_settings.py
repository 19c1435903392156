"""Reads the settings that a commit has, so that a change under judgement can't loosen them."""

import os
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
from arbor.lab.repo.paths import is_within
from arbor.lab.sandbox.home import links_on_the_way


def settings_at(base: str, typed: Invocation) -> Settings:
    """Compose the settings from the base's own files, and the user's that git doesn't have."""
    project = typed.cwd
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(project)
        _copy_committed(git, base, Path(scratch))
        _copy_uncommitted(git, base, Path(scratch))
        config_file = _given_file(git, base, typed.config_file, Path(scratch))
        moved = {"cwd": Path(scratch), "config_file": config_file}
        settings = compose(typed.model_copy(update=moved))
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


def _copy_uncommitted(git: Git, base: str, target: Path) -> None:
    """Add the user's untracked files. Head's are never among them, even if it is checked out."""
    patterns = [
        *project_files.PROJECT_FILES,
        f"{project_files.CONTRACTS}/*.yaml",
        "*plugins/*.yaml",
        "conf/*.y*ml",
    ]
    for name in git.paths("ls-files", "--others", "--", *patterns):
        content = _content_apart_from_head(git, base, git.path / name)
        if content is not None and not (target / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(content)


def _content_apart_from_head(git: Git, base: str, path: Path) -> bytes | None:
    """Return a file's content. Where a link leads to a tracked file, that is the base's."""
    top = Git(Path(git("rev-parse", "--show-toplevel")))
    for link in links_on_the_way(path.absolute()):
        name = _tracked_name(top, link)
        if name and name in top.changed(base, "HEAD"):  # head has chosen where it leads
            return None
    target = Path(os.path.realpath(path))
    if name := _tracked_name(top, target):
        return top.content(base, name)
    if not target.is_file():
        return None
    with target.open("rb") as file:
        return file.read(MAX_BYTES + 1)  # enough to be refused for its size


def _tracked_name(top: Git, path: Path) -> str | None:
    """Return a file's name in the repository, if git tracks it or a submodule holds it."""
    if not path.is_relative_to(top.path):
        return None
    name = path.relative_to(top.path).as_posix()
    return name if is_within(name, top.paths("ls-files")) else None


def _given_file(git: Git, base: str, path: Path | None, copies: Path) -> Path | None:
    """Return the file for `--config`: the base's version, unless the user has edited theirs."""
    if not path or git.path not in path.parents:
        return path
    name = path.relative_to(git.path).as_posix()
    is_in_base = git.resolve(f"{base}:./{name}") is not None
    has_edits = git("--literal-pathspecs", "status", "--porcelain", "--", name)
    if is_in_base and not has_edits and (copies / name).exists():
        return copies / name
    return path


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
