"""The sandbox that gives each command a view of the machine of its own, made of mounts."""

import os
import shlex
import shutil
import stat
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.repo.paths import folders_of
from arbor.lab.sandbox import caches, supervision
from arbor.lab.sandbox.home import Entry, HomeView
from arbor.lab.sandbox.layers import Layers
from arbor.lab.sandbox.overlays import program, why_no_namespace, with_overlays
from arbor.lab.sandbox.protocol import (
    DEVICES,
    SHARED_CHECKPOINTS,
    SHARED_HISTORY,
    SHARED_REPO,
    SHARED_TOOLBOX,
    Access,
)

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
_NAMESPACES_CURE = "it needs unprivileged user namespaces, which containers often forbid"
_APPARMOR_CURE = (
    "AppArmor forbids its user namespaces, as on Ubuntu 24.04. "
    "Run: sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_TMP = Path("/tmp")
_TRIPWIRES = Path("/dev/arbor/tripwires")
_MOST_LISTED = 500  # entries of a folder that are mounted one by one
Arguments = Iterator[str | Path]


class Bubblewrap:
    """The `Sandbox` that starts each command with `bwrap`."""

    name = "bubblewrap"
    sealed = True
    mounts = True

    @staticmethod
    @cache
    def probe() -> str:
        """Return why it can't be used here, with the cure, or an empty text if it can."""
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed (on Linux: `sudo apt install bubblewrap`)"
        trial = subprocess.run(
            ["bwrap", *_SYSTEM, *_ISOLATE, "true"], capture_output=True, text=True, check=False
        )
        if trial.returncode == 0:
            return ""
        is_apparmor = _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1"
        cure = _APPARMOR_CURE if is_apparmor else _NAMESPACES_CURE
        return f"bubblewrap can't run here ({trial.stderr.strip()}): {cure}"

    def __init__(self) -> None:
        bwrap = _bwrap(in_namespace=False)
        self._why_services_stay_open = supervision.why_services_stay_open(*bwrap)
        self.closes_services = not self._why_services_stay_open

    def limits(self, network: bool) -> list[str]:
        limits = []
        if self._why_services_stay_open:
            limits.append(
                "Commands can reach this machine's services. Closing them needs seccomp's "
                "notifications, from Linux 5.6, and they don't work here "
                f"({self._why_services_stay_open})."
            )
        if cause := why_no_namespace():
            limits.append(
                f"The sandbox has no overlays here ({cause}), so a held-out run can add entries "
                "only at the top of a writable folder, and a pipe further down could reach it. "
                "Overlays need `unshare --user`, which Ubuntu 24.04 allows after: "
                "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
            )
        return limits

    def wrap(self, access: Access, command: str) -> str:
        view = HomeView(access, _TMP, _TRIPWIRES)
        layers = Layers(access, view, trial=(*_bwrap(in_namespace=True), "true"))
        tripwires = view.tripwires()
        _clear_the_way(access, layers)

        if layers.overlays:
            start = [*with_overlays(layers.overlays), *_bwrap(in_namespace=True)]
        else:
            start = _bwrap(in_namespace=False)
        if not access.network:
            start.append("--unshare-net")
        layout = [*_mounts(access, view, layers), "--chdir", access.repo / access.folder]
        if tripwires:
            layout += ["--bind", supervision.tripwire_folder(access), _TRIPWIRES]
        options = shlex.join([*map(str, layout), *_FIRST_PROCESS])
        bwrap = f"{shlex.join(start)} $gpus {options} {command}"

        variables = caches.stand_ins(access, view, layers.taking_writes(), _TMP)
        rules = supervision.rules_for(access, tripwires, self.closes_services, landlock=None)
        return variables + _FIND_GPUS + supervision.supervised(rules, bwrap)


def _clear_the_way(access: Access, layers: Layers) -> None:
    """Remove the links that bubblewrap would follow to make a mount point.

    A command's /tmp and home are its own, so an earlier command may have left one there.
    """
    private_folders = {_TMP: access.tmp}  # by the path at which the command sees each
    if layers.home and layers.private_home:
        private_folders[layers.home] = layers.private_home.upper
    mount_points = [access.repo, *access.homes, *access.readable, *access.writable, *access.denied]
    for overlay in layers.overlays:
        if overlay is not layers.private_home:
            mount_points.append(overlay.folder)
    for path in mount_points:
        for seen_at, folder in private_folders.items():
            if seen_at in path.parents and access.repo not in path.parents:
                _remove_first_link(folder, path.relative_to(seen_at))


def _remove_first_link(folder: Path, path: Path) -> None:
    """Remove the first link on the way down a path, or an overlay's mark for a deleted folder."""
    for part in path.parts:
        if folder.is_dir() and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            folder.chmod(stat.S_IRWXU)
        folder = folder / part
        if folder.is_symlink() or folder.is_char_device():
            folder.unlink()
        if not folder.is_dir():
            return


def _bwrap(in_namespace: bool) -> list[str]:
    """Return the start of every `bwrap` command."""
    command = [program("bwrap")]
    if in_namespace:  # where overlays were mounted, as root
        command += ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    return [*command, *_SYSTEM, *_ISOLATE]


def _mounts(access: Access, view: HomeView, layers: Layers) -> Arguments:
    """Yield the mounts of a command. Their order matters: a later one covers an earlier one."""
    yield from ("--bind", access.tmp, "/tmp", "--setenv", "TMPDIR", "/tmp")
    # DVC's SQLite can't be trusted on a shared disk.
    yield from ("--setenv", "DVC_SITE_CACHE_DIR", "/dev/shm")
    yield from _homes_and_caches(access, layers)
    yield from ("--ro-bind", access.history, SHARED_HISTORY)
    if access.toolbox:
        yield from ("--bind", access.toolbox, SHARED_TOOLBOX)
    if access.checkpoints:
        yield from ("--bind", access.checkpoints, SHARED_CHECKPOINTS)
    yield from _checkout(access)

    overlaid = {overlay.folder: overlay.merged for overlay in layers.overlays}
    inputs = _real_inputs(access)
    for seen_at, real in inputs.items():
        if real in overlaid and real in access.environments:
            yield from ("--bind", overlaid[real], seen_at)
        else:
            yield from ("--ro-bind-try", real, seen_at)
    yield from _writable(access, overlaid)
    yield from _hide(access, view, inputs)


def _checkout(access: Access) -> Arguments:
    """Put the checkout in the place of the user's, with its protected files read-only."""
    repo = access.repo
    checkout = access.checkout
    # At the path of the user's checkout, editable installs and absolute paths reach the candidate.
    # This also covers .git, the DVC cache, the study's folder and the other nodes.
    yield from ("--bind", checkout, repo)
    present = [name for name in access.read_only if untrusted.status(checkout, name)]
    protected = [name for name in present if not (checkout / name).is_symlink()]
    # A mount point can't be renamed, so nothing can take the place of a protected file or an input.
    for folder in sorted(folders_of([*protected, *access.inputs])):
        yield from ("--bind", checkout / folder, repo / folder)
    for name in protected:
        yield from ("--ro-bind", checkout / name, repo / name)


def _real_inputs(access: Access) -> dict[Path, Path]:
    """Return the real path of each input, by the path at which the command sees it."""
    repo = access.repo
    inputs = {repo / name: (repo / name).resolve() for name in access.inputs}
    inputs |= {SHARED_REPO / name: (repo / name).resolve() for name in access.linked_folders}
    return inputs


def _writable(access: Access, overlaid: dict[Path, Path]) -> Arguments:
    for path in access.writable:
        if path.is_relative_to("/dev"):
            continue
        if access.keeps_writes:
            yield from ("--bind", path, path)
        elif path in overlaid:
            yield from ("--bind", overlaid[path], path)
        else:
            yield from _discard_writes(path)


def _homes_and_caches(access: Access, layers: Layers) -> Arguments:
    """Mount the homes, and what is given in them.

    Outer folders come first, since a home folder may lie in /tmp, or in something readable.
    """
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
    """Cover each denied path with an empty file or folder, wherever the command could see it."""
    denied = {path for path in access.denied if os.path.exists(path)}  # noqa: PTH110
    hidden = _inside_inputs(denied, inputs)
    yield from _freeze_folders_around(hidden, inputs, access.writable, denied)

    for real in denied:
        is_apart = not real.is_relative_to(access.repo) and not access.repo.is_relative_to(real)
        if is_apart and view.kind_of(real) is not Entry.WITHHELD:
            hidden[real] = real
    # /dev/null would refuse to be read, which tools don't expect of a login.
    empty_file = access.layers / "empty"
    empty_file.touch()
    for seen_at, real in sorted(hidden.items(), reverse=True):
        if real.is_dir():
            yield from ("--tmpfs", seen_at)
        else:
            yield from ("--ro-bind", empty_file, seen_at)


def _inside_inputs(denied: set[Path], inputs: dict[Path, Path]) -> dict[Path, Path]:
    """Return the denied paths that lie in an input, by the path at which the command sees each."""
    hidden = {}
    for real in denied:
        for input_seen_at, real_input in inputs.items():
            if real.is_relative_to(real_input):
                hidden[input_seen_at / real.relative_to(real_input)] = real
    return hidden


def _freeze_folders_around(
    hidden: dict[Path, Path], inputs: dict[Path, Path], writable: list[Path], denied: set[Path]
) -> Arguments:
    """Freeze each shared folder with hidden files, so that one added later stays out of sight."""
    folders = {path.parent: real.parent for path, real in hidden.items() if path not in inputs}
    for seen_at, real in sorted(folders.items()):
        if seen_at.is_relative_to(SHARED_REPO):
            continue
        is_hidden = any(seen_at.is_relative_to(path) for path in hidden)
        is_writable = any(real.is_relative_to(path) for path in writable)
        if not is_hidden and not is_writable:
            yield from _freeze(seen_at, real, denied)


def _freeze(seen_at: Path, real: Path, denied: set[Path]) -> Arguments:
    """Show only the entries that a folder holds now, unless they are too many to mount."""
    entries = sorted(real.iterdir())
    if len(entries) > _MOST_LISTED:
        return
    yield from ("--tmpfs", seen_at)
    for entry in entries:
        if entry.is_symlink():
            yield from ("--symlink", entry.readlink(), seen_at / entry.name)
        elif entry in denied and not entry.is_dir():
            yield from ("--ro-bind", "/dev/null", seen_at / entry.name)
        else:
            yield from ("--ro-bind-try", entry, seen_at / entry.name)
    yield from ("--remount-ro", seen_at)


def _discard_writes(path: Path) -> Arguments:
    """Keep writes from a path that has no overlay.

    What is there is read-only, without its pipes. What is added at the top is lost.
    """
    if not path.is_dir():
        yield from ("--ro-bind", path, path)
        return
    yield from ("--tmpfs", path)
    for parent, folders, files in os.walk(path):
        for name in [*folders, *files]:
            entry = Path(parent, name)
            # An executor may have made the link, and it would be followed outside the sandbox.
            if entry.is_symlink():
                continue
            if not (entry.is_file() or entry.is_dir()):
                yield from ("--ro-bind-try", "/dev/null", entry)
            elif entry.parent == path:
                yield from ("--ro-bind-try", entry, entry)
