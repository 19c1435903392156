"""`$ARBOR_CHECKPOINTS`: what an unfinished run has saved, so that its next try can go on from it.

Each step of a run has a folder of its own, because a scorer may read what the steps before it may
not. A step counts as having worked until it last wrote there. That time is taken from the next
try's limit, so an interruption neither buys time nor costs the work that has to be done again.
"""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from arbor.config import Config, Task
from arbor.curves.stored import FILE, StoredPlots
from arbor.guesses.clocks import is_clocked
from arbor.lab import untrusted
from arbor.lab.evaluation.evaluator import Request, Result
from arbor.tree import digest

# A try counts as progress if it has saved this share of the time limit.
_LEAST_PROGRESS = 0.01


def may_resume(task: Task, has_unit_of_time: bool = False) -> bool:
    """Return whether the task's numbers are the same however many tries a run has taken."""
    is_timed = task.metric.timing
    if is_timed is None:
        is_timed = has_unit_of_time or is_clocked(task.metric.name)
    others = [name for name in [*task.objectives, *task.guards] if name != task.metric.name]
    return not (is_timed or task.eval.exclusive or any(map(is_clocked, others)))


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints of one run. All that it knows is on the disk, so a kill loses nothing."""

    folder: Path
    identity: str  # the digest of all that the run depends on
    task: Task
    are_usable: bool  # a later try may go on from them

    @classmethod
    def of(cls, config: Config, request: Request, folder: Path) -> "Checkpoints":
        stage = config.budget.stages.get(request.stage)
        facts = request.model_dump(exclude={"code": {"commit"}, "is_retried_if_failed": True})
        identity = digest(repr((facts, stage.params if stage else None)).encode())
        return cls(folder, identity, config.task, may_resume(config.task, request.is_timed))

    @property
    def _tries(self) -> Path:
        """Return the folder with a file for each start of a step.

        The file is empty until the try has been interrupted. Then it gets the seconds saved.
        """
        return self.folder / "tries"

    def _folder_of(self, step_id: str) -> Path:
        return self.folder / self.identity / step_id

    def ready_for_next_try(self) -> float:
        """Drop what the run may not go on from, and return the seconds of work that are kept."""
        for start in self._unsettled():
            seconds = self._seconds_saved_since(start)
            start.write_text(repr(seconds))
        is_same_run = (self.folder / self.identity).is_dir()
        if not (is_same_run and self.seconds_kept and self.are_usable):
            self.remove()
        return self.seconds_kept

    @property
    def seconds_kept(self) -> float:
        """Return how much of the earlier tries' work the present one has started from."""
        return sum(float(start.read_text() or 0) for start in self._tries.glob("*"))

    @property
    def seconds_so_far(self) -> float:
        """Return how much work is saved, that of the present try included."""
        return self.seconds_kept + self._seconds_saved()

    @property
    def saved_files(self) -> Path:
        """Return the folder that holds each step's own."""
        return self.folder / self.identity

    @contextmanager
    def replacing(self, seconds: float) -> Iterator[Path]:
        """Lend an empty `saved_files`, for those of another machine that hold so much work."""
        self.remove()
        self.saved_files.mkdir(parents=True)
        yield self.saved_files
        self._tries.mkdir()
        (self._tries / "elsewhere").write_text(repr(seconds))

    def save_plots(self, plots: StoredPlots) -> None:
        """Keep what the tries so far have logged, for as long as their checkpoints are kept."""
        draft = self.saved_files / f"{FILE}.draft"
        draft.write_text(plots.model_dump_json(), encoding="utf-8")
        draft.replace(self.saved_files / FILE)

    def earlier_plots(self) -> StoredPlots | None:
        """Return what was logged by the tries that the present one has gone on from, if any."""
        if not self.seconds_kept:
            return None
        content = untrusted.read(self.saved_files, FILE)
        return StoredPlots.model_validate_json(content) if content else None

    def has_advanced(self, time_limit: float) -> bool:
        """Return whether the last try has saved enough work for a later one to finish sooner."""
        return self.are_usable and self._seconds_saved() > _LEAST_PROGRESS * time_limit

    def start_step(self, name: str) -> Path:
        """Note that a step starts, and return its folder. The job calls this."""
        step_id = digest(name.encode())[:16]
        self._tries.mkdir(parents=True, exist_ok=True)
        folder = untrusted.make_folder(self.folder, f"{self.identity}/{step_id}")
        (self._tries / f"{step_id}.{uuid.uuid4().hex}").touch()
        return folder

    def cast_doubt_on(self, result: Result) -> bool:
        """Return whether the result may be owed to an interruption, and needs a fresh start."""
        if not self.seconds_kept:
            return False
        if result.score is not None:  # only the baseline's first result shows its unit
            return result.timing and self.task.metric.timing is None
        # The interruption may have cut a file short.
        return result.failure != "timeout" and not self._seconds_saved()

    def finish(self, request: Request, result: Result) -> None:
        """Remove the checkpoints, unless the run has crashed and will be tried again."""
        has_crashed = result.failure in ("failed", "stalled")
        if not (has_crashed and request.is_retried_if_failed):
            self.remove()

    def remove(self) -> None:
        # Without this folder the rest counts for nothing, should a kill come half-way.
        if (self.folder / self.identity).exists():
            (self.folder / self.identity).rename(self.folder / uuid.uuid4().hex)
        untrusted.remove_tree(self.folder)

    def _unsettled(self) -> list[Path]:
        return [start for start in self._tries.glob("*") if not start.stat().st_size]

    def _seconds_saved(self) -> float:
        """Return how much work the last try has saved."""
        return sum(map(self._seconds_saved_since, self._unsettled()))

    def _seconds_saved_since(self, start: Path) -> float:
        """Return the time from a step's start to its last write.

        It goes by change times, which no command can set back, and which one clock has stamped.
        """
        folder = self._folder_of(start.stem)
        started = start.stat().st_ctime_ns
        last_write = started
        for name, mode in untrusted.walk(folder):
            if not stat.S_ISDIR(mode):
                last_write = max(last_write, os.lstat(folder / name).st_ctime_ns)
        return (last_write - started) / 1e9
