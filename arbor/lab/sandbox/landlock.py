"""The sandbox for machines without user namespaces, such as most containers: the kernel refuses what isn't allowed."""

import json
import shlex
import sys
from dataclasses import asdict
from functools import cache
from pathlib import Path

from arbor.lab.sandbox import caches
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.protocol import DEVICES, Access

_OLDEST = 3  # before this version of Landlock, a command could empty any file
# What each later version closes, and the kernel that brought it.
_OPEN_BEFORE = {
    6: "signal your other processes",
    9: "use Unix sockets, such as Docker's, which lead out of the sandbox",
}
_NETWORK_OPEN_BEFORE = {4: "use TCP", 10: "use UDP"}
_PROGRAM = Path(__file__).with_name("landlocked.py")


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
        return "" if _version() >= _OLDEST else "this kernel has no Landlock of version 3 or later (Linux 6.2)"

    def limits(self, network: bool) -> list[str]:
        gaps = _OPEN_BEFORE | ({} if network else _NETWORK_OPEN_BEFORE)
        still = ["change the modes, times and attributes of your files", *(gaps[n] for n in gaps if _version() < n)]
        why = f" bubblewrap seals more, but {problem}" if (problem := Bubblewrap.probe()) else ""
        return [f"The sandbox is Landlock, in which commands can still {', and '.join(still)}.{why}"]

    def wrap(self, access: Access, command: str) -> str:
        rules = json.dumps(asdict(access) | {"devices": DEVICES}, default=str)
        start = shlex.join([sys.executable, "-I", str(_PROGRAM)])
        return f"{caches.stand_ins(access, [], access.tmp)}exec {start} {command} 3<<'END'\n{rules}\nEND\n"
