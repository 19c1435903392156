"""The bubblewrap layout in which every command of an agent, and every evaluation, runs."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from arbor import bundled
from arbor.config.schema.config import Config
from arbor.config.schema.task import Split
from arbor.errors import UsageError
from arbor.lab.dvc import scaffold
from arbor.lab.repo.policy import Policy
from arbor.lab.repo.scripts import words

TMP = Path("/tmp")
HOME_SECRETS = [
    *(".ssh", ".gnupg", ".arbor", ".env", ".netrc", ".git-credentials", ".pypirc", ".npmrc"),
    *(".aws", ".azure", ".kube", ".docker", ".kaggle", ".config/gcloud", ".config/gh", ".config/dvc"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".claude", ".claude.json", ".codex", ".config/mini-swe-agent"),
    # Keys are usually exported in these.
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".bash_history", ".zsh_history"),
]
# Sockets through which a command could start another one outside.
SOCKETS = ["/run/user", "/run/dbus", "/run/docker.sock", "/run/podman", "/run/munge"]
_ISOLATE = ["--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
_SYSTEM = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
# Looked up where the command runs, which on a cluster is another machine.
_FIND_GPUS = """gpus=
for device in /dev/nvidia* /dev/dri /dev/kfd /dev/dxg /dev/infiniband; do
  if [ -e "$device" ]; then gpus="$gpus --dev-bind $device $device"; fi
done
"""


@cache
def probe() -> str | None:
    """Why bubblewrap can't be used here, and the cure; None if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed (on Linux: `apt install bubblewrap`; elsewhere, use a Linux machine)"
    trial = subprocess.run(["bwrap", *_SYSTEM, *_ISOLATE, "true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        return f"bubblewrap can't run here ({trial.stderr.strip()}); allow unprivileged user namespaces"
    return None


def is_sealed(config: Config) -> bool:
    if config.sandbox.mode == "off":
        return False
    if (problem := probe()) and config.sandbox.mode == "required":
        raise UsageError(f"sandbox=required, but {problem}.")
    return not problem


@dataclass(frozen=True)
class Cell:
    """One kind of command, in one checkout."""

    checkout: Path
    tmp: Path
    split: Split = "dev"
    scoring: bool = False  # it may read the answers
    measured: bool = True  # protected files are read-only; in an executor's worktree, a change voids the node
    writes_result: bool = False
    logins: tuple[str, ...] = ()  # a coding agent's own files, which no other command sees


class Sandbox:
    def __init__(self, config: Config, policy: Policy, private: Iterable[Path]) -> None:
        """`private`: git's and DVC's stores, and Arbor's own folders."""
        self._policy, self._repo, self._network = policy, policy.repo, config.sandbox.network
        self.sealed = is_sealed(config)
        if not self.sealed and not self._network:
            raise UsageError(f"sandbox.network=false needs the sandbox, but {probe() or 'it is turned off'}.")
        self._writable = [self._path(name) for name in config.sandbox.writable]
        for path in self._writable:
            if self._repo.is_relative_to(path) or path.is_relative_to(self._repo / ".git"):
                raise UsageError(f"sandbox.writable: {path} would open the repository itself. Name a smaller folder.")
            if not path.exists():
                path.mkdir(parents=True)
        readable = [self._path(name) for name in config.sandbox.readable]
        secrets = [Path.home() / name for name in HOME_SECRETS] + [folder / ".env" for folder in self._repo.parents]
        denied = {path.resolve() for path in [*secrets, *map(Path, SOCKETS)]} - {*readable, *self._writable}
        denied |= {*map(self._path, config.sandbox.deny), *_packages(config.sandbox.deny_packages)}
        self.denied = sorted(denied | {path.resolve() for path in private})
        self._reopened = sorted({*readable, *self._tools_in_tmp(config)})
        self._read_only = policy.read_only()

    def _path(self, name: str) -> Path:
        return (self._repo / Path(name).expanduser()).resolve()

    def _tools_in_tmp(self, config: Config) -> Iterator[Path]:
        """Commands get a fresh /tmp, but still need a Python, a program or a script that lives in the real one."""
        folders = [Path(entry) for name in ("PATH", "PYTHONPATH") for entry in os.environ.get(name, "").split(":")]
        folders += [folder.parent for folder in folders if (folder.parent / "pyvenv.cfg").exists()]
        commands = [config.executor.command, config.task.setup, config.task.eval.produce, config.task.eval.dev]
        named = [Path(word) for command in commands if isinstance(command, str) for word in words(command)]
        for path in [*folders, *named, Path(sys.prefix), Path(sys.base_prefix), bundled.EXAMPLES]:
            apart = not path.is_relative_to(self._repo) and not self._repo.is_relative_to(path)
            if path.is_relative_to(TMP) and apart and os.path.exists(path):  # noqa: PTH110 - a word may be too long
                yield path

    def script(self, body: str) -> str:
        return "#!/bin/sh\n" + (_FIND_GPUS if self.sealed else "") + body + "\n"

    def prefix(self, cell: Cell) -> str:
        """Shell text to put before a command in a `script`. It keeps the working folder."""
        if not self.sealed:
            return ""
        start = shlex.join(["bwrap", *_SYSTEM, *_ISOLATE, *([] if self._network else ["--unshare-net"])])
        folder = f'{shlex.quote(str(self._repo))}"${{PWD#{shlex.quote(str(cell.checkout))}}}"'
        return f"{start} $gpus {shlex.join(map(str, self._mounts(cell)))} --chdir {folder} "

    def _mounts(self, cell: Cell) -> Iterator[str | Path]:
        repo, policy = self._repo, self._policy
        logins = [path for name in cell.logins if (path := self._path(name)).exists()]
        masked = [
            *(path for path in self.denied if path not in logins),
            *policy.masked_for_real(cell.split, cell.scoring),
        ]
        yield from ("--bind", cell.tmp, TMP, "--setenv", "TMPDIR", TMP)
        for path in self._reopened:
            yield from ("--ro-bind-try", path, path)
        # At the checkout's own path, editable installs and absolute paths reach the candidate.
        # This also covers .git, the DVC cache, the study's folder and the other nodes.
        yield from ("--bind", cell.checkout, repo)
        if cell.measured:
            yield from self._protect(cell)
        else:
            yield from _mask(repo / ".git", is_folder=False)
        inputs = {repo / name: (repo / name).resolve() for name in policy.inputs(cell.split, cell.scoring)}
        for path, real in inputs.items():
            yield from ("--ro-bind-try", real, path)
        for path in [*self._writable, *logins]:
            yield from ("--bind", path, path) if cell.split == "dev" else _throw_away(path)
        for real in sorted(filter(Path.exists, set(masked)), reverse=True):
            places = [path / real.relative_to(source) for path, source in inputs.items() if real.is_relative_to(source)]
            if not real.is_relative_to(repo):
                places += [] if repo.is_relative_to(real) else [real]
            elif not places and (cell.checkout / real.relative_to(repo)).exists() and real not in self.denied:
                places.append(real)
            for place in places:
                yield from _mask(place, real.is_dir())

    def _protect(self, cell: Cell) -> Iterator[str | Path]:
        own = [scaffold.SCRIPT, scaffold.SPEC, scaffold.PARAMS] if cell.writes_result else [scaffold.FOLDER]
        paths = [
            path
            for path in [*self._read_only, *own, "dvc.yaml", ".dvc"]
            if (cell.checkout / path).exists() and not (cell.checkout / path).is_symlink()
        ]
        # A mount point can't be renamed, so nothing can be put in a protected file's place.
        for folder in sorted({parent for path in paths for parent in PurePosixPath(path).parents[:-1]}):
            yield from ("--bind", cell.checkout / folder, self._repo / folder)
        for path in paths:
            yield from ("--ro-bind", cell.checkout / path, self._repo / path)


def _mask(path: Path, is_folder: bool) -> tuple[str | Path, ...]:
    return ("--tmpfs", path) if is_folder else ("--ro-bind", "/dev/null", path)


def _throw_away(path: Path) -> Iterator[str | Path]:
    """A held-out run reads what is there and may add to it, but no executor ever sees what it added."""
    if path.is_dir():
        yield from ("--tmpfs", path)
    for entry in sorted(path.iterdir()) if path.is_dir() else [path]:
        if not entry.is_symlink():  # an executor may have made it, and it would be followed outside the sandbox
            yield from ("--ro-bind-try", entry, entry)


def _packages(names: Iterable[str]) -> Iterator[Path]:
    for spec in filter(None, map(importlib.util.find_spec, names)):
        yield from (Path(place).resolve() for place in spec.submodule_search_locations or [str(spec.origin)])
