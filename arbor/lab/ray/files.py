"""Moves files between machines by digest, so that none travels twice."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from posixpath import basename
from typing import BinaryIO, Literal, NamedTuple

from arbor.errors import LabError
from arbor.lab import untrusted

_BATCH_BYTES = 8 * 1024 * 1024
_MOST_IN_BATCH = 1000
_EXECUTABLE = "-x"  # ends the digest of such a file, since all links to one file share its mode


class Entry(NamedTuple):
    """What lies at one path."""

    kind: Literal["file", "link", "folder"]
    content: str = ""  # a file's digest, or a link's target
    size: int = 0


class Piece(NamedTuple):
    """A stretch of one file."""

    digest: str
    offset: int
    length: int
    is_last: bool


Listing = dict[str, Entry]  # by path
FOLDER = Entry("folder")


class FileChanged(LabError):
    """A file was written between its listing and its journey."""


def _open(root: Path, name: str) -> BinaryIO:
    """Open a regular file past no link, even while a command is at work in the folder."""
    descriptor = os.open(root, os.O_RDONLY)
    for part in PurePosixPath(name).parts:
        parent = descriptor
        try:
            descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        finally:
            os.close(parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileNotFoundError(f"{root / name} is no regular file")
    return os.fdopen(descriptor, "rb")


def _digest(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(_BATCH_BYTES):
        digest.update(chunk)
    is_executable = os.fstat(file.fileno()).st_mode & stat.S_IXUSR
    return digest.hexdigest() + (_EXECUTABLE if is_executable else "")


@dataclass
class Outbox:
    """Lists files for another machine, and reads those that it asks for."""

    # The digest of each state of a file, so that it is read once. Outboxes may share this.
    known: dict[tuple[int, ...], str] = field(default_factory=dict)
    _places: dict[str, tuple[Path, str]] = field(default_factory=dict)

    def add(self, root: Path, name: str) -> Entry:
        """Offer one regular file."""
        with _open(root, name) as file:
            status = os.fstat(file.fileno())
            state = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
            if state not in self.known:
                self.known[state] = _digest(file)
        digest = self.known[state]
        self._places[digest] = (root, name)
        return Entry("file", digest, status.st_size)

    def add_folder(self, root: Path, skip: Callable[[str], bool] = lambda name: False) -> Listing:
        """Offer all in a folder that a candidate may have touched. Links stay links."""
        listing: Listing = {}
        # Unlike other walks, this one can't be led through a link that is made meanwhile.
        for parent, folders, others, descriptor in os.fwalk(root):
            entries = {}
            for part in [*folders, *others]:
                name = Path(parent, part).relative_to(root).as_posix()
                with suppress(PermissionError, FileNotFoundError):  # no command can read it either
                    if not skip(name) and (entry := self._entry(root, name, descriptor)):
                        listing[name] = entries[part] = entry
            folders[:] = [part for part in folders if entries.get(part) == FOLDER]
        return listing

    def _entry(self, root: Path, name: str, parent: int) -> Entry | None:
        """Offer what lies at a path, unless it is a pipe or the like."""
        mode = os.lstat(basename(name), dir_fd=parent).st_mode
        if stat.S_ISDIR(mode):
            return FOLDER
        if stat.S_ISLNK(mode):
            return Entry("link", os.readlink(basename(name), dir_fd=parent))
        return self.add(root, name) if stat.S_ISREG(mode) else None

    def read(self, pieces: list[Piece]) -> list[bytes]:
        contents = []
        for piece in pieces:
            try:
                with _open(*self._places[piece.digest]) as file:
                    file.seek(piece.offset)
                    contents.append(file.read(piece.length))
            except OSError:
                raise FileChanged("A file was replaced while it was being sent.") from None
        return contents


def sizes_in(*listings: Listing) -> dict[str, int]:
    """Return the size of each of the listings' files, by its digest."""
    entries = [entry for listing in listings for entry in listing.values()]
    return {entry.content: entry.size for entry in entries if entry.kind == "file"}


def batches(sizes: Mapping[str, int]) -> Iterator[list[Piece]]:
    """Cut large files up and put small ones together, so that each batch suits one message."""
    batch: list[Piece] = []
    batch_bytes = 0
    for digest, size in sizes.items():
        for offset in range(0, max(size, 1), _BATCH_BYTES):
            length = min(_BATCH_BYTES, size - offset)
            if batch_bytes + length > _BATCH_BYTES or len(batch) == _MOST_IN_BATCH:
                yield batch
                batch = []
                batch_bytes = 0
            batch.append(Piece(digest, offset, length, is_last=offset + length == size))
            batch_bytes += length
    if batch:
        yield batch


def changes(before: Listing, after: Listing) -> tuple[list[str], Listing]:
    """Return the paths that have gone, and the entries that are new or differ."""
    removed = [name for name in before if name not in after]
    return removed, {name: entry for name, entry in after.items() if before.get(name) != entry}


class Store:
    """Files by their digests. One is there only once it has arrived whole."""

    def __init__(self, folder: Path, drafts: Path) -> None:
        """Several stores may share `folder`. `drafts` is this one's own, on the same disk."""
        self._folder = folder
        self._drafts = drafts
        folder.mkdir(parents=True, exist_ok=True)
        drafts.mkdir(parents=True, exist_ok=True)

    def path(self, digest: str) -> Path:
        return self._folder / digest

    def missing(self, digests: Iterable[str]) -> list[str]:
        return [digest for digest in digests if not self.path(digest).exists()]

    def write(self, pieces: list[Piece], contents: list[bytes]) -> None:
        for piece, content in zip(pieces, contents, strict=True):
            draft = self._drafts / piece.digest
            with draft.open("ab" if piece.offset else "wb") as file:
                file.write(content)
            if piece.is_last:
                self._finish(draft)

    def _finish(self, draft: Path) -> None:
        draft.chmod(0o755 if draft.name.endswith(_EXECUTABLE) else 0o644)
        with draft.open("rb") as file:
            is_whole = _digest(file) == draft.name
            os.fsync(file.fileno())  # after a crash, later studies would trust its name
        if not is_whole:
            draft.unlink()
            raise FileChanged("A file changed while it was being sent.")
        draft.rename(self.path(draft.name))

    def lay_out(self, root: Path, removed: list[str], entries: Listing, link: bool = False) -> None:
        """Make these changes in a folder, past no link.

        With `link`, files take no room of their own. That is only for what nothing writes to.
        """
        for name in [*removed, *entries]:
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts or not path.parts:
                raise LabError(f"Another machine sent a path that leads out of {root}.")
        for name in removed:
            if untrusted.status(root, name):
                untrusted.make_way(root, name)
        for name, entry in entries.items():
            if entry.kind == "folder":
                untrusted.make_folder(root, name)
            elif entry.kind == "link":
                untrusted.make_way(root, name).symlink_to(entry.content)
            elif link:
                untrusted.make_way(root, name).hardlink_to(self.path(entry.content))
            else:
                shutil.copy(self.path(entry.content), untrusted.make_way(root, name))
