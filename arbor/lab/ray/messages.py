"""What a study and its workers tell each other. Only Arbor's own code makes these."""

from dataclasses import dataclass, field
from pathlib import Path

from arbor.config import Config
from arbor.lab.evaluation.evaluator import Request, Result
from arbor.lab.ray.files import Entry, Listing
from arbor.lab.ray.stage_notes import Notes
from arbor.tree import Protected, Sharing


@dataclass(frozen=True)
class Terms:
    """The settings under which a worker runs commands."""

    config: Config
    variables: dict[str, str] = field(repr=False)  # of `task.env`. They stay in memory


@dataclass(frozen=True)
class Fitness:
    """What a worker says of its machine, before it is sent anything of the project."""

    problem: str = ""  # why it can take no job
    sandbox: str = ""
    packages: list[str] = field(default_factory=list)  # Python's, each with its version


@dataclass(frozen=True)
class Base:
    """The user's commit, from which a worker makes its copy of the repository."""

    folder_name: str
    commit: str
    tags: dict[str, str]
    shallow: str  # the text of git's file of that name
    private_files: list[str]
    protected: Protected


@dataclass(frozen=True)
class Data:
    """The user's files outside git."""

    listing: Listing
    sharing: Sharing
    folders: list[str]  # empty ones that a script may count on
    originals: list[Path]  # what is closed on the study's machine, whose disk a worker may share


@dataclass(frozen=True)
class Saved:
    """The checkpoints of an unfinished run."""

    seconds: float  # of work that they hold
    listing: Listing


@dataclass(frozen=True)
class Evaluation:
    request: Request
    notes: Notes
    saved: Saved | None  # by an earlier try

    def listings(self) -> list[Listing]:
        return [self.saved.listing] if self.saved else []


@dataclass(frozen=True)
class Command:
    """An executor's command, with the folders that it works in."""

    worktree: str  # its name
    text: str
    stdin: str
    timeout: float
    variables: dict[str, str]
    seen_at: str  # where the executor takes its worktree to be
    folders: dict[str, Listing]

    def listings(self) -> list[Listing]:
        return list(self.folders.values())


@dataclass(frozen=True)
class Job:
    name: str
    commit: str
    work: Evaluation | Command
    artifacts: Listing  # the files of the DVC cache that the commit points to


@dataclass(frozen=True)
class Grant:
    """What a job is given where it runs."""

    variables: dict[str, str]  # those that show it its CPUs and GPUs
    closed_hosts: list[str]


@dataclass(frozen=True)
class Evaluated:
    result: Result
    files: Listing  # the run's folder
    outputs: Listing  # what it added to the DVC cache
    notes: Notes
    saved: Saved | None  # by a run that has crashed, and will be tried again


@dataclass(frozen=True)
class Commanded:
    exit_code: int | None
    why_stopped: str
    folders: dict[str, Listing]  # as the command left them
    log: Entry
