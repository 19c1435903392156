"""A checkout as an agent's file tools see it: the same files as its commands, and no others."""

import os
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.lab import Lab
from arbor.lab.repo.paths import is_within


class CheckoutFiles:
    def __init__(self, lab: Lab, root: Path) -> None:
        self.lab, self.root = lab, root

    def paths(self) -> list[str]:
        """Of the folder in which commands start, and from there."""
        lab, inputs, top = self.lab, self.lab.inputs.placement().all, self.lab.config.task.folder
        start = self.root / top
        found = [path + "/" * (lab.repo / path).is_dir() for path in inputs]
        for parent, folders, files in os.walk(start) if start.resolve() == start else []:
            prefix = "" if parent == str(self.root) else f"{Path(parent).relative_to(self.root)}/"
            folders[:] = [name for name in folders if self._is_listed(f"{prefix}{name}/", inputs)]
            found += [prefix + name for name in files if self._is_listed(prefix + name, inputs)]
        inside = [
            path
            for path in found
            if (not top or is_within(path, [top])) and not lab.policy.is_masked(path)
        ]
        return sorted(path.removeprefix(f"{top}/") for path in inside)

    def _is_listed(self, path: str, inputs: frozenset[str]) -> bool:
        is_own = Path(path).name in (".git", ".dvc", ".arbor-eval", "dvc.lock")
        return not is_own and not is_within(path, inputs) and path not in self.lab.policy.caches

    def _relative(self, path: str) -> str:
        """From the top. Commands see the checkout at the repository's own path, so an agent may well use that."""
        if "\0" in path:
            raise UsageError("A path can't hold a null character.")
        tops = [top for top in (self.root, self.lab.repo) if Path(path).is_relative_to(top)]
        name = os.path.normpath(
            Path(path).relative_to(tops[0]) if tops else Path(self.lab.config.task.folder, path)
        )
        if name.startswith(("/", "../")) or name == "..":
            raise UsageError(f"{path} is outside the repository.")
        return name

    def resolve(self, path: str) -> Path:
        lab, name = self.lab, self._relative(path)
        inputs = lab.inputs.placement().all
        real = Path(os.path.realpath((lab.repo if is_within(name, inputs) else self.root) / name))
        if real.is_relative_to(self.root):
            inside = real.relative_to(self.root).as_posix()
            allowed = not is_within(inside, [".git"]) and not lab.policy.is_masked(inside)
        else:
            lab.policy.look_again()
            masked = [*lab.policy.masked_for_real(), *lab.boundaries.denied]
            allowed = any(
                real.is_relative_to((lab.repo / entry).resolve()) for entry in inputs
            ) and not any(
                real.is_relative_to(entry) for entry in masked if not lab.repo.is_relative_to(entry)
            )
        if not allowed or lab.policy.is_masked(name):
            raise UsageError(f"{path} is off limits.")
        return real

    def resolve_for_writing(self, path: str) -> Path:
        real = self.resolve(path)
        if not real.is_relative_to(self.root):
            raise UsageError(f"{path} is a shared input, and read-only.")
        name = real.relative_to(self.root).as_posix()
        if name not in self.lab.policy.artifacts and (
            objection := self.lab.protection.objection(name)
        ):
            raise UsageError(f"{objection}: changing it would void this experiment.")
        return real
