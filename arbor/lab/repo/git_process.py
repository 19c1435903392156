"""Starts git through GitPython, with settings that keep it from touching what is the user's."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from git.cmd import Git as GitPython

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "rerere.enabled=false",
    "submodule.recurse=false",
)
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` would rewrite the user's index
    # DVC reads no other kind of repository, whatever git makes by default.
    "GIT_DEFAULT_HASH": "sha1",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_AUTHOR_NAME": "Arbor",
    "GIT_AUTHOR_EMAIL": "arbor@localhost",
    "GIT_COMMITTER_NAME": "Arbor",
    "GIT_COMMITTER_EMAIL": "arbor@localhost",
}


def gitpython(folder: Path) -> "GitPython":
    """Return GitPython's command runner for the folder."""
    from git.cmd import Git as GitPython  # slow to import, and many commands need no git

    return GitPython(folder)


def start_git(
    folder: Path, args: Iterable[str | Path], env: Mapping[str, str]
) -> "GitPython.AutoInterrupt":
    """Start git with pipes for its three streams. It is ended when the result is dropped."""
    # If GitPython can't enter the folder, it silently runs git in the current one, which may be
    # the user's checkout. So a missing folder raises here, and `-C` fails on any other.
    folder.stat()
    command = ["git", "-C", str(folder.absolute())]
    for setting in _SETTINGS:
        command += ["-c", setting]
    return gitpython(folder).execute(
        [*command, *map(str, args)],
        istream=subprocess.PIPE,
        as_process=True,
        shell=False,
        env={**_absolute_search_paths(), **_ENVIRONMENT, **env},
        start_new_session=True,  # Ctrl-C must not stop git half-way
    )


def _absolute_search_paths() -> dict[str, str]:
    """Return the search paths without their relative entries.

    Git also runs in a node's worktree, where an entry such as "." would find the node's programs.
    """
    paths = {}
    for name in ("PATH", "LD_LIBRARY_PATH"):
        if name in os.environ:
            entries = os.environ[name].split(os.pathsep)
            paths[name] = os.pathsep.join(filter(os.path.isabs, entries))
    return paths
