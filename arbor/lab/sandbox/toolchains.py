"""Works out which programs, environments and settings a command needs, from its variables.

The answers matter where they lie in a place that is closed: a home folder, or /tmp.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from arbor.lab.sandbox.places import PLACES

_CREDENTIALS = re.compile(rb"(?i)://[^/\s]*@|/t/\w|token|password|secret|_auth|extraheader")
_BINS = {"bin", "sbin", "condabin"}
_BESIDE_BIN = ["lib", "lib64", "libexec", "include", "share"]


def toolchains(
    env: dict[str, str], home: Path, environments: list[Path], closed: list[Path]
) -> set[Path]:
    """Return the paths as they are named, links and all. `environments` are Python's, beside those on PATH."""
    found = {home / name for name in PLACES.toolchains_in_home}
    found |= {path for name in PLACES.toolchain_variables for path in paths_in(env.get(name, ""))}
    found |= set(settings_files(env, home)) - set(files_with_credentials(env, home))

    waiting = [*paths_in(env.get("PATH", "")), *(folder / "bin" for folder in environments)]
    for name in PLACES.program_variables:
        for program in paths_in(env.get(name, "")):
            found.add(program)
            waiting += [program.parent] if program.parent.name in _BINS else []
    seen = set()
    while waiting:
        folder = waiting.pop()
        if folder in seen or not os.path.isdir(folder):  # noqa: PTH112 - it may not be this user's to look at
            continue
        seen.add(folder)
        found |= set(_installation(folder, home))
        waiting += _base_python(folder.parent)
        for program in _programs_behind(folder, closed):
            found.add(program)
            real = Path(os.path.realpath(program))
            packages = [parent for parent in real.parents if parent.name == "node_modules"]
            found.update(packages[-1:])
            waiting += [parent for parent in (program.parent, real.parent) if parent.name in _BINS]
    return found


def paths_in(value: str) -> list[Path]:
    """Return the absolute paths of a variable's value, which may be a list."""
    entries = (os.path.expanduser(entry) for entry in value.split(os.pathsep))  # noqa: PTH111 - it never raises
    return [Path(entry) for entry in entries if entry.startswith("/")]


def settings_files(env: dict[str, str], home: Path) -> list[Path]:
    named = [path for name in PLACES.settings_variables for path in paths_in(env.get(name, ""))]
    return [*named, *(home / name for name in PLACES.settings_in_home)]


def files_with_credentials(env: dict[str, str], home: Path) -> Iterator[Path]:
    """Yield the settings files that are withheld, since they seem to hold a password or a token."""
    for path in settings_files(env, home):
        with suppress(OSError):
            if path.is_file() and _CREDENTIALS.search(path.read_bytes()):
                yield path


def _installation(folder: Path, home: Path) -> list[Path]:
    """Return what belongs to a folder of programs. The rest of its parent may be a project, or a tool's login."""
    prefix = folder.parent
    if prefix == home:
        return [folder, *(home / name for name in ("lib", "lib64", "libexec"))]
    if any(os.path.lexists(prefix / mark) for mark in PLACES.installation_marks):
        return [prefix]
    if prefix.name == "node_modules":
        return [prefix]
    if folder.name not in _BINS:
        return [folder]
    shares_data = prefix == home / ".local"  # its `share` holds key rings, mail and the like
    return [
        folder,
        *(prefix / name for name in _BESIDE_BIN if not (shares_data and name == "share")),
    ]


def _base_python(environment: Path) -> list[Path]:
    with suppress(OSError):
        settings = (environment / "pyvenv.cfg").read_text(errors="replace")
        return [Path(folder) for folder in re.findall(r"(?m)^home *= *(/.*?)\s*$", settings)]
    return []


def _programs_behind(folder: Path, closed: list[Path]) -> Iterator[Path]:
    """Yield the targets of a folder's links, and the interpreters of its scripts."""
    is_users = any(folder.resolve().is_relative_to(place) for place in closed)
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            with suppress(OSError):
                if entry.is_symlink() and entry.is_file():
                    yield Path(os.path.normpath(folder.resolve() / Path(entry).readlink()))
                elif is_users and entry.is_file():
                    with Path(entry).open("rb") as file:
                        interpreter = re.match(rb"#! *(/\S+)", file.read(256))
                    if interpreter:
                        yield Path(os.fsdecode(interpreter[1]))
