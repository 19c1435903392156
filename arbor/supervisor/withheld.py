"""Keeps track of what a command asked for and was refused, and says which setting opens it."""

import os
from contextlib import suppress

from arbor.supervisor.rules import Rules, is_below

_MAX_REPORTED = 5


class Withheld:
    """The ports, sockets and paths that one command was refused."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._denied = set(rules["denied"])
        self._needed: dict[str, str] = {}  # a message for each path or port
        self._incidental: dict[str, str] = {}  # what tools look at by habit, and mostly do without
        self._own_ports: set[int] = set()

    def note_own_port(self, port: int) -> None:
        """Note a port on which the command has tried to start a server."""
        self._own_ports.add(port)
        if f"localhost:{port}" in self._needed:
            self.note_port(port)

    def note_port(self, port: int) -> None:
        name = f"localhost:{port}"
        if port in self._own_ports:  # opening it would let one experiment score another's server
            self._needed[name] = (
                f"The command's own server could not have port {port}, which another process "
                "holds, perhaps a parallel experiment. Let the server pick a free port, or set "
                "coordinator.parallel=1."
            )
        elif name not in self._denied:
            self._needed[name] = (
                f"The command tried to reach port {port} of this machine, which the sandbox "
                f"closes. If it needs that service, add {port} to sandbox.ports. "
                f"If not, add {name} to sandbox.deny."
            )

    def note_host(self, host: str, port: int) -> None:
        self._incidental[f"{host}:{port}"] = (
            f"The command tried to reach port {port} of {host}, a machine of the cluster, which "
            f"the sandbox closes. If it needs that service, add {port} to sandbox.ports."
        )

    def note_socket(self, path: str) -> None:
        self._incidental[path] = (
            f"The command tried to use the socket {path}, which the sandbox closes. "
            "If it needs that service, add the socket to sandbox.readable."
        )

    def note_path(self, path: str, is_needed: bool = True) -> None:
        if not is_below(path, self._denied):
            messages = self._needed if is_needed else self._incidental
            messages[path] = (
                f"The command looked into {path}, which the sandbox withholds. "
                "If it needs what is there, add it, or the part that it needs, to "
                "sandbox.readable. If not, add it to sandbox.deny. "
                "If it writes there, have it write inside the repository."
            )

    def set_tripwires(self, folder: str) -> None:
        """Make the tripwires' links in `folder`.

        It must be in memory, since disks are often mounted without access times.
        """
        for tripwire in self._rules["tripwires"]:
            link = os.path.join(folder, tripwire["name"])
            os.symlink(tripwire["leads_to"], link)
            os.utime(link, ns=(0, 0), follow_symlinks=False)
        with suppress(FileNotFoundError):
            os.unlink(self._rules["tripwire_folder"])
        os.symlink(folder, self._rules["tripwire_folder"])

    def check_tripwires(self) -> None:
        """Note each withheld path whose link the command has followed."""
        for tripwire in self._rules["tripwires"]:
            link = os.path.join(self._rules["tripwire_folder"], tripwire["name"])
            is_untouched = os.path.lexists(link) and not os.lstat(link).st_atime_ns
            is_rebuilt = _has_files(tripwire["cache"])
            if not is_untouched and not is_rebuilt:
                self.note_path(tripwire["path"])

    def report(self, exit_code: int) -> int:
        """Print what a failed command was refused, and return the exit code that counts."""
        messages = [*self._needed.values(), *self._incidental.values()]
        lines = messages[:_MAX_REPORTED]
        if len(messages) > len(lines):
            lines.append(f"The sandbox withheld {len(messages) - len(lines)} more such things.")
        if self._rules["strict"] and self._needed and not exit_code:
            exit_code = 1
            lines.append("The command ended well, but its score may be one of missing data.")
        if exit_code:
            for line in lines:
                os.write(2, os.fsencode(f"arbor: {line}\n"))
        return exit_code


def _has_files(folder: str | None) -> bool:
    return folder is not None and os.path.isdir(folder) and bool(os.listdir(folder))
