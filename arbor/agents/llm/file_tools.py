"""Tools that read and change a checkout. Every path goes through the checkout's own rules."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import Field

from arbor.agents.llm.tools import Tool
from arbor.agents.roles import Files, WritableFiles
from arbor.errors import UsageError
from arbor.text import one_line

_PAGE = 16_000  # characters
_LARGEST_FILE = 2_000_000  # bytes
_MOST_MATCHES = 60


def outline(paths: list[str], most: int = 80) -> list[str]:
    """The paths, with folders folded into one entry each from the depth at which they become too many."""
    for depth in (100, 3, 2, 1):
        counts = Counter(
            "/".join(path.split("/")[:depth]) + "/" * (path.count("/") >= depth)
            for path in sorted(paths)
        )
        if len(counts) <= most:
            break
    entries = [
        f"{entry} ({count} files)" if count > 1 else entry for entry, count in counts.items()
    ]
    return entries if len(entries) <= most else [*entries[:most], f"and {len(entries) - most} more"]


def read_tool(files: Files) -> Tool[str]:
    @Tool
    async def read(path: str, from_line: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read a text file, a page at a time, or list a folder ("." is the top). Paths are relative."""
        real = files.resolve(path)
        if real.is_dir():
            return "\n".join(outline(_below(files, path, real), most=300))
        lines = _text(real, path).removesuffix("\n").split("\n")
        page: list[str] = []
        size = 0
        for line in lines[from_line - 1 :]:
            if page and size + len(line) > _PAGE:
                break
            page.append(line.removesuffix("\r")[:_PAGE])
            size += len(line) + 1
        if (end := from_line + len(page) - 1) < len(lines):
            page.append(
                f"[lines {from_line} to {end} of {len(lines)}; go on with from_line={end + 1}]"
            )
        elif real.stat().st_size > _LARGEST_FILE:
            page.append(
                f"[only the first 2 MB can be read: {len(lines)} lines, of {real.stat().st_size:,} bytes in all]"
            )
        return "\n".join(page)

    return read


def search_tool(files: Files) -> Tool[str]:
    def matches(text: str, folder: Path) -> Iterator[str]:
        for path in files.paths():
            try:
                real = files.resolve(path)
                content = _text(real, path) if real.is_relative_to(folder) else ""
            except (UsageError, PermissionError):
                continue
            for number, line in enumerate(content.split("\n"), 1):
                if text in line.lower():
                    yield f"{path}:{number}: {one_line(line, 200)}"

    @Tool
    async def search(text: Annotated[str, Field(min_length=1)], folder: str = ".") -> str:
        """Find the lines of code that hold this exact text, in any case. Shared input folders are not searched."""
        found = await asyncio.to_thread(
            list, islice(matches(text.lower(), files.resolve(folder)), _MOST_MATCHES + 1)
        )
        more = ["[there are more: narrow the search]"] if len(found) > _MOST_MATCHES else []
        return "\n".join([*found[:_MOST_MATCHES], *more]) or "No line holds that text."

    return search


def write_tools(workspace: WritableFiles) -> list[Tool[str]]:
    @Tool
    async def write(path: str, content: str) -> str:
        """Create a file, or replace all of it."""
        real = workspace.resolve_for_writing(path)
        if real.exists() and not real.is_file():
            raise UsageError(f"{path} is not a file")
        real.parent.mkdir(parents=True, exist_ok=True)
        real.write_bytes(content.encode())
        return f"Wrote {path}."

    @Tool
    async def edit(path: str, old: Annotated[str, Field(min_length=1)], new: str) -> str:
        """Replace `old`, which must stand exactly once in the file, with `new`."""
        real = workspace.resolve_for_writing(path)
        if not real.is_file() or real.stat().st_size > _LARGEST_FILE:
            raise UsageError(f"{path} is not a file of at most 2 MB")
        content, before, after = real.read_bytes(), old.encode(), new.encode()
        if (
            content.count(b"\r\n") == content.count(b"\n") > 0
        ):  # `read` shows such a file without its \r
            before, after = (
                text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (before, after)
            )
        if (count := content.count(before)) != 1:
            advice = (
                "Add lines around it."
                if count
                else "Read the file, and copy the text with its spaces."
            )
            raise UsageError(f"`old` stands {count} times in {path}. {advice}")
        real.write_bytes(content.replace(before, after))
        return f"Edited {path}."

    return [write, edit]


def _text(real: Path, path: str) -> str:
    if not real.is_file():
        raise UsageError(f"there is no file {path}")
    with real.open("rb") as file:
        content = file.read(_LARGEST_FILE)
    if b"\0" in content:
        raise UsageError(f"{path} is a binary file of {real.stat().st_size} bytes")
    return content.decode("utf-8-sig", errors="replace")


def _below(files: Files, folder: str, real: Path) -> list[str]:
    prefix = "".join(f"{part}/" for part in PurePosixPath(folder).parts)
    if listed := [
        path.removeprefix(prefix)
        for path in files.paths()
        if path.startswith(prefix) and path != prefix
    ]:
        return listed
    names = []  # a shared input folder, whose files are not listed one by one
    for child in islice(real.iterdir(), 2000):
        try:
            names.append(child.name + "/" * files.resolve(f"{folder or '.'}/{child.name}").is_dir())
        except UsageError:
            continue
    return names
