"""Saves files where the user asks for them, and replaces none of the user's own."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.repo import atomic
from arbor.lab.repo.written import InTheWay, Written
from arbor.tree import SESSIONS, Session

_OPEN_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")
_EMPTY = hashlib.sha256().hexdigest()


def written_for(session: Session) -> Written:
    """Return the record of a study's repository. A study that lies in none keeps its own."""
    is_in_repository = session.path.parent.match(str(SESSIONS))
    return Written(session.repo if is_in_repository else session.path)


def is_stream(path: Path) -> bool:
    """Return whether the path is a device or a pipe, or stands for one of the open streams."""
    if _OPEN_STREAM.fullmatch(str(path)):
        return True
    return path.exists() and not (path.is_file() or path.is_dir())


def check_free(written: Written | None, paths: Iterable[Path]) -> None:
    """Raise `InTheWay` unless each file is missing, empty, or as Arbor left it."""
    in_the_way = []
    for path in paths:
        if path.is_dir():
            raise UsageError(f"{path} is a folder, so nothing was saved. Name a file.")
        # Scripts make an empty file first, as with `mktemp`.
        has_content = not is_stream(path) and path.exists() and path.stat().st_size
        if has_content and not (written and written.may_replace(path.resolve())):
            in_the_way.append(str(path))
    if in_the_way:
        raise InTheWay(
            "Nothing was saved, since it would replace what Arbor didn't write, or what has been "
            f"edited since: {', '.join(in_the_way)}. Move that away, or name another place with -o."
        )


def save(written: Written | None, files: Mapping[Path, bytes]) -> None:
    """Write all the files, or none if one is in the way. Without a record, none is Arbor's."""
    check_free(written, [path for path, content in files.items() if not _holds(path, content)])
    for path, content in files.items():
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        elif written:
            written.write_file(path.resolve(), content, known=_EMPTY)
        else:
            atomic.write(path, content)


def _holds(path: Path, content: bytes) -> bool:
    if is_stream(path) or not path.is_file():
        return False
    return path.stat().st_size == len(content) and path.read_bytes() == content
