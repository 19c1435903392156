"""Runs an agent's commands in a worktree, each in a sandbox of its own."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from arbor.config import Config
from arbor.lab import untrusted
from arbor.lab.checkouts import furnishing
from arbor.lab.checkouts.checkouts import Checkouts
from arbor.lab.checkouts.long_commands import LongCommands
from arbor.lab.compute.logs import excerpt
from arbor.lab.compute.machines import Machines
from arbor.lab.compute.watchdog import Exhausted
from arbor.lab.repo.notebook_commands import RUNNER, RUNNER_VARIABLE, with_notebooks_run
from arbor.lab.sandbox.command import SealedCommand
from arbor.lab.sandbox.protocol import SHARED_TOOLBOX, Access
from arbor.lab.sandbox.seal import Seal
from arbor.text import clip

_OUTPUT_LIMIT = 24_000  # characters
_VARIABLE_LIMIT = 30_000
_PACKAGES = ".arbor-deps"
_CHECKPOINTS = ".arbor-checkpoints"  # in a command's /tmp
_NOTEBOOK_RUNNER = f".arbor-notebooks/{RUNNER.name}"  # there too
STOPPED = "a command was stopped: "  # the reason follows


@dataclass(frozen=True)
class Place:
    """The folders of one worktree."""

    name: str  # of its node, or of whoever else works there
    root: Path
    home: Path  # holds `root`, and Arbor's files about it
    seen_at: Path  # `root`, as its commands see it
    logs: Path
    toolbox: Path | None  # what executors leave for each other


class RemoteCommands(Protocol):
    """Runs long commands on machines that share no files with this one."""

    async def run(
        self,
        place: Place,
        start: str,
        text: str,
        variables: dict[str, str],
        log: Path,
        stdin: str,
        timeout: float,
        on_queued: Callable[[float], None],
    ) -> int | None:
        """Run a command on a copy of the worktree, and make its changes in the worktree itself."""


class Shell:
    def __init__(
        self,
        config: Config,
        seal: Seal,
        checkouts: Checkouts,
        machines: Machines,
        place: Place,
        remote: RemoteCommands | None = None,
    ) -> None:
        self._remote = remote
        self._config = config
        self._seal = seal
        self._checkouts = checkouts
        self._slots = machines.slots
        self._place = place
        self._stopped = place.home / "state.stopped"
        self._long_commands: LongCommands | None = None
        if machines.sharing_files:
            self._long_commands = LongCommands(machines.sharing_files, place.home / "job")

    @property
    def why_stopped(self) -> str:
        """Return why a command was stopped for the machine's sake, or an empty text."""
        return self._stopped.read_text(encoding="utf-8") if self._stopped.exists() else ""

    async def run(
        self,
        command: str,
        start: str,
        *,
        timeout: float | None = None,
        stdin: str = "",
        env: dict[str, str] | None = None,
        login: bool = False,
        on_queued: Callable[[float], None] | None = None,
    ) -> tuple[int | None, str]:
        """Return the exit code, which is None at the time limit, and what the command printed.

        `start` is the commit that the worktree began from. `login` lets the executor's own keys
        and files through. With `on_queued`, the command goes to the cluster, if there is one.
        """
        access = self._access(login)
        self._ready_checkout(access)
        script = with_notebooks_run(command.replace("\0", ""))
        argv = [shutil.which("bash") or "/bin/sh", "-c", script]
        sealed = SealedCommand(self._seal.sandbox, access, argv, self._place.home / "shell.sh")
        variables = self._variables(access, login, env or {})
        log = self._next_log()
        try:
            if self._long_commands and on_queued and timeout:
                exit_code, log = await self._long_commands.run(
                    sealed, variables, log, stdin, timeout, on_queued
                )
            elif self._remote and on_queued and timeout and not login:
                exit_code = await self._remote.run(
                    self._place, start, command, env or {}, log, stdin, timeout, on_queued
                )
            else:
                async with self._slots.command():
                    exit_code = await sealed.run(variables, log, self._seal.secrets, stdin, timeout)
        except Exhausted as reason:
            self._stopped.write_text(f"{STOPPED}{reason}", encoding="utf-8")
            ending = f"arbor: {self.why_stopped}. The experiment has failed."
            return 1, f"{excerpt(log, _OUTPUT_LIMIT)}\n{ending}"
        finally:  # the next command may run other code, which must not go on from these
            untrusted.remove_tree(access.tmp / _CHECKPOINTS)
        return exit_code, excerpt(log, _OUTPUT_LIMIT)

    def cancel(self) -> None:
        """End the command that is on the cluster, if there is one."""
        if self._long_commands:
            self._long_commands.cancel()

    def _access(self, login: bool) -> Access:
        place = self._place
        logins = self._config.executor.logins if login else []
        access = self._seal.boundaries.for_agent(
            place.root, place.home / "tmp", place.home / "layers", logins
        )
        return replace(access, toolbox=place.toolbox)

    def _ready_checkout(self, access: Access) -> None:
        """Put back what the sandbox needs, and what the last command may have spoilt."""
        if access.toolbox:
            access.toolbox.mkdir(exist_ok=True)
        untrusted.make_folder(access.checkout, access.folder)
        untrusted.make_folder(access.tmp, _CHECKPOINTS)
        untrusted.write(access.tmp, _NOTEBOOK_RUNNER, RUNNER.read_bytes())
        self._checkouts.share_inputs(access.checkout)
        furnishing.point_to_git(access, self._seal.sandbox.mounts)
        if self._checkouts.input_copies:
            self._checkouts.input_copies.divert_links(access.checkout)

    def _next_log(self) -> Path:
        earlier = len(list(self._place.logs.glob("*.log")))
        return self._place.logs / f"{earlier + 1:04}.log"

    def _variables(self, access: Access, login: bool, extra: dict[str, str]) -> dict[str, str]:
        tmp_seen_at = "/tmp" if self._seal.sandbox.mounts else access.tmp
        given = {
            "ARBOR_CHECKPOINTS": f"{tmp_seen_at}/{_CHECKPOINTS}",
            RUNNER_VARIABLE: f"{tmp_seen_at}/{_NOTEBOOK_RUNNER}",
            "ARBOR_SPLIT": "dev",
            "ARBOR_SEED": str(self._config.seed),
            "ARBOR_NODE": self._place.name,
        }
        if access.toolbox:
            toolbox = SHARED_TOOLBOX if self._seal.sandbox.mounts else access.toolbox
            given["ARBOR_TOOLBOX"] = str(toolbox)
        if login:
            names = self._config.executor.env
            given |= {name: os.environ[name] for name in names if name in os.environ}

        env = self._seal.env | self._slots.env() | self._seal.path_variables(access.checkout)
        env |= self._package_variables(env)
        for name, value in (given | extra).items():
            env[name] = clip(value.replace("\0", ""), _VARIABLE_LIMIT)
        env["DVC_SITE_CACHE_DIR"] = f"{access.tmp}/.arbor-dvc"
        return env

    def _package_variables(self, env: dict[str, str]) -> dict[str, str]:
        """Let pip install beside the read-only environment, as the stage script does."""
        root = self._place.root
        seen_at = self._place.seen_at
        installed = root.glob(f"{_PACKAGES}/**/lib/python*/*-packages")
        python_path = [str(seen_at / folder.relative_to(root)) for folder in installed]
        if env.get("PYTHONPATH"):
            python_path.append(env["PYTHONPATH"])
        return {
            "PIP_PREFIX": str(seen_at / _PACKAGES),
            "PYTHONPATH": os.pathsep.join(python_path),
            "PATH": f"{seen_at / _PACKAGES / 'bin'}{os.pathsep}{env['PATH']}",
        }
