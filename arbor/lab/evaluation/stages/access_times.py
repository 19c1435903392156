"""Sees which files of a checkout a step reads, by their access times."""

import os
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.evaluation.checkout import Checkout, Marks


def forget_reads(checkout: Checkout) -> Marks:
    """Set every access time to zero, after which even a `relatime` mount notes a read."""
    for name, _ in checkout.entries():
        if name.endswith("__pycache__"):  # with these, Python would not open the source
            untrusted.remove_tree(checkout.root / name)
        else:
            untrusted.mark_unread(f"{checkout.root}/{name}")
    return checkout.marks()


def read_since(checkout: Checkout, before: Marks) -> set[str]:
    """Return the files that may have been read: all, where no access times are kept.

    So too for a step that went on from a checkpoint, since its earlier tries weren't seen.
    """
    if checkout.has_resumed or not _has_access_times(checkout.root.parent):
        return set(before)
    return {name for name, mark in before.items() if not _is_unread(checkout.root, name, mark)}


def _is_unread(root: Path, name: str, mark: tuple[int, int]) -> bool:
    status = untrusted.status(root, name)
    if status is None or status.st_size == 0:  # the read of an empty file may leave no trace
        return False
    return status.st_atime_ns == 0 and (status.st_ino, status.st_ctime_ns) == mark


def _has_access_times(folder: Path) -> bool:
    """Write and read a file in the folder, and return whether its access time showed the read."""
    probe = folder / "access-time"
    probe.write_bytes(b"?")
    os.utime(probe, ns=(0, probe.stat().st_mtime_ns))
    probe.read_bytes()
    return probe.stat().st_atime_ns != 0
