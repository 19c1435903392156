"""The folders in which tools keep their caches. A command may write there, but never to the user's own copy."""

import os
import shlex
from collections import deque
from contextlib import suppress
from pathlib import Path

from arbor.lab.checkouts import untrusted
from arbor.lab.sandbox.protocol import Access

_VARIABLES = [
    "HOME",
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "TRANSFORMERS_CACHE",
    "TORCH_HOME",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "CUDA_CACHE_PATH",
    "NUMBA_CACHE_DIR",
    "MPLCONFIGDIR",
    "UV_CACHE_DIR",
    "PIP_CACHE_DIR",
    "CARGO_HOME",
    "GOPATH",
    "GOCACHE",
    "GOMODCACHE",
    "npm_config_cache",
]
_IN_HOME = [".cache", ".triton", ".nv", ".keras", ".cargo", ".npm", ".config"]
_STARTED_EMPTY = {
    "uv",
    "pip",
    "go-build",
    "_cacache",
    "UV_CACHE_DIR",
    "PIP_CACHE_DIR",
    "GOCACHE",
}  # they allow no links
_MOST_LINKS = 1500


def named_caches(env: dict[str, str], repo: Path) -> dict[str, Path]:
    """The home folder, and each cache that a variable has moved."""
    paths = {name: Path(env[name]).resolve() for name in _VARIABLES if env.get(name, "").startswith("/")}
    return {name: path for name, path in paths.items() if not path.is_relative_to(repo) and len(path.parts) > 1}


def cache_folders(named: dict[str, Path]) -> list[Path]:
    """The outermost real folders, since on a cluster `~/.cache` is often a link to a larger disk."""
    below = [(named["HOME"] / name).resolve() for name in [*_IN_HOME, ".cache/huggingface"]] if "HOME" in named else []
    folders = {path for path in [*named.values(), *below] if path.is_dir() and path != Path("/tmp")}
    return sorted(path for path in folders if not folders & set(path.parents))


def stand_ins(access: Access, overlaid: list[Path], seen_at: Path) -> str:
    """Where a cache can't be overlaid, its variable leads to a folder of links that takes new files.

    Returns the shell text that sets those. `seen_at` is where the command sees its `tmp`.
    """
    writable = [*overlaid, *(access.writable if access.keeps_writes else [])]
    moved = {name: path for name, path in access.caches.items() if not any(map(path.is_relative_to, writable))}
    access.layers.mkdir(parents=True, exist_ok=True)
    for name, path in moved.items():
        if not (made := access.layers / name).exists():
            target = untrusted.make_way(access.tmp, f".arbor-caches/{name}")
            _mirror(path if name not in _STARTED_EMPTY else Path(os.devnull), target, access, name == "HOME")
            made.touch()
    variables = {name: f"{seen_at}/.arbor-caches/{name}" for name in moved}
    if any(environment not in overlaid for environment in access.environments):
        variables["UV_NO_SYNC"] = "1"  # uv would install the project again, since a checkout's files are newer
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def _mirror(source: Path, target: Path, access: Access, is_home: bool) -> None:
    """Real folders as far down as is cheap, and links below them. What the command may not read is absent."""
    waiting, links, closed = deque([(source, target)]), _MOST_LINKS, set(access.denied)
    kept = set(access.writable if access.keeps_writes else [])
    while waiting:
        real, place = waiting.popleft()
        entries: list[Path] = []
        with suppress(OSError):
            entries = list(real.iterdir())
        if place != target and len(entries) > links:
            place.symlink_to(real)
            continue
        place.mkdir()
        links -= len(entries)
        for entry in entries:
            if entry.resolve() in closed or entry.name in _STARTED_EMPTY or entry.name.endswith("lock"):
                continue
            is_cache = entry.name in _IN_HOME or not (is_home and place == target)
            if is_cache and entry.is_dir() and entry.resolve() not in kept:
                waiting.append((entry, place / entry.name))
            else:
                (place / entry.name).symlink_to(entry)
