"""A study's folder, `.arbor/sessions/<run>/`: where each thing is kept, and how to find one."""

import json
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from arbor.errors import UsageError
from arbor.text import did_you_mean
from arbor.tree.journal import Reader
from arbor.tree.run_files import RunFiles
from arbor.tree.tree import Tree

SESSIONS = Path(".arbor/sessions")
PASSING = "_"  # starts the name of a temporary folder there, as no --run-name can
BUNDLED_WORK = Path("arbor-work")
BENCH = "arbor-bench"  # in the project: a benchmark that Arbor wrote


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

    @property
    def run_files(self) -> RunFiles:
        return RunFiles(self.path / "evals")

    def node_dir(self, node: str) -> Path:
        """Return the folder of a node's diff, transcript and logs. ROOT's is the strategist's."""
        return self.path / "nodes" / node

    @property
    def has_started(self) -> bool:
        """Return whether the journal has a whole line."""
        try:
            with self.journal.open("rb") as file:
                return file.readline().endswith(b"\n")
        except FileNotFoundError:
            return False

    def lock(self) -> FileLock:
        """Return the lock that the journal's one writer holds."""
        return FileLock(self.path / "lock", thread_local=False)

    def is_live(self) -> bool:
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # nobody can write to a read-only folder
            return False

    def reader(self) -> Reader:
        reader = Reader(self.journal)
        if self.path.parent.match(str(SESSIONS)):  # the repository may have moved
            reader.tree.repo = str(self.repo)
        return reader

    def load(self) -> Tree:
        return self.reader().catch_up()


def session_folders(cwd: Path, holding: str) -> list[Path]:
    """Return the studies' folders that hold a file of this name, the latest written last."""
    top = next((folder for folder in [cwd, *cwd.parents] if (folder / ".git").exists()), cwd)
    pattern = f"{SESSIONS}/*/{holding}"
    files = {*top.glob(pattern), *cwd.glob(pattern), *cwd.glob(f"{BUNDLED_WORK}/*/{pattern}")}
    return [file.parent for file in sorted(files, key=lambda path: path.stat().st_mtime)]


def list_sessions(cwd: Path) -> list[Session]:
    """Return the studies of this repository and of the bundled tasks run from it, latest last."""
    sessions = []
    for folder in session_folders(cwd, holding="events.jsonl"):
        session = Session(folder)
        if session.has_started and not session.name.startswith(PASSING):
            sessions.append(session)
    return sessions


def find_session(cwd: Path, run: str | None = None) -> Session:
    """Return a study by its name or path, and by default the latest."""
    if run and (cwd / run / "events.jsonl").is_file():
        return Session((cwd / run).resolve())
    cwd = cwd.resolve()
    sessions = list_sessions(cwd)
    if not sessions:
        raise UsageError(f"There is no study in {cwd}. Start one with `arbor run`, or pass --cwd.")
    matches = [session for session in sessions if run in (None, session.name)]
    if not matches:
        names = [session.name for session in sessions]
        raise UsageError(f"No study is named {run!r}. {did_you_mean(str(run), names)}")
    for session in reversed(matches):
        if _belongs_to(session, cwd):
            return session
    return matches[-1]


def _belongs_to(session: Session, cwd: Path) -> bool:
    """Return whether a study is of the project in `cwd`. A repository may hold several."""
    try:
        with session.journal.open("rb") as file:
            folder = json.loads(file.readline())["config"]["task"]["folder"]
    except (ValueError, LookupError, TypeError):
        return True
    return cwd == session.repo or not folder or cwd.is_relative_to(session.repo / folder)
