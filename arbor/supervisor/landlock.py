"""Puts this process under Landlock."""

import os
import stat
from contextlib import suppress

import py_landlock as landlock
from py_landlock import AccessFs as Fs

from arbor.supervisor.rules import LandlockRules, Right
from arbor.supervisor.seccomp import last_error, libc

_CONNECT = 1 << 16  # to a socket, from version 9; the library doesn't name it yet
_READ = int(Fs.EXECUTE | Fs.READ_FILE | Fs.READ_DIR)
_ON_FILES = int(Fs.EXECUTE | Fs.READ_FILE | Fs.WRITE_FILE | Fs.TRUNCATE | Fs.IOCTL_DEV)
_ALL_IN_VERSION_3 = 2**15 - 1
_ALL_IN_VERSION_5 = 2**16 - 1
_OWN = (_ALL_IN_VERSION_5 & ~int(Fs.MAKE_CHAR | Fs.MAKE_BLOCK)) | _CONNECT
# Through a pipe or a socket in a shared folder, two commands could talk.
_SHARED = _OWN & ~int(Fs.MAKE_FIFO | Fs.MAKE_SOCK | _CONNECT)
_RIGHTS: dict[Right, int] = {
    "read": _READ,
    "own": _OWN,
    "shared": _SHARED,
    "device": _READ | _ON_FILES,
    "write files": int(Fs.WRITE_FILE | Fs.TRUNCATE),
    "connect": _CONNECT,
}
_TCP = 0b0011
_UDP = 0b1100
_NO_CAPABILITIES = b"\x22\x05\x08\x20\0\0\0\0", bytes(24)  # the arguments of capset(2)


def restrict(rules: LandlockRules) -> None:
    """Restrict this process, and all that it starts, to what the rules allow.

    It must have given up new privileges, as it has once its system calls are filtered.
    """
    version = landlock.get_abi_version()
    handled = _ALL_IN_VERSION_3
    network = 0
    scopes = 0
    if version >= 4 and not rules["network"]:
        network |= _TCP
    if version >= 5:
        handled |= Fs.IOCTL_DEV.value
    if version >= 6:
        scopes = landlock.Scope.SIGNAL | landlock.Scope.ABSTRACT_UNIX_SOCKET
    if version >= 9:
        handled |= _CONNECT
    if version >= 10 and not rules["network"]:
        network |= _UDP

    ruleset = landlock.create_ruleset(landlock.RulesetAttr(handled, network, scopes))
    for path, right in rules["paths"]:
        with suppress(OSError):  # it is missing, or not this user's to open
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            allowed = _RIGHTS[right] & handled
            if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                allowed &= _ON_FILES | _CONNECT
            if allowed:
                landlock.add_rule(ruleset, landlock.PathBeneathAttr(allowed, descriptor))
            os.close(descriptor)
    # Without capabilities, root is no more than the owner of its files.
    if libc.capset(*_NO_CAPABILITIES):
        raise last_error()
    landlock.restrict_self(ruleset, None)
