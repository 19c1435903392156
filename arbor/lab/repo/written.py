"""Records what Arbor wrote, and replaces or deletes only what is still exactly that.

A change is recorded before it is made, and the old state is forgotten only afterwards. So after
a kill, Arbor knows its own work whichever state it finds.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from arbor.errors import UsageError
from arbor.lab.repo import atomic
from arbor.lab.repo.git import NULL_HASH, Git
from arbor.lab.repo.preflight import ignore_contents
from arbor.lab.untrusted import remove_tree
from arbor.tree import SESSIONS

SET_ASIDE = Path(".arbor/set-aside")  # the user's files that were in the way

_RECORD = SESSIONS / ".written.json"
_BRANCHES = "refs/heads/"
_NO_FILE = "no file"  # a folder or a pipe, which is never on record

State = str | None  # a file's digest or a ref's commit. None is nothing there.


class InTheWay(UsageError):
    """Something is not as Arbor left it, so nothing was changed."""


class Written:
    """What Arbor wrote in one repository, and to its remotes.

    A study's journal and `ship.json` record refs too. Where a method takes `known`, that is the
    commit at which they say Arbor left each ref.
    """

    def __init__(self, repo: Path) -> None:
        """`repo` is the top folder of the user's checkout."""
        self._repo = repo.resolve()

    def may_replace(self, path: Path) -> bool:
        """Return whether the file is missing, or is as Arbor left it."""
        return self._is_arbors_file(self._load(), path)

    def write_file(self, path: Path, content: bytes, known: State = None) -> None:
        """Write a file. Raise `InTheWay` if another is there, which is not as Arbor left it.

        One with the digest `known` is replaced too.
        """
        digest = hashlib.sha256(content).hexdigest()
        if not self.may_replace(path) and _file_state(path) not in (digest, known):
            raise InTheWay(f"{path} is not as Arbor left it. Move it away, and try again.")
        with self._recording({self._file_key(path): digest}):
            atomic.write(path, content)

    def remove_file(self, path: Path) -> None:
        """Remove a file if it is as Arbor left it."""
        if self.may_replace(path):
            with self._recording({self._file_key(path): None}):
                path.unlink(missing_ok=True)

    def users_files(self, folder: Path) -> list[str]:
        """Return the files in the folder that Arbor didn't write, or that have changed since."""
        record = self._load()
        return [
            name for name in files_in(folder) if not self._is_arbors_file(record, folder / name)
        ]

    def replace_folder(self, folder: Path, draft: Path) -> list[Path]:
        """Move `draft`, a folder of Arbor's on the same disk, into the place of `folder`.

        The user's files stay where they are. If the draft has another file by the name of one,
        theirs is set aside. Return where each of those is now.
        """
        if folder.is_symlink() or folder.is_file():
            raise InTheWay(f"{folder} is not a folder of Arbor's. Move it away, and try again.")
        states: dict[str, State] = {
            self._file_key(folder / name): None for name in files_in(folder)
        }
        for name in files_in(draft):
            states[self._file_key(folder / name)] = _file_state(draft / name)

        displaced = []
        for name in self.users_files(folder):
            if _is_free(draft, name):
                _link_or_copy(folder / name, draft / name)
            elif not is_same_file(folder / name, draft / name):
                displaced.append(name)
        copies = self.set_aside(folder, displaced)

        with self._recording(states):
            if folder.exists():
                atomic.exchange(folder, draft)
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(folder)
        remove_tree(draft)
        return copies

    def move_folder(self, source: Path, target: Path) -> None:
        """Rename a folder to a free name. What was Arbor's in it stays Arbor's."""
        users = set(self.users_files(source))
        states: dict[str, State] = {}
        for name in files_in(source):
            states[self._file_key(source / name)] = None
            if name not in users:
                states[self._file_key(target / name)] = _file_state(source / name)
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._recording(states):
            source.rename(target)

    def remove_folder(self, folder: Path) -> None:
        """Remove a folder. Raise `InTheWay` if it holds anything of the user's."""
        users = self.users_files(folder)
        if users:
            raise InTheWay(f"{folder / users[0]} is not as Arbor left it. Move it away.")
        with self._recording({self._file_key(folder / name): None for name in files_in(folder)}):
            remove_tree(folder)

    def set_aside(self, folder: Path, names: list[str]) -> list[Path]:
        """Copy files of a folder to where Arbor never deletes, and return the copies."""
        if not names:
            return []
        ignore_contents(self._repo / SET_ASIDE)
        stamp = f"{datetime.now():%Y%m%d-%H%M%S}-"
        aside = Path(tempfile.mkdtemp(prefix=stamp, dir=self._repo / SET_ASIDE))
        for name in names:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, aside / name, follow_symlinks=False)
        return [aside / name for name in names]

    def refs_in_the_way(
        self, refs: Mapping[str, State], known: Mapping[str, State] = {}
    ) -> dict[str, str]:
        """Return those refs that `set_refs` would refuse, each with a sentence that says why."""
        return self._objections(self._present(refs), refs, known)

    def set_refs(self, refs: Mapping[str, State], known: Mapping[str, State] = {}) -> None:
        """Point all the refs at their commits, or raise `InTheWay`. None deletes a ref."""
        present = self._present(refs)
        objections = self._objections(present, refs, known)
        if objections:
            raise InTheWay(" ".join(objections.values()))

        # With the old commit named, git refuses a ref that has moved in this very moment.
        updates = []
        for ref, commit in refs.items():
            if commit != present.get(ref):
                updates.append(f"update {ref} {commit or NULL_HASH} {present.get(ref, NULL_HASH)}")
        # Without `commit`, as when Arbor is killed while it writes these lines, git does nothing.
        transaction = "".join(f"{line}\n" for line in ["start", *updates, "commit"])
        with self._recording(refs):
            self._git("update-ref", "--no-deref", "--stdin", stdin=os.fsencode(transaction))

    def may_push(self, remote: str, ref: str, found: State, known: State = None) -> bool:
        """Return whether a remote's ref, now at `found`, is missing or as Arbor left it."""
        return _is_arbors(self._load(), _remote_key(remote, ref), found, known)

    def offer(self, remote: str, ref: str, commit: str) -> list[str]:
        """Record a commit of Arbor's that someone else may push to a remote's ref.

        Return the earlier ones: Arbor's last push, and what it has offered since.
        """
        key = _remote_key(remote, ref)
        earlier = self._load().get(key, [])
        self._record({key: commit}, keeps_earlier=True)
        return earlier

    @contextmanager
    def pushing(
        self, remote: str, ref: str, found: State, commit: str, known: State = None
    ) -> Iterator[str]:
        """Record the push of `commit` that the block makes, and lend the option for `git push`.

        `found` is the remote's commit. Raise `InTheWay` unless Arbor left it there. The block
        must raise if the push fails.
        """
        if found != commit and not self.may_push(remote, ref, found, known):
            raise InTheWay(
                f"{ref.removeprefix(_BRANCHES)} on {remote} is not as Arbor left it, "
                "so nothing was pushed."
            )
        with self._recording({_remote_key(remote, ref): commit}):
            yield f"--force-with-lease={ref}:{found or ''}"

    @cached_property
    def _git(self) -> Git:
        return Git(self._repo)

    def _present(self, refs: Mapping[str, State]) -> dict[str, str]:
        if not refs:
            return {}
        return self._git.refs(*{ref.rpartition("/")[0] for ref in refs})

    def _objections(
        self, present: dict[str, str], refs: Mapping[str, State], known: Mapping[str, State]
    ) -> dict[str, str]:
        record = self._load()
        checkouts = self._checkouts()
        objections = {}
        for ref, commit in refs.items():
            found = present.get(ref)
            name = ref.removeprefix(_BRANCHES)
            if found == commit:
                continue
            if not _is_arbors(record, ref, found, known.get(ref)):
                objections[ref] = f"{name} is not as Arbor left it."
            elif ref in checkouts:
                objections[ref] = f"{name} is checked out in {checkouts[ref]}."
        return objections

    def _checkouts(self) -> dict[str, str]:
        """Return the folder of each branch that is checked out."""
        listing = self._git("for-each-ref", "--format=%(refname) %(worktreepath)", _BRANCHES)
        checkouts = {}
        for line in listing.split("\n"):
            ref, _, folder = line.partition(" ")
            if folder:
                checkouts[ref] = folder
        return checkouts

    def _name(self, path: Path) -> str:
        return os.path.relpath(path.parent.resolve() / path.name, self._repo)

    def _file_key(self, path: Path) -> str:
        return f"file {self._name(path)}"

    def _is_arbors_file(self, record: dict[str, list[str]], path: Path) -> bool:
        if not os.path.lexists(path):
            return True
        key = self._file_key(path)
        return key in record and _file_state(path) in record[key]

    def _load(self) -> dict[str, list[str]]:
        """Return the states in which Arbor may have left each thing."""
        path = self._repo / _RECORD
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            raise UsageError(
                f"{path} is damaged. Remove it, and Arbor takes what it wrote earlier to be yours."
            ) from None

    @contextmanager
    def _recording(self, states: Mapping[str, State]) -> Iterator[None]:
        self._record(states, keeps_earlier=True)
        yield
        self._record(states, keeps_earlier=False)

    def _record(self, states: Mapping[str, State], keeps_earlier: bool) -> None:
        ignore_contents(self._repo / SESSIONS)
        with FileLock(self._repo / _RECORD.with_suffix(".lock")):
            record = self._load()
            for key, state in states.items():
                if not keeps_earlier:
                    record.pop(key, None)
                if state and state not in record.get(key, []):
                    record.setdefault(key, []).append(state)
            atomic.write(self._repo / _RECORD, json.dumps(record, indent=0).encode())


def _is_arbors(record: dict[str, list[str]], key: str, found: State, known: State) -> bool:
    return found is None or found == known or found in record.get(key, [])


def _remote_key(remote: str, ref: str) -> str:
    # A remote may be given as a URL with a password in it.
    return f"remote {hashlib.sha256(os.fsencode(remote)).hexdigest()[:16]} {ref}"


def _file_state(path: Path) -> State:
    if not os.path.lexists(path):
        return None
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file():
        return _NO_FILE
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_free(folder: Path, name: str) -> bool:
    """Return whether a file of this name can be made in the folder, replacing nothing."""
    if os.path.lexists(folder / name):
        return False
    return not any((folder / parent).is_file() for parent in Path(name).parents)


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether both are files with the same content, or links to the same place."""
    state = _file_state(first)
    return state not in (None, _NO_FILE) and state == _file_state(second)


def files_in(folder: Path) -> list[str]:
    """Return the name of each file and link below the folder. No link is followed."""
    names = []
    for parent, subfolders, files in os.walk(folder):
        links = [name for name in subfolders if Path(parent, name).is_symlink()]
        names += [os.path.relpath(Path(parent, name), folder) for name in [*files, *links]]
    return sorted(names)


def _link_or_copy(source: Path, target: Path) -> None:
    """Make `target` the same file as `source`, or else a copy."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # the file system has no hard links
        shutil.copy2(source, target, follow_symlinks=False)
