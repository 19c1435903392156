"""Starts a sandboxed command under `arbor.supervisor`."""

import json
import shlex
import socket
import subprocess
import sys
import uuid
from functools import cache
from pathlib import Path

from arbor import bundled
from arbor.lab.sandbox.protocol import Access
from arbor.supervisor.rules import LandlockRules, Rules, Tripwire

# `-I` keeps the command's own PYTHONPATH out, and with it the one that may have led to Arbor.
_MAIN = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from arbor.supervisor.main import main; main(sys.argv[2:])"
)
_TRIAL = """
import errno, socket, sys
def connect(address):
    return socket.socket(socket.AF_UNIX).connect_ex(address)
own = socket.socket(socket.AF_UNIX)
own.bind("\\0" + sys.argv[1])
own.listen()
if connect("\\0" + sys.argv[1]) or connect("/proc/missing") != errno.ENOENT:
    sys.exit("a command's calls can't be examined")
if not connect("\\0" + sys.argv[1] + "/service"):
    sys.exit("a service was reached")
"""
_NOTHING_OPEN = Rules(
    intercepts=True,
    ports=[],
    sockets=[],
    closed_hosts=[],
    denied=[],
    strict=False,
    tripwires=[],
    tripwire_folder="",
    landlock=None,
)


def supervised(rules: Rules, command: str) -> str:
    """Return the last line of a shell script, which runs `command`."""
    start = shlex.join([sys.executable, "-I", "-c", _MAIN, str(bundled.PACKAGE.parent)])
    return f"exec {start} {command} 3<<'END'\n{json.dumps(rules)}\nEND\n"


def rules_for(
    access: Access, tripwires: list[Tripwire], intercepts: bool, landlock: LandlockRules | None
) -> Rules:
    """Return what the supervisor must enforce for one command."""
    return Rules(
        intercepts=intercepts,
        ports=access.ports,
        sockets=[str(path) for path in access.sockets],
        closed_hosts=access.closed_hosts,
        denied=[*map(str, access.denied), *(f"localhost:{port}" for port in access.denied_ports)],
        strict=access.is_baseline,
        tripwires=tripwires,
        tripwire_folder=str(tripwire_folder(access)),
        landlock=landlock,
    )


def tripwire_folder(access: Access) -> Path:
    return access.layers / "tripwires"


@cache
def why_services_stay_open(*sandbox: str) -> str:
    """Try to close a service to a command that starts with `sandbox`.

    Return what went wrong, or an empty text.
    """
    name = f"arbor-{uuid.uuid4().hex}"
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(f"\0{name}/service")
        service.listen()
        command = shlex.join([*sandbox, sys.executable, "-I", "-S", "-c", _TRIAL, name])
        script = supervised(_NOTHING_OPEN, command)
        try:
            trial = subprocess.run(
                ["/bin/sh", "-c", script], capture_output=True, text=True, timeout=60, check=False
            )
        except subprocess.TimeoutExpired:
            return "a trial gave no answer"
    if not trial.returncode:
        return ""
    return trial.stderr.strip().rpartition("\n")[2].removeprefix("arbor: ") or "a trial failed"
