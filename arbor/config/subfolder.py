"""A study that starts in a subfolder: its settings, with every path given from the top of the repository."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from arbor.config.schema.task import DvcStage
from arbor.config.settings import Settings


def from_the_top(settings: Settings) -> Settings:
    """`task.folder` then says where commands start. Settings that are at the top already stay as they are."""
    config, start = settings.config, settings.repo
    top = next((folder for folder in [start, *start.parents] if (folder / ".git").exists()), start)
    if top == start or config.task.example:
        return settings
    folder, task, sandbox = start.relative_to(top).as_posix(), config.task, config.sandbox

    def path(name: str) -> str:
        return (
            name
            if name.startswith(("/", "~", "localhost:"))
            else posixpath.normpath(f"{folder}/{name}")
        )

    def inside(name: str) -> str:
        return path(name.removeprefix(f"{start}/").lstrip("/"))

    def pattern(text: str) -> str:
        """As a `.gitignore` in the folder would mean it."""
        if text.startswith("!"):
            return f"!{pattern(text[1:])}"
        if text.startswith("~") or (
            text.startswith("/") and len(Path(text).parts) > 2 and Path(text).exists()
        ):
            return text
        is_anchored = "/" in text.rstrip("/") or ":" in text
        return (
            "/"
            + inside(text if is_anchored else f"**/{text}")
            + ("/" if text.endswith("/") else "")
        )

    def stage(command: str | DvcStage | None) -> str | DvcStage | None:
        if not isinstance(command, DvcStage):
            return command
        name = command.stage if "dvc.yaml:" in command.stage else f"dvc.yaml:{command.stage}"
        is_here = (start / name.partition(":")[0]).exists()
        return DvcStage(
            stage=path(name) if is_here else name, metrics=command.metrics and path(command.metrics)
        )

    def each(section: Any, keys: str, move: Callable[[str], str]) -> dict[str, Any]:
        return {
            key: names and list(map(move, names))
            for key in keys.split()
            for names in [getattr(section, key)]
        }

    stages = {split: stage(getattr(task.eval, split)) for split in ("dev", "test", "final")}
    evaluation = task.eval.model_copy(update=stages | each(task.eval, "outputs keep", inside))
    moved = each(task, "protected editable hidden labels answers", pattern)
    moved |= each(task, "data artifacts required_outputs", inside)
    task = task.model_copy(update=moved | {"eval": evaluation, "folder": path(task.folder or ".")})
    sandbox = sandbox.model_copy(update=each(sandbox, "writable readable deny", path))
    return replace(
        settings,
        config=config.model_copy(update={"task": task, "sandbox": sandbox}),
        repo=top,
        private_files=list(map(path, settings.private_files)),
    )
