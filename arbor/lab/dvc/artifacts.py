"""`task.artifacts`: a node's large files, kept in the user's DVC cache. DVC sees them only from a folder of Arbor's."""

import json
from pathlib import Path

from arbor.errors import LabError
from arbor.lab.checkouts import untrusted
from arbor.lab.dvc import scaffold
from arbor.lab.lab import Lab
from arbor.lab.repo.policy import is_within


def _find(lab: Lab, checkout: Path) -> list[str]:
    """Those that are regular files, or folders of nothing else."""
    globs = [glob.removesuffix("/**").strip("/") for glob in lab.config.task.artifacts]
    found = sorted({path.relative_to(checkout).as_posix() for glob in globs for path in checkout.glob(glob)})
    return [
        path
        for path in found
        if not any(is_within(tracked, [path]) for tracked in lab.policy.tracked)
        and not is_within(path, [*lab.policy.inputs(), *(other for other in found if other != path)])
        and not lab.policy.is_masked(path)
        and untrusted.files(checkout, path) is not None
    ]


async def store(lab: Lab, checkout: Path, scratch: Path) -> Path | None:
    """Puts the checkout's artifacts in the DVC cache, and returns the file that points to them."""
    if not (artifacts := _find(lab, checkout)):
        return None
    for path in artifacts:
        untrusted.make_way(scratch, path).symlink_to(checkout / path)
    pointer = {"wdir": "..", "outs": [{"path": path, "hash": "md5"} for path in artifacts]}
    await _with_pointer(lab, "store", scratch, json.dumps(pointer).encode())
    return scratch / scaffold.ARTIFACTS


async def restore(lab: Lab, checkout: Path) -> None:
    if not (pointer := untrusted.read(checkout, scaffold.ARTIFACTS)):
        return
    with lab.scratch() as folder:
        try:
            await _with_pointer(lab, "restore", scratch := Path(folder), pointer)
        except LabError as error:
            raise LabError(
                f"A node's task.artifacts are not all in the DVC cache, {lab.pipeline.cache}. `dvc gc` removes them "
                f"unless it is given --all-branches. Put them back, and resume. {error}"
            ) from None
        for name, _ in untrusted.walk(scratch, {".dvc", scaffold.FOLDER}.__contains__):
            if untrusted.is_file(scratch, name):
                (scratch / name).rename(untrusted.make_way(checkout, name))


async def _with_pointer(lab: Lab, operation: str, scratch: Path, pointer: bytes) -> None:
    (scratch / ".dvc").mkdir()
    untrusted.write(scratch, scaffold.ARTIFACTS, pointer)
    await lab.dvc(operation, scratch, pointer=scaffold.ARTIFACTS, cache=str(lab.pipeline.cache))
