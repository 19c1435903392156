"""The score step: it follows the evaluation as it runs, and saves its results."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Any

from .candidates import Wanted
from .choice import Refusal
from .failure import Failure
from .output import Output, Reading
from .shape import Shape
from .shell import CHUNK_BYTES, POLL_SECONDS, run, temporary_folder

RESULTS = ("metrics", "examples", "groups", "feedback", "unit", "source", "reading")
# Saving is followed by a pause this many times as long as it took.
PAUSE_FACTOR = 10


def score(
    folder: Path,
    command: str,
    env: dict[str, str],
    spec: dict[str, Any],
    params: dict[str, Any],
    placeholders: dict[str, str],
) -> None:
    """Run the evaluation, and save its results in the folder."""
    where = spec.get("where")
    if where:
        where = where.replace("{split}", spec["split"])
    wanted = Wanted(spec["metric"], spec.get("regex"), where, spec.get("direction"))
    shape = Shape.parse(params["shape"]) if params.get("shape") else None
    output = Output(wanted, shape, params.get("unit"), os.environ.get("ARBOR_SOURCE"))

    _remove(folder, *RESULTS, "partial")
    with temporary_folder() as temporary:
        watcher = _Watcher(output, temporary / "metrics.json", folder)
        try:
            run("score", command, {**env, "ARBOR_METRICS": str(watcher.file)}, watcher.on_output)
        finally:
            # The command may have written results of its own.
            _remove(folder, *RESULTS)
            watcher.catch_up(final=True)

    try:
        reading = output.read()
    except Refusal as refusal:
        from .advice import explain

        raise Failure(explain(refusal, output)) from None
    _check_required_outputs(folder.parent, spec.get("required_outputs", []), placeholders)
    _save_results(folder, reading, spec["split"])


class _Watcher:
    """Follows a running evaluation, and keeps its latest metrics in partial.json."""

    def __init__(self, output: Output, file: Path, folder: Path) -> None:
        self.file = file  # $ARBOR_METRICS
        self._output = output
        self._folder = folder
        self._saved_metrics: dict[str, float | bool] = {}
        self._next_save = 0.0

    def on_output(self, stdout: bytes, stderr: bytes) -> None:
        self._output.readers["output"].feed(stdout)
        self._output.readers["errors"].feed(stderr)
        started = time.monotonic()
        if started >= self._next_save:
            self.catch_up(final=False)
            seconds = time.monotonic() - started
            self._next_save = started + max(POLL_SECONDS, PAUSE_FACTOR * seconds)

    def catch_up(self, final: bool) -> None:
        """Parse what has come so far, and save its numbers."""
        self._read_file()
        self._output.parse(final)
        metrics = self._output.partial_metrics()
        if metrics and metrics != self._saved_metrics:
            self._saved_metrics = metrics
            _save(self._folder, "partial", metrics)

    def _read_file(self) -> None:
        self._output.readers.pop("file", None)
        paths = [self.file]
        if not self.file.exists() and self.file.parent.is_dir():
            # lm-eval adds the date to the name that it is given.
            neighbours = self.file.parent.iterdir()
            paths = sorted(path for path in neighbours if path.name.startswith("metrics_"))
        paths = [path for path in paths if path.is_file() and path.stat().st_size]
        if not paths:
            return
        reader = self._output.new_file_reader()
        for path in paths:
            with path.open("rb") as file:
                while data := file.read(CHUNK_BYTES):
                    reader.feed(data)


def _check_required_outputs(root: Path, paths: list[str], placeholders: dict[str, str]) -> None:
    for path in paths:
        for placeholder, value in placeholders.items():
            path = path.replace(placeholder, value)
        if not (root / path).exists():
            raise Failure(
                f"the evaluation left no {path!r}. "
                "Write that file, or change task.required_outputs."
            )


def _save_results(folder: Path, reading: Reading, split: str) -> None:
    if reading.examples:
        _save(folder, "examples", reading.examples)
    if reading.groups:
        _save(folder, "groups", reading.groups)
    if reading.feedback and split == "dev":
        _save(folder, "feedback", reading.feedback)
    if reading.unit is not None:
        _save(folder, "unit", reading.unit)
    _save(folder, "source", reading.shape.source)
    how = {"line": reading.line, "shape": str(reading.shape), "timing": reading.is_timing}
    _save(folder, "reading", how)
    _save(folder, "metrics", reading.metrics)


def _save(folder: Path, name: str, content: object) -> None:
    """Write a JSON file whole or not at all, since this process may be killed at any moment."""
    draft = folder / f"{name}.json.tmp"
    draft.write_text(json.dumps(content) + "\n")
    draft.replace(folder / f"{name}.json")


def _remove(folder: Path, *names: str) -> None:
    for name in names:
        (folder / f"{name}.json").unlink(missing_ok=True)
