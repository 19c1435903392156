"""`arbor export`: saves a study as one HTML file, and as CSV."""

from pathlib import Path

from arbor.errors import UsageError
from arbor.tree import find_session
from arbor.views.outgoing import Outgoing
from arbor.views.web.export import nodes_csv, standalone_page

_SUFFIXES = (".html", ".csv")


def export_study(cwd: Path, run: str | None, output: Path | None) -> None:
    """Write the file that `output` names, or both files if it is a folder."""
    session = Outgoing.of(find_session(cwd, run))
    for path in _files_to_write(output or session.path, session.name):
        path.parent.mkdir(parents=True, exist_ok=True)
        is_page = path.suffix.lower() == ".html"
        text = standalone_page(session) if is_page else nodes_csv(session.load())
        path.write_text(text, encoding="utf-8", newline="")
        print(f"Wrote {path}")


def _files_to_write(target: Path, study_name: str) -> list[Path]:
    if target.is_dir() or not target.suffix:
        return [target / f"{study_name}{suffix}" for suffix in _SUFFIXES]
    if target.suffix.lower() in _SUFFIXES:
        return [target]
    raise UsageError(f"Can't export to {target}. Name a .html file, a .csv file or a folder.")
