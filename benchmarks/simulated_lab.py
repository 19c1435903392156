"""A lab in memory, in which a commit is only a name for a score.

`MemoryEvaluator` and `MemoryExperiments` plug into the lab's two seams. The other classes stand in
for git, as far as a study with one slot and an exact metric uses it.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace

from arbor.config import Config
from arbor.lab import Snapshot
from arbor.lab.compute.gpus import Gpus
from arbor.lab.compute.slots import Slots
from arbor.lab.dvc.store import Row
from arbor.lab.evaluation.evaluator import JobTracker, Request, Result
from arbor.study.assembly import assemble
from arbor.study.study import Study
from arbor.tree import Code, Ledger, Measurement, Sharing, events as ev

BASELINE = "0"  # the name of the baseline's files, and of its commit

ScoreOf = Callable[[str], float]  # given the name of a commit's files


def files_of(commit: str) -> str:
    """Return the name of a commit's files. A rival's commit may be named "7 after 3"."""
    return commit.partition(" ")[0]


class MemoryEvaluator:
    """The `Evaluator` that looks a score up."""

    def __init__(self, score_of: ScoreOf) -> None:
        self._score_of = score_of

    async def survey(self, sharing: Sharing) -> Mapping[str, object]:
        return {}

    async def run(self, request: Request, tracker: JobTracker) -> Result:
        return Result(score=self._score_of(request.code.tree))


class MemoryExperiments:
    """The `ExperimentStore` that looks a score up, and has no branches to move."""

    def __init__(self, score_of: ScoreOf) -> None:
        self._score_of = score_of

    def record(self, name: str, commit: str, branch: str) -> None:
        pass

    async def read(self, commit: str) -> Row:
        return {"score": self._score_of(files_of(commit))}

    async def promote(self, name: str, commit: str, branch: str, previous: str) -> None:
        pass


class MemoryCommits:
    """A stand-in for `Commits`."""

    def with_result(self, code: Code, run: Measurement, message: str) -> str:
        return code.commit

    def as_child_of(self, tip: str, code: Code) -> Code:
        return Code(commit=f"{code.tree} after {tip}", tree=code.tree)

    def combined(self, start: str, others: list[str]) -> str:
        assert not others, "simulated commits can't be combined"
        return start

    def diff(self, before: str, after: str) -> str:
        return ""


class MemoryWorktree:
    """A stand-in for a `Worktree`. An executor edits it by giving `files` another name."""

    conflicts = ()
    why_stopped = ""

    def __init__(self) -> None:
        self.files = BASELINE
        self._purpose: str | None = None

    def is_open_for(self, purpose: str) -> bool:
        return purpose == self._purpose

    async def open(self, purpose: str, commit: str, base: str) -> None:
        self._purpose = purpose
        self.files = files_of(commit)

    async def snapshot(self, message: str) -> Snapshot:
        return Snapshot(Code(commit=self.files, tree=self.files), objections=[], left_out=[])

    def remove(self) -> None:
        self._purpose = None


class MemoryWorktrees:
    """A stand-in for `Worktrees`. With one slot, all nodes can take turns in one worktree."""

    def __init__(self, toolbox: Path) -> None:
        self.toolbox = toolbox
        self._worktree = MemoryWorktree()

    def get(self, node: str, has_toolbox: bool = False) -> MemoryWorktree:
        return self._worktree


async def start_study(config: Config, ledger: Ledger, score_of: ScoreOf) -> Study:
    """Return a real study in a simulated lab, with its baseline measured."""
    code = Code(commit=BASELINE, tree=BASELINE)
    ledger.add(
        ev.Started(
            id="x",
            run="x",
            repo="",
            base="0" * 40,
            trunk="trunk",
            sealed=True,
            code=code,
            config=config.without_secrets(),
        )
    )
    study = assemble(_make_lab(config, ledger.session.path, score_of), ledger)
    run = await study.measurer.measure(code, "dev", config.seed, node=study.tree.root)
    ledger.add(ev.Baselined(commit=BASELINE, dev=run.score, direction="maximize"))
    return study


def _make_lab(config: Config, folder: Path, score_of: ScoreOf) -> SimpleNamespace:
    """Return those parts of a `Lab` that a study's experiments use."""
    toolbox = folder / "toolbox"
    toolbox.mkdir()
    git = SimpleNamespace(resolve=lambda ref: None)
    return SimpleNamespace(
        config=config,
        evaluator=MemoryEvaluator(score_of),
        experiments=MemoryExperiments(score_of),
        commits=MemoryCommits(),
        worktrees=MemoryWorktrees(toolbox),
        machines=SimpleNamespace(slots=Slots(1, Gpus())),
        project=SimpleNamespace(git=git, protected=[], policy=SimpleNamespace(caches=())),
        seal=SimpleNamespace(secrets=str),
        work=SimpleNamespace(forget_trainings=lambda except_of: None),
    )
