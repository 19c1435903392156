"""Puts this Arbor on a host that lacks it."""

import io
import sys
import tarfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from arbor.errors import UsageError
from arbor.hosts import ssh
from arbor.hosts.connection import NotInstalled, connect
from arbor.hosts.release import Release
from arbor.text import one_line, plain

_SCRIPT = Path(__file__).with_name("install.sh")
_UNPACK_AND_RUN = (
    'parcel=$(mktemp -d) && tar -xzf - -C "$parcel" && sh "$parcel/install.sh" "$parcel"; '
    'code=$?; rm -rf "$parcel"; exit $code'
)
_FOR_THE_USER = "arbor: "  # starts the script's own lines, as against those of a shell's start-up
_LAST_ERRORS = 1500  # characters
_NO_CONNECTION = ("Connection refused", "timed out", "No route to host", "Network is unreachable")


def check_answers(host: str) -> str:
    """Return the kind of machine that the host is, or raise with the cure."""
    with closing(ssh.Command(host, "echo; uname -sm")) as command:
        command.input.close()
        output = command.output.read().decode(errors="replace").strip()
        try:
            command.wait()
        except ssh.Unreachable as error:
            raise UsageError(f"{error}. {_cure(host, str(error))}") from None
    return one_line(output.rpartition("\n")[2])


def _cure(host: str, problem: str) -> str:
    if "Could not resolve hostname" in problem:
        return "Check the name's spelling, and its Host and HostName lines in ~/.ssh/config."
    if any(words in problem for words in _NO_CONNECTION):
        return "Check that the machine is on, and its address and port in ~/.ssh/config."
    return (
        f"`ssh {host} true` must work without a question: log in once to accept the host's key, "
        "and use a key or an agent in place of a password."
    )


def ensure_installed(host: str, release: Release, say: Callable[[str], None]) -> None:
    """Install the release on the host, unless it is there."""
    with suppress(NotInstalled), connect(host, release.digest):
        return
    say(f"Installing Arbor on {host}, in ~/{ssh.FOLDER}. The first time, that takes some minutes.")
    with closing(ssh.Command(host, _UNPACK_AND_RUN)) as command:
        with suppress(BrokenPipeError), command.input:  # the exit code says why
            command.input.write(_parcel(release))
        for line in command.output:
            text = line.decode(errors="replace").strip()
            if text.startswith(_FOR_THE_USER):
                say(text.removeprefix(_FOR_THE_USER))
        exit_code, errors = command.wait()
    if exit_code:
        raise UsageError(
            f"Arbor could not be installed on {host}:\n{plain(errors[-_LAST_ERRORS:])}"
        )


def _parcel(release: Release) -> bytes:
    extras = f"[{','.join(release.extras)}]" if release.extras else ""
    files = {
        "install.sh": _SCRIPT.read_bytes(),
        release.wheel_name: release.wheel,
        "pins.txt": release.pins.encode(),
        "wanted": f"./{release.wheel_name}{extras}".encode(),
        "digest": release.digest.encode(),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}".encode(),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
