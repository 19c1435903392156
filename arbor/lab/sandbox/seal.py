"""Everything that confines a task's commands: the sandbox, its boundaries and their variables."""

import os
from pathlib import Path

from arbor.config import Config
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.lab.sandbox import trackers
from arbor.lab.sandbox.boundaries import Boundaries
from arbor.lab.sandbox.environment import (
    confined_environment,
    keeping_library_paths,
    trusted_environment,
)
from arbor.lab.sandbox.protocol import Sandbox
from arbor.secrets import Secrets

_BUILDS = ".arbor-builds"  # of a checkout


class Seal:
    def __init__(
        self,
        config: Config,
        project: Project,
        sandbox: Sandbox,
        study_id: str,
        home: Path,
        work: Path,
    ) -> None:
        """`home` is the study's folder, and `work` its work folder. No command may read them."""
        self._project = project
        self._work = work
        self.sandbox = sandbox
        self.secrets = Secrets.of(config, project.repo)
        self.env = confined_environment(config, self.secrets, study_id)
        self.withheld_variables = set(trusted_environment(config)) - set(self.env)
        self.withheld_variables -= set(trackers.withheld(config))  # those are no secrets

        # The repository's other checkouts hold the hidden files too.
        private = [path for path in project.worktrees() if not path.is_relative_to(work)]
        private += [project.git_dir, *project.pipeline.stores, work.parent, home]
        private += [project.repo / name for name in project.private_files]
        private += trackers.stores_elsewhere(config, project.repo)
        read_only = project.protection.read_only()
        self.boundaries = Boundaries(
            config, self.env, project.inputs, project.python, read_only, private, work
        )
        if not sandbox.sealed:
            self.env |= keeping_library_paths(self.env, home)

    def path_variables(self, checkout: Path) -> dict[str, str]:
        """Return the variables that lead imports, programs and builds to a checkout's code."""
        seen_at = self._project.repo if self.sandbox.mounts else checkout
        variables = {
            name: str(seen_at / _BUILDS / name) for name in self.boundaries.build_variables
        }
        if not self.sandbox.mounts:  # an editable install would import the user's own checkout
            variables |= self._search_paths(checkout)
        return variables

    def _search_paths(self, checkout: Path) -> dict[str, str]:
        python = self._project.python
        python_path = [str(checkout / root) for root in python.roots]
        python_path += [
            entry for entry in self.env.get("PYTHONPATH", "").split(os.pathsep) if entry
        ]
        variables = {
            "PYTHONPATH": self._moved_to(checkout, python_path),
            "PATH": self._moved_to(checkout, self.env["PATH"].split(os.pathsep)),
            "GIT_CEILING_DIRECTORIES": str(self._work),
        }
        if python.managed:
            variables["VIRTUAL_ENV"] = str(python.managed)
            variables["CONDA_DEFAULT_ENV"] = ""  # while it is set, Poetry ignores $VIRTUAL_ENV
        return variables

    def _moved_to(self, checkout: Path, entries: list[str]) -> str:
        """Return a search path in which the repository's folders are those of the checkout."""
        repo = self._project.repo
        moved = []
        for entry in entries:
            path = Path(entry)
            if path.is_relative_to(repo) and not path.is_relative_to(self._work):
                name = path.relative_to(repo).as_posix()
                if not is_within(name, self._project.policy.environments):
                    entry = str(checkout / name)
            moved.append(entry)
        return os.pathsep.join(dict.fromkeys(moved))
