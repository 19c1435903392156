"""Readies a checkout for a command: hidden files go, and the shared inputs come."""

import stat
from pathlib import Path

from arbor.lab.checkouts import untrusted
from arbor.lab.repo.policy import Policy
from arbor.tree import Split


def remove_hidden(policy: Policy, checkout: Path) -> None:
    for name in policy.tracked_but_masked():
        if untrusted.status(checkout, name):
            untrusted.remove_tree(checkout / name)


def share_inputs(policy: Policy, mounts: bool, checkout: Path, split: Split = "dev", scoring: bool = False) -> None:
    """Mount points, or else links. It comes before every command, since the last one may have put others there."""
    inputs = policy.inputs(split, scoring)
    for name in (
        inputs if mounts else (path.rstrip("/") for path in policy.carve(inputs, policy.masked(split, scoring)))
    ):
        source, mode = policy.repo / name, found.st_mode if (found := untrusted.status(checkout, name)) else 0
        if not mounts:
            if not stat.S_ISLNK(mode) or (checkout / name).readlink() != source:
                untrusted.make_way(checkout, name).symlink_to(source)
        elif source.is_dir():
            untrusted.make_folder(checkout, name)
        elif not stat.S_ISREG(mode):
            untrusted.write(checkout, name, b"")
