"""Rewrites the paths of a study that starts in a subfolder, to start at the repository's top."""

import posixpath
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from arbor.config.schema.config import SandboxSettings
from arbor.config.schema.task import DvcStage, Eval, Task
from arbor.config.settings import Settings


def relative_to_repository(settings: Settings) -> Settings:
    """Return the settings with every path given from the top of the repository.

    `task.folder` then says where commands start. Settings that are at the top stay as they are.
    """
    config = settings.config
    top = _repository_top(settings.repo)
    if top == settings.repo or config.task.example:
        return settings
    subfolder = _Subfolder(settings.repo, top)
    sections = {
        "task": _move_task(config.task, subfolder),
        "sandbox": _move_sandbox(config.sandbox, subfolder),
    }
    return replace(
        settings,
        config=config.model_copy(update=sections),
        repo=top,
        private_files=[subfolder.path(name) for name in settings.private_files],
    )


def _repository_top(start: Path) -> Path:
    for folder in [start, *start.parents]:
        if (folder / ".git").exists():
            return folder
    return start


@dataclass(frozen=True)
class _Subfolder:
    """The folder in which a study starts. Its methods turn its paths into paths from the top."""

    start: Path
    top: Path

    def path(self, name: str) -> str:
        """Move a relative path, and leave absolute paths and addresses as they are."""
        if name.startswith(("/", "~", "localhost:")):
            return name
        folder = self.start.relative_to(self.top).as_posix()
        return posixpath.normpath(f"{folder}/{name}")

    def inner_path(self, name: str) -> str:
        """Move a path that lies inside the subfolder, even if it starts with a slash."""
        return self.path(name.removeprefix(f"{self.start}/").lstrip("/"))

    def pattern(self, text: str) -> str:
        """Move a pattern, which means what it would in a `.gitignore` of the subfolder."""
        if text.startswith("!"):
            return f"!{self.pattern(text[1:])}"
        if text.startswith("~") or _is_absolute_path(text):
            return text
        is_anchored = "/" in text.rstrip("/") or ":" in text
        moved = self.inner_path(text if is_anchored else f"**/{text}")
        return f"/{moved}/" if text.endswith("/") else f"/{moved}"

    def stage(self, stage: DvcStage) -> DvcStage:
        """Move a DVC stage, if the subfolder has the `dvc.yaml` that defines it."""
        name = stage.stage if "dvc.yaml:" in stage.stage else f"dvc.yaml:{stage.stage}"
        pipeline_file = name.partition(":")[0]
        if (self.start / pipeline_file).exists():
            name = self.path(name)
        metrics = self.path(stage.metrics) if stage.metrics else stage.metrics
        return DvcStage(stage=name, metrics=metrics)


def _is_absolute_path(pattern: str) -> bool:
    """Return whether a pattern names a place on this machine. `/data` is only anchored."""
    path = Path(pattern)
    is_nested = len(path.parents) > 1
    return path.is_absolute() and is_nested and path.exists()


def _move_task(task: Task, subfolder: _Subfolder) -> Task:
    moved: dict[str, Any] = {
        "eval": _move_eval(task.eval, subfolder),
        "folder": subfolder.path(task.folder or "."),
    }
    for key in ("protected", "editable", "hidden", "labels", "answers"):
        moved[key] = [subfolder.pattern(text) for text in getattr(task, key)]
    for key in ("data", "artifacts", "required_outputs"):
        names = getattr(task, key)
        moved[key] = None if names is None else [subfolder.inner_path(name) for name in names]
    return task.model_copy(update=moved)


def _move_eval(evaluation: Eval, subfolder: _Subfolder) -> Eval:
    moved: dict[str, Any] = {}
    for split in ("dev", "test", "final"):
        command = getattr(evaluation, split)
        moved[split] = subfolder.stage(command) if isinstance(command, DvcStage) else command
    for key in ("outputs", "keep"):
        moved[key] = [subfolder.inner_path(name) for name in getattr(evaluation, key)]
    return evaluation.model_copy(update=moved)


def _move_sandbox(sandbox: SandboxSettings, subfolder: _Subfolder) -> SandboxSettings:
    moved = {}
    for key in ("writable", "readable", "deny"):
        moved[key] = [subfolder.path(name) for name in getattr(sandbox, key)]
    return sandbox.model_copy(update=moved)
