"""Works out what each kind of command may read, write and reach."""

import importlib.util
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from string import Template

from arbor import bundled
from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.python import Python
from arbor.lab.repo.scripts import words
from arbor.lab.sandbox import caches, ports
from arbor.lab.sandbox.home import home_folders, links_on_the_way
from arbor.lab.sandbox.places import PLACES
from arbor.lab.sandbox.protocol import Access
from arbor.lab.sandbox.toolchains import paths_in, toolchains
from arbor.tree import Split

# Coding agents' own folders in the user's, and the variables that move them.
AGENT_HOMES = {
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".config/mini-swe-agent": "MSWEA_GLOBAL_CONFIG_DIR",
}
_SECRETS_IN_PROJECTS = [".env", ".envrc"]
_MOST_READ_ONLY = (
    64  # mounts are dear. A change to any further protected file is found after the command
)
_TMP = Path("/tmp")


class Boundaries:
    def __init__(
        self,
        config: Config,
        env: dict[str, str],
        inputs: Inputs,
        python: Python,
        read_only: list[str],
        private: list[Path],
        work: Path,
    ) -> None:
        """`env` is what commands get. `private` are git's and DVC's stores, and Arbor's own folders."""
        self._config, self._inputs, self._policy, self._repo = (
            config,
            inputs,
            inputs.policy,
            inputs.policy.repo,
        )
        self.history, self.warm = work / "history", work / "warm"
        self._read_only = read_only[:_MOST_READ_ONLY]
        self._python_path = [
            *python.libraries,
            *(self._repo / root for root in python.installed_roots),
        ]
        self._cache_variables = caches.cache_variables(env, self._repo)
        self._moved_logins = {
            f"~/{name}": os.environ[it] for name, it in AGENT_HOMES.items() if os.environ.get(it)
        }
        self.writable = self._make_writable()
        self.ports = ports.open_ports(config, env, self._commands())

        self.opened = [self._path(name) for name in config.sandbox.readable]
        self.homes = [
            home
            for home in home_folders(self._repo)
            if not _is_in(home, [*self.opened, *self.writable])
        ]
        named_caches = self._narrow(caches.known_caches(env, Path.home()))
        self._caches = [path.resolve() for path in named_caches if path.is_dir()]
        self._given = [
            *(
                self._repo / Path(name).expanduser()
                for name in [*config.sandbox.readable, *config.sandbox.writable]
            ),
            *named_caches,
            *self._narrow(self._needed(env, python)),
        ]
        self._closed_on_purpose = self._named_denials(env) | {path.resolve() for path in private}
        self.denied = sorted(self._secrets() | self._closed_on_purpose)

    def for_agent(self, checkout: Path, tmp: Path, layers: Path, logins: list[str]) -> Access:
        """`logins` are a coding agent's own files, which no other command sees. Nothing here is read-only."""
        named = [
            self._repo / Path(self._moved_logins.get(name, name)).expanduser() for name in logins
        ]
        own = [path.resolve() for path in named if path.exists()]
        access = self.for_evaluation(checkout, tmp, layers, "dev", scoring=False)
        return replace(
            access,
            folder=self._config.task.folder,
            read_only=[],
            links=[*access.links, *(link for path in named for link in links_on_the_way(path))],
            writable=[*self.writable, *own],
            denied=[path for path in access.denied if path not in own],
        )

    def for_evaluation(
        self, checkout: Path, tmp: Path, layers: Path, split: Split, scoring: bool
    ) -> Access:
        """With `scoring`, it may read the answers."""
        self._policy.rescan()
        repo, placement = self._repo, self._inputs.placement(split, scoring)
        withheld = (
            [repo / name for name in self._inputs.withheld(placement.linked_folders)]
            if placement.linked_folders
            else []
        )
        denied = [*self.denied, *self._policy.masked_real_paths(split, scoring), *withheld]
        named = [*self._given, *self._narrow([*self._policy.elsewhere, *self._inputs.outside])]
        readable = self._readable(named, denied)
        return Access(
            checkout=checkout,
            repo=repo,
            folder="",
            tmp=tmp,
            history=self.history,
            inputs=sorted(placement.mounted if placement.linked_folders else placement.data),
            linked_folders=placement.linked_folders,
            read_only=self._read_only,
            homes=self.homes,
            readable=readable,
            links=sorted({link for path in named for link in links_on_the_way(path)}),
            manifests=self._manifests_in_repo(),
            python_path=self._python_path,
            writable=self.writable,
            keeps_writes=split == "dev",
            cache_variables=self._cache_variables,
            caches=[path for path in self._caches if not _is_in(path, denied)],
            environments=[
                (repo / name).resolve() for name in placement.all if self._is_environment(name)
            ],
            layers=layers,
            warm=self.warm,
            denied=denied,
            network=self._config.sandbox.network,
            ports=self.ports,
            denied_ports=ports.denied_ports(self._config),
            sockets=[
                *map(Path, PLACES.system_sockets),
                *filter(_is_socket, [*self.opened, *self.writable]),
            ],
        )

    def is_closed_by_default(self, path: Path) -> bool:
        """Return whether `sandbox.readable` would open a real path that commands can't read now."""
        if _is_in(path, [self._repo, *self._closed_on_purpose, *self._policy.masked_real_paths()]):
            return False
        if _is_in(path, self.denied):
            return True
        given = [named.resolve() for named in [*self._given, *self._inputs.outside]]
        is_on_the_way = any(path in other.parents for other in [self._repo, *given])
        return (
            _is_in(path, [*self.homes, _TMP])
            and path != _TMP
            and not is_on_the_way
            and not _is_in(path, given)
        )

    def _path(self, name: str) -> Path:
        return (self._repo / Path(name).expanduser()).resolve()

    def _make_writable(self) -> list[Path]:
        paths = [self._path(name) for name in self._config.sandbox.writable]
        for path in paths:
            if self._repo.is_relative_to(path) or path.is_relative_to(self._repo / ".git"):
                raise UsageError(
                    f"sandbox.writable: {path} would open the repository itself. Name a smaller folder."
                )
            if not path.exists():
                path.mkdir(parents=True)
        return paths

    def _commands(self) -> list[str]:
        task = self._config.task
        steps = [task.eval.train, task.eval.produce, task.eval.dev, task.eval.test, task.eval.final]
        return [
            command
            for command in [self._config.executor.command, task.setup, *steps]
            if isinstance(command, str)
        ]

    def _needed(self, env: dict[str, str], python: Python) -> Iterator[Path]:
        """Yield the toolchains, and the paths that the user's own settings name."""
        task, executor = self._config.task, self._config.executor
        environments = [Path(sys.prefix), Path(sys.base_prefix), *python.environments]
        yield from toolchains(env, Path.home(), environments, [*self.homes, _TMP])
        yield from python.libraries
        yield from (bundled.PACKAGE, bundled.EXAMPLES)
        yield from (
            folder / name
            for folder in self._repo.parents
            for name in [*PLACES.manifests, "node_modules"]
        )
        for name in [*task.vars, *task.env]:
            yield from paths_in(env.get(name, ""))
        for word in words(executor.command or ""):
            yield from paths_in(word)
        # A model may have drafted the task's commands, or a stranger. So they open nothing in a home folder.
        for command in [task.setup, task.eval.train, task.eval.produce, task.eval.dev]:
            for word in words(command) if isinstance(command, str) else []:
                if word.startswith("/tmp/") and not _is_in(
                    Path(os.path.realpath(word)), self.homes
                ):
                    yield Path(word)
                    yield from (
                        folder
                        for folder in Path(word).parents[:2]
                        if _exists(folder / "pyvenv.cfg")
                    )

    def _narrow(self, paths: Iterable[Path]) -> list[Path]:
        """Return those that exist, without any that would open a whole home folder or all beside the repository."""
        home = Path.home().resolve()
        wide = {
            self._repo,
            _TMP,
            *self.homes,
            *(home / name for name in (".cache", ".config", ".local/share")),
        }
        wide |= {parent for path in wide for parent in path.parents}
        return sorted(path for path in set(paths) if _exists(path) and path.resolve() not in wide)

    def _readable(self, named: list[Path], denied: list[Path]) -> list[Path]:
        """Return the outermost real paths. Those outside the closed places are readable anyway."""
        closed = [*self.homes, _TMP, Path("/dev/shm")]
        unwanted = {*denied, self._repo}
        paths = {path.resolve() for path in named if _exists(path)} - set(self.writable)
        paths = {
            path
            for path in paths
            if _is_in(path, closed) and unwanted.isdisjoint([path, *path.parents])
        }
        return sorted(path for path in paths if not _is_covered(path, paths, self.homes))

    def _secrets(self) -> set[Path]:
        secrets = [Path.home() / name for name in [*PLACES.secrets_in_home, *AGENT_HOMES]]
        secrets += [cache / name for cache in self._caches for name in PLACES.secrets_in_caches]
        secrets += [
            folder / name
            for folder in [*self._repo.parents, *self._given]
            for name in _SECRETS_IN_PROJECTS
        ]
        secrets += map(Path, [*self._moved_logins.values(), *PLACES.secrets_in_run])
        denied = {path.resolve() for path in secrets if _exists(path) or path.parent == Path.home()}
        opened = [*self.opened, *self.writable]
        # In a closed home folder, opening ~/.aws/config leaves the rest of ~/.aws closed anyway.
        around = {
            folder for path in opened for folder in path.parents if _is_in(folder, self.homes)
        }
        return denied - {*opened} - {folder for folder in around if not _is_in(folder, opened)}

    def _named_denials(self, env: dict[str, str]) -> set[Path]:
        config = self._config
        denied = {
            self._path(name) for name in config.sandbox.deny if not name.startswith("localhost:")
        }
        denied |= set(_packages(config.sandbox.deny_packages))
        if config.task.example:
            denied.add(
                bundled.EXAMPLES / config.task.example
            )  # the original of each of its hidden files
        for source in config.task.sources:
            path = (
                self._repo
                / config.task.folder
                / Path(Template(source).safe_substitute(env)).expanduser()
            )
            if _exists(path) and not self._repo.is_relative_to(path.resolve()):
                denied.add(path.resolve())
        return denied

    def _manifests_in_repo(self) -> list[Path]:
        """Return the user's own copies of settings files, which lie above every checkout."""
        policy = self._policy
        dotted = [name for name in policy.tracked if name.startswith(".") and "/" not in name]
        names = {*dotted, *PLACES.manifests}
        paths = [self._repo / name for name in names if not policy.is_masked(name)]
        return sorted(path for path in paths if path.is_file() and not path.is_symlink())

    def _is_environment(self, name: str) -> bool:
        return f"{name}/" in self._policy.environments or name.endswith("node_modules")


def _is_in(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _is_covered(path: Path, others: set[Path], homes: list[Path]) -> bool:
    """Return whether one of the others holds the path, with no home folder between them."""
    for folder in path.parents:
        if folder in homes:
            return False
        if folder in others:
            return True
    return False


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - it may be too long, or not this user's to look at


def _is_socket(path: Path) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(path.stat().st_mode)
    return False


def _packages(names: Iterable[str]) -> Iterator[Path]:
    for spec in filter(None, map(importlib.util.find_spec, names)):
        yield from (
            Path(place).resolve() for place in spec.submodule_search_locations or [str(spec.origin)]
        )
