"""What a node may not change: what the task names, and what its evaluation relies on."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import get_args

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.dvc import scaffold
from arbor.lab.dvc.pipeline import Pipeline
from arbor.lab.repo import params
from arbor.lab.repo.paths import Patterns, exactly, folders_of, is_within
from arbor.lab.repo.policy import Policy
from arbor.lab.repo.python import Python
from arbor.lab.repo.scripts import Reliance, scripts
from arbor.tree import Split

# Git would take settings from these, and could give a protected file other bytes.
_GITS_OWN = [".gitattributes", "/.gitmodules", "/.lfsconfig"]
_CHOOSES_A_SPLIT = re.compile(
    r"(.*\.)?(split|(split|test|val|valid|validation|holdout|train_test)_(size|split|ratio|frac|fraction|seed))",
    re.I,
)
_A_SPLIT = re.compile(r"\d|train|test|val|dev")  # and not a tree's way to split, such as gini
_MODULE = re.compile(r"(?:(.*)/)?(\w+)\.(?:py|pyc|(?:[\w-]+\.)?so)")


class Protection:
    def __init__(
        self,
        config: Config,
        policy: Policy,
        pipeline: Pipeline,
        python: Python,
        read: Callable[[str], bytes | None],
    ) -> None:
        """`read` gives a file of the user's commit."""
        task, self._policy = config.task, policy
        named, keys = _files_and_keys(task.protected, policy.tracked)
        editable, open_keys = _files_and_keys(task.editable, policy.tracked)
        if open_keys:
            raise UsageError(
                "task.editable takes whole files. Name the file, and its fixed keys in task.protected."
            )
        self._editable, self._required = (
            Patterns(editable),
            Patterns(exactly(task.required_outputs)),
        )

        start, own = f"cd {shlex.quote(f'/{task.folder}')}; ", pipeline.stages
        commands = {
            split: [start + it]
            for split in get_args(Split)
            if isinstance(it := task.eval.command(split), str)
        }
        commands |= {split: stage.commands for split, stage in own.items()}
        every = [
            *(command for each in commands.values() for command in each),
            start + (task.prepare or ""),
        ]
        relied = Reliance(every, policy.tracked, python.roots, read)
        hooks = {
            os.path.normpath(Path(task.folder, hook))
            for hook in config.hooks.model_dump().values()
            if hook
        }
        opened = Patterns(
            [*editable, *(pattern[1:] for pattern in named if pattern.startswith("!"))]
        )
        self.scripts = sorted({script for script in relied.scripts if script not in opened} | hooks)
        direct = [
            found
            for command in commands.get("dev", [])
            for found in scripts(command, policy.tracked, python.roots)
        ]
        self.by_default = [
            script for script in direct if script in self.scripts and script not in Patterns(named)
        ]
        self._protected = Patterns([*named, *exactly(self.scripts)])
        self._tests = Patterns(relied.tests)
        self._own = Patterns([*scaffold.PROTECTED, *_GITS_OWN])

        for file, key in keys:
            if not params.values(file, read(file), key):
                raise UsageError(
                    f"task.protected: {file} has no key {key}, so it would protect nothing. Mend it."
                )
        params_file = os.path.normpath(Path(task.folder, task.params_file))
        searched = {(params_file, key) for group in task.space.values() for key in group}
        usual = {
            str(Path(task.folder, name + suffix))
            for name in ("params", "config")
            for suffix in params.SUFFIXES
        }
        self.settings = {
            params_file,
            *usual,
            *(file for it in pipeline.all.values() for file in it.params),
        } & policy.tracked
        self._composed = str(Path(pipeline.project, "params.yaml")) if pipeline.hydra else None
        splitting = [
            (file, key)
            for file in sorted(self.settings)
            for key in _split_keys(params.values(file, read(file)))
        ]
        by_default = [pair for pair in [*splitting, *relied.keys] if pair not in searched]
        self.keys = list(
            dict.fromkeys(
                [*keys, *(pair for pair in by_default if pair[0] not in _exactly_named(editable))]
            )
        )
        self.patterns = [
            *named,
            *self.scripts,
            *relied.tests,
            *(f"{file}:{key}" for file, key in self.keys),
        ]

        # With task.eval.outputs the scorer has a checkout of its own, and no file of a node's can reach it.
        self._import_roots = {
            *python.roots,
            *(str(PurePosixPath(script).parent) for script in self.scripts),
        }
        self._taken = (
            set() if task.eval.outputs else {"sitecustomize", "usercustomize", *python.installed()}
        )
        self._taken |= {
            part.removesuffix(".py")
            for script in self.scripts
            for part in _module_parts(script, python)
        }
        self._guards_imports = not task.eval.outputs
        self.dvcs_files = sorted(filter(Patterns(scaffold.PROTECTED).__contains__, policy.tracked))
        self.guarded = sorted(set(filter(self.is_protected, policy.tracked)) - set(self.dvcs_files))
        modules = [
            path
            for path in [*self.guarded, *(file for file, _ in self.keys)]
            if path.endswith(".py")
        ]
        self._modules = {
            *(path.removesuffix(".py") for path in modules),
            *folders_of(set(modules) & set(self.scripts)),
        }
        self._read_only = self._find_read_only()

    def is_named_editable(self, path: str) -> bool:
        return path in _exactly_named(self._editable.patterns)

    def is_protected(self, path: str) -> bool:
        return (
            path in self._protected
            or path in self._own
            or (path in self._tests and path not in self._editable)
        )

    def shadows(self, path: str) -> bool:
        """Whether Python would load this new file in the scorer, in place of another module or at its start."""
        found = self._guards_imports and _MODULE.fullmatch(path.replace("/__init__.", "."))
        if not found or path in self._policy.tracked:
            return False
        is_twin = (
            "/".join(filter(None, found.groups())) in self._modules
        )  # a package comes before a module
        return is_twin or ((found[1] or ".") in self._import_roots and found[2] in self._taken)

    def objection(self, path: str) -> str | None:
        """Why a node may not change this file."""
        if self.is_protected(path) or self._policy.is_masked(path):
            return f"{path} is protected"
        if self.shadows(path):
            return f"{path} would take the place of a module that the evaluation may import; give it another name"
        if (
            self._editable.patterns
            and path not in self._editable
            and path not in self._required
            and path != self._composed
        ):
            return f"{path} is outside task.editable"
        return None

    def key_values(self, read: Callable[[str], bytes | None]) -> dict[str, dict[str, str]]:
        """What the protected keys hold, in the files that `read` gives."""
        return {f"{file}:{key}": params.values(file, read(file), key) for file, key in self.keys}

    def read_only(self) -> list[str]:
        """The files that the task protects, with a wholly protected folder as one entry. Tests are not among them."""
        return self._read_only

    def _find_read_only(self) -> list[str]:
        found = set()
        for path in filter(self._protected.__contains__, self.guarded):
            folders = (str(parent) for parent in reversed(PurePosixPath(path).parents[:-1]))
            found.add(next((folder for folder in folders if f"{folder}/" in self._protected), path))
        return sorted(found, key=lambda path: (path not in self.scripts, path))


def _exactly_named(patterns: list[str]) -> set[str]:
    return {pattern.removeprefix("./").lstrip("/") for pattern in patterns}


def _files_and_keys(
    entries: list[str], tracked: set[str]
) -> tuple[list[str], list[tuple[str, str]]]:
    """An entry such as `params.yaml:prepare.split,prepare.seed` names keys, as in DVC."""
    files, keys = [], []
    for entry in entries:
        file, _, names = entry.rpartition(":")
        if file.lower().endswith(params.SUFFIXES) and entry not in tracked:
            keys += [
                (os.path.normpath(file).lstrip("/"), name.strip()) for name in names.split(",")
            ]
        else:
            files.append(entry)
    return files, keys


def _split_keys(values: dict[str, str]) -> Iterator[str]:
    """Those that choose what is held out, such as `prepare.split`, and the seed of their section."""
    for key in (
        key for key in values if _CHOOSES_A_SPLIT.fullmatch(key) and _A_SPLIT.search(values[key])
    ):
        section = key.rpartition(".")[0]
        yield from (
            name for name in (key, f"{section}.seed", f"{section}.random_state") if name in values
        )


def _module_parts(script: str, python: Python) -> tuple[str, ...]:
    """The names by which a Python script can be reached: its own, and its packages'."""
    root = max((root for root in python.roots if is_within(script, [root])), key=len, default="")
    return PurePosixPath(script.removeprefix(f"{root}/")).parts if script.endswith(".py") else ()
