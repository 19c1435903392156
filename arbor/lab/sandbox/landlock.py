"""The sandbox for machines without user namespaces, such as most containers.

A command sees the machine as it is, and the kernel refuses whatever isn't allowed.
"""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from arbor.lab.sandbox import caches, supervision
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.home import HomeView
from arbor.lab.sandbox.protocol import DEVICES, Access
from arbor.supervisor.rules import LandlockRules, Right

_OLDEST = 3  # before this version of Landlock, a command could empty any file
# What each later version closes.
_OPEN_BEFORE = {6: "signal your other processes"}
_NETWORK_OPEN_BEFORE = {4: "use TCP", 10: "use UDP"}
_HARMLESS_DEVICES = ["null", "zero", "full", "random", "urandom"]
_DEV = Path("/dev")
_TMP = Path("/tmp")
# What Arbor keeps beside a checkout, by the part before the dot. No link may take such a name.
_BESIDE_A_CHECKOUT = {
    "checkout",
    "scorer",
    "stage",
    "plan",
    "tmp",
    "git",
    "layers",
    "shell",
    "state",
    "set-up",
    "job",
}
_MOST_NEIGHBOURS = 200


@cache
def _version() -> int:
    if sys.platform != "linux":
        return 0
    from py_landlock import LandlockError, get_abi_version

    try:
        return int(get_abi_version())
    except LandlockError:
        return 0


class Landlock:
    """The `Sandbox` in which the supervisor gives each command a list of allowed paths."""

    name = "Landlock"
    sealed = True
    closes_services = True
    mounts = False

    @staticmethod
    def probe() -> str:
        """Return why it can't be used here, or an empty text if it can."""
        if _version() < _OLDEST:
            return "this kernel has no Landlock of version 3 or later (Linux 6.2)"
        problem = supervision.why_services_stay_open()
        if problem:
            return f"Landlock needs seccomp's notifications, which don't work here ({problem})"
        return ""

    def limits(self, network: bool) -> list[str]:
        gaps = dict(_OPEN_BEFORE)
        if not network:
            gaps |= _NETWORK_OPEN_BEFORE
        possible = ["change the modes, times and attributes of your files"]
        possible += [gap for closed_in, gap in gaps.items() if _version() < closed_in]
        limit = f"The sandbox is Landlock, in which commands can still {', and '.join(possible)}."
        problem = Bubblewrap.probe()
        if problem:
            limit += f" A study can run with that. Arbor prefers a stricter sandbox, but {problem}."
        return [limit]

    def wrap(self, access: Access, command: str) -> str:
        view = HomeView(access, access.tmp, supervision.tripwire_folder(access))
        variables = caches.stand_ins(access, view, [], access.tmp) + _java_options(access)
        _link_neighbours(access)
        allowed = _Rules(access).build()
        rules = supervision.rules_for(access, view.tripwires(), intercepts=True, landlock=allowed)
        return variables + supervision.supervised(rules, command)


def _java_options(access: Access) -> str:
    """Return shell text that tells Java of $HOME and $TMPDIR, which it doesn't read itself."""
    tmp = shlex.quote(f'-Djava.io.tmpdir="{access.tmp}"')
    return f'export JAVA_TOOL_OPTIONS={tmp}" -Duser.home=\\"$HOME\\" ${{JAVA_TOOL_OPTIONS:-}}"\n'


def _link_neighbours(access: Access) -> None:
    """Let `../data` lead where it does from the user's checkout.

    The rules still decide whether it can be read.
    """
    beside = access.checkout.parent
    (beside / ".env").touch()  # or dotenv would search on upwards, and fail on the user's
    with suppress(OSError), os.scandir(access.repo.parent) as entries:
        for entry in islice(entries, _MOST_NEIGHBOURS):
            is_arbors = entry.name.partition(".")[0] in {"", *_BESIDE_A_CHECKOUT}
            if not is_arbors and not os.path.lexists(beside / entry.name):
                target = access.checkout if entry.name == access.repo.name else entry.path
                (beside / entry.name).symlink_to(target)


class _Rules:
    """Turns an `Access` into a list of allowed paths."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._holes = {path for path in access.denied if os.path.exists(path)}  # noqa: PTH110
        self._holes.add(access.repo)
        self._inputs = [(access.repo / name).resolve() for name in access.inputs]
        self._paths: list[tuple[str, Right]] = []
        self._split_folders: set[Path] = set()  # those that are allowed entry by entry

    def build(self) -> LandlockRules:
        access = self._access
        self._allow_users_files()
        self._allow_commands_files()
        users_code = [path for path in access.python_path if path.is_relative_to(access.repo)]
        return LandlockRules(
            paths=self._paths,
            network=access.network,
            start=str(access.checkout / access.folder),
            checkout=str(access.checkout),
            tmp=str(access.tmp),
            listable=sorted(map(str, self._listable(users_code))),
            look_empty=[str(path) for path in [*users_code, access.checkout.parent]],
        )

    def _allow_users_files(self) -> None:
        access = self._access
        closed = {*self._holes, *access.homes}
        self._allow([Path("/")], "read", {*closed, _DEV, _TMP})
        self._allow([*access.readable, *self._inputs, *access.manifests], "read", closed)
        self._allow(access.writable, "shared" if access.keeps_writes else "read", self._holes)

    def _allow_commands_files(self) -> None:
        """Allow what Arbor made for the command, and the sockets and devices. None has a hole."""
        access = self._access
        for path in (access.history, access.checkout.parent / ".env"):
            self._paths.append((str(path), "read"))
        for folder in (access.checkout, access.tmp, access.toolbox, access.checkpoints):
            if folder:
                self._paths.append((str(folder), "own"))
        self._paths += [(str(path), "connect") for path in access.sockets]
        self._paths += _devices()

    def _listable(self, users_code: list[Path]) -> set[Path]:
        """Return the folders that a command may list, though it may not read all in them."""
        access = self._access
        folders = set(self._split_folders)
        # An absolute path to a folder of inputs can be globbed, though a hidden file lies in it.
        folders |= {path.parent for path in self._inputs if access.repo in path.parent.parents}
        folders |= {path for path in access.python_path if path in access.repo.parents}
        folders -= {*users_code, *access.homes}
        return folders | {_DEV}

    def _allow(self, paths: list[Path], right: Right, holes: set[Path]) -> None:
        """Allow some paths. Landlock can't forbid, so a folder with a hole goes entry by entry."""
        around_holes = {parent for hole in holes for parent in hole.parents}
        waiting = list(paths)
        while waiting:
            path = waiting.pop()
            if path in holes:
                continue
            if path not in around_holes:
                self._paths.append((str(path), right))
                continue
            self._split_folders.add(path)
            with suppress(OSError):
                # For a link, the rule of its target decides.
                waiting += [entry for entry in path.iterdir() if not entry.is_symlink()]


def _devices() -> Iterator[tuple[str, Right]]:
    gpus = [path for name in DEVICES for path in _DEV.glob(name)]
    for path in [*gpus, *(_DEV / name for name in _HARMLESS_DEVICES)]:
        yield str(path), "device"
    # CUDA names its threads in /proc, which stays closed to a user who could set up the kernel.
    if gpus and not os.access("/proc/sys/kernel/core_pattern", os.W_OK):
        yield "/proc", "write files"
