"""Copies a finished run's reports into its folder, and reads its score by file and key."""

import json
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.compute.jobs import LOG, Outcome
from arbor.lab.compute.logs import tail
from arbor.lab.evaluation.evaluator import Request, Result
from arbor.lab.evaluation.stages.plan import SPARED
from arbor.lab.repo import scaffold
from arbor.lab.repo.project import Project
from arbor.secrets import Secrets
from arbor.tree import PICTURE, ROOT, Failure, digest

_LARGEST_NUMBER = 1e300  # so that sums and differences of scores stay finite
_FAILURES: dict[str, Failure] = {"timeout": "timeout", "stalled": "stalled"}


class Collector:
    def __init__(self, project: Project, secrets: Secrets, folder: Path) -> None:
        self._project = project
        self._secrets = secrets
        self._folder = folder
        self._digests: dict[str, str] = {}

    def collect(self, request: Request, outcome: Outcome, stage: Path, scorer: Path) -> Result:
        """`stage` is the folder of Arbor's DVC stage, and `scorer` the checkout that was scored."""
        self._copy_reports(stage)
        self._copy_text(scorer, scaffold.PARTIAL)
        if request.split == "dev":
            self._copy_picture(scorer)

        metrics = _numbers(self._read_copy(scaffold.METRICS))
        score = metrics.get(self._project.task.metric.name)
        if outcome.ending == "ok" and isinstance(score, float):
            reading = _read_json(stage / scaffold.READING)
            if not isinstance(reading, dict):
                reading = {}
            # Other runs were held to a shape that is stored already.
            settles = request.node == ROOT or "shape" not in request.params
            settled = reading if settles else {}
            spared = _read_json(stage / SPARED)
            return Result(
                score=score,
                metrics=metrics,
                seconds=outcome.seconds,
                spared=spared if isinstance(spared, dict) else {},
                unit=_text(self._read_copy(scaffold.UNIT)),
                source=_text(_read_json(stage / scaffold.SOURCE)),
                line=self._secrets(_text(settled.get("line")) or ""),
                shape=_text(settled.get("shape")),
                timing=reading.get("timing") is True,
                files=self._digests,
            )
        return Result(
            failure=_FAILURES.get(outcome.ending, "failed"),
            error=self._describe_failure(outcome),
            metrics=_numbers(self._read_copy(scaffold.PARTIAL)),
            seconds=outcome.seconds,
            source=request.source,
            files=self._digests,
        )

    def _describe_failure(self, outcome: Outcome) -> str:
        # The stage itself refuses every other score that is no number.
        cause = outcome.error or f"the score has diverged beyond {_LARGEST_NUMBER:g}"
        error = f"the evaluation failed ({cause})"
        if last_lines := self._secrets(tail(self._folder / LOG)):
            error += f". Last lines:\n{last_lines}"
        return error

    def _copy_reports(self, stage: Path) -> None:
        for report in self._project.reports:
            for path in untrusted.files(stage, report) or [report]:
                self._copy_text(stage, path)
        details = [scaffold.EXAMPLES, scaffold.GROUPS, scaffold.FEEDBACK, scaffold.UNIT]
        for path in [*details, scaffold.WRITTEN]:
            self._copy_text(stage, path)

    def _copy_text(self, source: Path, path: str) -> None:
        """Copy a file with its secrets blanked, in place of what an earlier try left."""
        name = scaffold.kept_name(path)
        untrusted.remove_tree(self._folder / name)
        if content := untrusted.read(source, path):
            text = self._secrets(content.decode(errors="surrogateescape"))
            self._write(name, text.encode(errors="surrogateescape"))

    def _copy_picture(self, scorer: Path) -> None:
        task = self._project.task
        if not task.picture:
            return
        if picture := untrusted.read(scorer, Path(task.folder, task.picture).as_posix()):
            self._write(PICTURE, picture)

    def _write(self, name: str, content: bytes) -> None:
        untrusted.write(self._folder, name, content)
        self._digests[name] = digest(content)

    def _read_copy(self, path: str) -> object:
        return _read_json(self._folder / scaffold.kept_name(path))


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes(), parse_int=float, parse_constant=lambda _: None)
    except (FileNotFoundError, ValueError, RecursionError):
        return None


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _numbers(report: object) -> dict[str, float | bool]:
    if not isinstance(report, dict):
        return {}
    numbers = {}
    for name, value in report.items():
        if isinstance(value, float | bool) and abs(value) <= _LARGEST_NUMBER:
            numbers[name] = value
    return numbers
