"""The folders in which tools keep their caches. A command writes only to its own copy of one."""

import hashlib
import os
import shlex
from collections import deque
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.sandbox.home import Entry, HomeView
from arbor.lab.sandbox.places import PLACES
from arbor.lab.sandbox.protocol import Access

# In a home folder, these hold the files of every program, and are as closed as it is.
_SHARED_BY_ALL = ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"]
# Their tools allow no links.
_STARTED_EMPTY = {"uv", "pip", "go-build", "_cacache", "UV_CACHE_DIR", "PIP_CACHE_DIR", "GOCACHE"}
_MOST_LINKS = 1500


def cache_variables(env: dict[str, str], repo: Path) -> dict[str, Path]:
    """Return the home folder, and each cache that a variable has moved."""
    variables = {}
    for name, path in _absolute_paths(env, [*_SHARED_BY_ALL, *PLACES.cache_variables]).items():
        real = path.resolve()
        if not real.is_relative_to(repo) and real != Path("/"):
            variables[name] = real
    return variables


def build_variables(env: dict[str, str], set_by_task: Container[str]) -> dict[str, Path]:
    """Return each variable of the user's shell that would send all checkouts' builds one way."""
    names = [name for name in PLACES.build_variables if name not in set_by_task]
    return _absolute_paths(env, names)


def _absolute_paths(env: dict[str, str], names: list[str]) -> dict[str, Path]:
    return {name: Path(env[name]) for name in names if env.get(name, "").startswith("/")}


def known_caches(env: dict[str, str], home: Path) -> list[Path]:
    """Return the caches as they are named, links and all, whether or not they exist."""
    root = Path(env.get("XDG_CACHE_HOME") or home / ".cache")
    caches = list(_absolute_paths(env, PLACES.cache_variables).values())
    caches += [root / name for name in PLACES.caches_in_cache_root]
    caches += [home / name for name in PLACES.caches_in_home]
    return caches


def stand_ins(access: Access, view: HomeView, overlaid: list[Path], tmp_seen_at: Path) -> str:
    """Make a folder of links, which takes new files, for each cache that has no overlay.

    Return the shell text that points the variables to them.
    """
    writable = list(overlaid)
    if access.keeps_writes:
        writable += access.writable
    # A coding agent's command is given its login, so it needs other links than task.setup.
    fingerprint = hashlib.sha256(repr(access.writable).encode()).hexdigest()[:8]
    access.layers.mkdir(parents=True, exist_ok=True)
    variables = {}
    for name, path in access.cache_variables.items():
        if any(path.is_relative_to(folder) for folder in writable):
            continue
        made = access.layers / f"{name}-{fingerprint}"
        if not made.exists():
            target = untrusted.make_way(access.tmp, f".arbor-caches/{name}")
            _mirror(Path(os.devnull) if name in _STARTED_EMPTY else path, target, access, view)
            made.touch()
        variables[name] = f"{tmp_seen_at}/.arbor-caches/{name}"
    if any(environment not in overlaid for environment in access.environments):
        # uv would install the project again, since a checkout's files are newer.
        variables["UV_NO_SYNC"] = "1"
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def _mirror(source: Path, target: Path, access: Access, view: HomeView) -> None:
    """Make real folders as far down as is cheap, and links below them.

    What the command may not read is absent.
    """
    denied = set(access.denied)
    caches = set(access.caches)
    above_caches = {parent for cache in caches for parent in cache.parents}
    kept = set(access.writable if access.keeps_writes else [])
    waiting = deque([(source, target)])
    links_left = _MOST_LINKS
    while waiting:
        folder, place = waiting.popleft()
        is_closed = view.is_closed(folder)
        entries = view.entries(folder) if is_closed else _entries(folder)
        if not is_closed and place != target and len(entries) > links_left:
            place.symlink_to(folder)
            continue
        place.mkdir()
        if not is_closed:
            links_left -= len(entries)
        for entry in entries:
            real = Path(os.path.realpath(entry))
            copy = place / entry.name
            holds_caches = real in above_caches or not caches.isdisjoint([real, *real.parents])
            allows_no_link = entry.name in _STARTED_EMPTY or entry.name.endswith("lock")
            if real in denied or (holds_caches and allows_no_link):
                continue
            is_new_folder = entry.is_dir() and real not in kept and not folder.is_relative_to(real)
            if view.kind_of(entry) is Entry.WITHHELD:
                view.place_tripwire(entry, copy)
            elif is_new_folder and (holds_caches or view.is_closed(real)):
                waiting.append((real, copy))
            else:
                copy.symlink_to(entry)


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
