"""The sandbox that gives each command a view of the machine of its own, made of mounts."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.repo.paths import folders_of
from arbor.lab.sandbox import caches, supervision
from arbor.lab.sandbox.home import Entry, HomeView
from arbor.lab.sandbox.layers import Layers
from arbor.lab.sandbox.overlays import program, with_overlays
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
_TMP = Path("/tmp")
_TRIPWIRES = Path("/dev/arbor/tripwires")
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
        trial = subprocess.run(
            ["bwrap", *_SYSTEM, *_ISOLATE, "true"], capture_output=True, text=True, check=False
        )
        is_apparmor = _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1"
        cure = _APPARMOR_CURE if is_apparmor else "allow unprivileged user namespaces"
        return (
            f"bubblewrap can't run here ({trial.stderr.strip()}): {cure}"
            if trial.returncode
            else ""
        )

    def __init__(self) -> None:
        self._why_services_stay_open = supervision.why_services_stay_open(*_bwrap(False))

    def limits(self, network: bool) -> list[str]:
        if not self._why_services_stay_open:
            return []
        return [
            "Commands can reach this machine's services. Closing them needs seccomp's notifications, from Linux 5.6, "
            f"and they don't work here ({self._why_services_stay_open})."
        ]

    def wrap(self, access: Access, command: str) -> str:
        view = HomeView(access, _TMP, _TRIPWIRES)
        layers = Layers(access, view, (*_bwrap(True), "true"))
        tripwires = view.tripwires()
        _clear_the_way(access, layers)

        start = (
            [*with_overlays(layers.overlays), *_bwrap(True)] if layers.overlays else _bwrap(False)
        )
        if not access.network:
            start.append("--unshare-net")
        layout = [*_mounts(access, view, layers), "--chdir", access.repo / access.folder]
        if tripwires:
            layout += ["--bind", supervision.tripwire_folder(access), _TRIPWIRES]
        bwrap = f"{shlex.join(start)} $gpus {shlex.join([*map(str, layout), *_FIRST_PROCESS])} {command}"

        variables = caches.stand_ins(access, view, layers.taking_writes(), _TMP)
        rules = supervision.rules_for(
            access, tripwires, intercepts=not self._why_services_stay_open, landlock=None
        )
        return variables + _FIND_GPUS + supervision.supervised(rules, bwrap)


def _clear_the_way(access: Access, layers: Layers) -> None:
    """A command's /tmp and home are its own, and bubblewrap would follow a link there to make a mount point."""
    own_folders = {_TMP: access.tmp}
    if layers.home and layers.private_home:
        own_folders[layers.home] = layers.private_home.upper
    overlaid = [overlay.folder for overlay in layers.overlays if overlay is not layers.private_home]
    for path in [
        access.repo,
        *access.homes,
        *access.readable,
        *access.writable,
        *access.denied,
        *overlaid,
    ]:
        for seen_at, own in own_folders.items():
            if seen_at in path.parents and access.repo not in path.parents:
                _remove_first_link(own, path.relative_to(seen_at))


def _remove_first_link(folder: Path, path: Path) -> None:
    """Remove the first link on the way down a path. An overlay's mark for a deleted folder goes too."""
    for part in path.parts:
        if folder.is_dir() and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            folder.chmod(0o700)
        folder = folder / part
        if folder.is_symlink() or folder.is_char_device():
            folder.unlink()
        if not folder.is_dir():
            return


def _bwrap(in_namespace: bool) -> list[str]:
    own_ids = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    return [program("bwrap"), *(own_ids if in_namespace else []), *_SYSTEM, *_ISOLATE]


def _mounts(access: Access, view: HomeView, layers: Layers) -> Arguments:
    repo, checkout = access.repo, access.checkout
    yield from ("--bind", access.tmp, "/tmp", "--setenv", "TMPDIR", "/tmp")
    yield from (
        "--setenv",
        "DVC_SITE_CACHE_DIR",
        "/dev/shm",
    )  # its SQLite can't be trusted on a shared disk
    yield from _homes_and_caches(access, layers)
    overlaid = {overlay.folder: overlay.merged for overlay in layers.overlays}
    yield from ("--ro-bind", access.history, SHARED_HISTORY)
    yield from ("--bind", access.toolbox, SHARED_TOOLBOX) if access.toolbox else ()
    # At the checkout's own path, editable installs and absolute paths reach the candidate.
    # This also covers .git, the DVC cache, the study's folder and the other nodes.
    yield from ("--bind", checkout, repo)
    names = [
        name
        for name in access.read_only
        if untrusted.status(checkout, name) and not (checkout / name).is_symlink()
    ]
    # A mount point can't be renamed, so nothing can be put in the place of a protected file or an input.
    for folder in sorted(folders_of([*names, *access.inputs])):
        yield from ("--bind", checkout / folder, repo / folder)
    for name in names:
        yield from ("--ro-bind", checkout / name, repo / name)
    inputs = {repo / name: (repo / name).resolve() for name in access.inputs}
    inputs |= {SHARED_REPO / name: (repo / name).resolve() for name in access.linked_folders}
    for path, real in inputs.items():
        is_open = real in overlaid and real in access.environments
        yield from ("--bind", overlaid[real], path) if is_open else ("--ro-bind-try", real, path)
    for path in (path for path in access.writable if not path.is_relative_to("/dev")):
        is_open = access.keeps_writes or path in overlaid
        yield from (
            ("--bind", path if access.keeps_writes else overlaid[path], path)
            if is_open
            else _throw_away(path)
        )
    yield from _hide(access, view, inputs)


def _homes_and_caches(access: Access, layers: Layers) -> Arguments:
    """Outer folders come first, since a home folder may lie in /tmp, and in something that is readable."""
    mounts: dict[Path, tuple[str, Path]] = {}
    for path in [*access.readable, *layers.caches]:
        merged = layers.merged(path)
        mounts[path] = ("--bind", merged) if merged else ("--ro-bind-try", path)
    for home, outline in layers.outlines.items():
        mounts[home] = ("--ro-bind", outline)
    if layers.home and layers.private_home:
        mounts[layers.home] = ("--bind", layers.private_home.merged)
    for path, (option, source) in sorted(mounts.items()):
        yield from (option, source, path)


def _hide(access: Access, view: HomeView, inputs: dict[Path, Path]) -> Arguments:
    repo, denied = access.repo, {path for path in access.denied if os.path.exists(path)}  # noqa: PTH110
    (
        empty := access.layers / "empty"
    ).touch()  # /dev/null would refuse to be read, which tools don't expect of a login
    places = {
        path / real.relative_to(source): real
        for real in denied
        for path, source in inputs.items()
        if real.is_relative_to(source)
    }
    # A shared folder that holds hidden files shows only what it holds now, so one added meanwhile stays out of sight.
    frozen = {place.parent: real.parent for place, real in places.items() if place not in inputs}
    frozen = {
        folder: real for folder, real in frozen.items() if not folder.is_relative_to(SHARED_REPO)
    }
    for folder, real in sorted(frozen.items()):
        is_shown = not any(folder.is_relative_to(place) for place in places)
        if is_shown and not any(real.is_relative_to(path) for path in access.writable):
            yield from _freeze(folder, real, denied)
    apart = [
        real for real in denied if not real.is_relative_to(repo) and not repo.is_relative_to(real)
    ]
    places |= {real: real for real in apart if view.kind_of(real) is not Entry.WITHHELD}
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
            if (
                entry.is_symlink()
            ):  # an executor may have made it, and it would be followed outside the sandbox
                continue
            if entry.parent == path or not is_plain:
                yield from ("--ro-bind-try", entry if is_plain else "/dev/null", entry)
