"""Collects what a dev run logged by itself to its private MLflow and W&B."""

import re
import stat
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from posixpath import basename, dirname

from arbor.curves import is_picture
from arbor.curves.own_runs import OwnRun, read_mlflow_run, read_wandb_run
from arbor.curves.records import Log, OwnValues, Series
from arbor.lab import untrusted
from arbor.lab.sandbox.trackers import MLFLOW_STORE, WANDB_STORE
from arbor.secrets import Secrets
from arbor.text import one_line

_MAX_RUNS = 20
_MAX_BYTES = 64_000_000  # of all their files
_MAX_PICTURES = 12
_MAX_PICTURE_BYTES = 1_000_000
_MAX_VALUES = 200  # settings of a run, and as many numbers
_MAX_NAME_LENGTH = 100
_MAX_SETTING_LENGTH = 500
_MLFLOW_RUN = re.compile(r"[^/]+/\d+/[\da-f]{32}/meta\.yaml")
_MLFLOW_START = re.compile(rb"^start_time: (\d{1,20})$", re.MULTILINE)
_WANDB_RUN = re.compile(r"[^/]+/wandb/offline-run-[^/]+/run-[^/]+\.wandb")
_BOOKKEEPING = re.compile(r"(train/)?epoch|hp_metric|system/.*")


@dataclass
class OwnLogs:
    """Each is given by its source, such as "MLflow/run 2"."""

    logs: dict[str, Log] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)
    values: list[OwnValues] = field(default_factory=list)
    scorers: list[str] = field(default_factory=list)  # the sources that the scorer could write


def read_own_logs(checkouts: list[Path], secrets: Secrets) -> OwnLogs:
    """Return what the steps in these checkouts logged. The last checkout is the scorer's."""
    reader = _Reader(secrets)
    for checkout in checkouts:
        earlier = reader.sources()
        reader.read_mlflow(checkout)
        reader.read_wandb(checkout.with_suffix(".tmp"))
        reader.found.scorers = sorted(reader.sources() - earlier)
    return reader.found


class _Reader:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.found = OwnLogs()
        self._room = _MAX_BYTES
        self._has_skipped = False  # something of the present run

    def sources(self) -> set[str]:
        return {*self.found.logs, *self.found.pictures}

    def read_mlflow(self, root: Path) -> None:
        names = _files_below(root, MLFLOW_STORE)
        descriptions = filter(_MLFLOW_RUN.fullmatch, names)
        for description in sorted(descriptions, key=lambda name: _start_time(root, name)):
            if not self._has_room_for_a_run():
                return
            folder = f"{dirname(description)}/"
            paths = [name.removeprefix(folder) for name in names if name.startswith(folder)]
            files = {}
            for path in paths:
                if path.startswith(("metrics/", "params/")):
                    files[path] = self._read(root, folder + path)
            artifacts = [folder + path for path in paths if path.startswith("artifacts/")]
            self._add("MLflow", read_mlflow_run(files), root, artifacts)

    def read_wandb(self, root: Path) -> None:
        names = _files_below(root, WANDB_STORE)
        for name in filter(_WANDB_RUN.fullmatch, names):  # a folder's name starts with its time
            if not self._has_room_for_a_run():
                return
            media = [path for path in names if path.startswith(f"{dirname(name)}/files/media/")]
            self._add("W&B", read_wandb_run(self._read(root, name)), root, media)

    def _has_room_for_a_run(self) -> bool:
        logs = list(self.found.logs.values())
        if len(logs) < _MAX_RUNS:
            return True
        logs[-1].problems.append(f"the runs after the first {_MAX_RUNS} are left out")
        return False

    def _read(self, root: Path, name: str) -> bytes:
        content = None
        if (root / name).lstat().st_size <= self._room:
            content = untrusted.read(root, name)
        if content is None:
            self._has_skipped = True
            return b""
        self._room -= len(content)
        return content

    def _add(self, tracker: str, run: OwnRun, root: Path, other_files: list[str]) -> None:
        source = f"{tracker}/run {len(self.found.logs) + 1}"
        log = Log()
        numbers = {}
        for name, points in run.series.items():
            if _BOOKKEEPING.fullmatch(name):
                continue
            steps, values = zip(*points, strict=True)
            if len(points) == 1:
                numbers[self._name(name)] = values[0]
            else:
                log.series.append(Series(self._name(name), "step", steps, values))
        self.found.logs[source] = log
        self._add_values(source, run.settings, numbers)
        self._add_pictures(source, root, list(filter(is_picture, other_files)))
        if self._has_skipped:
            log.problems.append("some of what it logged is too large or too much, and is left out")
            self._has_skipped = False

    def _add_values(self, source: str, settings: dict[str, str], numbers: dict[str, float]) -> None:
        if max(len(settings), len(numbers)) > _MAX_VALUES:
            self._has_skipped = True
        shown = {}
        for name, value in islice(settings.items(), _MAX_VALUES):
            shown[self._name(name)] = one_line(self._secrets(value), _MAX_SETTING_LENGTH)
        numbers = dict(islice(numbers.items(), _MAX_VALUES))
        self.found.values.append(OwnValues(source=source, settings=shown, numbers=numbers))

    def _add_pictures(self, source: str, root: Path, names: list[str]) -> None:
        pictures = self.found.pictures
        for name in names:
            is_small = (root / name).lstat().st_size <= _MAX_PICTURE_BYTES
            if is_small and len(pictures) < _MAX_PICTURES:
                pictures[f"{source}/{self._secrets(basename(name))}"] = self._read(root, name)
            else:
                self._has_skipped = True

    def _name(self, name: str) -> str:
        return one_line(self._secrets(name), _MAX_NAME_LENGTH)


def _files_below(root: Path, folder: str) -> list[str]:
    entry = untrusted.status(root, folder)
    if not entry or not stat.S_ISDIR(entry.st_mode):
        return []
    return sorted(name for name, mode in untrusted.walk(root, below=folder) if stat.S_ISREG(mode))


def _start_time(root: Path, description: str) -> int:
    match = _MLFLOW_START.search(untrusted.read(root, description) or b"")
    return int(match[1]) if match else 0
