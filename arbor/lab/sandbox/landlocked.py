"""Runs a command under Landlock, with an `Access` as JSON on descriptor 3, and ends all that it leaves running.

This is a program of its own, which imports nothing of Arbor's, since it starts with every command.
"""

import ctypes
import json
import os
import signal
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import py_landlock as landlock
from py_landlock import AccessFs as Fs

_CONNECT_TO_SOCKET = 1 << 16  # from version 9; the library doesn't name it yet
_READ = Fs.EXECUTE | Fs.READ_FILE | Fs.READ_DIR
_ON_FILES = Fs.EXECUTE | Fs.READ_FILE | Fs.WRITE_FILE | Fs.TRUNCATE | Fs.IOCTL_DEV
_OWN = (2**16 - 1) & ~int(Fs.MAKE_CHAR | Fs.MAKE_BLOCK) | _CONNECT_TO_SOCKET
_SHARED = _OWN & ~int(Fs.MAKE_FIFO | Fs.MAKE_SOCK | _CONNECT_TO_SOCKET)  # through which two commands could talk
_HARMLESS_DEVICES = ["null", "zero", "full", "random", "urandom"]
# Tools look for these in every folder above their own, and stop at one that they can't read.
_LOOKED_UP = "pyproject.toml setup.cfg tox.ini pytest.ini uv.toml .python-version Cargo.toml package.json go.work"
_SET_PDEATHSIG, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 36, 38
_libc = ctypes.CDLL(None, use_errno=True)


def carve(path: Path, holes: set[Path]) -> Iterator[Path]:
    """Landlock can only allow, so a folder with a hole in it is allowed entry by entry."""
    if path in holes:
        return
    if not (inside := {hole for hole in holes if hole.is_relative_to(path)}):
        yield path
        return
    with suppress(OSError):
        for entry in path.iterdir():
            if not entry.is_symlink():  # it is allowed if its target is
                yield from carve(entry, inside)


def rules(access: dict[str, Any]) -> Iterator[tuple[Path, int]]:
    repo, dev = Path(access["repo"]), Path("/dev")
    holes = {path for path in map(Path, access["denied"]) if path.exists()}
    inputs = [(repo / name).resolve() for name in access["inputs"]]
    above = [path for name in _LOOKED_UP.split() if (path := repo / name).is_file() and not path.is_symlink()]
    yield from ((path, _READ) for path in carve(Path("/"), {*holes, repo, dev, Path("/tmp")}))
    broken = {parent for hole in (holes | {repo}) for parent in (hole, *hole.parents)}
    caches = [path for path in map(Path, access["caches"].values()) if Path("/tmp") in path.parents]
    readable = [Path(name).resolve() for name in access["readable"]]
    readable += [path for path in caches if holes.isdisjoint(path.parents)]
    for top in [*readable, *inputs, *above, Path(access["history"])]:
        yield from ((path, _READ) for path in (carve(top, holes | {repo}) if top in broken else [top]))
    yield from ((Path(folder), Fs.READ_DIR) for folder in access["listable"])  # Python lists them to import
    for top in map(Path, access["writable"]):
        is_open = access["keeps_writes"] or top == dev / "shm"  # multiprocessing needs it, and the user has agreed
        yield from ((path, _SHARED if is_open else _READ) for path in carve(top, holes))
    yield from ((Path(access[name]), _OWN) for name in ("checkout", "tmp", "toolbox") if access[name])
    gpus = [path for name in access["devices"] for path in dev.glob(name)]
    yield from ((path, _ON_FILES | _READ) for path in [*gpus, *(dev / name for name in _HARMLESS_DEVICES)])
    if gpus and not os.access("/proc/sys/kernel/core_pattern", os.W_OK):  # CUDA names its threads there
        yield Path("/proc"), Fs.WRITE_FILE | Fs.TRUNCATE


def restrict(access: dict[str, Any]) -> None:
    version = landlock.get_abi_version()
    handled = 2 ** (17 if version >= 9 else 16 if version >= 5 else 15) - 1
    network = 0 if access["network"] or version < 4 else 0b1111 if version >= 10 else 0b11  # TCP, and then UDP
    scopes = landlock.Scope.SIGNAL | landlock.Scope.ABSTRACT_UNIX_SOCKET if version >= 6 else 0
    ruleset = landlock.create_ruleset(landlock.RulesetAttr(handled, network, scopes))
    for path, rights in rules(access):
        with suppress(OSError):
            handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            is_folder = stat.S_ISDIR(os.fstat(handle).st_mode)
            allowed = rights & handled if is_folder else rights & handled & _ON_FILES
            landlock.add_rule(ruleset, landlock.PathBeneathAttr(allowed, handle))
            os.close(handle)
    # Without capabilities, and with no way to get them back, root is no more than the owner of its files.
    if _libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or _libc.capset(b"\x22\x05\x08\x20\0\0\0\0", bytes(24)):
        raise OSError(ctypes.get_errno(), "could not give up privileges")
    landlock.restrict_self(ruleset, None)


def end_children() -> None:
    """As a subreaper, this process inherits each orphan, however it has detached."""
    while True:
        for entry in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(entry.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                    os.kill(int(entry.parent.name), signal.SIGKILL)
        try:
            os.wait()
        except ChildProcessError:
            return


def main(command: list[str]) -> NoReturn:
    with os.fdopen(3) as stream:
        access = json.load(stream)
    _libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _libc.prctl(_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    # A socket's path may be 108 bytes long, which the real folder's often is already.
    with tempfile.TemporaryDirectory(prefix="arbor-", dir="/tmp") as short:
        (tmp := Path(short, "tmp")).symlink_to(access["tmp"])
        own = {"TMPDIR": str(tmp), "DVC_SITE_CACHE_DIR": str(tmp / ".arbor-dvc")}
        if not (child := os.fork()):
            try:
                restrict(access)
                os.chdir(start := Path(access["checkout"], access["folder"]))
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
                os.execvpe(command[0], command, os.environ | own | {"PWD": str(start)})
            finally:
                print(f"arbor: Landlock could not start the command: {sys.exception()}", file=sys.stderr, flush=True)
                os._exit(126)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        try:
            while (ended := os.wait())[0] != child:
                pass
        finally:
            end_children()
    code = os.waitstatus_to_exitcode(ended[1])
    sys.exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main(sys.argv[1:])
