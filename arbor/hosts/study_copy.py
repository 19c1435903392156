"""One machine's copy of a study: its journal, its files, its commits and its kept outputs.

Home and the host each have one, so the same code sends a study off and brings it back.
"""

import hashlib
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import IO

from arbor.config import Task
from arbor.errors import LabError
from arbor.hosts.folder import Entry, Folder
from arbor.hosts.transfer import Progress, copy, no_progress
from arbor.lab import Git, keeping_ref, preflight, scaffold
from arbor.lab.repo.git_process import start_git
from arbor.lab.repo.pipeline import read_pipeline
from arbor.lab.repo.written import Written, files_in
from arbor.tree import SESSIONS, Session

TRANSIT = SESSIONS / ".transit"  # no command can read there, and part of it is held out
TOOLBOX = "toolbox/"
# What a study needs or shows of its folder. The rest is made anew, or belongs to one machine.
STUDY_FILE = re.compile(
    r"(evals|nodes|toolbox)/.+|config\.yaml|results\.tsv|tracker\.json|[\w.]+\.log", re.DOTALL
)
CACHE_FILE = re.compile(r"files/md5/[0-9a-f]{2}/[0-9a-f]{30}(\.dir)?")

_MD5 = re.compile(rb"\b([0-9a-f]{2})([0-9a-f]{30}(?:\.dir)?)\b")


class Copy:
    """A study in one repository. It need not have a journal yet."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._repo = session.repo
        self._notes = session.repo / TRANSIT

    @cached_property
    def _git(self) -> Git:
        return Git(self._repo)

    # The journal.

    def journal_length(self) -> int:
        """Return the number of bytes in the journal's whole lines."""
        try:
            with self.session.journal.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(0, size - 1))
                if file.read(1) == b"\n":
                    return size
                file.seek(0)
                return file.read(size).rfind(b"\n") + 1
        except FileNotFoundError:
            return 0

    def read_journal(self, start: int, end: int) -> bytes:
        if start == end:
            return b""
        with self.session.journal.open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    def journal_digest(self, length: int) -> str:
        return hashlib.sha256(self.read_journal(0, length)).hexdigest()

    def extend_journal(self, start: int, content: bytes) -> None:
        """Add lines to a journal that ends at `start`."""
        if self.journal_length() != start:
            raise LabError(f"{self.session.journal} has changed meanwhile.")
        self.session.path.mkdir(parents=True, exist_ok=True)
        with self.session.journal.open("ab") as file:
            file.truncate(start)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    # Files.

    @cached_property
    def files(self) -> Folder:
        """Return the study's folder."""
        folder = self.session.path

        def set_aside(name: str) -> None:
            Written(self._repo).set_aside(folder, [name])

        return Folder(folder, folder / ".transit", set_aside=set_aside)

    def list_files(self) -> dict[str, Entry]:
        """Return the files of the study's folder that another copy needs."""
        names = []
        for path in self.session.path.glob("*"):
            if path.is_file():
                names.append(path.name)
            elif STUDY_FILE.fullmatch(f"{path.name}/any"):
                names += [f"{path.name}/{name}" for name in files_in(path)]
        wanted = [name for name in names if STUDY_FILE.fullmatch(name)]
        return self.files.describe(wanted) if wanted else {}

    @cached_property
    def cache(self) -> Folder:
        """Return the repository's DVC cache."""
        tree = self.session.reader().tree
        return self._cache_of(tree.started.base, tree.config.task)

    def find_cache(self, base: str, task: Task) -> None:
        """Find the cache of a study that has no journal yet."""
        self.cache = self._cache_of(base, task)

    def _cache_of(self, base: str, task: Task) -> Folder:
        folder = read_pipeline(self._repo, base, task).cache
        return Folder(folder, self._notes / "cache", follows_links=True)

    def make_cache(self) -> None:
        if not self.cache.root.exists():
            preflight.ignore_contents(self.cache.root)

    def list_outputs(self, commits: list[str], only_artifacts: bool) -> dict[str, Entry]:
        """Return what the DVC cache has of the files that these commits point to."""
        base = "" if only_artifacts else self.session.reader().tree.started.base
        names: set[str] = set()
        for commit in commits:
            pointers = [scaffold.ARTIFACTS]
            if not only_artifacts:
                changed = self._git.changed(base, commit)
                pointers = [path for path in changed if path.endswith((".dvc", scaffold.LOCK))]
            for pointer in pointers:
                names.update(_cache_names(self._git.blob(f"{commit}:{pointer}")))
        if not names:
            return {}
        for name in list(names):
            listing = self.cache.root / name
            if name.endswith(".dir") and listing.is_file():
                names.update(_cache_names(listing.read_bytes()))
        # DVC takes a folder for whole once its listing is there, so those go last.
        return self.cache.describe(sorted(names, key=lambda name: name.endswith(".dir")))

    # Commits.

    @cached_property
    def packs(self) -> Folder:
        """Return the folder in which commits wait, before and after they travel."""
        return Folder(self._notes / "packs", self._notes / "packs", follows_links=True)

    def kept_commits(self) -> list[str]:
        """Return the study's commits. Each is kept before the journal names it."""
        if not (self._repo / ".git").exists():
            return []
        return sorted(self._git.refs(keeping_ref(self.session.name)).values())

    def pack(self, wanted: list[str], present: list[str], roots: list[str]) -> dict[str, Entry]:
        """Pack commits for a repository that has `present`. No history before `roots` goes."""
        lines = [f"--shallow {commit}" for commit in sorted(self._git.existing(roots))]
        lines += wanted
        lines += [f"^{commit}" for commit in sorted(self._git.existing(present))]
        request = "".join(f"{line}\n" for line in lines).encode()
        # The same request gets the same name, so that a transfer that was cut goes on.
        name = f"{hashlib.sha256(request).hexdigest()[:32]}.pack"
        path = self.packs.root / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(uuid.uuid4().hex)
            options = ["--revs", "--thin", "--shallow", "--quiet", "--stdout"]
            try:
                with draft.open("wb") as file:
                    self._stream(["pack-objects", *options], io.BytesIO(request), file)
                draft.rename(path)
            finally:
                draft.unlink(missing_ok=True)
        return self.packs.describe([name])

    def unpack(self, name: str) -> None:
        with (self.packs.root / name).open("rb") as pack:
            self._stream(["unpack-objects", "-q"], pack, io.BytesIO())

    def _stream(self, args: list[str], source: IO[bytes], target: IO[bytes]) -> None:
        """Run git from one file into another, since a pack may not fit in memory."""
        process = start_git(self._repo, args, {})
        with suppress(BrokenPipeError), process.stdin:  # its errors say why
            shutil.copyfileobj(source, process.stdin)
        shutil.copyfileobj(process.stdout, target)
        errors = process.stderr.read().decode(errors="replace")
        assert process.proc
        if process.proc.wait():
            raise LabError(f"git {args[0]} failed in {self._repo}: {errors}")

    def forget_pack(self, name: str) -> None:
        (self.packs.root / name).unlink(missing_ok=True)


def _cache_names(pointer: bytes) -> Iterator[str]:
    for first, rest in _MD5.findall(pointer):
        yield f"files/md5/{first.decode()}/{rest.decode()}"


def copy_commits(
    source: Copy,
    target: Copy,
    wanted: list[str],
    present: list[str],
    roots: list[str],
    progress: Progress = no_progress,
) -> None:
    """Bring commits to a repository that has `present`, without the history before `roots`."""
    if not wanted:
        return
    entries = source.pack(wanted, present, roots)
    (name,) = entries
    if copy(source.packs, target.packs, entries, progress):
        raise LabError("The commits were damaged on their way. Try again.")
    target.unpack(name)
    target.forget_pack(name)
    source.forget_pack(name)


def begin_alike(first: Copy, second: Copy, length: int) -> bool:
    """Return whether two journals begin with the same `length` bytes."""
    return first.journal_digest(length) == second.journal_digest(length)
