"""Reuses the result of a user's upstream stage, where a commit differs in nothing that it used.

DVC goes by what a stage declares, and a stage often imports more. So the files that it reads are
observed, by their access times. A read can't show that a file is absent, or which keys of a params
file were used. Such a change leaves a result valid only if other stages alone declare it, and the
stage's own code never names it.
"""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from arbor.lab import untrusted
from arbor.lab.evaluation.checkout import Checkout, Marks
from arbor.lab.repo import params, scaffold
from arbor.lab.repo.paths import PROSE, Patterns, is_within
from arbor.lab.repo.pipeline import StageInputs
from arbor.lab.repo.policy import TOOL_CACHES
from arbor.tree import digest

Changes = dict[str, str]  # git's record of each file in which a commit differs from the user's
ParamValues = dict[str, dict[str, str]]  # for each params file, the value of each key

NO_RESULT = Patterns(
    [*TOOL_CACHES, ".dvc/", f"/{scaffold.FOLDER}/", "dvc.lock", ".venv", "node_modules"]
)
_READ_BY_DVC = Patterns(
    ["dvc.yaml", "dvc.lock", "*.dvc", ".dvcignore", ".dvc/", f"/{scaffold.FOLDER}/"]
)
_LOOKS_AT_SIZES = re.compile(
    r"getsize|st_size|statSync|file\.size|\b(stat|du) |\bls -\w*[ls]|\bwc -c|-size\b"
)
_BYTES_SEARCHED = 1_000_000  # of each file of a stage's code


@dataclass
class CachedResult:
    """What one run of a stage depended on, and what it wrote."""

    id: str
    inputs: str | None  # the digest of the files outside git
    changes: Changes
    read: list[str]
    params: ParamValues
    upstream: dict[str, str]  # the id of the result of each stage whose files it read
    variables: dict[str, object]  # those of Arbor's that its code names
    written: list[str]
    lock_entry: Any
    stage: str = ""

    @classmethod
    def load(cls, file: Path) -> "CachedResult":
        return cls(**json.loads(file.read_bytes()))


@dataclass
class StageCache:
    """The cached results of a study, as one evaluation uses them."""

    folder: Path
    checkout: Checkout
    stages: dict[str, StageInputs]
    changes: Changes
    inputs: str | None
    variables: dict[str, object]
    is_read_only: bool = False
    reused: list[str] = field(default_factory=list)
    _results: dict[str, CachedResult] = field(default_factory=dict)  # of this evaluation, so far
    _read_by_setup: set[str] = field(default_factory=set)

    @contextmanager
    def watching_setup(self, is_needed: bool) -> Iterator[None]:
        """Note what `task.setup` reads. Every stage depends on that, through what it installs."""
        before = self._forget_reads() if is_needed else {}
        yield
        self._read_by_setup = self._read_since(before)

    def restore_or_run(self, stage: str, run: Callable[[str], object]) -> object:
        """Restore the stage's files, or else call `run`. Return its entry in the lock file."""
        values = self._param_values()
        for file in sorted(self._folder_of(stage).glob("*/result.json")):
            result = CachedResult.load(file)
            if self._is_valid(stage, result, values):
                untrusted.copy(file.with_name("files"), self.checkout.root, result.written)
                self._results[stage] = result
                self.reused.append(stage)
                return result.lock_entry
        return self._run_and_keep(stage, run, values)

    def _folder_of(self, stage: str) -> Path:
        return self.folder / digest(stage.encode())

    def _run_and_keep(
        self, stage: str, run: Callable[[str], object], values: ParamValues
    ) -> object:
        before = self._forget_reads()
        lock_entry = run(stage)
        read = self._read_since(before) | self._read_by_setup
        after = self.checkout.marks()

        code = self._code(stage, read)
        result = CachedResult(
            id=uuid.uuid4().hex,
            inputs=self.inputs,
            changes=self.changes,
            read=sorted(read),
            params=values,
            upstream=self._results_behind(read),
            variables={name: value for name, value in self.variables.items() if name in code},
            written=self._written(before, after),
            lock_entry=lock_entry,
            stage=stage,
        )
        self._results[stage] = result
        if self.is_read_only:
            return lock_entry

        # Copying files back can't repeat a removal, or make a link.
        has_removed = any(name not in NO_RESULT for name in before.keys() - after.keys())
        root = self.checkout.root
        if not has_removed and all(untrusted.files(root, name) for name in result.written):
            self._keep(result)
        return lock_entry

    def _written(self, before: Marks, after: Marks) -> list[str]:
        changed = [name for name, mark in after.items() if before.get(name) != mark]
        fresh_files = self.checkout.fresh_files
        return [name for name in changed if name not in NO_RESULT and name not in fresh_files]

    def _results_behind(self, read: set[str]) -> dict[str, str]:
        """Return the id of the result of each earlier stage that wrote one of these files."""
        results = self._results.items()
        return {stage: result.id for stage, result in results if read & set(result.written)}

    def _keep(self, result: CachedResult) -> None:
        folder = self._folder_of(result.stage) / result.id
        (folder / "files").mkdir(parents=True)
        untrusted.copy(self.checkout.root, folder / "files", result.written)
        draft = folder / "result.draft"
        draft.write_text(json.dumps(asdict(result)))
        draft.rename(folder / "result.json")

    def _forget_reads(self) -> Marks:
        """Set every access time to zero, after which even a `relatime` mount notes a read."""
        for name, _ in self.checkout.entries():
            if name.endswith("__pycache__"):  # with these, Python would not open the source
                untrusted.remove_tree(self.checkout.root / name)
            else:
                untrusted.mark_unread(f"{self.checkout.root}/{name}")
        return self.checkout.marks()

    def _read_since(self, before: Marks) -> set[str]:
        """Return the files that may have been read: all, where no access times are kept."""
        if not _probe_access_times(self.checkout.root.parent):
            return set(before)
        return {name for name, mark in before.items() if not self._is_unread(name, mark)}

    def _is_unread(self, name: str, mark: tuple[int, int]) -> bool:
        status = untrusted.status(self.checkout.root, name)
        if status is None or status.st_size == 0:  # the read of an empty file may leave no trace
            return False
        return status.st_atime_ns == 0 and (status.st_ino, status.st_ctime_ns) == mark

    def _param_files(self) -> set[str]:
        return {file for stage in self.stages.values() for file in stage.params}

    def _param_values(self) -> ParamValues:
        values = {}
        for file in sorted(self._param_files()):
            values[file] = params.values(file, untrusted.read(self.checkout.root, file))
        return values

    def _code(self, stage: str, read: set[str]) -> str:
        """Return the stage's command, and the text of the committed files it read or declares."""
        declared = self.stages[stage]
        generated = {name for result in self._results.values() for name in result.written}
        texts = [declared.command]
        for name in {*read, *declared.deps} - generated - self._param_files():
            if name not in _READ_BY_DVC:
                content = untrusted.read(self.checkout.root, name) or b""
                texts.append(content[:_BYTES_SEARCHED].decode(errors="replace"))
        return "\n".join(texts)

    def _is_valid(self, stage: str, result: CachedResult, values: ParamValues) -> bool:
        """Return whether running the stage now would give this result again."""
        if not self._has_same_surroundings(result):
            return False
        differing = _differing_keys(self.changes, result.changes)
        if scaffold.ARTIFACTS in differing:
            return False
        read = set(result.read)
        edited = [name for name in differing if name not in values]  # params count key by key
        if not read.isdisjoint(edited):
            return False

        # What follows leaves no trace in the access times, so the stage's code is searched for it.
        code = self._code(stage, read)
        if any(_may_look_at_size(code, name) for name in edited if name not in PROSE):
            return False
        for file in read.intersection(values):
            for key in _differing_keys(values[file], result.params[file]):
                if self._may_use_key(stage, code, file, key):
                    return False
        for name in differing:
            came_or_went = _has_other_mode(name, self.changes, result.changes)
            if came_or_went and self._may_look_for(stage, code, name):
                return False
        return True

    def _has_same_surroundings(self, result: CachedResult) -> bool:
        """Return whether the inputs, variables and upstream results are those that it had."""
        if result.inputs != self.inputs:
            return False
        if any(self.variables[name] != value for name, value in result.variables.items()):
            return False
        result_ids = {stage: earlier.id for stage, earlier in self._results.items()}
        return result.upstream.items() <= result_ids.items()

    def _may_use_key(self, stage: str, code: str, file: str, key: str) -> bool:
        """Return whether the stage may use a key of a params file."""
        declared_by = []
        for other, declared in self.stages.items():
            if any(params.under(key, section) for section in declared.params.get(file, [])):
                declared_by.append(other)
        if not declared_by or stage in declared_by:
            return True
        parts = key.split(".")
        names_leaf = rf"\b{re.escape(parts[-1])}\b"
        takes_whole_section = rf"""\[["']{re.escape(parts[0])}["']\]"""
        return bool(re.search(f"{names_leaf}|{takes_whole_section}", code))

    def _may_look_for(self, stage: str, code: str, name: str) -> bool:
        """Return whether the stage may notice that a file was added or removed."""
        stages = self.stages.items()
        declared_by = [other for other, declared in stages if is_within(name, declared.deps)]
        if stage in declared_by:
            return True
        if not declared_by and name not in PROSE:
            return True
        path = PurePosixPath(name)
        words = [path.stem, path.parent.name]
        if path.suffix:
            words.append(f"*{path.suffix}")
        return any(word in code for word in words if word)


def unseeded(folder: Path) -> list[str]:
    """Return the cached stages if none of them reads the seed, so that repeats reuse them all."""
    results = [CachedResult.load(file) for file in folder.glob("*/*/result.json")]
    if any("ARBOR_SEED" in result.variables for result in results):
        return []
    return sorted({result.stage for result in results if result.stage})


def _differing_keys(first: dict[str, str], second: dict[str, str]) -> list[str]:
    return [key for key in {*first, *second} if first.get(key) != second.get(key)]


def _may_look_at_size(code: str, name: str) -> bool:
    """Return whether code may depend on a file's size, which it can learn without a read."""
    return bool(_LOOKS_AT_SIZES.search(code)) or PurePosixPath(name).name in code


def _has_other_mode(name: str, first: Changes, second: Changes) -> bool:
    """Return whether two commits give a file different modes, as when only one of them has it."""
    return _mode(name, first, second) != _mode(name, second, first)


def _mode(name: str, changes: Changes, other_changes: Changes) -> str:
    """Return a file's mode in one commit, which is 000000 if the file is absent.

    Git's record of a change starts with the mode in the user's commit, and then has the new one.
    """
    if name in changes:
        return changes[name].split()[1]
    return other_changes[name].split()[0].removeprefix(":")


def _probe_access_times(folder: Path) -> bool:
    """Write and read a file in the folder, and return whether its access time showed the read."""
    probe = folder / "access-time"
    probe.write_bytes(b"?")
    os.utime(probe, ns=(0, probe.stat().st_mtime_ns))
    probe.read_bytes()
    return probe.stat().st_atime_ns != 0
