"""Remembers runs, so that none is paid for twice: in a study's journal, or in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from arbor.config import Config, Task
from arbor.gate.conditions import Circumstances
from arbor.gate.rule import Sample
from arbor.gate.samples import as_samples, circumstances_of
from arbor.lab.evaluation.evaluator import JobTracker
from arbor.tree import (
    EXAMPLES,
    ROOT,
    Code,
    Ledger,
    Measurement,
    MissingEvidence,
    Node,
    Objective,
    RunFiles,
    Sharing,
    events as ev,
    jitter_of,
)


def direction_of(task: Task, baseline: Measurement) -> str:
    """Return which way is better. An evaluation may report that itself."""
    key = task.metric.lower_is_better_key
    if key is None or key not in baseline.metrics:
        return task.metric.direction
    return "minimize" if baseline.metrics[key] else "maximize"


class RunStore(ABC):
    def __init__(self, task: Task, files: RunFiles, baseline: Node) -> None:
        self.task = task
        self.files = files
        self.baseline = baseline

    @property
    @abstractmethod
    def objective(self) -> Objective:
        """Return the metric and its direction, once the baseline has a score."""

    @property
    @abstractmethod
    def sharing(self) -> Sharing:
        """Return which of the user's files outside git runs get."""

    @property
    @abstractmethod
    def surveys(self) -> list[str]:
        """Return the digest of each state that the inputs have had, the present one last."""

    @property
    @abstractmethod
    def circumstances(self) -> Circumstances:
        """Return what is known of the conditions of a proof, apart from any two commits' runs."""

    @abstractmethod
    def get(self, key: str) -> Measurement | None: ...

    @abstractmethod
    def add(self, run: Measurement) -> None:
        """Remember a run, in place of an earlier one with its key."""

    @abstractmethod
    def add_survey(self, inputs: str, changed: list[str]) -> None: ...

    @abstractmethod
    def share(self, sharing: Sharing, afresh: bool) -> None:
        """Change what runs get. With `afresh`, the baseline's runs so far count for nothing."""

    def tracker(self, key: str, node: str | None) -> JobTracker:
        return JobTracker()

    def is_stale(self, run: Measurement) -> bool:
        return run.is_stale(self.surveys)

    def samples(self, runs: Sequence[Measurement]) -> list[Sample]:
        """Return runs as the gate's rules take them."""
        return as_samples(self.task, self.files, runs)


class JournalRuns(RunStore):
    """A study's runs. Each change is an event."""

    def __init__(
        self, task: Task, ledger: Ledger, on_queued: Callable[[Node, float], None]
    ) -> None:
        """`on_queued` hears of the seconds that a node's job waits on a cluster."""
        super().__init__(task, ledger.session.run_files, ledger.tree.root)
        self._ledger = ledger
        self._tree = ledger.tree
        self._on_queued = on_queued

    @property
    def objective(self) -> Objective:
        return self._tree.objective

    @property
    def sharing(self) -> Sharing:
        return self._tree.sharing

    @property
    def surveys(self) -> list[str]:
        return self._tree.inputs

    @property
    def circumstances(self) -> Circumstances:
        return circumstances_of(self._tree)

    def get(self, key: str) -> Measurement | None:
        return self._tree.measurements.get(key)

    def add(self, run: Measurement) -> None:
        self._ledger.add(ev.Measured(measurement=run))

    def add_survey(self, inputs: str, changed: list[str]) -> None:
        self._ledger.add(ev.Surveyed(inputs=inputs, changed=changed))

    def share(self, sharing: Sharing, afresh: bool) -> None:
        self._ledger.add(ev.Shared(sharing=sharing, afresh=afresh))

    def tracker(self, key: str, node: str | None) -> JobTracker:
        def on_submitted(handle: str) -> None:
            self._ledger.add(ev.Submitted(key=key, node=node, handle=handle))

        earlier = self._tree.jobs.get(key)
        handle = earlier.handle if earlier else None
        if node is None:
            return JobTracker(handle, on_submitted)
        return JobTracker(handle, on_submitted, partial(self._on_queued, self._tree.nodes[node]))


class MemoryRuns(RunStore):
    """The runs of one command.

    Each scored run of a commit other than the baseline is also noted in its folder. So a command
    that was stopped finds them again, if it is given the same `files`.
    """

    def __init__(
        self, config: Config, files: RunFiles, baseline: Code, sharing: Sharing, is_sealed: bool
    ) -> None:
        super().__init__(config.task, files, Node(ROOT, None, config.task.goal, code=baseline))
        self._config = config
        self._is_sealed = is_sealed
        self._runs: dict[str, Measurement] = {}
        self._sharing = sharing
        self._surveys: list[str] = []

    @property
    def objective(self) -> Objective:
        direction = direction_of(self.task, self.baseline.runs("dev")[0])
        return Objective(direction, self.task.metric.name)

    @property
    def sharing(self) -> Sharing:
        return self._sharing

    @property
    def surveys(self) -> list[str]:
        return self._surveys

    @property
    def circumstances(self) -> Circumstances:
        runs = self._runs.values()
        jitters = [jitter_of(run, runs) for run in runs if run.purpose == "same_seed"]
        return Circumstances(
            config=self._config,
            is_sealed=self._is_sealed,
            exposed=self._sharing.exposed,
            jitter=jitters[0] if jitters else None,
        )

    def get(self, key: str) -> Measurement | None:
        if key not in self._runs:
            # A note that a crash tore, or whose run has lost its files, counts for nothing.
            with suppress(FileNotFoundError, ValueError, MissingEvidence):
                note = self.files.folder(key) / "run.json"
                run = Measurement.model_validate_json(note.read_bytes())
                self.files.read(run, EXAMPLES)
                self._runs[key] = run
        return self._runs.get(key)

    def add(self, run: Measurement) -> None:
        earlier = self._runs.get(run.key)
        self._runs[run.key] = run
        if run.node == ROOT and earlier:
            self.baseline.replace_run(earlier, run)
        elif run.node == ROOT:
            self.baseline.measurements.append(run)
        elif run.score is not None:
            folder = self.files.folder(run.key)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "run.json").write_text(run.model_dump_json(), encoding="utf-8")

    def add_survey(self, inputs: str, changed: list[str]) -> None:
        self._surveys.append(inputs)

    def share(self, sharing: Sharing, afresh: bool) -> None:
        self._sharing = sharing
        if afresh:
            self.baseline.measurements = []
            self._runs = {}
            self._surveys = []
