"""Reaches a host with the user's own `ssh`, and so with their config, keys and agent."""

import re
import shlex
import shutil
import subprocess
import tempfile
from typing import IO

from arbor.errors import LabError, UsageError
from arbor.text import one_line

FOLDER = "arbor-host"  # in the home folder of the host's user: all that Arbor keeps there

_NAME = re.compile(r"[\w\[][\w.@:%+\[\]-]*|ssh://[\w\[][\w.@:%+\[\]-]*", re.ASCII)
_UNKNOWN = 255  # ssh's own exit code, which says nothing about the command
_OPTIONS = {
    "BatchMode": "yes",  # the copy comes home with nobody at the terminal
    "ConnectTimeout": "15",
    "ServerAliveInterval": "15",
    "ServerAliveCountMax": "3",
    # What a config sets up for logins. A model's code runs there, so it gets no way back.
    "RequestTTY": "no",
    "RemoteCommand": "none",
    "ClearAllForwardings": "yes",
    "ForwardAgent": "no",
    "ForwardX11": "no",
}


class Unreachable(LabError):
    """The host can't be reached, so nothing is known of what goes on there."""


def check_host(host: str) -> None:
    """Refuse a name that ssh, or a proxy command of its config, could take for anything else."""
    if not _NAME.fullmatch(host):
        raise UsageError(
            f"{host!r} names no host. Give a name from your SSH config, USER@HOST or "
            "ssh://USER@HOST:PORT. Options and keys go in ~/.ssh/config."
        )
    if not shutil.which("ssh"):
        raise UsageError("ssh is not on the PATH. Install OpenSSH's client.")


class Command:
    """A line of `sh` that runs on a host, with pipes for its input and its output."""

    def __init__(self, host: str, line: str) -> None:
        check_host(host)
        self.host = host
        options = [f"-o{name}={value}" for name, value in _OPTIONS.items()]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the command
        self._process = subprocess.Popen(
            # The user's shell there may be of any kind.
            ["ssh", *options, "--", host, f"exec sh -c {shlex.quote(line)}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        assert self._process.stdin and self._process.stdout
        self.input: IO[bytes] = self._process.stdin
        self.output: IO[bytes] = self._process.stdout

    def wait(self) -> tuple[int, str]:
        """Return its exit code and its errors. Raise `Unreachable` if they are ssh's own."""
        exit_code = self._process.wait()
        self._errors.seek(0)
        errors = self._errors.read().decode(errors="replace").strip()
        if exit_code == _UNKNOWN or exit_code < 0:
            cause = one_line(errors[-300:], 300) or "the connection was cut"
            raise Unreachable(f"{self.host} can't be reached ({cause})")
        return exit_code, errors

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        self._errors.close()
        self.output.close()
        try:
            self.input.close()
        except BrokenPipeError:  # what is left in its buffer has nowhere to go
            return
