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
from arbor.guesses.commands import words
from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.python import Python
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
# Mounts are dear. A change to any further protected file is found after the command.
_MOST_READ_ONLY = 64
_TMP = Path("/tmp")
_CLOSED_TO_ALL = [_TMP, Path("/dev/shm")]  # each command has its own


class Boundaries:
    """What a task's commands may reach, from which each command gets its `Access`."""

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
        """`env` is what commands get. `private` are git's and DVC's stores, and Arbor's folders."""
        self._config = config
        self._inputs = inputs
        self._policy = inputs.policy
        self._repo = inputs.policy.repo
        self.history = work / "history"
        self.warm = work / "warm"
        self._read_only = read_only[:_MOST_READ_ONLY]
        installed_roots = [self._repo / root for root in python.installed_roots]
        self._python_path = [*python.libraries, *installed_roots]
        self._cache_variables = caches.cache_variables(env, self._repo)
        self._moved_logins = _moved_logins()

        # What is open.
        settings = config.sandbox
        self.writable = self._make_writable()
        self.ports = ports.open_ports(config, env, self._commands())
        self.opened = [self._real_path(name) for name in settings.readable]
        self._opened_by_user = [*self.opened, *self.writable]
        homes = home_folders(self._repo)
        self.homes = [home for home in homes if not _is_in(home, self._opened_by_user)]
        named_caches = self._without_wide(caches.known_caches(env, Path.home()))
        self._caches = [path.resolve() for path in named_caches if path.is_dir()]
        self._given = [self._path(name) for name in [*settings.readable, *settings.writable]]
        self._given += named_caches
        self._given += self._without_wide(self._needed(env, python))

        # What is closed, even inside of that.
        self._closed_on_purpose = self._named_denials(env) | {path.resolve() for path in private}
        # A script that names the user's own build by its path must fail, and not score that.
        self.build_variables = caches.build_variables(env, config.task.vars)
        users_builds = self._without_wide(self.build_variables.values())
        self._closed_on_purpose |= {path.resolve() for path in users_builds}
        self.denied = sorted(self._secrets() | self._closed_on_purpose)
        self.closed_hosts: list[str] = []  # the addresses of a cluster's machines

        # Hundreds of programs lie where all is readable, and each command would pay for them.
        self._given = [path for path in self._given if self._leads_through_closed_place(path)]

    def deny(self, paths: Iterable[Path]) -> None:
        """Close more paths, which no setting opens."""
        self._closed_on_purpose |= {path.resolve() for path in paths}
        self.denied = sorted({*self.denied, *self._closed_on_purpose})

    def for_agent(self, checkout: Path, tmp: Path, layers: Path, logins: list[str]) -> Access:
        """Return what an agent's command may reach. It may write to any file of its checkout.

        `logins` are a coding agent's own files, which no other command sees.
        """
        named_logins = [self._path(self._moved_logins.get(name, name)) for name in logins]
        real_logins = [path.resolve() for path in named_logins if path.exists()]
        links_to_logins = [link for path in named_logins for link in links_on_the_way(path)]
        access = self.for_evaluation(checkout, tmp, layers, "dev", scoring=False)
        return replace(
            access,
            folder=self._config.task.folder,
            read_only=[],
            links=[*access.links, *links_to_logins],
            writable=[*self.writable, *real_logins],
            denied=[path for path in access.denied if path not in real_logins],
        )

    def for_evaluation(
        self, checkout: Path, tmp: Path, layers: Path, split: Split, scoring: bool
    ) -> Access:
        """Return what a step of an evaluation may reach. With `scoring`, it reads the answers."""
        self._policy.rescan()
        repo = self._repo
        placement = self._inputs.placement(split, scoring)
        denied = [*self.denied, *self._policy.masked_real_paths(split, scoring)]
        if placement.linked_folders:
            denied += [repo / name for name in self._inputs.withheld(placement.linked_folders)]
        outside_repo = self._without_wide([*self._policy.elsewhere, *self._inputs.outside])
        given = [*self._given, *outside_repo]
        environments = [name for name in placement.all if self._is_environment(name)]
        opened_sockets = [path for path in self._opened_by_user if _is_socket(path)]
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
            readable=self._readable(given, denied),
            links=sorted({link for path in given for link in links_on_the_way(path)}),
            manifests=self._manifests_in_repo(),
            python_path=self._python_path,
            writable=self.writable,
            keeps_writes=split == "dev",
            cache_variables=self._cache_variables,
            caches=[path for path in self._caches if not _is_in(path, denied)],
            environments=[(repo / name).resolve() for name in environments],
            layers=layers,
            warm=self.warm,
            denied=denied,
            network=self._config.sandbox.network,
            ports=self.ports,
            denied_ports=ports.denied_ports(self._config),
            sockets=[*map(Path, PLACES.system_sockets), *opened_sockets],
            closed_hosts=self.closed_hosts,
        )

    def is_closed_by_default(self, path: Path) -> bool:
        """Return whether commands can't read a real path, and `sandbox.readable` would open it."""
        if _is_in(path, [self._repo, *self._closed_on_purpose, *self._policy.masked_real_paths()]):
            return False
        if _is_in(path, self.denied):
            return True
        if path == _TMP or not _is_in(path, [*self.homes, _TMP]):
            return False
        given = [named.resolve() for named in [*self._given, *self._inputs.outside]]
        is_on_the_way = any(path in other.parents for other in [self._repo, *given])
        return not is_on_the_way and not _is_in(path, given)

    def _leads_through_closed_place(self, path: Path) -> bool:
        closed_places = [*self.homes, *_CLOSED_TO_ALL]
        return any(
            _is_in(step, closed_places) for step in [path.resolve(), *links_on_the_way(path)]
        )

    def _path(self, name: str) -> Path:
        """Return a path of the settings as it is named, links and all."""
        return self._repo / Path(name).expanduser()

    def _real_path(self, name: str) -> Path:
        return self._path(name).resolve()

    def _make_writable(self) -> list[Path]:
        """Return the real paths of `sandbox.writable`, and make those that are missing."""
        paths = [self._real_path(name) for name in self._config.sandbox.writable]
        for path in paths:
            if self._repo.is_relative_to(path) or path.is_relative_to(self._repo / ".git"):
                raise UsageError(
                    f"sandbox.writable: {path} would open the repository itself. "
                    "Name a smaller folder."
                )
            if not path.exists():
                path.mkdir(parents=True)
        return paths

    def _commands(self) -> list[str]:
        """Return every command that the settings name."""
        task = self._config.task
        steps = [task.eval.train, task.eval.produce, task.eval.dev, task.eval.test, task.eval.final]
        commands = [self._config.executor.command, task.setup, *steps]
        return [command for command in commands if isinstance(command, str)]

    def _needed(self, env: dict[str, str], python: Python) -> Iterator[Path]:
        """Yield the toolchains, and the paths that the user's own settings name."""
        task = self._config.task
        environments = [Path(sys.prefix), Path(sys.base_prefix), *python.environments]
        yield from toolchains(env, Path.home(), environments, [*self.homes, _TMP])
        yield from python.libraries
        yield from (bundled.PACKAGE, bundled.EXAMPLES)
        for folder in self._repo.parents:
            for name in [*PLACES.manifests, "node_modules"]:
                yield folder / name
        for name in [*task.vars, *task.env]:
            yield from paths_in(env.get(name, ""))
        for word in words(self._config.executor.command or ""):
            yield from paths_in(word)
        for command in [task.setup, task.eval.train, task.eval.produce, task.eval.dev]:
            if isinstance(command, str):
                yield from self._named_in_tmp(command)

    def _named_in_tmp(self, command: str) -> Iterator[Path]:
        """Yield what one of the task's commands names in /tmp, and a virtual environment around it.

        A model or a stranger may have drafted the command, so it opens nothing in a home folder.
        """
        for word in words(command):
            if not word.startswith("/tmp/") or _is_in(Path(os.path.realpath(word)), self.homes):
                continue
            yield Path(word)
            for folder in Path(word).parents[:2]:
                if _exists(folder / "pyvenv.cfg"):
                    yield folder

    def _without_wide(self, paths: Iterable[Path]) -> list[Path]:
        """Return the paths that exist, and open neither a whole home nor all around the repo."""
        home = Path.home().resolve()
        wide = {self._repo, _TMP, *self.homes}
        wide |= {home / name for name in (".cache", ".config", ".local/share")}
        wide |= {parent for path in wide for parent in path.parents}
        return sorted(path for path in set(paths) if _exists(path) and path.resolve() not in wide)

    def _readable(self, given: list[Path], denied: list[Path]) -> list[Path]:
        """Return the outermost real paths in the closed places. All others are readable anyway."""
        closed_places = [*self.homes, *_CLOSED_TO_ALL]
        forbidden = {*denied, self._repo}
        real_paths = {path.resolve() for path in given if _exists(path)} - set(self.writable)
        readable = set()
        for path in real_paths:
            if _is_in(path, closed_places) and forbidden.isdisjoint([path, *path.parents]):
                readable.add(path)
        return sorted(path for path in readable if not _is_covered(path, readable, self.homes))

    def _secrets(self) -> set[Path]:
        """Return the real paths of the usual logins and keys, but for those the user has opened."""
        paths = [Path.home() / name for name in [*PLACES.secrets_in_home, *AGENT_HOMES]]
        paths += [cache / name for cache in self._caches for name in PLACES.secrets_in_caches]
        for folder in [*self._repo.parents, *self._given]:
            paths += [folder / name for name in _SECRETS_IN_PROJECTS]
        paths += map(Path, [*self._moved_logins.values(), *PLACES.secrets_in_run])
        secrets = {path.resolve() for path in paths if _exists(path) or path.parent == Path.home()}

        opened = self._opened_by_user
        secrets -= set(opened)
        # In a closed home folder, opening ~/.aws/config leaves the rest of ~/.aws closed anyway.
        for path in opened:
            for folder in path.parents:
                if _is_in(folder, self.homes) and not _is_in(folder, opened):
                    secrets.discard(folder)
        return secrets

    def _named_denials(self, env: dict[str, str]) -> set[Path]:
        """Return the real paths that the settings close."""
        settings = self._config.sandbox
        task = self._config.task
        names = [name for name in settings.deny if not name.startswith("localhost:")]
        denied = {self._real_path(name) for name in names}
        denied.update(_package_paths(settings.deny_packages))
        if task.example:  # it holds the original of each hidden file
            denied.add(bundled.EXAMPLES / task.example)
        for source in task.sources:
            name = Template(source).safe_substitute(env)
            path = self._repo / task.folder / Path(name).expanduser()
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


def _moved_logins() -> dict[str, str]:
    """Return where a variable has moved a coding agent's folder, by the folder's usual name."""
    moved = {}
    for name, variable in AGENT_HOMES.items():
        if os.environ.get(variable):
            moved[f"~/{name}"] = os.environ[variable]
    return moved


def _is_in(path: Path, folders: list[Path]) -> bool:
    # `is_relative_to` takes many times as long, and this is asked thousands of times.
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def _is_covered(path: Path, others: set[Path], homes: list[Path]) -> bool:
    """Return whether one of the others holds the path, with no home folder between them."""
    for folder in path.parents:
        if folder in homes:
            return False
        if folder in others:
            return True
    return False


def _exists(path: Path) -> bool:
    # pathlib would raise an error for a path that is too long, or not this user's to look at.
    return os.path.exists(path)  # noqa: PTH110


def _is_socket(path: Path) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(path.stat().st_mode)
    return False


def _package_paths(names: Iterable[str]) -> Iterator[Path]:
    """Yield the real folders of installed Python packages, or the file of a lone module."""
    for name in names:
        spec = importlib.util.find_spec(name)
        if spec is None:
            continue
        for location in spec.submodule_search_locations or [str(spec.origin)]:
            yield Path(location).resolve()
