"""The plots that a dev run has in its folder, and who may see which of them."""

from collections.abc import Callable
from typing import Literal

from arbor.curves.reader import is_log, read_curves, read_picture, shown_path
from arbor.curves.records import Note, Picture, Plots
from arbor.tree import PICTURE, Measurement, MissingEvidence, RunFiles

FILE = "plots.json"
_MAX_REPORT_BYTES = 2_000_000
_REPORTS = "files/"

Audience = Literal[
    "user",  # at this machine, who sees everything
    "agents",
    "others",  # whoever gets what leaves the machine
]


class StoredPlots(Plots):
    with_answers: list[str] = []  # the sources that a command with task.answers could have written
    with_held_out: list[str] = []  # those that quote a held-out row, or are a held-out file


def plots_of_run(
    run_files: RunFiles,
    run: Measurement | None,
    audience: Audience,
    is_held_out: Callable[[bytes], bool] = lambda content: False,
) -> Plots:
    """Return the curves and pictures of a dev run. Any other run has none.

    `is_held_out` is asked about the tables of a run that was stored without its plots.
    """
    if run is None or run.split != "dev":
        return Plots()
    try:
        content = _read(run_files, run, FILE)
        if content:
            stored = StoredPlots.model_validate_json(content)
        else:
            stored = _from_reports(run_files, run, is_held_out)
    except MissingEvidence:
        return Plots(notes=[Note(source=run.key, text="its files are not on this machine")])
    if audience == "user":
        return stored
    plots = stored.without(stored.with_answers, "it is left out, since it may show task.answers")
    if audience == "agents":  # what they get must not tell them which rows are held out
        return plots
    return plots.without(stored.with_held_out, "it is left out, since it has held-out data")


def scorers_picture(run_files: RunFiles, run: Measurement | None) -> Picture | None:
    """Return what `task.picture` named in a dev run. It may show the task's answers."""
    if run is None or run.split != "dev":
        return None
    try:
        return read_picture("task.picture", _read(run_files, run, PICTURE) or b"")
    except MissingEvidence:
        return None


def _read(run_files: RunFiles, run: Measurement, name: str) -> bytes | None:
    return run_files.read(run, name) if name in (run.files or {}) else None


def _from_reports(
    run_files: RunFiles, run: Measurement, is_held_out: Callable[[bytes], bool]
) -> StoredPlots:
    """Read the tables that the run made for git."""
    tables = {}
    for name in run.files or {}:
        if name.startswith(_REPORTS) and is_log(name):
            content = _read(run_files, run, name)
            if content and len(content) <= _MAX_REPORT_BYTES:
                tables[name.removeprefix(_REPORTS)] = content
    read = read_curves(tables)
    with_held_out = [shown_path(path) for path in tables if is_held_out(tables[path])]
    return StoredPlots(curves=read.curves, notes=read.notes, with_held_out=with_held_out)
