"""The bubblewrap layout in which every command of an agent, and every evaluation, runs."""

import shlex
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from arbor.lab.sandbox.protocol import Access

_ISOLATE = ["--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
_SYSTEM = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
# Looked up where the command runs, which on a cluster is another machine.
_FIND_GPUS = """gpus=
for device in /dev/nvidia* /dev/dri /dev/kfd /dev/dxg /dev/infiniband; do
  if [ -e "$device" ]; then gpus="$gpus --dev-bind $device $device"; fi
done
"""


@cache
def probe() -> str | None:
    """Why bubblewrap can't be used here, and the cure; None if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed (on Linux: `apt install bubblewrap`; elsewhere, use a Linux machine)"
    trial = subprocess.run(["bwrap", *_SYSTEM, *_ISOLATE, "true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        return f"bubblewrap can't run here ({trial.stderr.strip()}); allow unprivileged user namespaces"
    return None


class Bubblewrap:
    sealed = mounts = True

    def wrap(self, access: Access, command: str) -> str:
        start = shlex.join(["bwrap", *_SYSTEM, *_ISOLATE, *([] if access.network else ["--unshare-net"])])
        folder = f'{shlex.quote(str(access.repo))}"${{PWD#{shlex.quote(str(access.checkout))}}}"'
        return f"{_FIND_GPUS}{start} $gpus {shlex.join(map(str, _mounts(access)))} --chdir {folder} {command}"


def _mounts(access: Access) -> Iterator[str | Path]:
    repo, checkout = access.repo, access.checkout
    yield from ("--bind", access.tmp, "/tmp", "--setenv", "TMPDIR", "/tmp")
    for path in access.readable:
        yield from ("--ro-bind-try", path, path)
    # At the checkout's own path, editable installs and absolute paths reach the candidate.
    # This also covers .git, the DVC cache, the study's folder and the other nodes.
    yield from ("--bind", checkout, repo)
    names = [name for name in access.read_only if (checkout / name).exists() and not (checkout / name).is_symlink()]
    # A mount point can't be renamed, so nothing can be put in a protected file's place.
    for folder in sorted({parent for name in names for parent in PurePosixPath(name).parents[:-1]}):
        yield from ("--bind", checkout / folder, repo / folder)
    for name in names:
        yield from ("--ro-bind", checkout / name, repo / name)
    inputs = {repo / name: (repo / name).resolve() for name in access.inputs}
    for path, real in inputs.items():
        yield from ("--ro-bind-try", real, path)
    for path in access.writable:
        yield from ("--bind", path, path) if access.keeps_writes else _throw_away(path)
    for real in sorted(filter(Path.exists, set(access.denied)), reverse=True):
        places = [path / real.relative_to(source) for path, source in inputs.items() if real.is_relative_to(source)]
        if not real.is_relative_to(repo):
            places += [] if repo.is_relative_to(real) else [real]
        for place in places:
            yield from _mask(place, real.is_dir())
        if not places and repo in real.parents and (twin := checkout / real.relative_to(repo)).exists():
            yield from _mask(real, twin.is_dir())
    if (checkout / ".git").is_file():
        yield from _mask(repo / ".git", is_folder=False)


def _mask(path: Path, is_folder: bool) -> tuple[str | Path, ...]:
    return ("--tmpfs", path) if is_folder else ("--ro-bind", "/dev/null", path)


def _throw_away(path: Path) -> Iterator[str | Path]:
    """A held-out run reads what is there and may add to it, but no executor ever sees what it added."""
    if path.is_dir():
        yield from ("--tmpfs", path)
    for entry in sorted(path.iterdir()) if path.is_dir() else [path]:
        if not entry.is_symlink():  # an executor may have made it, and it would be followed outside the sandbox
            yield from ("--ro-bind-try", entry, entry)
