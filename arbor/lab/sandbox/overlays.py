"""Covers a folder with a layer that takes all writes. Pipes and locks in it are private too."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path


def program(name: str) -> str:
    """Return a program's full path, since a command's PATH may lead to the candidate's files."""
    return os.path.abspath(shutil.which(name) or f"/usr/bin/{name}")  # noqa: PTH100


@dataclass(frozen=True)
class Overlay:
    """A layer over a folder, which is kept in `layers`."""

    folder: Path
    layers: Path
    warm: Path | None = None  # the `layers` of an earlier command, whose writes lie below
    in_memory: bool = False
    name: str = ""  # for a folder that has another path for each command

    @property
    def _name(self) -> str:
        return self.name or hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:12]

    @property
    def upper(self) -> Path:
        """The folder that takes the writes."""
        return self.layers / self._name / "upper"

    @property
    def merged(self) -> Path:
        """The folder in which the lower folder and the writes appear together."""
        return self.layers / self._name / "merged"

    def prepare(self) -> list[str]:
        """Make the overlay's folders, and return the shell commands that mount it."""
        earlier_writes = self._earlier_writes()
        self._make_folders(earlier_writes)
        mount = program("mount")
        steps = [f"cd {shlex.quote(str(self.merged.parent))}"]

        if earlier_writes is None:
            lower = "lower"
        elif earlier_writes.resolve().is_relative_to(self.folder):
            # No layer may lie inside another, as it does for a repository in the home folder.
            # A view of it may.
            steps.append(f"{mount} -t overlay -o lowerdir=warm:empty,userxattr overlay view")
            lower = "view:lower"
        else:
            lower = "warm:lower"

        upper = "upperdir=upper,workdir=work"
        if self.in_memory:
            steps.append(f"{mount} -t tmpfs tmpfs work")
            steps.append(f"{program('mkdir')} work/upper work/work")
            upper = "upperdir=work/upper,workdir=work/work"
        steps.append(f"{mount} -t overlay -o lowerdir={lower},{upper},userxattr overlay merged")
        return steps

    def _earlier_writes(self) -> Path | None:
        if not self.warm:
            return None
        upper = self.warm / self._name / "upper"
        return upper if upper.is_dir() else None

    def _make_folders(self, earlier_writes: Path | None) -> None:
        base = self.merged.parent
        for name in ("merged", "upper", "work", "view", "empty"):
            (base / name).mkdir(parents=True, exist_ok=True)
        # The options of `mount` name links, since they can't hold every character that a path can.
        for name, target in [("warm", earlier_writes), ("lower", self.folder)]:
            if target and not (base / name).is_symlink():
                (base / name).symlink_to(target)


def with_overlays(overlays: list[Overlay]) -> list[str]:
    """Return the start of a command that sees each overlay at its `merged`."""
    steps = [step for overlay in overlays for step in overlay.prepare()]
    script = " && ".join([*steps, 'exec "$@"'])
    return [*_new_namespace(), "/bin/sh", "-c", script, "sh"]


def _new_namespace() -> list[str]:
    return [program("unshare"), "--user", "--map-root-user", "--mount"]


def why_no_namespace() -> str:
    """Return why overlays can't have their namespace, or "". That bwrap runs doesn't settle it."""
    if not shutil.which("unshare"):
        return "unshare is not installed"
    command = [*_new_namespace(), "/bin/sh", "-c", ":"]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if trial.returncode == 0:
        return ""
    return trial.stderr.strip() or "unshare failed"


@cache
def needs_memory(folder: Path, work: Path, trial: tuple[str, ...]) -> bool | None:
    """Try an overlay on a folder, and return whether its layer must be in memory.

    It must where `work` is on NFS. Return None if the folder can't have an overlay at all.
    """
    if not folder.is_dir() or not shutil.which("unshare"):
        return None
    for in_memory in (False, True):
        with tempfile.TemporaryDirectory(dir=work) as layers:
            overlay = Overlay(folder, Path(layers), in_memory=in_memory)
            command = [*with_overlays([overlay]), *trial]
            if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                return in_memory
    return None
