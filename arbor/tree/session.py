"""A study's folder, `.arbor/sessions/<run>/`: where each thing is kept, and how to find one."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from arbor.errors import LabError, UsageError
from arbor.text import did_you_mean
from arbor.tree.journal import Reader
from arbor.tree.records import Measurement
from arbor.tree.tree import Tree

SESSIONS = Path(".arbor/sessions")
PASSING = "_"  # starts the name of a folder that is no study of the user's, as no --run-name can
BUNDLED_WORK = Path("arbor-work")
BENCH = "arbor-bench"  # in the project: a benchmark that Arbor wrote
EXAMPLES = "examples.json"  # in a measurement's folder: its per-example scores
FEEDBACK = "feedback.json"  # and, on dev, what the evaluator said of them
PICTURE = "picture"  # and its task.picture


class MissingEvidence(LabError):
    """A file that the journal names by its digest is gone, or has changed."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class Session:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def repo(self) -> Path:
        return self.path.parents[len(SESSIONS.parts)]

    @property
    def journal(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    def node_dir(self, node: str) -> Path:
        """Holds `diff.patch`, `transcript.jsonl` and the logs of commands. ROOT's has the strategist's episodes."""
        return self.path / "nodes" / node

    def eval_dir(self, key: str) -> Path:
        """Holds a measurement's `eval.log` and the files that it generated."""
        return self.path / "evals" / key

    def evidence(self, run: Measurement, name: str) -> bytes | None:
        """A file that a run left, just as it was then. None if it left no such file."""
        path = self.eval_dir(run.key) / name
        content = path.read_bytes() if path.is_file() else None
        if run.files is not None and name not in run.files:
            return None
        if (
            self.eval_dir(run.key).is_dir()
            if run.files is None
            else content and digest(content) == run.files[name]
        ):
            return content
        cure = "A resume takes that run again."
        raise MissingEvidence(
            f"{path} is missing or has changed. {cure}", public=f"A run's files are missing. {cure}"
        )

    def examples(self, run: Measurement) -> dict[str, float] | None:
        return json.loads(content) if (content := self.evidence(run, EXAMPLES)) else None

    @property
    def has_started(self) -> bool:
        """Whether the journal has a whole line."""
        with suppress(FileNotFoundError), self.journal.open("rb") as file:
            return file.readline().endswith(b"\n")
        return False

    def lock(self) -> FileLock:
        return FileLock(self.path / "lock", thread_local=False)

    def is_live(self) -> bool:
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True

    def reader(self) -> Reader:
        reader = Reader(self.journal)
        if self.path.parent.match(str(SESSIONS)):
            reader.tree.repo = str(self.repo)
        return reader

    def load(self) -> Tree:
        return self.reader().catch_up()


def list_sessions(cwd: Path) -> list[Session]:
    """The studies of this repository and of the bundled tasks run from it, the latest last."""
    home = next((folder for folder in [cwd, *cwd.parents] if (folder / ".git").exists()), cwd)
    pattern = f"{SESSIONS}/*/events.jsonl"
    journals = {*home.glob(pattern), *cwd.glob(pattern), *cwd.glob(f"{BUNDLED_WORK}/*/{pattern}")}
    sessions = [
        Session(path.parent) for path in sorted(journals, key=lambda path: path.stat().st_mtime)
    ]
    return [
        session
        for session in sessions
        if session.has_started and not session.name.startswith(PASSING)
    ]


def _began_above(session: Session, cwd: Path) -> bool:
    """One repository may hold several projects, each with studies of its own."""
    with suppress(ValueError, LookupError, TypeError), session.journal.open("rb") as file:
        folder = json.loads(file.readline())["config"]["task"]["folder"]
        return cwd == session.repo or not folder or cwd.is_relative_to(session.repo / folder)
    return True


def find_session(cwd: Path, run: str | None = None) -> Session:
    """A study by name or path; the latest by default."""
    if run and (cwd / run / "events.jsonl").is_file():
        return Session((cwd / run).resolve())
    sessions = list_sessions(cwd := cwd.resolve())
    if matches := [session for session in sessions if run in (None, session.name)]:
        return next(
            (session for session in reversed(matches) if _began_above(session, cwd)), matches[-1]
        )
    if not sessions:
        raise UsageError(f"There is no study in {cwd}. Start one with `arbor run`, or pass --cwd.")
    raise UsageError(
        f"No study is named {run!r}. {did_you_mean(str(run), [session.name for session in sessions])}"
    )
