"""Tools that read and change a checkout. Every path goes through the checkout's own rules."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import Field

from arbor.agents.llm import notebook_tools
from arbor.agents.llm.tools import Tool
from arbor.agents.roles import Files, WritableFiles
from arbor.errors import UsageError
from arbor.lab.repo.notebook_file import is_notebook
from arbor.text import one_line

_PAGE_CHARACTERS = 16_000
_MAX_FILE_BYTES = 2_000_000
_MAX_MATCHES = 60
_MATCH_WIDTH = 200
_MAX_LISTED_ENTRIES = 300
_MAX_SHARED_ENTRIES = 2000
_OUTLINE_DEPTHS = (100, 3, 2, 1)  # the first folds nothing


def outline(paths: list[str], most: int = 80) -> list[str]:
    """List the paths in about `most` entries, folding deep folders into one entry each."""
    for depth in _OUTLINE_DEPTHS:
        counts = Counter(_folded(path, depth) for path in sorted(paths))
        if len(counts) <= most:
            break
    entries = []
    for entry, count in counts.items():
        entries.append(f"{entry} ({count} files)" if count > 1 else entry)
    if len(entries) <= most:
        return entries
    return [*entries[:most], f"and {len(entries) - most} more"]


def read_tool(files: Files) -> Tool[str]:
    """Return the tool that reads a file or lists a folder."""

    @Tool
    async def read(path: str, from_line: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read a file, a page at a time, or list a folder ("."). Notebooks are text here."""
        real_path = files.resolve(path)
        if real_path.is_dir():
            entries = _list_folder(files, path, real_path)
            return "\n".join(outline(entries, most=_MAX_LISTED_ENTRIES))
        return _read_page(real_path, path, from_line)

    return read


def search_tool(files: Files) -> Tool[str]:
    """Return the tool that searches the checkout for a text."""

    @Tool
    async def search(text: Annotated[str, Field(min_length=1)], folder: str = ".") -> str:
        """Find the lines of code that hold this exact text, in any case.

        Shared input folders are not searched.
        """
        all_matches = _matching_lines(files, text.lower(), files.resolve(folder))
        matches = await asyncio.to_thread(list, islice(all_matches, _MAX_MATCHES + 1))
        if not matches:
            return "No line holds that text."
        if len(matches) > _MAX_MATCHES:
            matches[-1] = "[there are more: narrow the search]"
        return "\n".join(matches)

    return search


def write_tools(workspace: WritableFiles) -> list[Tool[str]]:
    """Return the tools that write a whole file, and that edit a part of one."""

    @Tool
    async def write(path: str, content: str) -> str:
        """Create a file, or replace all of it."""
        real_path = workspace.resolve_for_writing(path)
        if real_path.exists() and not real_path.is_file():
            raise UsageError(f"{path} is not a file")
        real_path.parent.mkdir(parents=True, exist_ok=True)
        if _is_notebook(real_path, path):
            notebook_tools.write(real_path, content)
        else:
            real_path.write_bytes(content.encode())
        return f"Wrote {path}."

    @Tool
    async def edit(path: str, old: Annotated[str, Field(min_length=1)], new: str) -> str:
        """Replace `old`, which must stand exactly once in the file, with `new`."""
        real_path = workspace.resolve_for_writing(path)
        if _is_notebook(real_path, path):
            text = _read_text(real_path, path).encode()
            edited = _replace_once(text, old, new, path)
            notebook_tools.write(real_path, edited.decode())
            return f"Edited {path}."
        if not real_path.is_file() or real_path.stat().st_size > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is not a file of at most 2 MB")
        real_path.write_bytes(_replace_once(real_path.read_bytes(), old, new, path))
        return f"Edited {path}."

    return [write, edit]


def _replace_once(content: bytes, old: str, new: str, path: str) -> bytes:
    old_bytes = old.encode()
    new_bytes = new.encode()
    # `read` shows such a file without its \r, so the model's text has none.
    if _uses_crlf(content):
        old_bytes = _with_crlf(old_bytes)
        new_bytes = _with_crlf(new_bytes)

    count = content.count(old_bytes)
    if count == 0:
        advice = "Read the file, and copy the text with its spaces."
        raise UsageError(f"`old` stands 0 times in {path}. {advice}")
    if count > 1:
        raise UsageError(f"`old` stands {count} times in {path}. Add lines around it.")
    return content.replace(old_bytes, new_bytes)


def _is_notebook(real_path: Path, path: str) -> bool:
    """Return whether a file is a notebook by either name, since one may be a link's."""
    return is_notebook(path) or is_notebook(real_path.name)


def _folded(path: str, depth: int) -> str:
    """Return the path, or the folder at this depth if the path lies deeper."""
    parts = path.split("/")
    if len(parts) <= depth:
        return path
    return "/".join(parts[:depth]) + "/"


def _read_text(real_path: Path, path: str) -> str:
    if not real_path.is_file():
        raise UsageError(f"there is no file {path}")
    if _is_notebook(real_path, path):
        return notebook_tools.read(real_path, path)
    with real_path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES)
    if b"\0" in content:
        raise UsageError(f"{path} is a binary file of {real_path.stat().st_size} bytes")
    return content.decode("utf-8-sig", errors="replace")


def _read_page(real_path: Path, path: str, from_line: int) -> str:
    """Return one page of a file, with a last line that says if there is more."""
    lines = _read_text(real_path, path).removesuffix("\n").split("\n")
    page: list[str] = []
    page_size = 0
    for line in lines[from_line - 1 :]:
        if page and page_size + len(line) > _PAGE_CHARACTERS:
            break
        page.append(line.removesuffix("\r")[:_PAGE_CHARACTERS])
        page_size += len(line) + 1

    last_line = from_line + len(page) - 1
    file_size = real_path.stat().st_size
    if last_line < len(lines):
        page.append(
            f"[lines {from_line} to {last_line} of {len(lines)}; "
            f"go on with from_line={last_line + 1}]"
        )
    elif file_size > _MAX_FILE_BYTES and not _is_notebook(real_path, path):
        page.append(
            f"[only the first 2 MB can be read: {len(lines)} lines, of {file_size:,} bytes in all]"
        )
    return "\n".join(page)


def _list_folder(files: Files, folder: str, real_folder: Path) -> list[str]:
    """Return the paths below a folder, relative to it."""
    prefix = "".join(f"{part}/" for part in PurePosixPath(folder).parts)
    entries = []
    for path in files.paths():
        if path.startswith(prefix) and path != prefix:
            entries.append(path.removeprefix(prefix))
    if entries:
        return entries

    # It is a shared input folder, whose files the checkout doesn't list one by one.
    for child in islice(real_folder.iterdir(), _MAX_SHARED_ENTRIES):
        try:
            is_folder = files.resolve(f"{folder or '.'}/{child.name}").is_dir()
        except UsageError:
            continue
        entries.append(f"{child.name}/" if is_folder else child.name)
    return entries


def _matching_lines(files: Files, lowercase_text: str, real_folder: Path) -> Iterator[str]:
    for path in files.paths():
        try:
            real_path = files.resolve(path)
            if not real_path.is_relative_to(real_folder):
                continue
            content = _read_text(real_path, path)
        except (UsageError, PermissionError):
            continue
        for number, line in enumerate(content.split("\n"), 1):
            if lowercase_text in line.lower():
                yield f"{path}:{number}: {one_line(line, _MATCH_WIDTH)}"


def _uses_crlf(content: bytes) -> bool:
    line_ends = content.count(b"\n")
    return line_ends > 0 and content.count(b"\r\n") == line_ends


def _with_crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
