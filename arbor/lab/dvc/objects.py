"""Keeps files by their content, in the layout of DVC's cache, so that each is stored once."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor.lab import untrusted
from arbor.lab.repo.preflight import ignore_contents

Hashes = dict[str, str]  # the MD5 of each file, by its path

_LARGEST_COPIED = 100_000_000  # bytes


def md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def hash_files(root: Path, names: Iterable[str]) -> Hashes:
    return {name: md5(root / name) for name in names}


def folder_object(folder: str, files: Hashes) -> tuple[str, bytes]:
    """Return the name and the content of the object in which DVC lists a folder's files."""
    inside = sorted(name for name in files if name.startswith(f"{folder}/"))
    listing = [{"md5": files[name], "relpath": name[len(folder) + 1 :]} for name in inside]
    content = json.dumps(listing, sort_keys=True).encode()
    return f"{hashlib.md5(content, usedforsecurity=False).hexdigest()}.dir", content


@dataclass(frozen=True)
class Objects:
    """A DVC cache, or a folder of Arbor's that is laid out like one."""

    cache: Path

    def path(self, name: str) -> Path:
        return self.cache / "files" / "md5" / name[:2] / name[2:]

    def has(self, files: Hashes) -> bool:
        return all(self.path(name).exists() for name in files.values())

    def add(self, root: Path, files: Hashes) -> None:
        """Store the files that are not stored yet."""
        from dvc_objects.fs import localfs

        if not self.cache.exists():
            ignore_contents(self.cache)  # or `dvc exp apply` would stash it
        paths = {name: str(root / path) for path, name in files.items()}
        self._database().add(list(paths.values()), localfs, list(paths))

    def _database(self) -> Any:
        from dvc_data.hashfile.db.local import LocalHashFileDB
        from dvc_objects.fs import localfs

        # A cache that a group shares gets folders that the group can write to.
        is_shared = bool(self.cache.stat().st_mode & stat.S_ISGID)
        return LocalHashFileDB(localfs, str(self.cache / "files" / "md5"), shared=is_shared)

    def files_of(self, path: str, name: str) -> Hashes | None:
        """Return the files of the output at `path`, or None unless the cache has them all."""
        if not self.path(name).exists():
            return None
        if not name.endswith(".dir"):
            return {path: name}
        try:
            listing = json.loads(self.path(name).read_bytes())
            files = {f"{path}/{entry['relpath']}": entry["md5"] for entry in listing}
        except (ValueError, KeyError, TypeError):
            return None
        is_intact = folder_object(path, files)[0] == name
        return files if is_intact and self.has(files) else None

    def copy_out(self, files: Mapping[str, str], root: Path, executables: list[str]) -> bool:
        """Copy files into a checkout. If one is gone or damaged, leave none, and return False.

        With linked outputs, a write to the user's file changes the cache, and DVC doesn't notice.
        """
        copied = []
        for path, name in files.items():
            copied.append(untrusted.make_way(root, path))
            if not _copy(self.path(name), copied[-1]) or md5(copied[-1]) != name:
                for file in copied:
                    file.unlink(missing_ok=True)
                return False
        for path in set(executables).intersection(files):
            (root / path).chmod(0o755)
        return True

    def link_in(self, root: Path, files: Hashes, folders: list[str]) -> None:
        """Make a checkout's own cache hold its files, with no second copy of the large ones.

        DVC makes what is in its cache read-only, and a linked file with it.
        """
        for path, name in files.items():
            target = self._make_way(root, name)
            if (root / path).stat().st_size > _LARGEST_COPIED:
                os.link(root / path, target)
            else:
                _copy(root / path, target)
        for folder in folders:
            name, content = folder_object(folder, files)
            self._make_way(root, name).write_bytes(content)

    def _make_way(self, root: Path, name: str) -> Path:
        return untrusted.make_way(root, self.path(name).relative_to(root).as_posix())


def _copy(source: Path, target: Path) -> bool:
    """Copy a file, with a reflink where the file system has them. Return whether it was there."""
    from dvc_objects.fs.utils import copyfile

    try:
        copyfile(str(source), str(target))
    except (FileNotFoundError, PermissionError):
        return False
    return True
