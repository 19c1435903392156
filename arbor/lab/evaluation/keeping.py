"""Keeps what a dev run made with its node: reports for git, and the rest in the DVC cache."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.dvc.artifacts import Artifacts, can_be_cached, matching
from arbor.lab.repo import scaffold
from arbor.lab.repo.paths import folders_of, is_within
from arbor.lab.repo.project import Project
from arbor.lab.work_folder import WorkFolder
from arbor.secrets import Secrets

_OUTPUTS = f"{scaffold.FOLDER}/outputs.dvc"  # thrown away, since the lock file points to them
_DVCS_FILES = (".dvc", ".dvcignore", "dvc.yaml", "dvc.lock")
_MOST_ONE_BY_ONE = 200  # files of a folder; one with more is kept whole, if all of it may be
_MOST_KEPT = 2000  # files of a folder that can't be kept whole
_BLOCK = 4_000_000  # characters that are searched for secrets at a time


class Keeper:
    def __init__(
        self, project: Project, secrets: Secrets, artifacts: Artifacts, work: WorkFolder
    ) -> None:
        self._project = project
        self._secrets = secrets
        self._artifacts = artifacts
        self._work = work

    async def keep(self, checkouts: list[Path], stage_folder: Path) -> list[str]:
        """Put what git is to have in `stage_folder`. Return the paths of what went to the cache."""
        project = self._project
        candidate = checkouts[0]
        self._copy_reports(candidate, stage_folder)

        outputs = {}
        for name in project.pipeline.cached:
            if can_be_cached(candidate, name):
                outputs[name] = candidate / name
        wanted: dict[str, Path] = {}
        for checkout in checkouts:
            wanted |= self._places({name: checkout / name for name in self._wanted(checkout)})
        if not outputs and not wanted:
            return []

        pointers = {_OUTPUTS: outputs, scaffold.KEPT: wanted}
        with self._work.scratch() as scratch:
            for name in project.protection.dvc_files:
                if name.endswith(".dvcignore"):
                    untrusted.write(scratch, name, project.git.content(project.base, name) or b"")
            await self._artifacts.put_in_cache(
                scratch, {pointer: sources for pointer, sources in pointers.items() if sources}
            )
            if wanted:
                untrusted.copy(scratch, stage_folder, [scaffold.KEPT])
        return [*outputs, *wanted]

    def _copy_reports(self, candidate: Path, stage_folder: Path) -> None:
        largest = self._project.task.max_file_mb * 1e6
        for report in self._project.reports:
            if report.endswith(scaffold.LOCK) or is_within(report, [scaffold.FOLDER]):
                continue
            files = untrusted.files(candidate, report) or []
            small = [name for name in files if (candidate / name).stat().st_size <= largest]
            untrusted.copy(candidate, stage_folder, small)

    def _wanted(self, checkout: Path) -> list[str]:
        """Return what `task.eval.keep` names.

        A folder with few files is named file by file, so that `dvc exp apply` leaves the user's own
        files in it alone.
        """
        matches = matching(checkout, self._project.task.eval.keep)
        wanted = []
        for name in matches:
            if is_within(name, set(matches) - {name}) or not untrusted.status(checkout, name):
                continue
            files = self._files_to_keep(checkout, name)
            for file in files:
                self._blank_secrets(checkout, file)
            is_many = len(files) > _MOST_ONE_BY_ONE
            if is_many and files == sorted(untrusted.files(checkout, name) or []):
                wanted.append(name)
            else:
                wanted += files[:_MOST_KEPT]
        return wanted

    def _files_to_keep(self, checkout: Path, name: str) -> list[str]:
        project = self._project
        kept_otherwise = frozenset(
            [*project.inputs.shared, *project.pipeline.cached, *project.reports, ".git", ".dvc"]
        )
        paths = [name]
        if not (checkout / name).is_symlink():
            paths += [path for path, _ in untrusted.walk(checkout, below=name)]
        files = []
        for path in paths:
            if untrusted.files(checkout, path) != [path] or is_within(path, kept_otherwise):
                continue
            if not project.policy.is_masked(path) and not path.endswith(_DVCS_FILES):
                files.append(path)
        return sorted(files)

    def _blank_secrets(self, checkout: Path, name: str) -> None:
        file = checkout / name
        if not self._secrets.values:
            return
        # A file that is no text, such as a checkpoint, would be spoiled.
        with suppress(UnicodeDecodeError):
            if any(self._secrets(block) != block for block in _blocks_of_lines(file)):
                blanked = [self._secrets(block).encode() for block in _blocks_of_lines(file)]
                untrusted.write(checkout, name, b"".join(blanked))

    def _places(self, files: dict[str, Path]) -> dict[str, Path]:
        """Move aside those whose own path git or DVC has already."""
        policy = self._project.policy
        taken = frozenset([*policy.tracked, *self._project.pipeline.owned])
        above_taken = folders_of(taken) if files else set()
        placed = {}
        for name, source in files.items():
            if is_within(name, taken) or name in above_taken or name in policy.artifacts:
                name = f"{scaffold.FOLDER}/kept/{name}"
            placed[name] = source
        return placed


def _blocks_of_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="") as file:
        while block := file.read(_BLOCK):
            yield block + file.readline(_BLOCK)
