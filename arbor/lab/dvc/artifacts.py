"""`task.artifacts`: a node's large files, kept in the user's DVC cache. DVC sees them only from a folder of Arbor's."""

import json
from pathlib import Path

from arbor.errors import LabError
from arbor.lab.checkouts import untrusted
from arbor.lab.dvc import scaffold
from arbor.lab.lab import Lab
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.preflight import ignore_contents


def _find(lab: Lab, checkout: Path) -> list[str]:
    """Those that are regular files, or folders of nothing else."""
    globs = [glob.removesuffix("/**").strip("/") for glob in lab.config.task.artifacts]
    found = sorted(
        {path.relative_to(checkout).as_posix() for glob in globs for path in checkout.glob(glob)}
    )
    return [
        path
        for path in found
        if not any(is_within(tracked, [path]) for tracked in lab.policy.tracked)
        and not is_within(path, [*lab.inputs.shared, *(other for other in found if other != path)])
        and not lab.policy.is_masked(path)
        and can_be_cached(checkout, path)
    ]


def files(lab: Lab, checkout: Path) -> list[str]:
    return [file for path in _find(lab, checkout) for file in untrusted.files(checkout, path) or []]


async def store(lab: Lab, checkout: Path, scratch: Path) -> Path | None:
    """Puts the checkout's artifacts in the DVC cache, and returns the file that points to them."""
    if not (artifacts := _find(lab, checkout)):
        return None
    await put_in_cache(
        lab, scratch, {scaffold.ARTIFACTS: {path: checkout / path for path in artifacts}}
    )
    return scratch / scaffold.ARTIFACTS


async def put_in_cache(lab: Lab, scratch: Path, pointers: dict[str, dict[str, Path]]) -> None:
    """Writes each pointer file in `scratch`. It gives the paths of files, or folders of files, that lie elsewhere."""
    (scratch / ".dvc").mkdir()
    if (
        not lab.pipeline.cache.exists()
    ):  # `dvc exp apply` would stash a cache that git doesn't ignore
        ignore_contents(lab.pipeline.cache)
    for pointer, sources in pointers.items():
        for path, source in sources.items():
            untrusted.make_way(scratch, path).symlink_to(source)
        outs = [{"path": path, "hash": "md5"} for path in sources]
        untrusted.write(scratch, pointer, json.dumps({"wdir": "..", "outs": outs}).encode())
    await lab.dvc("store", scratch, pointers=list(pointers), cache=str(lab.pipeline.cache))


def can_be_cached(checkout: Path, name: str) -> bool:
    """DVC would follow a link, and stop at a `.dvcignore`."""
    files = untrusted.files(checkout, name)
    return files is not None and not any(file.endswith("/.dvcignore") for file in files)


async def restore(lab: Lab, checkout: Path) -> None:
    if not (pointer := untrusted.read(checkout, scaffold.ARTIFACTS)):
        return
    with lab.scratch() as folder:
        ((scratch := Path(folder)) / ".dvc").mkdir()
        untrusted.write(scratch, scaffold.ARTIFACTS, pointer)
        try:
            await lab.dvc(
                "restore", scratch, pointer=scaffold.ARTIFACTS, cache=str(lab.pipeline.cache)
            )
        except LabError as error:
            raise LabError(
                f"A node's task.artifacts are not all in the DVC cache, {lab.pipeline.cache}. `dvc gc` removes them "
                f"unless it is given --all-branches. Put them back, and resume. {error}"
            ) from None
        for name, _ in untrusted.walk(scratch, {".dvc", scaffold.FOLDER}.__contains__):
            if untrusted.is_file(scratch, name):
                (scratch / name).rename(untrusted.make_way(checkout, name))
