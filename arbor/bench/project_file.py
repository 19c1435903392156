"""Puts a new harness's task into the project's config file."""

import io
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from arbor.bench.layout import DATA, FOLDER
from arbor.config import Invocation, Settings
from arbor.config.loading import project_files
from arbor.config.loading.compose import compose
from arbor.config.loading.files import MAX_BYTES, read_yaml
from arbor.config.loading.layer import union
from arbor.lab import Git
from arbor.lab.repo import atomic
from arbor.lab.repo.written import InTheWay, Written

# These keys of the old task describe its evaluation, so they go with it.
_EVALUATION_KEYS = ("metric", "eval", "guards", "objectives", "required_outputs", "answers")
# These keep the user's own entries, beside those of the new task.
_PATH_LIST_KEYS = ("protected", "hidden", "labels", "data")


class ProjectFile:
    """The project's config file with a new task. Its other settings and its comments stay."""

    def __init__(self, project: Path, task: dict[str, Any], goal: str | None) -> None:
        self._project = project
        self.path = project_files.project_file(Invocation(cwd=project)) or project / "arbor.yaml"

        yaml = YAML()
        yaml.preserve_quotes = True
        yaml.width = MAX_BYTES  # so that no line is folded
        document = {}
        self._as_read = self._read()
        if self._as_read is not None and read_yaml(self.path):
            document = yaml.load(self._as_read)

        old_task = document.get("task") or {}
        if isinstance(old_task, str):
            old_task = {"goal": old_task}
        self._replaces_evaluation = "eval" in old_task
        document["task"] = _merge_tasks(old_task, task, goal)

        buffer = io.StringIO()
        yaml.dump(document, buffer)
        self.text = buffer.getvalue()

    def settings(self, base: str) -> Settings:
        """Return the settings as they will be once the file is saved."""
        with tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, "draft.yaml")
            draft.write_text(self.text, encoding="utf-8")
            settings = compose(Invocation(cwd=self._project, config_file=draft))
        return replace(settings, invocation=None, private_files=[self.path.name], base=base)

    def check_is_unchanged(self) -> None:
        """Raise `InTheWay` if the user has edited the file since it was read."""
        if self._read() != self._as_read:
            raise InTheWay(
                f"{self.path} was edited meanwhile, so nothing was committed. Try again."
            )

    def save(self) -> list[str]:
        """Write the file, and return messages that say where untracked settings were set aside."""
        git = Git(self._project)
        written = Written(Path(git("rev-parse", "--show-toplevel")))
        copies = []
        is_tracked = git.paths("ls-files", "--", self.path.name)
        if self._replaces_evaluation and not is_tracked:
            real = self.path.resolve()
            copies += written.set_aside(real.parent, [real.name])

        # A stored contract would replace the new task.
        contract = project_files.contract_file(self._project, self.path)
        if contract.exists():
            copies += written.set_aside(contract.parent, [contract.name])
            contract.unlink()

        atomic.write(self.path, self.text.encode())
        return [f"Your earlier settings are in {path}." for path in copies]

    def _read(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None


def _merge_tasks(old: dict[str, Any], new: dict[str, Any], goal: str | None) -> dict[str, Any]:
    """Return the new task, with the settings of the old one that still apply."""
    merged = {}
    for key, value in old.items():
        if key not in _EVALUATION_KEYS and key not in _PATH_LIST_KEYS:
            merged[key] = value
    merged.update(new)

    for key in _PATH_LIST_KEYS:
        user_paths = [path for path in union(old.get(key)) if FOLDER not in path]
        if user_paths or key in new:
            merged[key] = union(user_paths, new.get(key))
    if "data" in merged:
        merged["data"].append(f"{DATA}/")

    # The goal of an earlier benchmark was generated, and describes that benchmark.
    was_generated = FOLDER in str(old.get("eval"))
    if goal:
        merged["goal"] = goal
    elif old.get("goal") and not was_generated:
        merged["goal"] = old["goal"]

    return {key: value for key, value in merged.items() if value != []}
