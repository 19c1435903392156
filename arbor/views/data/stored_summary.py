"""Keeps what `arbor show` prints of a large study, so that its journal need not be replayed.

The file is only a cache. Its first line is a checksum of the JSON below it, and of everything that
the JSON was made from: Arbor's code, the study's path, its journal, and the files of the runs
behind its intervals. If any of those differs, the file is ignored.

It is kept in the study's folder, which agents can't read, because it holds held-out scores.
"""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from arbor.errors import ArborError
from arbor.tree import EXAMPLES, Session, Tree
from arbor.views.data.follow import load_now
from arbor.views.data.status import Outline, Status, study_outline, study_status

FILE_NAME = "summary.cache"
LARGE_JOURNAL_BYTES = 1_000_000  # about 500 nodes; a smaller journal replays quickly enough
_PACKAGE = Path(__file__).parents[2]


class StudySummary(NamedTuple):
    """All that `arbor show` prints, and what must be checked before it is printed again."""

    status: Status
    outline: Outline
    has_stopped: bool
    run_keys: list[str]  # the runs whose files the status may have read


_SUMMARY_JSON = TypeAdapter(StudySummary)


def load_summary(session: Session) -> StudySummary:
    """Return the stored summary if it still holds. Else replay the journal, and store a new one."""
    if session.journal.stat().st_size < LARGE_JOURNAL_BYTES:
        return _summarize(session, load_now(session))

    # Each state is taken before its files are read. If one changes meanwhile, the checksum is
    # that of a state which has passed, and so it never matches.
    study_state = _study_state(session)
    stored = _read(session, study_state)
    if stored and (stored.has_stopped or not session.is_live()):
        return stored

    tree = load_now(session)
    runs_state = _runs_state(session, _run_keys(tree))
    summary = _summarize(session, tree)
    if not tree.is_live:
        _write(session, summary, study_state + runs_state)
    return summary


def store_summary(session: Session) -> None:
    """Store a large study's summary after its last event, so that the first `show` is quick too.

    A study that can't be read gets none, and that is no error here.
    """
    with suppress(OSError, ArborError):
        if session.journal.stat().st_size >= LARGE_JOURNAL_BYTES:
            load_summary(session)


def _summarize(session: Session, tree: Tree) -> StudySummary:
    return StudySummary(
        status=study_status(session, tree),
        outline=study_outline(tree),
        has_stopped=tree.stopped is not None,
        run_keys=_run_keys(tree),
    )


def _run_keys(tree: Tree) -> list[str]:
    """Return the runs of the three nodes that the status compares."""
    runs = tree.root.measurements + tree.trunk.measurements + tree.tip.measurements
    return sorted({run.key for run in runs})


def _read(session: Session, study_state: list[str]) -> StudySummary | None:
    path = session.path / FILE_NAME
    try:
        if not path.is_file():
            return None
        checksum, _, content = path.read_bytes().partition(b"\n")
        summary = _SUMMARY_JSON.validate_json(content)
        state = study_state + _runs_state(session, summary.run_keys)
    except (OSError, ValueError):
        return None
    return summary if checksum == _checksum(state, content) else None


def _write(session: Session, summary: StudySummary, state: list[str]) -> None:
    """Replace the file in one step. In a read-only folder, or on a full disk, do without it."""
    draft = session.path / f"{FILE_NAME}.{uuid.uuid4().hex}"
    try:
        content = _SUMMARY_JSON.dump_json(summary)
        draft.write_bytes(_checksum(state, content) + b"\n" + content)
        draft.replace(session.path / FILE_NAME)
    except (OSError, ValueError):  # JSON can't hold a path that is not UTF-8
        with suppress(OSError):
            draft.unlink()


def _checksum(state: list[str], content: bytes) -> bytes:
    checksum = hashlib.sha256(os.fsencode("\n".join(state)))
    checksum.update(content)
    return checksum.hexdigest().encode()


def _study_state(session: Session) -> list[str]:
    # The path counts because the commands that a summary offers name the repository.
    return [_code_digest(), str(session.path), _file_state(session.journal)]


def _runs_state(session: Session, run_keys: list[str]) -> list[str]:
    state = []
    for key in run_keys:
        folder = session.run_files.folder(key)
        state.append(_file_state(folder / EXAMPLES) if folder.is_dir() else "no folder")
    return state


def _file_state(path: Path) -> str:
    """Return a file's digest, with its inode and change time.

    A copy has another inode and change time, so a summary that came with someone else's folder is
    never believed.
    """
    if not path.is_file():
        return "no file"
    stat = path.stat()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{digest} {stat.st_ino} {stat.st_ctime_ns}"


def _code_digest() -> str:
    """Return a digest of Arbor's source, since its version number stays the same across commits."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
