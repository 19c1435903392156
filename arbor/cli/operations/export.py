"""`arbor export`: saves a study as one HTML file, and as CSV."""

from pathlib import Path

from arbor.cli.finding import find_study
from arbor.errors import UsageError
from arbor.lab.repo import outputs
from arbor.views.outgoing import Outgoing
from arbor.views.web.export import nodes_csv, standalone_page

_SUFFIXES = (".html", ".csv")


def export_study(cwd: Path, run: str | None, output: Path | None) -> None:
    """Write the file that `output` names, or both files if it is a folder."""
    session = Outgoing.of(find_study(cwd, run))
    files = {}
    for path in _files_to_write(output or session.path, session.name):
        is_table = path.suffix.lower() == ".csv"
        text = nodes_csv(session.load()) if is_table else standalone_page(session)
        files[path] = text.encode()
    outputs.save(outputs.written_for(session), files)
    for path in files:
        if not outputs.is_stream(path):
            print(f"Wrote {path}")


def _files_to_write(target: Path, study_name: str) -> list[Path]:
    if outputs.is_stream(target):
        return [target]
    if target.is_dir() or not target.suffix:
        return [target / f"{study_name}{suffix}" for suffix in _SUFFIXES]
    if target.suffix.lower() in _SUFFIXES:
        return [target]
    raise UsageError(f"Can't export to {target}. Name a .html file, a .csv file or a folder.")
