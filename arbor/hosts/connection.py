"""Connects to the Arbor that is installed on a host."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from arbor.errors import LabError
from arbor.hosts import ssh, wire
from arbor.hosts.machine import Machine
from arbor.text import one_line
from arbor.tree.whereabouts import Stay

INSTALLED = "installed"  # the file that the installer makes last
_NOT_INSTALLED = 90  # an exit code that neither Python nor a shell gives


class NotInstalled(LabError):
    """The host answers, and doesn't have this Arbor. If it had, it has been wiped."""


@contextmanager
def connect(host: str, version: str) -> Iterator[Machine]:
    """Lend the host's `Machine`. `version` is the digest of the Arbor that is to answer."""
    if not version.isalnum():
        raise LabError(f"{version!r} is no digest.")
    folder = f'"$HOME"/{ssh.FOLDER}/versions/{version}'
    line = (
        f"test -e {folder}/{INSTALLED} || exit {_NOT_INSTALLED}; "
        f"exec {folder}/bin/python -I -m arbor.hosts.machine"
    )
    with closing(ssh.Command(host, line)) as command:

        def why_ended() -> Exception:
            exit_code, errors = command.wait()
            if exit_code == _NOT_INSTALLED:
                return NotInstalled(f"{host} no longer has the study, or Arbor")
            cause = one_line(errors[-500:], 500)
            return LabError(f"Arbor ended on {host} with exit code {exit_code}: {cause}")

        yield wire.Client(host, command, why_ended).stand_in(Machine)


@contextmanager
def visit(stay: Stay, run: str) -> Iterator[Machine]:
    """Lend the host of a stay, with the study chosen."""
    with connect(stay.host, stay.version) as machine:
        machine.open(stay.project, run)
        yield machine
