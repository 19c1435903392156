"""Readies a checkout for a command: the shared inputs come, and so does git."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from posixpath import dirname

from arbor.lab import untrusted
from arbor.lab.checkouts.input_copies import InputCopies
from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.placement import Placement
from arbor.lab.sandbox.protocol import SHARED_REPO, Access

_GIT = ".arbor-git"


def add_private_inputs(inputs: Inputs, checkout: Path) -> None:
    """Make the folders that an evaluation counts on, and copy the inputs that it writes to.

    This is done once for a checkout.
    """
    for name in inputs.folders:
        if not untrusted.status(checkout, name):
            untrusted.make_folder(checkout, name)
    for name in inputs.copies:
        source = inputs.policy.repo / name
        if source.is_dir():
            untrusted.make_folder(checkout, name)
        elif source.is_file():
            shutil.copy2(source, untrusted.make_way(checkout, name))


def share_inputs(
    placement: Placement, repo: Path, checkout: Path, copies: InputCopies | None
) -> None:
    """Make the mount points and the links for the shared inputs.

    This comes before every command, since the last one may have put something else there.
    """
    for name in placement.mounted:
        if (repo / name).is_dir():
            untrusted.make_folder(checkout, name)
        elif not untrusted.is_file(checkout, name):
            untrusted.write(checkout, name, b"")
    for folder in set(map(dirname, placement.linked)):
        untrusted.make_folder(checkout, folder)
    source = SHARED_REPO if placement.linked_folders else repo
    if copies:
        source = copies.folder
    for name in placement.linked:
        link = f"{checkout}/{name}"
        target = f"{source}/{name}"
        if name in placement.links_to_code:
            target = os.path.relpath(checkout / placement.links_to_code[name], dirname(link))
        with suppress(OSError):
            os.symlink(target, link)  # noqa: PTH211 - there may be many thousands
            continue
        if not os.path.islink(link) or os.readlink(link) != target:  # noqa: PTH114, PTH115
            untrusted.make_way(checkout, name).symlink_to(target)


def add_git(stand_in: Path, tmp: Path, checkout_seen_at: Path) -> None:
    """Give a command its own copy of the checkout's git folder, which it may spoil."""
    copy = untrusted.make_way(tmp, _GIT)
    shutil.copytree(stand_in, copy)
    # Without this setting, libgit2, which DVC uses, takes `tmp` for the checkout.
    quoted_path = json.dumps(str(checkout_seen_at), ensure_ascii=False)
    with (copy / "config").open("a", encoding="utf-8") as config:
        config.write(f"[core]\nworktree = {quoted_path}\n")


def point_to_git(access: Access, mounts: bool) -> None:
    """Write the checkout's `.git` file, which names the copy that `add_git` made."""
    tmp_seen_at = "/tmp" if mounts else access.tmp
    untrusted.write(access.checkout, ".git", os.fsencode(f"gitdir: {tmp_seen_at}/{_GIT}\n"))
