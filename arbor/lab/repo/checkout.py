"""Furnishes a checkout: hidden files go, and shared inputs and the node's artifacts come."""

import json
from pathlib import Path

from arbor.errors import LabError
from arbor.lab.dvc import scaffold
from arbor.lab.lab import Lab, remove_tree
from arbor.lab.repo.policy import is_within
from arbor.tree import Split


def is_inside(checkout: Path, path: str) -> bool:
    """False if a link on the way leads somewhere else."""
    return (checkout / path).parent.resolve() == (checkout / path).parent


def remove_hidden(lab: Lab, checkout: Path, split: Split = "dev", scoring: bool = False) -> None:
    for path in lab.policy.tracked_but_masked(split, scoring):
        if is_inside(checkout, path) and not (checkout / path).is_dir():
            (checkout / path).unlink(missing_ok=True)


def add_mount_points(lab: Lab, checkout: Path, inputs: list[str]) -> None:
    for path in inputs:
        if is_inside(checkout, path) and not (checkout / path).exists():
            (checkout / path).parent.mkdir(parents=True, exist_ok=True)
            (checkout / path).mkdir() if (lab.repo / path).is_dir() else (checkout / path).touch()


def add_links(lab: Lab, checkout: Path, inputs: list[str]) -> None:
    for path in inputs:
        if is_inside(checkout, path) and not (link := checkout / path).is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            remove_tree(link)  # a submodule's empty folder
            link.symlink_to(lab.repo / path)


def furnish(lab: Lab, checkout: Path, split: Split = "dev", scoring: bool = False) -> None:
    remove_hidden(lab, checkout, split, scoring)
    inputs = lab.policy.inputs(split, scoring)
    if lab.sandbox.mounts:
        add_mount_points(lab, checkout, inputs)
    else:
        visible = lab.policy.carve(inputs, lab.policy.masked(split, scoring))
        add_links(lab, checkout, [path.rstrip("/") for path in visible])


async def restore_artifacts(lab: Lab, checkout: Path) -> None:
    if (checkout / scaffold.ARTIFACTS).exists():
        try:
            await lab.dvc("restore", checkout, pointer=scaffold.ARTIFACTS, cache=str(lab.pipeline.cache))
        except LabError as error:
            raise LabError(
                f"A node's task.artifacts are not all in the DVC cache, {lab.pipeline.cache}. `dvc gc` removes them "
                f"unless it is given --all-branches. Put them back, and resume. {error}"
            ) from None


def find_artifacts(lab: Lab, checkout: Path) -> list[str]:
    """Links are left out: DVC would follow them, outside the sandbox."""
    globs = [glob.removesuffix("/**").strip("/") for glob in lab.config.task.artifacts]
    found = sorted({path.relative_to(checkout).as_posix() for glob in globs for path in checkout.glob(glob)})
    return [
        path
        for path in found
        if is_inside(checkout, path)
        and not any(entry.is_symlink() for entry in [checkout / path, *(checkout / path).rglob("*")])
        and not any(is_within(tracked, [path]) for tracked in lab.policy.tracked)
        and not is_within(path, [*lab.policy.inputs(), *(other for other in found if other != path)])
    ]


async def store_artifacts(lab: Lab, checkout: Path, scratch: Path) -> Path | None:
    """Puts the checkout's artifacts in the DVC cache, and returns the file that points to them."""
    if not (artifacts := find_artifacts(lab, checkout)):
        return None
    # DVC works on links in a folder of Arbor's own, so it reads no config or pointer that a command could write.
    for path in artifacts:
        (scratch / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch / path).symlink_to(checkout / path)
    (scratch / ".dvc").mkdir()
    (pointer := scratch / scaffold.ARTIFACTS).parent.mkdir()
    pointer.write_text(json.dumps({"wdir": "..", "outs": [{"path": path, "hash": "md5"} for path in artifacts]}))
    await lab.dvc("store", scratch, pointer=scaffold.ARTIFACTS, cache=str(lab.pipeline.cache))
    return pointer
