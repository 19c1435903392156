"""What a dev run made stays with its node: reports for git, and the rest in the user's DVC cache."""

from contextlib import suppress
from pathlib import Path

from arbor.lab.checkouts import untrusted
from arbor.lab.dvc import artifacts, scaffold
from arbor.lab.lab import Lab
from arbor.lab.repo.paths import folders_of, is_within

_OUTPUTS = f"{scaffold.FOLDER}/outputs.dvc"  # thrown away, since the lock file points to them
_MOST_ONE_BY_ONE = 200
_LARGEST_TEXT = 4_000_000


async def keep(lab: Lab, checkouts: list[Path], stage_folder: Path) -> list[str]:
    """Puts what git is to have in `stage_folder`, and returns the paths of what went to the cache."""
    candidate, largest = checkouts[0], lab.config.task.max_file_mb * 1e6
    for name in (
        name
        for name in lab.reports
        if not name.endswith(scaffold.LOCK) and not is_within(name, [scaffold.FOLDER])
    ):
        files = untrusted.files(candidate, name) or []
        untrusted.copy(
            candidate,
            stage_folder,
            [file for file in files if (candidate / file).stat().st_size <= largest],
        )
    outputs = {
        name: candidate / name
        for name in lab.pipeline.cached
        if artifacts.can_be_cached(candidate, name)
    }
    wanted = {name: checkout for checkout in checkouts for name in _wanted(lab, checkout)}
    if not outputs and not wanted:
        return []
    places = dict(
        zip(
            _places(lab, list(wanted)),
            (checkout / name for name, checkout in wanted.items()),
            strict=True,
        )
    )
    with lab.scratch() as folder:
        for name in (name for name in lab.protection.dvcs_files if name.endswith(".dvcignore")):
            untrusted.write(Path(folder), name, lab.git.content(lab.base, name) or b"")
        pointers = {
            pointer: sources
            for pointer, sources in {_OUTPUTS: outputs, scaffold.KEPT: places}.items()
            if sources
        }
        await artifacts.put_in_cache(lab, Path(folder), pointers)
        untrusted.copy(Path(folder), stage_folder, [scaffold.KEPT] if places else [])
    return [*outputs, *places]


def _wanted(lab: Lab, checkout: Path) -> list[str]:
    """File by file where they are few, so that `dvc exp apply` leaves the user's own files in such a folder alone."""
    globs = [glob.removesuffix("/**").strip("/") for glob in lab.config.task.eval.keep]
    found = {
        path.relative_to(checkout).as_posix() for glob in globs for path in checkout.glob(glob)
    }
    others, wanted = (
        frozenset([*lab.inputs.shared, *lab.pipeline.cached, *lab.reports, ".git", ".dvc"]),
        [],
    )
    for name in sorted(
        name
        for name in found
        if not is_within(name, found - {name}) and untrusted.status(checkout, name)
    ):
        below = (
            [path for path, _ in untrusted.walk(checkout, below=name)]
            if not (checkout / name).is_symlink()
            else []
        )
        files = [
            it
            for it in [name, *below]
            if untrusted.files(checkout, it) == [it] and not is_within(it, others)
        ]
        files = [
            it
            for it in files
            if not lab.policy.is_masked(it)
            and not it.endswith((".dvc", ".dvcignore", "dvc.yaml", "dvc.lock"))
        ]
        for file in files:
            _blank_secrets(lab, checkout, file)
        is_whole = len(files) > _MOST_ONE_BY_ONE and sorted(files) == sorted(
            untrusted.files(checkout, name) or []
        )
        wanted += [name] if is_whole else sorted(files)[: 10 * _MOST_ONE_BY_ONE]
    return wanted


def _blank_secrets(lab: Lab, checkout: Path, name: str) -> None:
    if lab.redact.values and (checkout / name).stat().st_size <= _LARGEST_TEXT:
        with suppress(UnicodeDecodeError):
            if (blanked := lab.redact(text := (checkout / name).read_bytes().decode())) != text:
                untrusted.write(checkout, name, blanked.encode())


def _places(lab: Lab, names: list[str]) -> list[str]:
    """Each one's own path, unless git or DVC has that already."""
    taken = frozenset([*lab.policy.tracked, *lab.pipeline.owned])
    above = folders_of(taken)
    clashes = {
        name
        for name in names
        if is_within(name, taken) or name in above or name in lab.policy.artifacts
    }
    return [f"{scaffold.FOLDER}/kept/{name}" if name in clashes else name for name in names]
