"""Holds which of the user's files the baseline's first runs opened."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import join
from typing import Self

from arbor.lab.repo.policy import NEVER_DATA
from arbor.tree import Measurement, RunFiles, Split

FILE = "reads.json"  # in the folder of such a run


@dataclass
class Reads:
    """The files that were opened, by what the step that opened them was allowed to see."""

    on_dev: set[str] = field(default_factory=set)  # also by the setup and training of any split
    by_solution: set[str] = field(default_factory=set)  # on a held-out split, before the scorer
    by_scorer: set[str] = field(default_factory=set)  # on a held-out split

    def add(self, names: set[str], sees: Split, scoring: bool) -> None:
        if sees == "dev":
            self.on_dev |= names
        elif scoring:
            self.by_scorer |= names
        else:
            self.by_solution |= names

    def to_json(self) -> str:
        return json.dumps({kind: sorted(names) for kind, names in vars(self).items()})

    @classmethod
    def of(cls, runs: Iterable[Measurement], files: RunFiles) -> Self | None:
        """Return what these runs opened, or None if one of them could not be watched."""
        reads = cls()
        for run in runs:
            content = files.read(run, FILE) if FILE in (run.files or {}) else None
            if content is None:
                return None
            for kind, names in json.loads(content).items():
                getattr(reads, kind).update(names)
        return reads


def places_in(name: str, path: Path, skipped: frozenset[str]) -> Iterator[tuple[str, Path]]:
    """Yield the path, and each folder and link below it, with its name. Links are followed."""
    waiting = [(name, path, frozenset[str]())]
    while waiting:
        name, path, above = waiting.pop()
        real = os.path.realpath(path)
        if name in skipped or name.rpartition("/")[2] in NEVER_DATA or real in above:
            continue
        yield name, path
        if not os.access(path, os.R_OK | os.X_OK) or not path.is_dir():
            continue
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.is_symlink() or entry.is_dir():
                    waiting.append((join(name, entry.name), Path(entry), above | {real}))
