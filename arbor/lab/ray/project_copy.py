"""Works out what a worker needs for a copy of the project: settings, commits and data."""

import os
from collections.abc import Iterator
from pathlib import Path
from posixpath import basename, dirname

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.ray.files import FOLDER, Entry, Listing, Outbox
from arbor.lab.ray.messages import Base, Data, Terms
from arbor.lab.repo.digests import digests
from arbor.lab.repo.paths import is_within, without_slashes
from arbor.lab.repo.policy import NEVER_DATA
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.tree import Split

# The sections that decide how a command runs. A resume that changes others keeps its jobs.
_SECTIONS_FOR_WORKERS = ("task", "seed", "sandbox", "hooks")
_READERS: list[tuple[Split, bool]] = [
    ("dev", False),
    ("dev", True),
    ("test", False),
    ("test", True),
]


def terms_for(config: Config, seal: Seal | None = None) -> Terms:
    """Return a worker's settings. Of this machine's variables it gets those of `task.env`."""
    variables = {}
    if seal:
        for name, value in seal.env.items():
            if name in config.task.env or value in seal.secrets.values:  # such as the model's key
                variables[name] = value
    settings = config.without_secrets()
    kept = {section: settings[section] for section in _SECTIONS_FOR_WORKERS}
    kept["task"]["env"] = sorted({*config.task.env, *variables})
    kept["budget"] = {"stages": settings["budget"]["stages"]}
    kept["compute"] = {"kind": "ray"}
    return Terms(Config.model_validate(kept), variables)


def base_of(project: Project) -> Base:
    git = project.git
    in_lfs = git.paths("ls-files", ":(attr:filter=lfs)")
    if in_lfs:
        problem = "compute=ray can't send files that are in Git LFS"
        cure = "Track them with DVC, or have git ignore them."
        raise UsageError(f"{problem}, such as {in_lfs[0]}. {cure}", public=f"{problem}. {cure}")
    tag_format = "--format=%(refname) %(objectname)"
    tags = git("for-each-ref", f"--merged={project.base}", tag_format, "refs/tags")
    shallow = project.git_dir / "shallow"
    return Base(
        folder_name=project.repo.name,
        commit=project.base,
        tags=dict(line.split() for line in tags.splitlines()),
        shallow=shallow.read_text() if shallow.exists() else "",
        private_files=project.private_files,
        protected=project.protection.guessed,
    )


def objects_of_base(project: Project, base: Base) -> list[str]:
    """Return git's objects for the user's commit. Of earlier ones, a worker gets no files."""
    commits = project.git("rev-list", base.commit).split()
    return [*commits, *base.tags.values(), *_objects(project, f"{base.commit}^{{tree}}")]


def objects_beyond_base(project: Project, commit: str) -> list[str]:
    commits = project.git("rev-list", commit, f"^{project.base}").split()
    return [*commits, *_objects(project, f"{commit}^{{tree}}", f"^{project.base}^{{tree}}")]


def _objects(project: Project, *trees: str) -> list[str]:
    return project.git("rev-list", "--objects", "--no-object-names", *trees).split()


def outside_digests(project: Project) -> dict[str, str]:
    """Return a digest of each input that a worker must have at the same path, as it isn't sent."""
    repo = project.repo
    names = [*map(str, project.pipeline.external), *map(str, project.policy.elsewhere)]
    for name in project.policy.links:
        target = (repo / name).resolve()
        if not target.is_relative_to(repo) and not repo.is_relative_to(target):
            names.append(name)
    return digests(repo, names)


def data_of(project: Project, seal: Seal, outbox: Outbox) -> Data:
    """Return the files outside git that any evaluation gets, held-out ones included."""
    inputs = project.inputs
    lister = _DataLister(project, seal, outbox)
    listing: Listing = {}
    for name in inputs.shared:
        listing |= lister.entries(name)
    # The worker can't guess the data anew, since it lacks the user's own rules for ignoring files.
    guessed = inputs.sharing.model_copy(update={"inputs": inputs.data})
    closed = {project.repo, *seal.boundaries.denied, *project.policy.masked_real_paths()}
    originals = sorted(path for path in closed if closed.isdisjoint(path.parents))
    return Data(listing, guessed, inputs.folders, originals)


class _DataLister:
    """Lists inputs. A link that leads out of the repository is sent as what it leads to."""

    def __init__(self, project: Project, seal: Seal, outbox: Outbox) -> None:
        self._repo = project.repo
        self._policy = project.policy
        self._outbox = outbox
        self._stores = {store.resolve() for store in project.pipeline.stores}
        self._left_out = without_slashes([*project.policy.environments, *project.inputs.logs])
        closed = [*seal.boundaries.denied, *seal.boundaries.writable]
        self._closed = {path for path in closed if not self._repo.is_relative_to(path)}
        self._masked = {reader: set(self._policy.masked_real_paths(*reader)) for reader in _READERS}

    def entries(self, name: str) -> Iterator[tuple[str, Entry]]:
        place = (self._repo / name).parent.resolve() / basename(name)
        if self._closed.isdisjoint(place.parents):
            yield from self._walk(name, place, above=frozenset())

    def _walk(self, name: str, place: Path, above: frozenset[Path]) -> Iterator[tuple[str, Entry]]:
        is_secret = self._policy.is_masked(name, "test", scoring=True)
        if is_secret or basename(name) in NEVER_DATA or is_within(name, self._left_out):
            return
        if place.is_symlink():
            place = Path(os.path.realpath(place))
            is_cached = place.is_file() and not self._stores.isdisjoint(place.parents)
            if place.is_relative_to(self._repo) and not is_cached:
                yield name, Entry("link", os.path.relpath(place, self._repo / dirname(name)))
                return
            is_closed = not is_cached and not self._closed.isdisjoint(place.parents)
            if is_closed or self._repo.is_relative_to(place):
                return
        if place in self._closed or place in above or not os.access(place, os.R_OK):
            return
        if place != self._repo / name:
            self._check_stays_masked(name, place)
        if place.is_dir():
            yield name, FOLDER
            for child in sorted(place.iterdir()):
                yield from self._walk(f"{name}/{child.name}", child, above | {place})
        elif place.is_file():
            yield name, self._outbox.add(place.parent, place.name)

    def _check_stays_masked(self, name: str, real: Path) -> None:
        """Refuse to make a copy of a held-out file under a name that isn't held out."""
        pattern_name = f"{name}/" if real.is_dir() else name
        for reader, masked in self._masked.items():
            is_masked = not masked.isdisjoint([real, *real.parents])
            if is_masked and not self._policy.is_masked(pattern_name, *reader):
                problem = "A link among the inputs leads to held-out data"
                raise UsageError(
                    f"{problem}: {name} is {real}. Ray's workers get a copy under the first name, "
                    "so hold that out too, in task.hidden, task.labels or task.answers.",
                    public=f"{problem}, which Ray's workers can't be sent.",
                )
