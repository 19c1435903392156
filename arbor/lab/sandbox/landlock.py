"""The sandbox for machines without user namespaces, such as most containers: the kernel refuses what isn't allowed."""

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
# What Arbor keeps beside a checkout, by the part before the dot. No link may take one of these names.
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
    name, sealed, mounts = "Landlock", True, False

    @staticmethod
    def probe() -> str:
        if _version() < _OLDEST:
            return "this kernel has no Landlock of version 3 or later (Linux 6.2)"
        if problem := supervision.why_services_stay_open():
            return f"Landlock needs seccomp's notifications, which don't work here ({problem})"
        return ""

    def limits(self, network: bool) -> list[str]:
        gaps = _OPEN_BEFORE | ({} if network else _NETWORK_OPEN_BEFORE)
        still = [
            "change the modes, times and attributes of your files",
            *(gaps[n] for n in gaps if _version() < n),
        ]
        why = f" bubblewrap seals more, but {problem}" if (problem := Bubblewrap.probe()) else ""
        return [
            f"The sandbox is Landlock, in which commands can still {', and '.join(still)}.{why}"
        ]

    def wrap(self, access: Access, command: str) -> str:
        view = HomeView(access, access.tmp, supervision.tripwire_folder(access))
        variables = caches.stand_ins(access, view, [], access.tmp) + _java_options(access)
        _link_neighbours(access)
        rules = supervision.rules_for(
            access, view.tripwires(), intercepts=True, landlock=_Rules(access).build()
        )
        return variables + supervision.supervised(rules, command)


def _java_options(access: Access) -> str:
    """Java reads neither $HOME nor $TMPDIR."""
    tmp = shlex.quote(f'-Djava.io.tmpdir="{access.tmp}"')
    return f'export JAVA_TOOL_OPTIONS={tmp}" -Duser.home=\\"$HOME\\" ${{JAVA_TOOL_OPTIONS:-}}"\n'


def _link_neighbours(access: Access) -> None:
    """Let `../data` lead where it does from the user's checkout. The rules still decide whether it can be read."""
    beside = access.checkout.parent
    (beside / ".env").touch()  # or dotenv would search on upwards, and fail on the user's
    with suppress(OSError), os.scandir(access.repo.parent) as entries:
        for entry in islice(entries, _MOST_NEIGHBOURS):
            is_arbors = entry.name.partition(".")[0] in {"", *_BESIDE_A_CHECKOUT}
            if not is_arbors and not os.path.lexists(beside / entry.name):
                (beside / entry.name).symlink_to(
                    access.checkout if entry.name == access.repo.name else entry.path
                )


class _Rules:
    """Turns an `Access` into a list of allowed paths."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._holes = {path for path in access.denied if os.path.exists(path)} | {access.repo}  # noqa: PTH110
        self._paths: list[tuple[str, Right]] = []
        self._listable: set[Path] = set()

    def build(self) -> LandlockRules:
        access = self._access
        inputs = [(access.repo / name).resolve() for name in access.inputs]
        self._allow([Path("/")], "read", {*self._holes, *access.homes, _DEV, _TMP})
        self._allow(
            [*access.readable, *inputs, *access.manifests], "read", {*self._holes, *access.homes}
        )
        self._allow(access.writable, "shared" if access.keeps_writes else "read", self._holes)
        self._paths += [
            (str(path), "read") for path in (access.history, access.checkout.parent / ".env")
        ]
        self._paths += [
            (str(path), "own") for path in (access.checkout, access.tmp, access.toolbox) if path
        ]
        self._paths += [(str(path), "connect") for path in access.sockets]
        self._paths += _devices()

        # An absolute path to a folder of inputs can be globbed, though a hidden file lies among them.
        self._listable |= {path.parent for path in inputs if access.repo in path.parent.parents}
        self._listable |= {path for path in access.python_path if path in access.repo.parents}
        users_code = [path for path in access.python_path if path.is_relative_to(access.repo)]
        return LandlockRules(
            paths=self._paths,
            network=access.network,
            start=str(access.checkout / access.folder),
            checkout=str(access.checkout),
            tmp=str(access.tmp),
            listable=sorted(
                map(str, (self._listable - set(users_code) - set(access.homes)) | {_DEV})
            ),
            look_empty=[str(path) for path in [*users_code, access.checkout.parent]],
        )

    def _allow(self, paths: list[Path], right: Right, holes: set[Path]) -> None:
        """Landlock can only allow, so a folder with a hole in it is allowed entry by entry."""
        broken = {parent for hole in holes for parent in hole.parents}
        waiting = list(paths)
        while waiting:
            path = waiting.pop()
            if path in holes:
                continue
            if path not in broken:
                self._paths.append((str(path), right))
                continue
            self._listable.add(path)
            with suppress(OSError):
                waiting += [
                    entry for entry in path.iterdir() if not entry.is_symlink()
                ]  # its target decides


def _devices() -> Iterator[tuple[str, Right]]:
    gpus = [path for name in DEVICES for path in _DEV.glob(name)]
    for path in [*gpus, *(_DEV / name for name in _HARMLESS_DEVICES)]:
        yield str(path), "device"
    if gpus and not os.access(
        "/proc/sys/kernel/core_pattern", os.W_OK
    ):  # CUDA names its threads there
        yield "/proc", "write files"
