"""Keeps the text of a pull request up to date, with the edits that people have made to it."""

import os
import tempfile
from pathlib import Path

from arbor.errors import UsageError
from arbor.handover.shipment import TEXT
from arbor.lab import Git
from arbor.lab.repo import atomic
from arbor.lab.repo.written import Written
from arbor.tree import Session

GENERATED = ".generated-request.md"  # the text before any edit, from which edits are told
_CLASHING = "PULL_REQUEST.new.md"


def with_edits(git: Git, original: str, edited: str, new: str) -> str | None:
    """Return the new text with the edits that were made to the original, or None if they clash."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("edited", "original", "new")]
        for path, text in zip(paths, (edited, original, new), strict=True):
            path.write_bytes(os.fsencode(_normalized(text)))
        clashes, merged, _ = git.attempt("merge-file", "--stdout", *paths)
    return None if clashes else _normalized(merged)


def _normalized(text: str) -> str:
    """Return the text without what an editor, or GitHub's form, changes by itself."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"


def save(session: Session, text: str) -> str:
    """Write the request's text in the study's folder. Return what to tell the user, if anything."""
    written = Written(session.repo)
    path = session.path / TEXT
    generated = session.path / GENERATED
    notice = ""
    if written.may_replace(path) or _read(path) == text:
        written.write_file(path, os.fsencode(text))
    elif not generated.exists():  # it is from an earlier release, or was pulled
        (copy,) = written.set_aside(session.path, [TEXT])
        path.unlink()
        written.write_file(path, os.fsencode(text))
        notice = f"The earlier {TEXT} may hold edits of yours, and is kept as {copy}"
    elif merged := with_edits(Git(session.repo), _read(generated), _read(path), text):
        # It stays the user's file, so it is not recorded as Arbor's.
        if merged != _normalized(_read(path)):
            atomic.write(path, os.fsencode(merged))
        notice = f"{TEXT} still has your edits."
    else:
        written.write_file(session.path / _CLASHING, os.fsencode(text))
        notice = _clash(session)
    atomic.write(generated, os.fsencode(text))
    return notice


def current(session: Session) -> str:
    """Return the text to send. Raise `UsageError` while it lacks the latest results."""
    if (session.path / _CLASHING).exists():
        raise UsageError(f"Nothing was pushed. {_clash(session)}")
    text = _read(session.path / TEXT)
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise UsageError(f"{session.path / TEXT} is not in UTF-8. Save it so, and ship again.")
    return _normalized(text)


def _clash(session: Session) -> str:
    return (
        f"Your edits to {TEXT} touch lines that have changed, so it stays as it is. The new text "
        f"is in {session.path / _CLASHING}: take what you need from that, and then remove it."
    )


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes())
