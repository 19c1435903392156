"""Turns the files that a training left into named curves and pictures."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

from arbor.curves.records import Curve, Log, Note, Picture, Plots, Series
from arbor.curves.tables import read_table
from arbor.curves.tensorboard import read_events
from arbor.curves.thinning import thin
from arbor.text import one_line

MAX_CURVES = 60
MAX_POINTS = 600  # of a curve
_MAX_NAME_LENGTH = 100
_MAX_PATH_LENGTH = 200
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_PICTURE_STARTS = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/svg+xml": rb"(\xef\xbb\xbf)?\s*(<.{0,4000}?)?<svg\b",
}
_DVCLIVE_FOLDER = "plots/metrics/"
_SPLIT = re.compile(
    r"(?<![^\W_])(train|training|val|valid|validation|eval|evaluation|dev|test)(?![^\W_])",
    re.IGNORECASE,
)
_SEPARATORS = "_/-. "


def is_log(path: str) -> bool:
    """Return whether a file is named as a table or as an event file of TensorBoard's."""
    return path.lower().endswith((".csv", ".tsv")) or _is_event_file(path)


def is_picture(path: str) -> bool:
    return path.lower().endswith(_PICTURE_SUFFIXES)


def _is_event_file(path: str) -> bool:
    return ".tfevents." in PurePosixPath(path).name


def shown_path(path: str) -> str:
    """Return the source that a file's curves, picture and notes are given."""
    if _is_event_file(path):
        path = f"{PurePosixPath(path).parent}/"
    return one_line(path, _MAX_PATH_LENGTH)


def read_picture(path: str, content: bytes) -> Picture | None:
    """Return the file as a picture, of the type that its content shows, or None if it is none."""
    for media_type, start in _PICTURE_STARTS.items():
        if re.match(start, content, re.DOTALL):
            return Picture(source=shown_path(path), media_type=media_type, content=content)
    return None


def read_curves(
    files: Mapping[str, bytes], most_points: int = MAX_POINTS, own_logs: Mapping[str, Log] = {}
) -> Plots:
    """Return the curves in the logs among these files, which are given by their paths.

    No content raises an error: a note says what could not be read.
    """
    logs = {**_read_logs(files), **own_logs}
    notes = []
    curves: list[Curve] = []
    for source, log in logs.items():
        room = MAX_CURVES - len(curves)
        curves += [_curve(source, series, most_points) for series in log.series[:room]]
        problems = list(dict.fromkeys(log.problems))
        if len(log.series) > room:
            left_out = len(log.series) - room
            problems.append(f"{left_out} of its series are left out, past the first {MAX_CURVES}")
        notes += [Note(source=source, text=problem) for problem in problems]
    return Plots(curves=_with_distinct_names(curves), notes=notes)


def _read_logs(files: Mapping[str, bytes]) -> dict[str, Log]:
    logs = {}
    event_files = defaultdict(list)
    for path in sorted(files):  # the name of an event file starts with its time
        if _is_event_file(path):
            event_files[shown_path(path)].append(files[path])
        elif is_log(path):
            logs[shown_path(path)] = read_table(files[path])
    for folder, contents in event_files.items():
        logs[folder] = read_events(contents)
    return logs


def _curve(source: str, series: Series, most_points: int) -> Curve:
    name = one_line(_full_name(source, series.name), _MAX_NAME_LENGTH)
    points = list(zip(series.x, series.values, strict=True))
    return Curve(
        name=name,
        quantity=_quantity(name),
        source=source,
        axis=one_line(series.axis, _MAX_NAME_LENGTH),
        points=thin(points, most_points),
        logged=len(points),
        blank=series.blank,
        unreadable=series.unreadable,
        nan=sum(map(math.isnan, series.values)),
        infinite=sum(map(math.isinf, series.values)),
    )


def _full_name(source: str, name: str) -> str:
    """Add the part of a name that its library keeps in the path.

    Nothing else of the path counts, since it often has the time or the host in it.
    """
    if _DVCLIVE_FOLDER in source and source.endswith(f"/{name}.tsv"):
        return source.rpartition(_DVCLIVE_FOLDER)[2].removesuffix(".tsv")
    folder = PurePosixPath(source.rpartition("/")[0]).name
    if _SPLIT.fullmatch(folder) and not _SPLIT.search(name):  # as Keras has for TensorBoard
        return f"{folder}/{name}"
    if folder.startswith(name.replace("/", "_") + "_"):  # PyTorch's `add_scalars`
        return f"{name}/{folder[len(name) + 1 :]}"
    return name


def _quantity(name: str) -> str:
    """Return what a curve measures, so that those of training and validation share a chart."""
    rest = _SPLIT.sub("", name, count=1).strip(_SEPARATORS)
    rest = re.sub(r"_(step|epoch)$", "", rest)  # Lightning logs one metric at both
    return re.sub(r"([_/ ])[_/ ]+", r"\1", rest) or name


def _with_distinct_names(curves: list[Curve]) -> list[Curve]:
    """Add a part of the path to each name that several sources have, as in "loss (fold_1)"."""
    sources = defaultdict(list)
    for curve in curves:
        sources[curve.name].append(curve.source)
    renamed = []
    uses: Counter[str] = Counter()
    for curve in curves:
        name = curve.name
        if len(set(sources[name])) > 1:
            name = f"{name} ({_telling_part(curve.source, sources[name])})"
        uses[name] += 1
        if uses[name] > 1:
            name = f"{name} ({uses[name]})"
        renamed.append(curve.model_copy(update={"name": name}))
    return renamed


def _telling_part(source: str, sources: list[str]) -> str:
    """Return the first part of a path that none of the others has, or else all of it."""
    taken = {part for other in sources if other != source for part in PurePosixPath(other).parts}
    return next((part for part in PurePosixPath(source).parts if part not in taken), source)
