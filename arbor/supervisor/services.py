"""Closes this machine's services to a command. Its own servers and the outside network stay open.

A service is a socket that some other process listens on, at the moment when the command connects.
"""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from arbor.supervisor.rules import Rules, is_below
from arbor.supervisor.seccomp import Call, last_error, libc
from arbor.supervisor.withheld import Withheld

CALLS = ("bind", "listen", "connect", "sendto")
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_DNS = 53
# States in /proc/net/tcp and /proc/net/udp.
_LISTENING = "0A"
_UNCONNECTED = "07"
_OPENAT2 = 437
_RESOLVE_IN_ROOT = 0x10
_LONGEST_ADDRESS = 128


class Services:
    """The handler of calls on sockets."""

    def __init__(self, rules: Rules, withheld: Withheld) -> None:
        self._open_ports = {_DNS, *rules["ports"]}
        self._open_sockets = set(rules["sockets"])
        self._closed_hosts = set(rules["closed_hosts"])
        self._withheld = withheld
        self._own_sockets: set[int] = set()  # by inode
        self._own_files: set[tuple[int, int]] = set()  # of sockets, by device and inode
        self._being_bound: set[str] = set()  # their files appear only once the call has gone on

    def answer(self, call: Call) -> None:
        descriptor = f"/proc/{call.pid}/fd/{call.integer(0)}"
        if not os.path.exists(descriptor):
            return call.fail(errno.EBADF)
        self._own_sockets.add(os.stat(descriptor).st_ino)
        self._adopt_new_files(call.pid)
        if call.name == "listen":
            return call.proceed()
        address = _read_address(call)
        family = struct.unpack_from("H", address.ljust(2))[0]
        is_admitted = True
        if family == socket.AF_UNIX and call.name == "bind":
            self._expect_file(call.pid, address)
        elif family == socket.AF_UNIX:
            is_admitted = self._admit_socket(call.pid, address)
        elif family in _INTERNET and call.name == "bind":
            self._withheld.note_own_port(_port(address))
        elif family in _INTERNET:
            is_admitted = self._admit_port(call.pid, descriptor, address)
        return call.proceed() if is_admitted else call.fail(errno.ECONNREFUSED)

    def _admit_port(self, pid: int, descriptor: str, address: bytes) -> bool:
        port = _port(address)
        if port in self._open_ports:
            return True
        if not _is_this_machine(address):
            return self._admit_host(_host(address), port)
        is_udp = os.getxattr(descriptor, "system.sockprotoname").startswith(b"UDP")
        protocol = "udp" if is_udp else "tcp"
        if self._own_sockets.issuperset(_listeners(pid, protocol, port)):
            return True
        if not is_udp:  # the C library connects by UDP just to sort addresses
            self._withheld.note_port(port)
        return False

    def _admit_host(self, host: str, port: int) -> bool:
        if host not in self._closed_hosts:
            return True
        self._withheld.note_host(host, port)
        return False

    def _admit_socket(self, pid: int, address: bytes) -> bool:
        is_abstract = address[2:3] == b"\0"
        if is_abstract:
            holders = set(_holders_of_name(pid, address[3:]))
            return not holders or not holders.isdisjoint(self._own_sockets)
        file = _find_file(pid, _socket_path(pid, address))
        if not file:
            return True  # the kernel says why
        path, identity = file
        if identity in self._own_files or is_below(path, self._open_sockets):
            return True
        self._withheld.note_socket(path)
        return False

    def _expect_file(self, pid: int, address: bytes) -> None:
        """Note the file that a `bind` is about to make."""
        has_path = address[2:3] not in (b"", b"\0")
        if has_path:
            path = _socket_path(pid, address)
            if not _find_file(pid, path):  # or the call fails, and the file is somebody else's
                self._being_bound.add(path)

    def _adopt_new_files(self, pid: int) -> None:
        """Count the expected files that have appeared as the command's own."""
        for path in list(self._being_bound):
            file = _find_file(pid, path)
            if file:
                _, identity = file
                self._own_files.add(identity)
                self._being_bound.remove(path)


def _read_address(call: Call) -> bytes:
    """Return the call's `struct sockaddr`. Its first two bytes are the address family."""
    index = 4 if call.name == "sendto" else 1
    length = min(call.integer(index + 1), _LONGEST_ADDRESS)
    return call.memory(call.arguments[index], length)


def _port(address: bytes) -> int:
    return int.from_bytes(address[2:4], "big")


def _host(address: bytes) -> str:
    """Return the host of an address. One of IPv4 reads the same if it is given as one of IPv6."""
    if struct.unpack_from("H", address)[0] == socket.AF_INET:
        return socket.inet_ntop(socket.AF_INET, address[4:8].ljust(4))
    return socket.inet_ntop(socket.AF_INET6, address[8:24].ljust(16)).removeprefix("::ffff:")


def _is_this_machine(address: bytes) -> bool:
    """Return whether a socket can be bound to the host of an address."""
    family = struct.unpack_from("H", address)[0]
    without_port = address[:2] + bytes(2) + address[4:]
    with socket.socket(family, socket.SOCK_DGRAM) as trial:
        return bool(libc.bind(trial.fileno(), without_port, len(without_port)) == 0)


def _listeners(pid: int, protocol: str, port: int) -> Iterator[int]:
    """Yield the inode of each socket that waits on a port."""
    for table in (protocol, f"{protocol}6"):
        path = f"/proc/{pid}/net/{table}"
        with suppress(FileNotFoundError), open(path, encoding="ascii") as rows:
            next(rows)
            for row in rows:
                _, local, _, state, _, _, _, _, _, inode, *_ = row.split()
                if protocol == "tcp" and state != _LISTENING:
                    break  # those that listen come first
                if state in (_LISTENING, _UNCONNECTED) and local.endswith(f":{port:04X}"):
                    yield int(inode)


def _holders_of_name(pid: int, name: bytes) -> Iterator[int]:
    """Yield the inode of each socket with an abstract name, which is no file."""
    ending = b" @" + name.replace(b"\0", b"@") + b"\n"
    with open(f"/proc/{pid}/net/unix", "rb") as rows:
        for row in rows:
            if row.endswith(ending):
                yield int(row.split()[6])


def _socket_path(pid: int, address: bytes) -> str:
    name = os.fsdecode(address[2:].partition(b"\0")[0])
    return os.path.join(os.readlink(f"/proc/{pid}/cwd"), name)


def _find_file(pid: int, path: str) -> tuple[str, tuple[int, int]] | None:
    """Return a file's real path and identity as a process sees it, or None if it is missing."""
    root = os.open(f"/proc/{pid}/root", os.O_PATH)
    how = struct.pack("QQQ", os.O_PATH, 0, _RESOLVE_IN_ROOT)
    descriptor = libc.syscall(_OPENAT2, root, os.fsencode(path), how, ctypes.c_size_t(len(how)))
    error = last_error()
    os.close(root)
    if descriptor < 0:
        if error.errno == errno.ENOENT:
            return None
        raise error
    try:
        status = os.fstat(descriptor)
        return os.readlink(f"/proc/self/fd/{descriptor}"), (status.st_dev, status.st_ino)
    finally:
        os.close(descriptor)
