"""Results of the user's upstream stages, reused only for a commit that differs in nothing that the stage depended on.

DVC goes by what a stage declares, and a stage often imports more. So the files that it reads are observed, by their
access times. A read can't show that a file is absent, or which keys of a params file were used: such a change leaves a
result valid only if it is declared by other stages alone, and the stage's own code never names it.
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
from arbor.lab.evaluation.checkout import Checkout
from arbor.lab.repo import params, scaffold
from arbor.lab.repo.paths import PROSE, Patterns, is_within
from arbor.lab.repo.pipeline import Declared
from arbor.lab.repo.policy import TOOL_CACHES
from arbor.tree import digest

NO_RESULT = Patterns(
    [*TOOL_CACHES, ".dvc/", f"/{scaffold.FOLDER}/", "dvc.lock", ".venv", "node_modules"]
)
_DVC_READS = Patterns(
    ["dvc.yaml", "dvc.lock", "*.dvc", ".dvcignore", ".dvc/", f"/{scaffold.FOLDER}/"]
)
_MEASURES_FILES = re.compile(
    r"getsize|st_size|statSync|file\.size|\b(stat|du) |\bls -\w*[ls]|\bwc -c|-size\b"
)


@dataclass
class Result:
    id: str
    inputs: str | None
    changes: dict[str, str]  # of its commit against the user's
    read: list[str]
    params: dict[str, dict[str, str]]
    upstream: dict[str, str]  # the results of the stages whose files it read
    variables: dict[str, object]  # those of Arbor's that its code names
    written: list[str]
    lock_entry: Any
    stage: str = ""


@dataclass
class StageCache:
    folder: Path
    checkout: Checkout
    stages: dict[str, Declared]
    changes: dict[str, str]
    inputs: str | None
    variables: dict[str, object]
    reused: list[str] = field(default_factory=list)
    _results: dict[str, Result] = field(default_factory=dict)  # of this evaluation's stages so far
    _read_by_setup: set[str] = field(default_factory=set)

    @contextmanager
    def watching_setup(self, is_needed: bool) -> Iterator[None]:
        """What it installs can reach any stage, so each depends on what it read."""
        before = self._forget_reads() if is_needed else {}
        yield
        self._read_by_setup = self._read_since(before)

    def restore_or_run(self, stage: str, run: Callable[[str], object]) -> object:
        """Returns the stage's entry in the lock file, as `run` does."""
        home, root, values = (
            self.folder / digest(stage.encode()),
            self.checkout.root,
            self._params(),
        )
        for file in sorted(home.glob("*/result.json")):
            if self._holds(stage, result := Result(**json.loads(file.read_bytes())), values):
                untrusted.copy(file.with_name("files"), root, result.written)
                self._results[stage] = result
                self.reused.append(stage)
                return result.lock_entry
        before = self._forget_reads()
        entry = run(stage)
        read, after = self._read_since(before) | self._read_by_setup, self.checkout.marks()
        written = [
            name
            for name, mark in after.items()
            if before.get(name) != mark and name not in NO_RESULT
        ]
        written = [name for name in written if name not in self.checkout.fresh_files]
        upstream = {
            name: result.id for name, result in self._results.items() if read & set(result.written)
        }
        code = self._code(stage, read)
        variables = {name: value for name, value in self.variables.items() if name in code}
        result = Result(
            uuid.uuid4().hex,
            self.inputs,
            self.changes,
            sorted(read),
            values,
            upstream,
            variables,
            written,
            entry,
            stage,
        )
        self._results[stage] = result
        removed = [name for name in before.keys() - after.keys() if name not in NO_RESULT]
        if not removed and all(untrusted.files(root, name) for name in written):
            (kept := home / result.id / "files").mkdir(parents=True)
            untrusted.copy(root, kept, written)
            (draft := kept.with_name("result.draft")).write_text(json.dumps(asdict(result)))
            draft.rename(draft.with_suffix(".json"))
        return entry

    def _forget_reads(self) -> dict[str, tuple[int, int]]:
        """Even a `relatime` mount notes the next read of a file whose access time is this old."""
        for name, _ in self.checkout.entries():
            if name.endswith("__pycache__"):  # with these, Python would not open the source
                untrusted.remove_tree(self.checkout.root / name)
            else:
                untrusted.mark_unread(f"{self.checkout.root}/{name}")
        return self.checkout.marks()

    def _read_since(self, before: dict[str, tuple[int, int]]) -> set[str]:
        """All of them, on a file system that keeps no access times."""
        found = {name: untrusted.status(self.checkout.root, name) for name in before}
        untouched = {
            name
            for name, it in found.items()
            if it
            and it.st_size
            and not it.st_atime_ns
            and (it.st_ino, it.st_ctime_ns) == before[name]
        }
        return (
            set(before) - untouched
            if _keeps_access_times(self.checkout.root.parent)
            else set(before)
        )

    def _params(self) -> dict[str, dict[str, str]]:
        files = {file for stage in self.stages.values() for file in stage.params}
        return {
            file: params.values(file, untrusted.read(self.checkout.root, file))
            for file in sorted(files)
        }

    def _code(self, stage: str, read: set[str]) -> str:
        """The stage's command, and the text of the committed files that it read or declares."""
        made = {name for result in self._results.values() for name in result.written}
        settings = {file for other in self.stages.values() for file in other.params}
        names = [
            name
            for name in {*read, *self.stages[stage].deps} - made - settings
            if name not in _DVC_READS
        ]
        texts = [(untrusted.read(self.checkout.root, name) or b"")[:1_000_000] for name in names]
        return "\n".join(
            [self.stages[stage].command, *(text.decode(errors="replace") for text in texts)]
        )

    def _holds(self, stage: str, result: Result, values: dict[str, dict[str, str]]) -> bool:
        if result.inputs != self.inputs or any(
            self.variables[name] != it for name, it in result.variables.items()
        ):
            return False
        if any(
            name not in self._results or self._results[name].id != id
            for name, id in result.upstream.items()
        ):
            return False
        differing = [
            name
            for name in {*self.changes, *result.changes}
            if self.changes.get(name) != result.changes.get(name)
        ]
        read = set(result.read)
        if scaffold.ARTIFACTS in differing or any(
            name in read and name not in values for name in differing
        ):
            return False
        code = self._code(stage, read)
        edited = [name for name in differing if name not in values and name not in PROSE]
        if any(_MEASURES_FILES.search(code) or PurePosixPath(name).name in code for name in edited):
            return False  # a look at a file's size is no read
        keys = [
            (file, key)
            for file, now in values.items()
            for key in {*now, *result.params[file]}
            if file in read and now.get(key) != result.params[file].get(key)
        ]
        came_or_went = [
            it
            for it in differing
            if _mode(it, self.changes, result.changes) != _mode(it, result.changes, self.changes)
        ]
        return not any(self._may_use_key(stage, code, *pair) for pair in keys) and not any(
            self._may_look_for(stage, code, name) for name in came_or_went
        )

    def _may_use_key(self, stage: str, code: str, file: str, key: str) -> bool:
        owners = [
            name
            for name, it in self.stages.items()
            if any(params.under(key, k) for k in it.params.get(file, []))
        ]
        section, leaf = re.escape(key.split(".")[0]), re.escape(key.split(".")[-1])
        return (
            not owners
            or stage in owners
            or bool(re.search(rf"""\b{leaf}\b|\[["']{section}["']\]""", code))
        )

    def _may_look_for(self, stage: str, code: str, name: str) -> bool:
        owners, path = (
            [each for each, it in self.stages.items() if is_within(name, it.deps)],
            PurePosixPath(name),
        )
        is_named = any(
            word and word in code
            for word in (path.stem, path.parent.name, path.suffix and f"*{path.suffix}")
        )
        return not (owners or name in PROSE) or stage in owners or is_named


def unseeded(folder: Path) -> list[str]:
    """The stages whose results serve every seed, if all do."""
    results = [Result(**json.loads(file.read_bytes())) for file in folder.glob("*/*/result.json")]
    return (
        []
        if any("ARBOR_SEED" in it.variables for it in results)
        else sorted({it.stage for it in results} - {""})
    )


def _mode(name: str, changes: dict[str, str], other: dict[str, str]) -> str:
    """A file's mode in one commit, where 000000 is absent. Git's record has the user's mode, then the commit's."""
    return changes[name].split()[1] if name in changes else other[name].split()[0].removeprefix(":")


def _keeps_access_times(folder: Path) -> bool:
    (probe := folder / "access-time").write_bytes(b"?")
    os.utime(probe, ns=(0, probe.stat().st_mtime_ns))
    probe.read_bytes()
    return bool(probe.stat().st_atime_ns)
