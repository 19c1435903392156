"""Runs git as the user would: with their identity, hooks, credentials and language."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from arbor.lab.repo.git_process import gitpython

# GitPython sets these to "C", which would reach the user's hooks. An empty one counts as unset.
_LOCALE_VARIABLES = ("LANGUAGE", "LC_ALL")


@dataclass(frozen=True)
class Finished:
    """A command's exit code and what it printed."""

    exit_code: int
    output: str
    errors: str


def run_as_user(
    repo: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}
) -> Finished:
    """Run git in the repository. It keeps the terminal, on which it may ask for a password."""
    # If GitPython can't enter the folder, it silently runs git in the current one. So a missing
    # folder raises here, and `-C` fails on any other.
    repo.stat()
    process = gitpython(repo).execute(
        ["git", "-C", str(repo.absolute()), *args],
        istream=subprocess.PIPE if stdin else None,
        as_process=True,
        shell=False,
        env={name: os.environ.get(name, "") for name in _LOCALE_VARIABLES} | dict(env),
    )
    stdout, stderr = process.communicate(stdin or None)
    # The output may be a name to commit under, so it keeps its exact bytes. Errors are only shown.
    return Finished(process.returncode, os.fsdecode(stdout), stderr.decode(errors="replace"))
