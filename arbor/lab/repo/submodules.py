"""Puts a submodule's files into a commit, so that each commit is run with its own version.

Otherwise a submodule is an input, and every commit gets the one in the user's checkout.
"""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.repo.git import Git

_SUBMODULE_MODE = "160000"


def with_own_submodules(git: Git, commits: list[str]) -> list[str]:
    """Return the commits, with plain files in place of each submodule that can't be shared.

    One is shared, with what the user has built in it, if all the commits and the checkout have the
    same version. `git` runs at the repository's top.
    """
    versions = [_submodules(git, commit) for commit in commits]
    unshared = set()
    for path in {path for version in versions for path in version}:
        wanted = {version.get(path) for version in versions}
        if len(wanted) > 1 or _checkout_differs(git.path / path, str(wanted.pop())):
            unshared.add(path)
    if not unshared:
        return commits

    # As in git's own lists of paths, the quotes let a name hold a colon.
    stores = [json.dumps(str(store), ensure_ascii=False) for store in _object_stores(git, unshared)]
    source = git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=os.pathsep.join(stores))
    results = []
    for commit, version in zip(commits, versions, strict=True):
        own = {path: version[path] for path in sorted(unshared) if path in version}
        results.append(_with_files(git, source, commit, own) if own else commit)
    return results


def _submodules(git: Git, commit: str) -> dict[str, str]:
    """Return the commit of each submodule, by its path."""
    entries = _entries(git, commit)
    return {path: target for mode, target, path in entries if mode == _SUBMODULE_MODE}


def _entries(git: Git, commit: str) -> Iterator[tuple[str, str, str]]:
    """Yield the mode, the hash and the path of each file or submodule."""
    for entry in git.paths("ls-tree", "-r", "--full-tree", commit):
        record, _, path = entry.partition("\t")
        mode, _kind, target = record.split()
        yield mode, target, path


def _checkout_differs(folder: Path, commit: str) -> bool:
    """Return whether a submodule is checked out, and with other files than the commit's."""
    if not (folder / ".git").exists():
        return False
    status, _, _ = Git(folder).attempt("diff", "--quiet", "--no-ext-diff", commit, "--")
    return status != 0


def _object_stores(git: Git, paths: set[str]) -> Iterator[Path]:
    """Yield the folders in which git may keep the objects of submodules, at any depth."""
    tops = {
        git.path / git("rev-parse", "--git-path", "modules"),
        git.path / git("rev-parse", "--git-common-dir") / "modules",
        *(git.path / path / ".git" for path in paths),
    }
    for top in sorted(tops):
        for folder, subfolders, files in os.walk(top):
            if "HEAD" in files and "objects" in subfolders:
                yield Path(folder, "objects")
                subfolders[:] = ["modules"]


def _with_files(git: Git, source: Git, commit: str, submodules: dict[str, str]) -> str:
    """Return a child of the commit that has these submodules' files, which `source` can read."""
    blobs: dict[str, str | None] = dict.fromkeys(submodules)
    modes = {}
    for folder, version in submodules.items():
        for mode, blob, path in _files(source, folder, version):
            blobs[path] = blob
            modes[path] = mode

    # The checkouts are made from this repository alone, so it needs its own copy.
    listing = "".join(f"{blob}\n" for blob in sorted(filter(None, set(blobs.values()))))
    packs = git.path / git("rev-parse", "--git-path", "objects/pack")
    source("pack-objects", "--quiet", "--non-empty", packs / "pack", stdin=listing.encode())
    return git.commit_on(commit, blobs, "With its submodules' files", modes).commit


def _files(git: Git, folder: str, version: str) -> Iterator[tuple[str, str, str]]:
    if not git.existing([version]):
        raise UsageError(_missing(git.path, folder, version))
    for mode, target, path in _entries(git, version):
        if mode == _SUBMODULE_MODE:
            yield from _files(git, f"{folder}/{path}", target)
        else:
            yield mode, target, f"{folder}/{path}"


def _missing(repo: Path, folder: str, version: str) -> str:
    problem = f"The submodule {folder} is needed at {version[:10]}, which this clone doesn't have."
    if (repo / folder / ".git").exists():
        fetch = shlex.join(["git", "-C", str(repo / folder), "fetch", "origin", version])
        return f"{problem} Get it with: {fetch}"
    return (
        f"{problem} On the commit that has it, run `git submodule update --init --recursive`, "
        "and then judge again."
    )
