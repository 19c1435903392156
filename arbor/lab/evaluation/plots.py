"""Reads the logs and pictures that a dev run wrote, and stores what is drawn of them.

That is done once, while the checkout is still there. So a run that failed has its curves too, and
they outlast `dvc gc`.
"""

import stat
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from arbor.config import Config
from arbor.curves import Curve, Note, Picture, is_log, is_picture, read_curves, read_picture
from arbor.curves.joining import join_tries
from arbor.curves.reader import shown_path
from arbor.curves.stored import FILE, StoredPlots
from arbor.lab import untrusted
from arbor.lab.dvc.artifacts import matching
from arbor.lab.evaluation.evaluator import Request
from arbor.lab.evaluation.own_logs import OwnLogs, read_own_logs
from arbor.lab.repo import scaffold
from arbor.lab.repo.held_out import HeldOut
from arbor.lab.repo.paths import is_within
from arbor.lab.repo.project import Project
from arbor.secrets import Secrets
from arbor.tree import digest

_MAX_NOTES = 20

_Item = TypeVar("_Item", Curve, Picture, Note)


@dataclass(frozen=True)
class _Limit:
    kind: str
    files: int
    megabytes: int  # of them all


_LOGS = _Limit("logs", files=200, megabytes=64)
_PICTURES = _Limit("pictures", files=12, megabytes=4)


@dataclass(frozen=True)
class PlotKeeper:
    config: Config
    project: Project
    secrets: Secrets
    folder: Path  # the run's own

    def keep(
        self,
        request: Request,
        has_succeeded: bool,
        checkouts: list[Path],
        stage_folder: Path,
        earlier: StoredPlots | None = None,
    ) -> dict[str, str]:
        """Write the run's plots in its folder, if it has any. Return the file's digest by its name.

        The last of the checkouts is the scorer's. `earlier` are the plots of its earlier tries.
        """
        if not request.keeps_outputs:
            return {}
        plots = self.read(request, has_succeeded, checkouts, stage_folder, earlier)
        if plots == StoredPlots():
            return {}
        content = plots.model_dump_json().encode()
        untrusted.write(self.folder, FILE, content)
        return {FILE: digest(content)}

    def read(
        self,
        request: Request,
        has_succeeded: bool,
        checkouts: list[Path],
        stage_folder: Path,
        earlier: StoredPlots | None,
    ) -> StoredPlots:
        """Return the plots of the try in these checkouts, joined to the earlier ones."""
        began = untrusted.status(stage_folder, scaffold.PARAMS)  # written after the checkouts
        places = {}
        for checkout in checkouts:
            for name in self._drawable(checkout):
                is_new = began and (checkout / name).lstat().st_ctime_ns >= began.st_ctime_ns
                # A stage that need not run again vouches for its old outputs.
                if is_new or (has_succeeded and self._is_output_of_a_stage(name)):
                    places[name] = checkout
        own = read_own_logs(checkouts, self.secrets)
        if not places and not own.logs:
            return join_tries(earlier, StoredPlots()) if earlier else StoredPlots()
        plots = self._read(request, places, own, scorer=checkouts[-1])
        return join_tries(earlier, plots) if earlier else plots

    def _is_output_of_a_stage(self, name: str) -> bool:
        return is_within(name, [*self.project.pipeline.cached, *self.project.reports])

    def _drawable(self, checkout: Path) -> list[str]:
        """Return the logs and pictures among what is kept and the pipeline's reports."""
        project = self.project
        names: set[str] = set()
        for top in [*matching(checkout, project.task.eval.keep), *project.reports]:
            entry = untrusted.status(checkout, top)
            if entry and stat.S_ISDIR(entry.st_mode):
                names.update(name for name, _ in untrusted.walk(checkout, below=top))
            else:
                names.add(top)
        off_limits = [*project.inputs.shared, ".git", ".dvc"]
        drawable = []
        for name in names:
            if not (is_log(name) or is_picture(name)) or is_within(name, off_limits):
                continue
            if untrusted.is_file(checkout, name) and not project.policy.is_masked(name):
                drawable.append(name)
        return drawable

    def _read(
        self, request: Request, places: dict[str, Path], own: OwnLogs, scorer: Path
    ) -> StoredPlots:
        notes: list[Note] = []
        logs = _contents({name: places[name] for name in places if is_log(name)}, _LOGS, notes)
        picture_places = {name: place for name, place in places.items() if is_picture(name)}
        picture_files = _contents(picture_places, _PICTURES, notes) | own.pictures
        files = {name: self._blanked(content) for name, content in (logs | picture_files).items()}

        read = read_curves(files, own_logs=own.logs)
        pictures = []
        for name in picture_files:
            if picture := read_picture(name, files[name]):
                pictures.append(picture)
            else:
                notes.append(Note(source=shown_path(name), text="it is no picture"))

        with_answers = []
        if self.project.task.answers:
            with_answers = [name for name, place in places.items() if place == scorer]
            with_answers += own.scorers
        held_out = HeldOut(self.project.repo, self.config, request.sharing)
        with_held_out = [name for name, content in files.items() if held_out.is_in(content)]
        return StoredPlots(
            curves=[self._without_secrets(curve) for curve in read.curves],
            pictures=[self._without_secrets(picture) for picture in pictures],
            notes=[self._without_secrets(note) for note in [*notes, *read.notes][:_MAX_NOTES]],
            own_values=own.values,
            with_answers=self._sources(with_answers),
            with_held_out=self._sources(with_held_out),
        )

    def _blanked(self, content: bytes) -> bytes:
        """Blank the secrets in a text file, before a name that holds one is cut short."""
        if not self.secrets.values or b"\0" in content:
            return content
        text = self.secrets(content.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")

    def _without_secrets(self, item: _Item) -> _Item:
        texts = {field: self.secrets(value) for field, value in item if isinstance(value, str)}
        return item.model_copy(update=texts)

    def _sources(self, names: list[str]) -> list[str]:
        return sorted({self.secrets(shown_path(name)) for name in names})


def _contents(places: dict[str, Path], limit: _Limit, notes: list[Note]) -> dict[str, bytes]:
    """Read the files that fit in the limit, the smallest first, and note the others."""
    sizes = {name: (places[name] / name).lstat().st_size for name in sorted(places)}
    room = limit.megabytes * 1_000_000
    contents: dict[str, bytes] = {}
    left_out = []
    for name in sorted(sizes, key=sizes.__getitem__):
        fits = sizes[name] <= room and len(contents) < limit.files
        content = untrusted.read(places[name], name) if fits else None
        if content is None:
            left_out.append(name)
        else:
            contents[name] = content
            room -= len(content)
    if left_out:
        subject = "it is" if len(left_out) == 1 else f"it and {len(left_out) - 1} more are"
        most = f"{limit.files} {limit.kind} of {limit.megabytes} MB in all"
        text = f"{subject} not drawn, since a run shows at most {most}"
        notes.append(Note(source=shown_path(left_out[0]), text=text))
    return dict(sorted(contents.items()))
