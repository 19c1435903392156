"""Picks the sandbox, and works out what each kind of command may read and write."""

import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from arbor import bundled
from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.scripts import words
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.caches import named_caches
from arbor.lab.sandbox.environment import trusted_environment
from arbor.lab.sandbox.landlock import Landlock
from arbor.lab.sandbox.protocol import Access, Sandbox, Unsealed
from arbor.tree import Split

# Coding agents' own folders in the user's, and the variables that move them.
AGENT_HOMES = {
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".config/mini-swe-agent": "MSWEA_GLOBAL_CONFIG_DIR",
}
HOME_SECRETS = [
    *(".ssh", ".gnupg", ".arbor", ".env", ".netrc", ".git-credentials", ".pypirc", ".npmrc"),
    *(".aws", ".azure", ".kube", ".docker", ".kaggle", ".config/gcloud", ".config/gh", ".config/dvc"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".cargo/credentials.toml"),
    *(".claude.json", *AGENT_HOMES),
    # Keys are usually exported in these.
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".bash_history", ".zsh_history"),
]
# Sockets through which a command could start another one outside.
SOCKETS = ["/run/user", "/run/dbus", "/run/docker.sock", "/run/podman", "/run/munge"]
_MOST_READ_ONLY = 64  # mounts are dear. A change to any further protected file is found after the command
_BACKENDS: dict[str, type[Bubblewrap | Landlock]] = {"bubblewrap": Bubblewrap, "landlock": Landlock}  # best first


def unavailable(config: Config) -> str:
    """Why commands would run unconfined, and the cure; or nothing."""
    if config.sandbox.mode == "off":
        return "it is turned off"
    problems = [kind.probe() for name, kind in _BACKENDS.items() if config.sandbox.backend in ("auto", name)]
    return "; and ".join(problems) if all(problems) else ""


def choose_sandbox(config: Config) -> Sandbox:
    settings = config.sandbox
    if not (problem := unavailable(config)):
        return next(
            kind() for name, kind in _BACKENDS.items() if settings.backend in ("auto", name) and not kind.probe()
        )
    if settings.mode == "required" or (settings.mode == "auto" and settings.backend != "auto"):
        raise UsageError(
            f"{'sandbox=required' if settings.mode == 'required' else 'sandbox.backend is set'}, but {problem}."
        )
    if not settings.network:
        raise UsageError(f"sandbox.network=false needs the sandbox, but {problem}.")
    return Unsealed()


class Boundaries:
    def __init__(self, config: Config, inputs: Inputs, read_only: list[str], private: list[Path], work: Path) -> None:
        """`private`: git's and DVC's stores, and Arbor's own folders."""
        self._inputs, self._policy, self._repo, self._config = inputs, inputs.policy, inputs.policy.repo, config
        self.history, self.warm = work / "history", work / "warm"
        self._caches = named_caches(trusted_environment(config), self._repo)
        self.writable = [self._path(name) for name in config.sandbox.writable]
        for path in self.writable:
            if self._repo.is_relative_to(path) or path.is_relative_to(self._repo / ".git"):
                raise UsageError(f"sandbox.writable: {path} would open the repository itself. Name a smaller folder.")
            if not path.exists():
                path.mkdir(parents=True)
        readable = [self._path(name) for name in config.sandbox.readable]
        secrets = [Path.home() / name for name in HOME_SECRETS] + [folder / ".env" for folder in self._repo.parents]
        secrets += [self._caches["HF_HOME"] / name for name in ("token", "stored_tokens") if "HF_HOME" in self._caches]
        moved = {name: os.environ.get(variable) for name, variable in AGENT_HOMES.items()}
        self._moved = {f"~/{name}": place for name, place in moved.items() if place}
        secrets += map(Path, self._moved.values())
        denied = {path.resolve() for path in [*secrets, *map(Path, SOCKETS)]} - {*readable, *self.writable}
        packages = list(_packages(config.sandbox.deny_packages))
        self._package_folders = [package.parent for package in packages]
        denied |= {*map(self._path, config.sandbox.deny), *packages}
        self.denied = sorted(denied | {path.resolve() for path in private})
        self._reopened = sorted({*readable, *self._tools_in_tmp(config)})
        self._read_only = read_only[:_MOST_READ_ONLY]

    def _path(self, name: str) -> Path:
        return (self._repo / Path(name).expanduser()).resolve()

    def _tools_in_tmp(self, config: Config) -> Iterator[Path]:
        """Commands get a fresh /tmp, but still need a Python, a program or a script that lives in the real one."""
        folders = [Path(entry) for name in ("PATH", "PYTHONPATH") for entry in os.environ.get(name, "").split(":")]
        steps = config.task.eval
        commands = [config.executor.command, config.task.setup, steps.train, steps.produce, steps.dev]
        named = [Path(word) for command in commands if isinstance(command, str) for word in words(command)]
        for path in [*folders, *named, Path(sys.prefix), Path(sys.base_prefix), bundled.EXAMPLES]:
            apart = not path.is_relative_to(self._repo) and not self._repo.is_relative_to(path)
            if path.is_relative_to("/tmp") and apart and os.path.exists(path):  # noqa: PTH110 - a word may be too long
                yield next((it for it in path.parents[:2] if (it / "pyvenv.cfg").exists()), path)

    def for_agent(self, checkout: Path, tmp: Path, layers: Path, logins: list[str]) -> Access:
        """`logins` are a coding agent's own files, which no other command sees. Nothing here is read-only."""
        own = [path for name in logins if (path := self._path(self._moved.get(name, name))).exists()]
        access = self.for_evaluation(checkout, tmp, layers, "dev", scoring=False)
        denied = [path for path in access.denied if path not in own]
        folder = self._config.task.folder
        return replace(access, folder=folder, read_only=[], writable=[*self.writable, *own], denied=denied)

    def for_evaluation(self, checkout: Path, tmp: Path, layers: Path, split: Split, scoring: bool) -> Access:
        """`scoring`: it may read the answers."""
        self._policy.look_again()
        repo, placement = self._repo, self._inputs.placement(split, scoring)
        withheld = [repo / name for name in self._inputs.withheld(placement.crowds)] if placement.crowds else []
        return Access(
            checkout=checkout,
            repo=repo,
            folder="",
            tmp=tmp,
            history=self.history,
            inputs=sorted(placement.mounted if placement.crowds else placement.all),
            crowds=placement.crowds,
            read_only=self._read_only,
            readable=self._reopened,
            writable=self.writable,
            keeps_writes=split == "dev",
            caches=self._caches,
            environments=[(repo / name).resolve() for name in placement.all if self._is_environment(name)],
            layers=layers,
            warm=self.warm,
            denied=[*self.denied, *self._policy.masked_for_real(split, scoring), *withheld],
            listable=self._package_folders,
            network=self._config.sandbox.network,
        )

    def _is_environment(self, name: str) -> bool:
        return f"{name}/" in self._policy.environments or name.endswith("node_modules")


def _packages(names: Iterable[str]) -> Iterator[Path]:
    for spec in filter(None, map(importlib.util.find_spec, names)):
        yield from (Path(place).resolve() for place in spec.submodule_search_locations or [str(spec.origin)])
