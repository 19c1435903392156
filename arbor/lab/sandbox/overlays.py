"""Covers a folder with a layer that takes whatever is written to it. Pipes and locks in it are private too."""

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
    """By its full path, since a command's PATH may lead to the candidate's files."""
    return os.path.abspath(shutil.which(name) or f"/usr/bin/{name}")  # noqa: PTH100


@dataclass(frozen=True)
class Overlay:
    folder: Path
    layers: Path
    warm: Path | None = (
        None  # the `layers` of an earlier command, whose writes lie below this one's
    )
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
        return self.layers / self._name / "merged"

    def steps(self) -> list[str]:
        """The options name links, since they can't hold every character that a path can."""
        (home := self.merged.parent).mkdir(parents=True, exist_ok=True)
        earlier = self.warm / self._name / "upper" if self.warm else None
        lower = {"warm": earlier if earlier and earlier.is_dir() else None, "lower": self.folder}
        for name, path in lower.items():
            if path and not (home / name).is_symlink():
                (home / name).symlink_to(path)
        for name in ("merged", "upper", "work", "view", "empty"):
            (home / name).mkdir(exist_ok=True)
        mount, where = program("mount"), "work/" if self.in_memory else ""
        steps, below = [f"cd {shlex.quote(str(home))}"], "warm:lower" if lower["warm"] else "lower"
        if earlier and lower["warm"] and earlier.resolve().is_relative_to(self.folder):
            # No layer may lie inside another, as it does for a repository in the home folder. A view of it may.
            steps += [f"{mount} -t overlay -o lowerdir=warm:empty,userxattr overlay view"]
            below = "view:lower"
        steps += (
            [f"{mount} -t tmpfs tmpfs work", f"{program('mkdir')} work/upper work/work"]
            if self.in_memory
            else []
        )
        options = f"lowerdir={below},upperdir={where}upper,workdir={where}work,userxattr"
        return [*steps, f"{mount} -t overlay -o {options} overlay merged"]


def with_overlays(overlays: list[Overlay]) -> list[str]:
    """The start of a command that sees each one at its `merged`."""
    script = " && ".join([*(step for overlay in overlays for step in overlay.steps()), 'exec "$@"'])
    return [
        program("unshare"),
        "--user",
        "--map-root-user",
        "--mount",
        "/bin/sh",
        "-c",
        script,
        "sh",
    ]


@cache
def needs_memory(folder: Path, work: Path, trial: tuple[str, ...]) -> bool | None:
    """Whether its layer must be in memory, as it must where `work` is on NFS. None if it can't have one at all."""
    for in_memory in (False, True) if folder.is_dir() and shutil.which("unshare") else ():
        with tempfile.TemporaryDirectory(dir=work) as layers:
            command = [*with_overlays([Overlay(folder, Path(layers), in_memory=in_memory)]), *trial]
            if not subprocess.run(command, capture_output=True, check=False).returncode:
                return in_memory
    return None
