"""Stores what each run of a stage depended on, and what it made."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from arbor.lab.dvc.dev_outputs import StageFiles
from arbor.lab.dvc.objects import Objects
from arbor.lab.evaluation.stages.reach import ParamValues
from arbor.tree import digest

Versions = dict[str, str]  # for each file, text that differs whenever its content does


@dataclass
class StageResult:
    """One run of a stage. It names no study and no commit, so it serves all that it fits."""

    read: list[str]  # files and folders
    state: str  # the digest of what was in those
    is_observed: bool  # if not, the user's own DVC ran it, and `read` is what its code names
    listing: str  # names the list of all the commit's files
    params: ParamValues
    variables: str  # the digest of those that its code names
    files: str  # names the list of what it made
    lock_entry: Any
    # What a candidate had changed for earlier steps, which may have tampered with this one.
    tied_files: Versions = field(default_factory=dict)
    tied_keys: list[list[str]] = field(default_factory=list)  # each is a file and a key
    opened: list[str] | None = None  # the user's files outside git too, if the run was watched
    needs_second_run: bool = False
    seconds: float | None = None  # that it took, if Arbor saw all of the run
    id: str = field(default_factory=lambda: f"{time.time_ns()}-{uuid.uuid4().hex[:8]}")


@dataclass(frozen=True)
class Shelf:
    """A folder of results. No command can reach it."""

    folder: Path
    objects: Objects

    def results(self, key: str) -> Iterator[StageResult]:
        """Yield the results under a key, oldest first, so that all commits settle on the same."""
        for file in sorted((self.folder / "results" / key).glob("*.json")):
            if fields := _load(file):
                yield StageResult(**fields)

    def add(self, key: str, result: StageResult, listing: Versions, files: StageFiles) -> None:
        """Store a result, whose files the objects hold already."""
        for value in (listing, asdict(files)):
            file = self.folder / "lists" / name_of(value)
            if not file.exists():
                _save(file, value)
        self.update(key, result)

    def update(self, key: str, result: StageResult) -> None:
        _save(self.folder / "results" / key / f"{result.id}.json", asdict(result))

    def listing(self, result: StageResult) -> Versions:
        return dict(_load(self.folder / "lists" / result.listing) or {})

    def files(self, result: StageResult) -> StageFiles | None:
        """Return what a run made, or None if some of it is gone, as after `dvc gc`."""
        fields = _load(self.folder / "lists" / result.files)
        if not fields or not self.objects.has(fields["hashes"]):
            return None
        return StageFiles(**fields)


def name_of(value: object) -> str:
    """Return a name that equal values share."""
    return digest(json.dumps(value, sort_keys=True, default=str).encode())


def _save(file: Path, value: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{uuid.uuid4().hex}.draft")  # several runs may save the same at once
    draft.write_text(json.dumps(value, default=str))
    draft.rename(file)


def _load(file: Path) -> Any:
    """Return a file's value, or None if it was cleaned away or cut short by a power failure."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
