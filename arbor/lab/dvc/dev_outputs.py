"""Gives an executor the outputs that dev's stages made for the code that it starts from.

They are found by Arbor's own record. A node's `dvc.lock` was written where its code ran, and a
forged one could name any file in the cache.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.dvc.objects import Hashes, Objects
from arbor.lab.repo import atomic
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.work_folder import WorkFolder


@dataclass(frozen=True)
class StageFiles:
    """The files that a stage has made, which a cache holds."""

    hashes: Hashes = field(default_factory=dict)
    executables: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # its outputs that are folders

    def within(self, places: list[str]) -> Hashes:
        """Return the hashes of the files that are, or lie in, one of the places."""
        wanted = frozenset(places)
        return {name: value for name, value in self.hashes.items() if is_within(name, wanted)}

    def restore(self, objects: Objects, root: Path) -> bool:
        """Put them into a checkout, and return whether the cache had them all."""
        for folder in self.folders:
            untrusted.make_folder(root, folder)
        return objects.copy_out(self.hashes, root, self.executables)


def record_of(work: WorkFolder, tree: str) -> Path:
    """Return the file that lists the outputs of some code."""
    return work.stages / "outputs" / f"{tree}.json"


def note_outputs(record: Path, outputs: list[StageFiles]) -> None:
    atomic.write(record, json.dumps([asdict(files) for files in outputs]).encode())


def give_outputs(project: Project, work: WorkFolder, start: str, root: Path) -> None:
    """Put the outputs of the commit `start` into a worktree, and into its own DVC cache.

    DVC runs a stage again if its outputs are not in the cache.
    """
    if "dev" not in project.pipeline.stages:
        return
    own_cache = Objects(root / project.pipeline.project / ".dvc" / "cache")
    for outputs in _recorded(project, work, start):
        hashes = {
            name: value for name, value in outputs.hashes.items() if _may_give(project, root, name)
        }
        folders = [name for name in outputs.folders if not project.policy.is_masked(f"{name}/")]
        given = StageFiles(hashes, outputs.executables, folders)
        if given.restore(Objects(project.pipeline.cache), root):
            with suppress(OSError):  # some file systems have no hard links
                own_cache.link_in(root, hashes, folders)


def _recorded(project: Project, work: WorkFolder, start: str) -> list[StageFiles]:
    # A node's commit is its code, with one commit of results on top.
    for commit in (start, f"{start}^"):
        record = record_of(work, str(project.git.resolve(f"{commit}^{{tree}}")))
        if record.exists():
            return [StageFiles(**files) for files in json.loads(record.read_bytes())]
    return []


def _may_give(project: Project, root: Path, name: str) -> bool:
    """Return whether an agent may read the file, and it wouldn't pass for the node's own work."""
    policy = project.policy
    return not (policy.is_masked(name) or name in policy.artifacts or untrusted.status(root, name))
