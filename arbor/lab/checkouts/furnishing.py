"""Readies a checkout for a command: the shared inputs come, and so does git."""

import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from posixpath import dirname

from arbor.lab import untrusted
from arbor.lab.checkouts.input_copies import InputCopies
from arbor.lab.repo.inputs import Inputs
from arbor.lab.repo.placement import Placement
from arbor.lab.sandbox.protocol import SHARED_REPO, Access

_GIT = ".arbor-git"


def add_own_inputs(inputs: Inputs, checkout: Path) -> None:
    """Once: the folders that an evaluation counts on, and private copies of the inputs that it writes to."""
    for name in inputs.folders:
        if not untrusted.status(checkout, name):
            untrusted.make_folder(checkout, name)
    for name in inputs.copies:
        if (source := inputs.policy.repo / name).is_dir():
            untrusted.make_folder(checkout, name)
        elif source.is_file():
            shutil.copy2(source, untrusted.make_way(checkout, name))


def share_inputs(
    placement: Placement, repo: Path, checkout: Path, copies: InputCopies | None
) -> None:
    """Mount points and links. It comes before every command, since the last one may have put others there."""
    for name in placement.mounted:
        if (repo / name).is_dir():
            untrusted.make_folder(checkout, name)
        elif not ((found := untrusted.status(checkout, name)) and stat.S_ISREG(found.st_mode)):
            untrusted.write(checkout, name, b"")
    for folder in set(map(dirname, placement.linked)):
        untrusted.make_folder(checkout, folder)
    source = SHARED_REPO if placement.linked_folders else repo
    if copies:
        source = copies.folder
    for name in placement.linked:
        link, target = f"{checkout}/{name}", f"{source}/{name}"
        if name in placement.links_to_code:
            target = os.path.relpath(checkout / placement.links_to_code[name], dirname(link))
        with suppress(OSError):
            os.symlink(target, link)  # noqa: PTH211 - there may be many thousands
            continue
        if not os.path.islink(link) or os.readlink(link) != target:  # noqa: PTH114, PTH115
            untrusted.make_way(checkout, name).symlink_to(target)


def add_git(stand_in: Path, tmp: Path, checkout_seen_at: Path) -> None:
    """A copy that the command may spoil."""
    shutil.copytree(stand_in, own := untrusted.make_way(tmp, _GIT))
    with (own / "config").open(
        "a", encoding="utf-8"
    ) as config:  # or libgit2, in DVC, takes `tmp` for the checkout
        config.write(
            f"[core]\nworktree = {json.dumps(str(checkout_seen_at), ensure_ascii=False)}\n"
        )


def point_to_git(access: Access, mounts: bool) -> None:
    untrusted.write(
        access.checkout, ".git", os.fsencode(f"gitdir: {'/tmp' if mounts else access.tmp}/{_GIT}\n")
    )
