"""Lets the file tools read and write a notebook as the text of its cells."""

from contextlib import suppress
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.repo import cells
from arbor.lab.repo.notebook_file import EMPTY, NotANotebook, read_cells, with_cells

_MAX_BYTES = 200_000_000  # with its outputs


def read(file: Path, name: str) -> str:
    """Return the text of the cells. A damaged file is never shown, since it may hold outputs."""
    if file.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{name} is over 200 MB, which is too large to read.")
    try:
        text = cells.to_text(read_cells(file.read_bytes()), numbered=True)
    except NotANotebook as error:
        raise UsageError(f"{name} can't be read as a notebook, since {error}.") from None
    return text.encode(errors="replace").decode()


def write(file: Path, text: str) -> None:
    """Give a notebook the cells of a text, or those of another notebook's JSON."""
    new_cells = cells.from_text(text)
    if text.lstrip().startswith("{") and '"cells"' in text:
        new_cells = read_cells(text.encode())
    content = with_cells(EMPTY, new_cells)
    with suppress(FileNotFoundError, NotANotebook):  # what is missing or damaged is made anew
        content = with_cells(file.read_bytes(), new_cells)
    file.write_bytes(content)
