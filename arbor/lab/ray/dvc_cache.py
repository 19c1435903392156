"""Finds the files of a DVC cache that a pointer names, and adds them to another cache."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from arbor.lab.dvc.objects import Objects
from arbor.lab.ray.files import Listing, Outbox, Store
from arbor.lab.repo.preflight import ignore_contents

# As in a .dvc file, a lock file, or the cache's own listing of a folder.
_HASH = re.compile(rb"""md5"?: ['"]?([0-9a-f]{32}(?:\.dir)?)""")


def hashes_in(pointer: bytes) -> list[str]:
    return [found.decode() for found in _HASH.findall(pointer)]


def offer(cache: Path, hashes: Iterable[str], outbox: Outbox) -> Listing:
    """Return what the cache has of these files and folders, by their paths in the cache."""
    listing = {}
    waiting = list(hashes)
    while waiting:
        file = Objects(cache).path(waiting.pop())
        name = file.relative_to(cache).as_posix()
        if name in listing or not file.is_file():
            continue
        real = file.resolve()
        listing[name] = outbox.add(real.parent, real.name)
        if name.endswith(".dir"):
            waiting += hashes_in(real.read_bytes())
    return listing


def lacking(cache: Path, listing: Listing) -> Listing:
    return {name: entry for name, entry in listing.items() if not (cache / name).exists()}


def add(cache: Path, listing: Listing, store: Store) -> None:
    """Add files to a cache, each whole or not at all."""
    for name, entry in lacking(cache, listing).items():
        if not cache.exists():
            ignore_contents(cache)  # or `dvc exp apply` would stash it
        target = cache / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            os.link(store.path(entry.content), draft)
        except OSError:  # the cache is on another disk
            shutil.copyfile(store.path(entry.content), draft)
        draft.chmod(0o444)
        draft.rename(target)
