"""Takes a stage's result from the user's own `dvc.lock`, where that vouches for it.

DVC compares only what a stage declares. So the code that it names, and the code that no stage
accounts for, must also be as it was in the commit that first recorded the result.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from arbor.lab.dvc.dev_outputs import StageFiles
from arbor.lab.dvc.objects import Hashes, Objects, hash_files
from arbor.lab.evaluation.stages.code import StageCode, is_source
from arbor.lab.evaluation.stages.reach import ParamValues, Reach, param_values
from arbor.lab.repo import params
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.pipeline import LockedHash, StageInputs, lock_of
from arbor.lab.repo.project import Project
from arbor.tree import Split


class NotVouchedFor(Exception):
    """The lock file has a result that can't be used, and the message says why."""


@dataclass(frozen=True)
class LockedStage:
    """A stage whose command and params are those of its entry in the user's lock file."""

    name: str
    declared: StageInputs
    entry: Any
    repo: Path
    cache: Objects  # the user's
    changed: list[str]  # the files that were committed since the result was
    params: ParamValues  # as they were then
    masked: list[str]  # what the stage may not see
    outside_git: list[str]  # the user's files that it doesn't declare

    @classmethod
    def find(cls, project: Project, stage: str, sees: Split) -> "LockedStage | None":
        pipeline = project.pipeline
        declared = pipeline.all[stage]
        if not declared.locked:
            return None
        git = project.git
        lock_file, name = lock_of(stage)
        lock = params.load("lock.yaml", git.content(project.base, lock_file))
        first_output = declared.locked[declared.outs[0]].value
        # A cluster's worker has the earlier commits without their files.
        has_failed, commits, _ = git.attempt(
            "log",
            "--format=%H",
            "--no-patch",
            "--no-show-signature",
            f"-S{first_output}",
            project.base,
            "--",
            lock_file,
        )
        if has_failed or not lock or not commits:
            return None
        recorded_in = commits.split()[-1]
        return cls(
            name=stage,
            declared=declared,
            entry=lock["stages"][name],
            repo=project.repo,
            cache=Objects(pipeline.cache),
            changed=git.changed(recorded_in, project.base),
            params=param_values(pipeline.all, partial(git.content, recorded_in)),
            masked=[
                *project.policy.masked(sees),
                *map(str, project.policy.masked_real_paths(sees)),
            ],
            outside_git=_undeclared_inputs(project, declared),
        )

    def check_code(self, reach: Reach, code: StageCode, read: set[str]) -> None:
        """Raise `NotVouchedFor` if the result may rest on more than DVC compares."""
        if code.names_our_variables():
            raise NotVouchedFor("its code reads a variable of Arbor's")
        places = [*self.declared.deps, *self.declared.outs]
        for name in self.masked:
            if _overlaps(name, places) or code.spells_out(name):
                raise NotVouchedFor("it may use or make a file that is hidden from it")
        for name in self.outside_git:
            if code.spells_out(name):
                raise NotVouchedFor(f"it names {name}, which neither git nor its deps have")
        for name in self.changed:
            if name in reach.values or is_within(name, places):
                continue
            if name in read or (is_source(name) and reach.may_notice(self.name, code, name)):
                raise NotVouchedFor(f"{name} has changed since")
        for file, key in reach.used_keys(self.name, code, read, self.params):
            if not reach.declares(self.name, file, key):  # DVC has compared those
                raise NotVouchedFor(f"{key} in {file} has changed since")

    def check_deps(self, checkout: Path, made: list[str]) -> None:
        """Raise `NotVouchedFor` unless the deps are as locked. Earlier stages have `made` some."""
        for name in self.declared.deps:
            locked = self.declared.locked[name]
            # Only the user's checkout has the shared data, and a folder's ignored files.
            places = [checkout] if _overlaps(name, made) else [checkout, self.repo]
            if not any(_matches(place / name, locked) for place in places):
                raise NotVouchedFor(f"{name} has changed since")

    def collect_files(self, objects: Objects) -> StageFiles:
        """Have `objects` hold the outputs, from the user's cache or else from their checkout."""
        hashes: Hashes = {}
        executables = []
        folders = []
        for output in self.declared.outs:
            locked = self.declared.locked[output]
            hashes |= self._collect_output(output, locked, objects)
            if locked.value.endswith(".dir"):
                folders.append(output)
            elif locked.is_executable:
                executables.append(output)
        return StageFiles(hashes, executables, folders)

    def _collect_output(self, output: str, locked: LockedHash, objects: Objects) -> Hashes:
        if files := self.cache.files_of(output, locked.value):
            objects.add(Path(), {str(self.cache.path(name)): name for name in files.values()})
            return files
        path = self.repo / output
        if not _matches(path, locked):
            raise NotVouchedFor(f"{output} is neither in the cache nor in your checkout")
        paths = [file for file in [path, *path.rglob("*")] if file.is_file()]
        files = hash_files(self.repo, [file.relative_to(self.repo).as_posix() for file in paths])
        objects.add(self.repo, files)
        return files


def _undeclared_inputs(project: Project, declared: StageInputs) -> list[str]:
    inputs = project.inputs
    names = {name.rstrip("/") for name in [*inputs.data, *inputs.leftovers, *inputs.untracked]}
    places = [*declared.deps, *declared.outs]
    return sorted(name for name in names - inputs.logs if not _overlaps(name, places))


def _overlaps(name: str, places: list[str]) -> bool:
    return is_within(name, places) or any(is_within(place, [name]) for place in places)


def _matches(path: Path, locked: LockedHash) -> bool:
    """Return whether a file or folder has the hash, worked out as the DVC that locked it did."""
    from dvc_data.hashfile.build import build
    from dvc_data.hashfile.db import HashFileDB
    from dvc_objects.fs import localfs

    nowhere = HashFileDB(localfs, str(path), hash_name=locked.algorithm)
    try:
        _, _, hashed = build(nowhere, str(path), localfs, locked.algorithm, dry_run=True)
    except OSError:
        return False
    return bool(hashed.hash_info.value == locked.value)
