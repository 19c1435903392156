"""The sandbox that gives each command a view of the machine of its own, made of mounts."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from arbor.lab.checkouts import untrusted
from arbor.lab.repo.paths import folders_of
from arbor.lab.sandbox import caches
from arbor.lab.sandbox.overlays import Overlay, needs_memory, program, with_overlays
from arbor.lab.sandbox.protocol import DEVICES, SHARED_HISTORY, SHARED_REPO, SHARED_TOOLBOX, Access

_ISOLATE = ["--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
_SYSTEM = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
# The kernel ends every process of the sandbox before it reports the end of the first.
_FIRST_PROCESS = ["--as-pid-1", "/bin/sh", "-c", '"$@"; exit $?', "sh"]
# Looked up where the command runs, which on a cluster is another machine.
_FIND_GPUS = f"""gpus=
for device in {" ".join(f"/dev/{name}" for name in DEVICES)}; do
  if [ -e "$device" ]; then gpus="$gpus --dev-bind $device $device"; fi
done
"""
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_CURE = (
    "AppArmor forbids its user namespaces, as on Ubuntu 24.04. Run: sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_MOST_LISTED = 500  # entries of a folder that are mounted one by one
Arguments = Iterator[str | Path]


class Bubblewrap:
    name, sealed, mounts = "bubblewrap", True, True

    @staticmethod
    @cache
    def probe() -> str:
        """Why it can't be used here, and the cure; or nothing."""
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed (on Linux: `apt install bubblewrap`; elsewhere, use a Linux machine)"
        trial = subprocess.run(["bwrap", *_SYSTEM, *_ISOLATE, "true"], capture_output=True, text=True, check=False)
        is_apparmor = _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1"
        cure = _APPARMOR_CURE if is_apparmor else "allow unprivileged user namespaces"
        return f"bubblewrap can't run here ({trial.stderr.strip()}): {cure}" if trial.returncode else ""

    def limits(self, network: bool) -> list[str]:
        return []

    def wrap(self, access: Access, command: str) -> str:
        overlays = list(_overlays(access))
        sources = {overlay.folder: overlay.merged for overlay in overlays}
        _clear_the_way(access, list(sources))
        start = [*with_overlays(overlays), *_bwrap(True)] if overlays else _bwrap(False)
        start += [] if access.network else ["--unshare-net"]
        variables = caches.stand_ins(access, list(sources), Path("/tmp"))
        layout = [*map(str, _mounts(access, sources)), "--chdir", str(access.repo / access.folder), *_FIRST_PROCESS]
        return f"{variables}{_FIND_GPUS}exec {shlex.join(start)} $gpus {shlex.join(layout)} {command}\n"


def _overlays(access: Access) -> Iterator[Overlay]:
    shared = caches.cache_folders(access.caches)
    thrown_away = [] if access.keeps_writes else [path for path in access.writable if not path.is_relative_to("/dev")]
    for folder in dict.fromkeys([*shared, *access.environments, *thrown_away]):
        if (in_memory := needs_memory(folder, access.history.parent, (*_bwrap(True), "true"))) is not None:
            yield Overlay(folder, access.layers, access.warm if folder in shared else None, in_memory)


def _clear_the_way(access: Access, overlaid: list[Path]) -> None:
    """A command's /tmp is its own, and bubblewrap would follow a link in it while it makes a mount point there."""
    for path in [access.repo, *access.readable, *access.writable, *access.denied, *overlaid]:
        if Path("/tmp") in path.parents and path.exists() and access.repo not in path.parents:
            place = untrusted.make_folder(access.tmp, path.parent.relative_to("/tmp")) / path.name
            if place.is_symlink():
                place.unlink()


def _bwrap(in_namespace: bool) -> list[str]:
    own_ids = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    return [program("bwrap"), *(own_ids if in_namespace else []), *_SYSTEM, *_ISOLATE]


def _mounts(access: Access, overlaid: dict[Path, Path]) -> Arguments:
    repo, checkout = access.repo, access.checkout
    yield from ("--bind", access.tmp, "/tmp", "--setenv", "TMPDIR", "/tmp")
    yield from ("--setenv", "DVC_SITE_CACHE_DIR", "/dev/shm")  # its SQLite can't be trusted on a shared disk
    for path in access.readable:
        yield from ("--ro-bind-try", path, path)
    for path in (path for path in caches.cache_folders(access.caches) if path in overlaid):
        yield from ("--bind", overlaid[path], path)
    yield from ("--ro-bind", access.history, SHARED_HISTORY)
    yield from ("--bind", access.toolbox, SHARED_TOOLBOX) if access.toolbox else ()
    # At the checkout's own path, editable installs and absolute paths reach the candidate.
    # This also covers .git, the DVC cache, the study's folder and the other nodes.
    yield from ("--bind", checkout, repo)
    names = [
        name for name in access.read_only if untrusted.status(checkout, name) and not (checkout / name).is_symlink()
    ]
    # A mount point can't be renamed, so nothing can be put in the place of a protected file or an input.
    for folder in sorted(folders_of([*names, *access.inputs])):
        yield from ("--bind", checkout / folder, repo / folder)
    for name in names:
        yield from ("--ro-bind", checkout / name, repo / name)
    inputs = {repo / name: (repo / name).resolve() for name in access.inputs}
    inputs |= {SHARED_REPO / name: (repo / name).resolve() for name in access.crowds}
    for path, real in inputs.items():
        is_open = real in overlaid and real in access.environments
        yield from ("--bind", overlaid[real], path) if is_open else ("--ro-bind-try", real, path)
    for path in (path for path in access.writable if not path.is_relative_to("/dev")):
        is_open = access.keeps_writes or path in overlaid
        yield from ("--bind", path if access.keeps_writes else overlaid[path], path) if is_open else _throw_away(path)
    yield from _hide(access, inputs)


def _hide(access: Access, inputs: dict[Path, Path]) -> Arguments:
    repo, denied = access.repo, {path for path in access.denied if path.exists()}
    (empty := access.layers / "empty").touch()  # /dev/null would refuse to be read, which tools don't expect of a login
    places = {
        path / real.relative_to(source): real
        for real in denied
        for path, source in inputs.items()
        if real.is_relative_to(source)
    }
    # A shared folder that holds hidden files shows only what it holds now, so one added meanwhile stays out of sight.
    frozen = {place.parent: real.parent for place, real in places.items() if place not in inputs}
    frozen = {folder: real for folder, real in frozen.items() if not folder.is_relative_to(SHARED_REPO)}
    for folder, real in sorted(frozen.items()):
        is_shown = not any(folder.is_relative_to(place) for place in places)
        if is_shown and not any(real.is_relative_to(path) for path in access.writable):
            yield from _freeze(folder, real, denied)
    places |= {real: real for real in denied if not real.is_relative_to(repo) and not repo.is_relative_to(real)}
    for place, real in sorted(places.items(), reverse=True):
        yield from ("--tmpfs", place) if real.is_dir() else ("--ro-bind", empty, place)


def _freeze(folder: Path, real: Path, denied: set[Path]) -> Arguments:
    if len(entries := sorted(real.iterdir())) <= _MOST_LISTED:
        yield from ("--tmpfs", folder)
        for entry in entries:
            if entry.is_symlink():
                yield from ("--symlink", entry.readlink(), folder / entry.name)
            elif entry in denied and not entry.is_dir():
                yield from ("--ro-bind", "/dev/null", folder / entry.name)
            else:
                yield from ("--ro-bind-try", entry, folder / entry.name)
        yield from ("--remount-ro", folder)


def _throw_away(path: Path) -> Arguments:
    """Without overlays: what is there is read-only, without its pipes, and what is added at the top is lost."""
    if not path.is_dir():
        yield from ("--ro-bind", path, path)
        return
    yield from ("--tmpfs", path)
    for parent, folders, files in os.walk(path):
        for entry in (Path(parent, name) for name in [*folders, *files]):
            is_plain = entry.is_file() or entry.is_dir()
            if entry.is_symlink():  # an executor may have made it, and it would be followed outside the sandbox
                continue
            if entry.parent == path or not is_plain:
                yield from ("--ro-bind-try", entry if is_plain else "/dev/null", entry)
