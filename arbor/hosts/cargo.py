"""Works out which of the user's files outside git go to the host, and which stay."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from arbor.config import Settings
from arbor.errors import UsageError
from arbor.hosts.folder import Entry
from arbor.lab import Git, trusted_environment
from arbor.lab.repo.paths import Patterns, is_within
from arbor.lab.repo.policy import NEVER_DATA, SECRETS
from arbor.lab.repo.project import Project
from arbor.tree import SESSIONS, Sharing

_LOGINS = Patterns([*SECRETS, "kaggle.json", ".pypirc", ".npmrc"])
_FILTERS_WITH_A_STORE = ("lfs", "git-crypt")


@dataclass
class Cargo:
    """Each name is a path from the top of the repository."""

    sizes: dict[str, int] = field(default_factory=dict)  # of the files
    others: dict[str, Entry] = field(default_factory=dict)  # links, and empty folders
    held_out: set[str] = field(default_factory=set)  # with those that the commit holds
    ignored: list[str] = field(default_factory=list)  # by git, at home
    environments: list[str] = field(default_factory=list)  # the active one first
    logins: list[str] = field(default_factory=list)  # they lie among the data, and stay
    elsewhere: list[str] = field(default_factory=list)  # what is named outside, and stays


def find_cargo(settings: Settings, base: str, sharing: Sharing) -> Cargo:
    """Return what a study's commands would be given here. It takes no sandbox to tell."""
    config = settings.config
    repo = settings.repo
    env = trusted_environment(config)
    project = Project(config, repo, base, settings.private_files, env, mounts=False)
    _check_filters(project)
    project.inputs.share(sharing)

    policy = project.policy
    environments = [name.rstrip("/") for name in policy.environments]
    active = os.environ.get("VIRTUAL_ENV")
    environments.sort(key=lambda name: str(repo / name) != active)
    cargo = Cargo(environments=environments)
    not_data = [*environments, *project.inputs.logs]
    walk = _Walk(project, cargo)
    for name in [*project.inputs.shared, *_settings_files(settings)]:
        if not is_within(name, not_data) and name not in policy.tracked:
            walk.add(name, ancestors=frozenset())

    every_file = [*cargo.sizes, *policy.tracked]
    cargo.held_out = {name for name in every_file if _is_held_out(project, name)}
    cargo.ignored = _ignored(project.git)
    outside = [*policy.elsewhere, *project.pipeline.external]
    for name in policy.links:
        if not (repo / name).resolve().is_relative_to(repo):
            outside.append((repo / name).resolve())
    cargo.elsewhere = sorted(set(map(str, outside)))
    return cargo


def _is_held_out(project: Project, name: str) -> bool:
    is_private = name in project.private_files or name in _LOGINS
    return not is_private and project.policy.is_masked(name)


def _settings_files(settings: Settings) -> list[str]:
    """Return what a study reads beside its data: hooks, skills and the latest audit."""
    folder = settings.repo / settings.config.task.folder
    paths = [folder / script for script in settings.config.hooks.model_dump().values() if script]
    paths += [folder / ".arbor/skills", settings.repo / SESSIONS / "audit.json"]
    names = [os.path.relpath(path, settings.repo) for path in paths if path.exists()]
    return [name for name in names if not name.startswith("../")]


def _ignored(git: Git) -> list[str]:
    status = git.paths("status", "--porcelain", "--ignored=matching", "--no-renames")
    names = [line.removeprefix("!! ") for line in status if line.startswith("!! ")]
    # A link to a folder may arrive as a folder, or the other way round.
    return [name.rstrip("/") for name in names]


def _check_filters(project: Project) -> None:
    """Refuse a commit that holds only pointers or ciphers, which the host would take for data."""
    paths = os.fsencode("\0".join(project.policy.tracked))
    fields = project.git("check-attr", "-z", "--stdin", "filter", stdin=paths).split("\0")
    for path, name in zip(fields[::3], fields[2::3], strict=False):
        if name in _FILTERS_WITH_A_STORE:
            raise UsageError(
                f"{path} is kept with git's {name} filter, so the commit doesn't hold its content. "
                "Keep such files out of git, where they are sent as data. "
                "Or clone the repository on the host, and run Arbor there."
            )


@dataclass(frozen=True)
class _Walk:
    project: Project
    cargo: Cargo
    _first_names: dict[Path, str] = field(default_factory=dict)  # of each file, by its real path

    def add(self, name: str, ancestors: frozenset[Path]) -> None:
        repo = self.project.repo
        path = repo / name
        real_path = Path(os.path.realpath(path))
        if path.name in NEVER_DATA or name in self.project.private_files:
            return
        if path.is_symlink() and (real_path.is_relative_to(repo) or not real_path.exists()):
            self._add_link(name, real_path)
        elif path.is_dir():
            self._add_folder(name, real_path, ancestors)
        elif name in _LOGINS:
            self.cargo.logins.append(name)
        elif path.is_file():
            self._add_file(name, real_path)

    def _add_file(self, name: str, real_path: Path) -> None:
        """Add a file. What hides it here by its real path must hide it there too."""
        policy = self.project.policy
        if not os.access(real_path, os.R_OK):
            raise UsageError(f"{name} can't be read. Mend that, or name the data in task.data.")
        is_held_out = any(real_path.is_relative_to(path.resolve()) for path in policy.elsewhere)
        if is_held_out and not policy.is_masked(name):
            raise UsageError(
                f"{name} is held out by its path outside the repository, which it won't have on "
                f"the host. In task.hidden, labels or answers, name it as {name}."
            )
        first_name = self._first_names.setdefault(real_path, name)
        if first_name == name:
            self.cargo.sizes[name] = real_path.stat().st_size
        else:
            target = os.path.relpath(f"/{first_name}", Path("/", name).parent)
            self.cargo.others[name] = Entry("link", target)

    def _add_link(self, name: str, real_path: Path) -> None:
        """Add a link as a link. One that leads nowhere here may lead to the host's own data."""
        repo = self.project.repo
        target = str((repo / name).readlink())
        if real_path.is_relative_to(repo):
            target = os.path.relpath(real_path, (repo / name).parent)
        self.cargo.others[name] = Entry("link", target)

    def _add_folder(self, name: str, real_path: Path, ancestors: frozenset[Path]) -> None:
        is_loop = real_path in ancestors or self.project.repo.is_relative_to(real_path)
        if is_loop or name in self.cargo.environments:
            return
        children = sorted(child.name for child in real_path.iterdir())
        if not children:
            self.cargo.others[name] = Entry("folder")
        for child in children:
            self.add(f"{name}/{child}", ancestors | {real_path})
