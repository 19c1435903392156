"""Decides what a node may not change: what the task names, and what its evaluation relies on."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import get_args

from arbor.config import Config, Task
from arbor.errors import UsageError
from arbor.guesses.commands import scripts
from arbor.guesses.evaluator import find_evaluator
from arbor.guesses.split_keys import split_keys, usual_params_files
from arbor.lab.repo import params, scaffold
from arbor.lab.repo.notebook_file import code_in, is_notebook, without_magics
from arbor.lab.repo.paths import Patterns, folders_of, is_within, literal_patterns
from arbor.lab.repo.pipeline import Pipeline
from arbor.lab.repo.policy import Policy
from arbor.lab.repo.python import Python
from arbor.tree import Protected, Split

_FileKey = tuple[str, str]  # a params file, and a dotted key in it
_Read = Callable[[str], bytes | None]

# Git would take settings from these, and could give a protected file other bytes.
_GIT_SETTINGS = [".gitattributes", "/.gitmodules", "/.lfsconfig"]
_MODULE_FILE = re.compile(r"(?:(?P<folder>.*)/)?(?P<name>\w+)\.(?:py|pyc|(?:[\w-]+\.)?so)")
_IMPORTED_AT_STARTUP = ("sitecustomize", "usercustomize")


class Protection:
    """The files, keys and module names that are closed to a node."""

    def __init__(
        self,
        config: Config,
        policy: Policy,
        pipeline: Pipeline,
        python: Python,
        read: _Read,
        guessed: Protected | None = None,
    ) -> None:
        """`read` gives a file of the user's commit. `guessed` is what a study began with."""
        task = config.task
        tracked = policy.tracked
        named_files, named_keys = _files_and_keys(task.protected, tracked)
        editable = _editable_files(task, tracked)
        _check_keys_exist(named_keys, read)
        commands = commands_by_split(task, pipeline)
        self.settings = _settings_files(task, pipeline) & tracked
        if guessed is None:
            read_code = partial(_read_code, read)
            found = find_evaluator(_all_commands(task, commands), tracked, python.roots, read_code)
            keys = [*_split_keys(sorted(self.settings), read), *found.keys]
            guessed = Protected(scripts=found.scripts, tests=found.tests, keys=keys)
        self.guessed = guessed

        self._policy = policy
        self._editable = Patterns(editable)
        self._required_outputs = Patterns(literal_patterns(task.required_outputs))
        self._composed_params = None
        if pipeline.hydra:
            self._composed_params = str(Path(pipeline.project, "params.yaml"))

        exceptions = [pattern[1:] for pattern in named_files if pattern.startswith("!")]
        unprotected = Patterns([*editable, *exceptions])
        closed_scripts = {script for script in guessed.scripts if script not in unprotected}
        self.scripts = sorted(closed_scripts | _hook_scripts(config))
        # The scripts that are protected only because dev runs them.
        self.default_scripts: list[str] = []
        named = Patterns(named_files)
        for command in commands.get("dev", []):
            for script in scripts(command, tracked, python.roots):
                if script in self.scripts and script not in named:
                    self.default_scripts.append(script)

        default_keys = _without_opened_keys(guessed.keys, task, editable)
        self.keys = list(dict.fromkeys([*named_keys, *default_keys]))

        self._protected = Patterns([*named_files, *literal_patterns(self.scripts)])
        self._tests = Patterns(guessed.tests)
        self._tool_files = Patterns([*scaffold.PROTECTED, *_GIT_SETTINGS])
        key_patterns = [f"{file}:{key}" for file, key in self.keys]
        self._patterns = [*named_files, *self.scripts, *guessed.tests, *key_patterns]

        dvc_patterns = Patterns(scaffold.PROTECTED)
        self.dvc_files = sorted(path for path in tracked if path in dvc_patterns)
        # Every other tracked file that is protected.
        self.protected_files = sorted(filter(self.is_protected, tracked - set(self.dvc_files)))
        self._read_only = self._find_read_only()

        # With task.eval.outputs the scorer has a checkout of its own, which no node's file reaches.
        self._imports = None
        if not task.eval.outputs:
            protected_files = [*self.protected_files, *(file for file, _ in self.keys)]
            self._imports = _ScorerImports(self.scripts, protected_files, python)

    @property
    def patterns(self) -> list[str]:
        """Return all that the task protects or Arbor guesses, as users and agents are told it."""
        return [*self._patterns, *self._policy.dev_data]

    def is_named_editable(self, path: str) -> bool:
        """Return whether task.editable names this very file, and not only matches it."""
        return path in _literal_paths(self._editable.patterns)

    def is_protected(self, path: str) -> bool:
        if path in self._protected or path in self._tool_files:
            return True
        if is_within(path, self._policy.dev_data):
            return True
        return path in self._tests and path not in self._editable

    def shadows(self, path: str) -> bool:
        """Return whether the scorer would load this new file, in place of a module or at start."""
        if self._imports is None or path in self._policy.tracked:
            return False
        return self._imports.would_load(path)

    def objection(self, path: str) -> str | None:
        """Return why a node may not change this file, or None."""
        if self.is_protected(path) or self._policy.is_masked(path):
            return f"{path} is protected"
        if self.shadows(path):
            return (
                f"{path} would take the place of a module that the evaluation may import; "
                "give it another name"
            )
        if not self._editable.patterns or path in self._editable:
            return None
        if path in self._required_outputs or path == self._composed_params:
            return None
        return f"{path} is outside task.editable"

    def key_values(self, read: _Read) -> dict[str, dict[str, str]]:
        """Return what the protected keys hold, in the files that `read` gives."""
        return {f"{file}:{key}": params.values(file, read(file), key) for file, key in self.keys}

    def read_only(self) -> list[str]:
        """Return the files that the task protects, scripts first. Tests are not among them.

        A folder that is wholly protected is one entry.
        """
        return self._read_only

    def _find_read_only(self) -> list[str]:
        paths = {self._outermost(path) for path in self.protected_files if path in self._protected}
        return sorted(paths, key=lambda path: (path not in self.scripts, path))

    def _outermost(self, path: str) -> str:
        """Return the outermost protected folder around the path, or else the path."""
        for folder in reversed(PurePosixPath(path).parents[:-1]):
            if f"{folder}/" in self._protected:
                return str(folder)
        return path


class _ScorerImports:
    """The modules that a scorer may import, whose place no new file may take."""

    def __init__(self, scorers: list[str], protected_files: list[str], python: Python) -> None:
        self._roots = {*python.roots, *(str(PurePosixPath(script).parent) for script in scorers)}
        self._taken_names = {*_IMPORTED_AT_STARTUP, *python.installed()}
        for script in scorers:
            self._taken_names.update(_module_names(script, python.roots))
        modules = {path for path in protected_files if path.endswith(".py")}
        self._protected_stems = {path.removesuffix(".py") for path in modules}
        self._protected_stems |= folders_of(modules.intersection(scorers))

    def would_load(self, path: str) -> bool:
        module = _MODULE_FILE.fullmatch(path.replace("/__init__.", "."))
        if not module:
            return False
        folder = module["folder"]
        name = module["name"]
        stem = f"{folder}/{name}" if folder else name
        if stem in self._protected_stems:  # a package comes before a module of the same name
            return True
        return (folder or ".") in self._roots and name in self._taken_names


def _read_code(read: _Read, path: str) -> bytes | None:
    """Return a script's content, and a notebook's as plain Python."""
    content = read(path)
    if content and is_notebook(path):
        return without_magics(code_in(path, content))
    return content


def _module_names(script: str, roots: list[str]) -> list[str]:
    """Return the names by which a Python script can be reached: its own, and its packages'."""
    if not script.endswith(".py"):
        return []
    root = max((root for root in roots if is_within(script, [root])), key=len, default="")
    parts = PurePosixPath(script.removeprefix(f"{root}/")).parts
    return [part.removesuffix(".py") for part in parts]


def _files_and_keys(entries: list[str], tracked: set[str]) -> tuple[list[str], list[_FileKey]]:
    """Tell patterns from keys. As in DVC, `params.yaml:prepare.split,prepare.seed` names keys."""
    files = []
    keys = []
    for entry in entries:
        file, _, names = entry.rpartition(":")
        if file.lower().endswith(params.SUFFIXES) and entry not in tracked:
            file = os.path.normpath(file).lstrip("/")
            keys += [(file, name.strip()) for name in names.split(",")]
        else:
            files.append(entry)
    return files, keys


def _editable_files(task: Task, tracked: set[str]) -> list[str]:
    files, keys = _files_and_keys(task.editable, tracked)
    if keys:
        raise UsageError(
            "task.editable takes whole files. Name the file, and its fixed keys in task.protected."
        )
    return files


def _check_keys_exist(keys: list[_FileKey], read: _Read) -> None:
    for file, key in keys:
        if not params.values(file, read(file), key):
            raise UsageError(
                f"task.protected: {file} has no key {key}, so it would protect nothing. Mend it."
            )


def _literal_paths(patterns: list[str]) -> set[str]:
    return {pattern.removeprefix("./").lstrip("/") for pattern in patterns}


def in_project(task: Task, command: str) -> str:
    """Return a command that first enters the task's folder, as the guesses take it."""
    return f"cd {shlex.quote(f'/{task.folder}')}; {command}"


def commands_by_split(task: Task, pipeline: Pipeline) -> dict[Split, list[str]]:
    """Return the commands that score each split that the task has."""
    commands: dict[Split, list[str]] = {}
    for split in get_args(Split):
        command = task.eval.command(split)
        if isinstance(command, str):
            commands[split] = [in_project(task, command)]
    for split, stage in pipeline.stages.items():
        commands[split] = stage.commands
    return commands


def _all_commands(task: Task, by_split: dict[Split, list[str]]) -> list[str]:
    commands = []
    for split_commands in by_split.values():
        commands += split_commands
    return [*commands, in_project(task, task.prepare or "")]


def _hook_scripts(config: Config) -> set[str]:
    hooks = config.hooks.model_dump().values()
    return {os.path.normpath(Path(config.task.folder, hook)) for hook in hooks if hook}


def _params_file(task: Task) -> str:
    return os.path.normpath(Path(task.folder, task.params_file))


def _settings_files(task: Task, pipeline: Pipeline) -> set[str]:
    """Return the files in which the project may keep its parameters."""
    files = {_params_file(task)}
    files.update(str(Path(task.folder, name)) for name in usual_params_files(params.SUFFIXES))
    for stage in pipeline.all.values():
        files.update(stage.params)
    return files


def _split_keys(files: list[str], read: _Read) -> Iterator[_FileKey]:
    """Yield each key of these files that seems to choose what is held out."""
    for file in files:
        for key in split_keys(params.values(file, read(file))):
            yield file, key


def _without_opened_keys(keys: list[_FileKey], task: Task, editable: list[str]) -> list[_FileKey]:
    """Leave out the keys that task.space searches, and those in a file that task.editable names."""
    searched = {(_params_file(task), key) for group in task.space.values() for key in group}
    open_files = _literal_paths(editable)
    keys = [file_key for file_key in keys if file_key not in searched]
    return [(file, key) for file, key in keys if file not in open_files]
