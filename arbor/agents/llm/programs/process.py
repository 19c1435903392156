"""Runs a vendor's program in a sandbox of its own, and exchanges lines of JSON with it.

That sandbox holds the login, and nothing of the study. No command of a model's runs in it.
"""

import asyncio
import json
import os
import shlex
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from arbor.agents.llm.tools import json_object
from arbor.config import Config
from arbor.lab import choose_sandbox, tail
from arbor.lab.compute.processes import kill_tree
from arbor.lab.sandbox.home import home_folders, links_on_the_way
from arbor.lab.sandbox.places import PLACES
from arbor.lab.sandbox.ports import open_ports
from arbor.lab.sandbox.protocol import Access
from arbor.lab.sandbox.toolchains import paths_in, toolchains
from arbor.text import one_line, plain

Event = dict[str, Any]

# Only these of the user's variables reach a program, beside those that are its own.
_VARIABLES = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH"]
NETWORK_VARIABLES = [
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
]
# Every other folder at the top of the machine is closed, since a repository may lie in any.
_SYSTEM_FOLDERS = {"bin", "sbin", "lib", "lib32", "lib64", "libx32", "usr", "etc", "run", "nix"}
_SYSTEM_FOLDERS |= {"gnu", "snap", "dev", "proc", "sys", "tmp"}
_USUAL_PROJECTS = ["/usr/src", "/usr/local/src"]
# Each of these may be a link into a closed folder.
_NETWORK_FILES = ["/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs", "/etc/ssl/ca-bundle.pem"]
TMP = Path("/tmp")  # no command of a study sees what others keep here
_MAX_LINE_BYTES = 2**26
_SECONDS_TO_END = 5


class ProgramBroke(Exception):
    """The program ended, fell silent or was refused in a way that another try may mend."""


class SealedProcess:
    """One run of a program. Its files are in `folder`, of which it can write only `own`."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._config = config
        self._folder = folder
        self.own = folder / "own"
        self._log = folder / "errors.log"
        self._process: asyncio.subprocess.Process | None = None
        for name in ("own", "tmp", "history", "layers"):
            (folder / name).mkdir(exist_ok=True)

    async def start(
        self, argv: list[str], variables: Mapping[str, str], login: Path, urls: list[str]
    ) -> None:
        """Start the program. It may write to the folder `login`, and reach the local `urls`."""
        env = {**inherited([*_VARIABLES, *NETWORK_VARIABLES]), **variables}
        access = self._access(env, login, urls)
        script = self._folder / "start.sh"
        script.write_bytes(os.fsencode(choose_sandbox(self._config).wrap(access, shlex.join(argv))))
        with self._log.open("wb") as log:
            self._process = await asyncio.create_subprocess_exec(
                "/bin/sh",
                script,
                cwd=self._folder,
                env=env,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                limit=_MAX_LINE_BYTES,
            )

    def send(self, event: Event) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.write(json.dumps(event).encode() + b"\n")

    async def receive(self) -> Event:
        """Return the next JSON object that it prints, or raise `ProgramBroke`."""
        assert self._process and self._process.stdout
        seconds = self._config.llm.timeout
        while True:
            try:
                line = await asyncio.wait_for(self._process.stdout.readline(), seconds)
            except TimeoutError:
                raise ProgramBroke(f"it was silent for llm.timeout, {seconds:g} s") from None
            if not line:
                last_words = one_line(plain(tail(self._log))[-500:], 500)
                raise ProgramBroke(f"it ended early: {last_words or 'it gave no reason'}")
            event = json_object(line.decode(errors="replace"))
            if event:
                return event

    async def stop(self) -> None:
        """End the program, and all that it has started."""
        process = self._process
        if not process:
            return
        self._process = None
        try:
            # Asked first, so that the sandbox removes its files.
            with suppress(ProcessLookupError, PermissionError, TimeoutError):
                os.killpg(process.pid, signal.SIGTERM)
                await asyncio.wait_for(process.communicate(), _SECONDS_TO_END)
        finally:
            if process.returncode is None:
                kill_tree(process.pid)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def _access(self, env: dict[str, str], login: Path, urls: list[str]) -> Access:
        closed = _closed_folders(self.own)
        needed = toolchains(env, Path.home(), [], [*closed, TMP])
        needed.update(map(Path, _NETWORK_FILES))
        needed.update(paths_in(env.get("CODEX_CA_CERTIFICATE", "")))
        needed = {path for path in needed if os.path.exists(path)}  # noqa: PTH110
        denied = {Path(name).resolve() for name in [*_USUAL_PROJECTS, *PLACES.secrets_in_run]}
        denied -= {folder for path in needed for folder in path.resolve().parents}
        return Access(
            checkout=self.own,
            repo=self.own,
            folder="",
            tmp=self._folder / "tmp",
            history=self._folder / "history",
            inputs=[],
            linked_folders=[],
            read_only=[],
            homes=closed,
            readable=_outermost_inside(needed, [*closed, TMP]),
            links=sorted({link for path in needed for link in links_on_the_way(path)}),
            manifests=[],
            python_path=[],
            writable=[login] if login.exists() else [],
            keeps_writes=True,
            cache_variables={},
            caches=[],
            environments=[],
            layers=self._folder / "layers",
            warm=self._folder / "warm",
            denied=sorted(denied),
            network=True,  # `sandbox.network` is for the commands
            ports=open_ports(Config(), env, urls),
            denied_ports=[],
            sockets=[Path(name) for name in PLACES.system_sockets],
        )


def inherited(names: list[str]) -> dict[str, str]:
    """Return those of the named variables that the user has set."""
    return {name: os.environ[name] for name in names if name in os.environ}


def _closed_folders(own: Path) -> list[Path]:
    tops = [path for path in Path("/").iterdir() if path.name not in _SYSTEM_FOLDERS]
    folders = {path for path in tops if os.path.isdir(path) and not path.is_symlink()}  # noqa: PTH112
    return sorted(folders.union(home_folders(own)))


def _outermost_inside(paths: set[Path], closed: list[Path]) -> list[Path]:
    """Return the real paths that lie in a closed folder, but for those that another one holds."""
    wide = {folder for path in closed for folder in (path, *path.parents)}
    real_paths = {path.resolve() for path in paths} - wide
    inside = {path for path in real_paths if not set(closed).isdisjoint(path.parents)}
    return sorted(path for path in inside if inside.isdisjoint(path.parents))
