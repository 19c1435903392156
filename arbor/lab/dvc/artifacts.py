"""Keeps a node's large files, such as those of `task.artifacts`, in the user's DVC cache.

DVC sees them only from a folder of Arbor's.
"""

import json
from pathlib import Path

from arbor.errors import LabError
from arbor.lab import untrusted
from arbor.lab.dvc.runner import DvcRunner
from arbor.lab.repo import scaffold
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.preflight import ignore_contents
from arbor.lab.repo.project import Project
from arbor.lab.work_folder import WorkFolder


def matching(checkout: Path, globs: list[str]) -> list[str]:
    """Return the files and folders of a checkout that the globs match."""
    matches = set()
    for glob in globs:
        for path in checkout.glob(glob.removesuffix("/**").strip("/")):
            matches.add(path.relative_to(checkout).as_posix())
    return sorted(matches)


def can_be_cached(checkout: Path, name: str) -> bool:
    """Return whether DVC can store it: DVC would follow a link, and stop at a `.dvcignore`."""
    files = untrusted.files(checkout, name)
    return files is not None and not any(file.endswith("/.dvcignore") for file in files)


def find_artifacts(project: Project, checkout: Path) -> list[str]:
    """Return the outermost artifacts that are regular files, or folders of nothing else."""
    matches = matching(checkout, project.task.artifacts)
    artifacts = []
    for path in matches:
        holds_code = any(is_within(tracked, [path]) for tracked in project.policy.tracked)
        others = [other for other in matches if other != path]
        if holds_code or is_within(path, [*project.inputs.shared, *others]):
            continue
        if not project.policy.is_masked(path) and can_be_cached(checkout, path):
            artifacts.append(path)
    return artifacts


class Artifacts:
    def __init__(self, project: Project, dvc: DvcRunner, work: WorkFolder) -> None:
        self._project = project
        self._cache = project.pipeline.cache
        self._dvc = dvc
        self._work = work

    async def store(self, checkout: Path, scratch: Path) -> Path | None:
        """Put the checkout's artifacts in the cache. Return the file that points to them."""
        artifacts = find_artifacts(self._project, checkout)
        if not artifacts:
            return None
        sources = {path: checkout / path for path in artifacts}
        await self.put_in_cache(scratch, {scaffold.ARTIFACTS: sources})
        return scratch / scaffold.ARTIFACTS

    async def put_in_cache(self, scratch: Path, pointers: dict[str, dict[str, Path]]) -> None:
        """Write each pointer file in `scratch`, given the real place of each path that it names."""
        (scratch / ".dvc").mkdir()
        if not self._cache.exists():
            ignore_contents(self._cache)  # or `dvc exp apply` would stash it
        for pointer, sources in pointers.items():
            for path, source in sources.items():
                untrusted.make_way(scratch, path).symlink_to(source)
            outs = [{"path": path, "hash": "md5"} for path in sources]
            untrusted.write(scratch, pointer, json.dumps({"wdir": "..", "outs": outs}).encode())
        await self._dvc.run("store", scratch, pointers=list(pointers), cache=str(self._cache))

    async def restore(self, checkout: Path) -> None:
        """Copy the artifacts that the checkout's commit points to out of the cache."""
        pointer = untrusted.read(checkout, scaffold.ARTIFACTS)
        if not pointer:
            return
        with self._work.scratch() as scratch:
            (scratch / ".dvc").mkdir()
            untrusted.write(scratch, scaffold.ARTIFACTS, pointer)
            try:
                await self._dvc.run(
                    "restore", scratch, pointer=scaffold.ARTIFACTS, cache=str(self._cache)
                )
            except LabError as error:
                raise LabError(
                    f"A node's task.artifacts are not all in the DVC cache, {self._cache}. "
                    "`dvc gc` removes them unless it is given --all-branches. "
                    f"Put them back, and resume. {error}"
                ) from None
            for name, _ in untrusted.walk(scratch, {".dvc", scaffold.FOLDER}.__contains__):
                if untrusted.is_file(scratch, name):
                    (scratch / name).rename(untrusted.make_way(checkout, name))
