"""A checkout as an agent's file tools see it: the same files as its commands, and no others."""

import os
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project

_ARBOR_FOLDERS = (".git", ".dvc", ".arbor-eval", "dvc.lock")


class CheckoutFiles:
    def __init__(self, project: Project, denied: list[Path], root: Path) -> None:
        """`denied` are the real paths that the sandbox closes."""
        self._project = project
        self._policy = project.policy
        self._denied = denied
        self.root = root

    @property
    def folder(self) -> Path:
        """Return the folder in which commands start."""
        return self.root / self._project.task.folder

    def paths(self) -> list[str]:
        """Return the files and shared folders below the starting folder, relative to it."""
        inputs = self._project.inputs.placement().all
        paths = self._own_files(inputs)
        for name in inputs:
            is_folder = (self._project.repo / name).is_dir()
            paths.append(f"{name}/" if is_folder else name)

        top = self._project.task.folder
        if top:
            paths = [path for path in paths if is_within(path, [top])]
        visible = [path for path in paths if not self._policy.is_masked(path)]
        return sorted(path.removeprefix(f"{top}/") for path in visible)

    def _own_files(self, inputs: frozenset[str]) -> list[str]:
        if self.folder.resolve() != self.folder:  # a command has put a link in its place
            return []
        paths = []
        for parent, folders, files in os.walk(self.folder):
            prefix = "" if parent == str(self.root) else f"{Path(parent).relative_to(self.root)}/"
            folders[:] = [name for name in folders if self._is_listed(f"{prefix}{name}/", inputs)]
            paths += [prefix + name for name in files if self._is_listed(prefix + name, inputs)]
        return paths

    def _is_listed(self, path: str, inputs: frozenset[str]) -> bool:
        if Path(path).name in _ARBOR_FOLDERS:
            return False
        return not is_within(path, inputs) and path not in self._policy.caches

    def _relative_to_repository(self, path: str) -> str:
        """Return an agent's path relative to the top of the checkout."""
        if "\0" in path:
            raise UsageError("A path can't hold a null character.")
        relative = Path(self._project.task.folder, path)
        # Commands see the checkout at the repository's own path, so an agent may well use that.
        for top in (self.root, self._project.repo):
            if Path(path).is_relative_to(top):
                relative = Path(path).relative_to(top)
                break
        name = os.path.normpath(relative)
        if name.startswith(("/", "../")) or name == "..":
            raise UsageError(f"{path} is outside the repository.")
        return name

    def resolve(self, path: str) -> Path:
        """Return the real path of a file that the agent may read."""
        name = self._relative_to_repository(path)
        inputs = self._project.inputs.placement().all
        top = self._project.repo if is_within(name, inputs) else self.root
        real = Path(os.path.realpath(top / name))
        if real.is_relative_to(self.root):
            inside = real.relative_to(self.root).as_posix()
            is_allowed = not is_within(inside, [".git"]) and not self._policy.is_masked(inside)
        else:
            is_allowed = self._is_open_input(real, inputs)
        if not is_allowed or self._policy.is_masked(name):
            raise UsageError(f"{path} is off limits.")
        return real

    def _is_open_input(self, real: Path, inputs: frozenset[str]) -> bool:
        repo = self._project.repo
        self._policy.rescan()
        for closed in [*self._policy.masked_real_paths(), *self._denied]:
            if real.is_relative_to(closed) and not repo.is_relative_to(closed):
                return False
        return any(real.is_relative_to((repo / name).resolve()) for name in inputs)

    def resolve_for_writing(self, path: str) -> Path:
        """Return the real path of a file that the agent may change."""
        real = self.resolve(path)
        if not real.is_relative_to(self.root):
            raise UsageError(f"{path} is a shared input, and read-only.")
        name = real.relative_to(self.root).as_posix()
        objection = self._project.protection.objection(name)
        if objection and name not in self._policy.artifacts:
            raise UsageError(f"{objection}: changing it would void this experiment.")
        return real
