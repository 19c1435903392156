"""One end of a transfer: a folder that knows its files by digest, and takes new ones in pieces."""

import hashlib
import os
import shutil
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

from arbor.errors import LabError
from arbor.lab import untrusted

_CHUNK_BYTES = 1 << 20
_PERMISSIONS = 0o755  # the most that a file gets


class Entry(NamedTuple):
    """A file as it was at one moment. Of one that has grown since, these are its first bytes."""

    kind: Literal["file", "link", "folder"]
    digest: str = ""  # or a link's target
    size: int = 0
    mode: int = 0
    modified_ns: int = 0


class Piece(NamedTuple):
    name: str
    entry: Entry
    start: int
    length: int


class Folder:
    """The files below `root`. A file appears there whole and checked, or not at all."""

    def __init__(
        self,
        root: Path,
        notes: Path,
        follows_links: bool = False,
        set_aside: Callable[[str], object] = lambda name: None,
    ) -> None:
        """`notes` is a folder for known digests, and for files that have come in part.

        `follows_links` is only for a folder that no candidate has touched. `set_aside` hears of a
        file that is about to be replaced, and is not as a transfer left it.
        """
        self.root = root
        self._notes = notes
        self._follows_links = follows_links
        self._set_aside = set_aside

    def describe(self, names: list[str]) -> dict[str, Entry]:
        """Return the entry of each name that is a regular file."""
        entries = {}
        with self._records() as records:
            for name in names:
                if entry := self._entry(records, name):
                    entries[name] = entry
        return entries

    def lacks(self, entries: dict[str, Entry], keeps_changes: bool = False) -> dict[str, int]:
        """Return the names of the entries that are not here, each with the bytes that have come.

        With `keeps_changes`, a file that came earlier counts even if it has been changed here.
        """
        lacking = {}
        with self._records() as records:
            for name, entry in entries.items():
                has_come = _received(records, name) == entry.digest
                if keeps_changes and has_come and os.path.lexists(self._path(name)):
                    continue
                if not self._has(records, name, entry):
                    lacking[name] = self._bytes_so_far(name, entry)
                elif not has_come:
                    _note_received(records, name, entry)
        return lacking

    def read(self, pieces: list[Piece]) -> bytes:
        """Return the pieces, joined. What has gone meanwhile is zeros, and so fails its check."""
        parts = []
        for piece in pieces:
            part = b""
            if piece.length:
                with suppress(OSError), self._open(piece.name) as file:
                    file.seek(piece.start)
                    part = file.read(piece.length)
            parts.append(part.ljust(piece.length, b"\0"))
        return b"".join(parts)

    def write(self, pieces: list[Piece], content: bytes) -> list[str]:
        """Take pieces, joined as `read` does. Return the names whose digest turned out wrong."""
        failed = []
        position = 0
        with self._records() as records:
            for piece in pieces:
                part = content[position : position + piece.length]
                position += piece.length
                if not self._take(records, piece, part):
                    failed.append(piece.name)
        return failed

    def received(self) -> list[str]:
        """Return the names of all that has come."""
        with self._records() as records:
            return [os.fsdecode(name) for (name,) in records.execute("SELECT name FROM received")]

    def note_as_received(self, entries: dict[str, Entry]) -> None:
        with self._records() as records:
            for name, entry in entries.items():
                _note_received(records, name, entry)

    def remove(self, names: list[str]) -> None:
        """Remove files that came earlier, and the folders that this leaves empty."""
        with self._records() as records:
            for name in names:
                path = self._path(name)
                with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                    path.unlink()
                with suppress(OSError):
                    os.removedirs(path if path.exists() else path.parent)
                records.execute("DELETE FROM received WHERE name = ?", [os.fsencode(name)])

    @contextmanager
    def _records(self) -> Iterator[sqlite3.Connection]:
        self._notes.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._notes / "files.db", timeout=600)) as records:
                records.execute("PRAGMA synchronous = OFF")  # all of it can be worked out again
                records.execute("CREATE TABLE IF NOT EXISTS known(name PRIMARY KEY, stamp, digest)")
                records.execute("CREATE TABLE IF NOT EXISTS received(name PRIMARY KEY, digest)")
                try:
                    yield records
                finally:
                    records.commit()
        except sqlite3.Error as error:
            raise LabError(
                f"{self._notes / 'files.db'} can't be used: {error}. "
                "If the disk has room, remove that file."
            ) from None

    def _path(self, name: str) -> Path:
        if not {"", ".", ".."}.isdisjoint(name.split("/")):
            raise LabError(f"{name!r} is no path below {self.root}.")
        return self.root / name

    def _open(self, name: str) -> IO[bytes]:
        """Open a regular file. A candidate that still runs may swap any part of its path."""
        path = self._path(name)
        flags = os.O_RDONLY | os.O_NONBLOCK
        if self._follows_links:
            descriptor = os.open(path, flags)
        else:
            descriptor = os.open(self.root, flags)
            for part in name.split("/"):
                parent = descriptor
                try:
                    descriptor = os.open(part, flags | os.O_NOFOLLOW, dir_fd=parent)
                finally:
                    os.close(parent)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(path)
        return os.fdopen(descriptor, "rb")

    def _entry(self, records: sqlite3.Connection, name: str) -> Entry | None:
        try:
            file = self._open(name)
        except OSError:
            return None
        with file:
            status = os.fstat(file.fileno())
            query = "SELECT digest FROM known WHERE name = ? AND stamp = ?"
            known = records.execute(query, [os.fsencode(name), _stamp(status)]).fetchone()
            digest = known[0] if known else _digest(file, status.st_size)
        if not known:
            _note_digest(records, name, status, digest)
        mode = status.st_mode & _PERMISSIONS | stat.S_IRUSR
        return Entry("file", digest, status.st_size, mode, status.st_mtime_ns)

    def _has(self, records: sqlite3.Connection, name: str, entry: Entry) -> bool:
        path = self._path(name)
        if entry.kind == "folder":
            return path.is_dir()
        if entry.kind == "link":
            return path.is_symlink() and str(path.readlink()) == entry.digest
        if not path.is_file() or path.stat().st_size != entry.size:
            return False
        present = self._entry(records, name)
        if not present or present.digest != entry.digest:
            return False
        return present.mode & stat.S_IXUSR == entry.mode & stat.S_IXUSR

    def _partial(self, name: str) -> Path:
        return self._notes / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.partial"

    def _bytes_so_far(self, name: str, entry: Entry) -> int:
        partial = self._partial(name)
        if not partial.exists() and not self._follows_links:
            # A log or a transcript has most likely only grown.
            with suppress(OSError), self._open(name) as earlier, partial.open("wb") as file:
                shutil.copyfileobj(earlier, file)
        size = partial.stat().st_size if partial.exists() else 0
        return size if size < entry.size else 0

    def _take(self, records: sqlite3.Connection, piece: Piece, part: bytes) -> bool:
        name = piece.name
        entry = piece.entry
        partial = self._partial(name)
        if entry.kind == "file":
            with partial.open("ab") as file:
                file.truncate(piece.start)
                file.write(part)
            if piece.start + piece.length < entry.size:
                return True
            with partial.open("rb") as file:
                is_right = _digest(file, entry.size) == entry.digest
            if not is_right:
                partial.unlink()
                return False
        self._put_in_place(records, name, entry)
        _note_received(records, name, entry)
        return True

    def _put_in_place(self, records: sqlite3.Connection, name: str, entry: Entry) -> None:
        path = self._path(name)
        present = self._entry(records, name)
        if present and present.digest not in (entry.digest, _received(records, name)):
            self._set_aside(name)
        if self._follows_links:
            path.parent.mkdir(parents=True, exist_ok=True)
        else:
            self.root.mkdir(parents=True, exist_ok=True)
            untrusted.make_folder(self.root, Path(name).parent)
            if not present:
                untrusted.remove_tree(path)

        if entry.kind == "folder":
            path.mkdir(exist_ok=True)
        elif entry.kind == "link":
            path.unlink(missing_ok=True)
            path.symlink_to(entry.digest)
        else:
            draft = path.with_name(".arbor-draft")  # the notes may be on another disk
            draft.unlink(missing_ok=True)
            shutil.move(self._partial(name), draft)
            draft.chmod(entry.mode & _PERMISSIONS)
            os.utime(draft, ns=(entry.modified_ns, entry.modified_ns))
            draft.replace(path)
            _note_digest(records, name, path.stat(), entry.digest)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _digest(file: IO[bytes], size: int) -> str:
    """Return the digest of a file's first bytes."""
    digest = hashlib.sha256()
    while size and (chunk := file.read(min(size, _CHUNK_BYTES))):
        digest.update(chunk)
        size -= len(chunk)
    return digest.hexdigest()


def _note_digest(
    records: sqlite3.Connection, name: str, status: os.stat_result, digest: str
) -> None:
    row = [os.fsencode(name), _stamp(status), digest]
    records.execute("REPLACE INTO known VALUES (?, ?, ?)", row)


def _received(records: sqlite3.Connection, name: str) -> str | None:
    query = "SELECT digest FROM received WHERE name = ?"
    row = records.execute(query, [os.fsencode(name)]).fetchone()
    return str(row[0]) if row else None


def _note_received(records: sqlite3.Connection, name: str, entry: Entry) -> None:
    records.execute("REPLACE INTO received VALUES (?, ?)", [os.fsencode(name), entry.digest])
