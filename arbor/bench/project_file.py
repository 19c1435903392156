"""The project's config file, with a new harness as its task. Its other settings and its comments stay."""

import io
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from arbor.bench.harness import DATA, FOLDER
from arbor.config import Invocation, Settings
from arbor.config.loading import precedence
from arbor.config.loading.compose import compose
from arbor.config.loading.files import MAX_BYTES, read_yaml
from arbor.config.loading.layer import union
from arbor.lab import Git, preflight

_OF_THE_OLD_EVALUATION = ("metric", "eval", "guards", "objectives", "required_outputs", "answers")
_SAFEGUARDS = ("protected", "hidden", "labels", "data")


class ProjectFile:
    def __init__(self, project: Path, task: dict[str, Any], goal: str | None) -> None:
        self._project = project
        self.path = precedence.project_file(Invocation(cwd=project)) or project / "arbor.yaml"
        yaml = YAML()
        yaml.preserve_quotes, yaml.width = True, MAX_BYTES
        document = (
            yaml.load(self.path.read_bytes()) if self.path.exists() and read_yaml(self.path) else {}
        )
        old = document.get("task") or {}
        old = {"goal": old} if isinstance(old, str) else old
        self._replaces = "eval" in old
        is_ours = FOLDER in str(old.get("eval"))
        kept = {key: value for key, value in old.items() if key not in _OF_THE_OLD_EVALUATION}
        lists = {
            key: [name for name in union(old.get(key)) if FOLDER not in name] for key in _SAFEGUARDS
        }
        merged = {
            key: union(names, task.get(key)) for key, names in lists.items() if names or key in task
        }
        merged |= {"data": [*merged["data"], f"{DATA}/"]} if "data" in merged else {}
        wording = {"goal": goal or (not is_ours and old.get("goal")) or task["goal"]}
        new = (
            {key: value for key, value in kept.items() if key not in _SAFEGUARDS}
            | task
            | merged
            | wording
        )
        document["task"] = {key: value for key, value in new.items() if value != []}
        yaml.dump(document, text := io.StringIO())
        self.text = text.getvalue()

    def settings(self, base: str) -> Settings:
        """As they will be once it is saved."""
        with tempfile.TemporaryDirectory() as scratch:
            (draft := Path(scratch, "draft.yaml")).write_text(self.text, encoding="utf-8")
            settings = compose(Invocation(cwd=self._project, config_file=draft))
        return replace(settings, invocation=None, private_files=[self.path.name], base=base)

    def save(self) -> list[str]:
        """Returns where earlier settings that git doesn't have were put."""
        saved = []
        if self._replaces and not Git(self._project).paths("ls-files", "--", self.path.name):
            saved.append(shutil.copy(self.path, self._backup(self.path.name)))
        if (
            contract := precedence.contract_file(self._project, self.path)
        ).exists():  # it would replace the new task
            saved.append(contract.rename(self._backup("contract.yaml")))
        self.path.write_text(self.text, encoding="utf-8")
        return [f"Your earlier settings are in {path}." for path in saved]

    def _backup(self, name: str) -> Path:
        preflight.ignore_contents(folder := self._project / ".arbor" / "before-bench")
        return Path(tempfile.mkdtemp(dir=folder), name)
