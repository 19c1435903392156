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
    """Return the paths as they are named, links and all.

    `environments` are Python's, beside those on PATH.
    """
    paths = {home / name for name in PLACES.toolchains_in_home}
    paths.update(_named_by(PLACES.toolchain_variables, env))
    paths |= set(settings_files(env, home)) - set(files_with_credentials(env, home))

    programs = _named_by(PLACES.program_variables, env)
    paths.update(programs)
    folders = paths_in(env.get("PATH", ""))
    folders += [environment / "bin" for environment in environments]
    folders += [program.parent for program in programs if program.parent.name in _BINS]
    return paths | _installations(folders, home, closed)


def _installations(folders: list[Path], home: Path, closed: list[Path]) -> set[Path]:
    """Return what belongs to some folders of programs, and to those that their programs lead to."""
    paths = set()
    waiting = list(folders)
    seen = set()
    while waiting:
        folder = waiting.pop()
        # pathlib would raise an error for a folder that is not this user's to look at.
        if folder in seen or not os.path.isdir(folder):  # noqa: PTH112
            continue
        seen.add(folder)
        paths.update(_installation(folder, home))
        waiting += _base_python(folder.parent)
        for program in _programs_behind(folder, closed):
            paths.add(program)
            real = Path(os.path.realpath(program))
            if "node_modules" in real.parts[:-1]:
                outermost = real.parts.index("node_modules")
                paths.add(Path(*real.parts[: outermost + 1]))
            waiting += [parent for parent in (program.parent, real.parent) if parent.name in _BINS]
    return paths


def _named_by(variables: list[str], env: dict[str, str]) -> list[Path]:
    return [path for name in variables for path in paths_in(env.get(name, ""))]


def paths_in(value: str) -> list[Path]:
    """Return the absolute paths of a variable's value, which may be a list."""
    entries = map(os.path.expanduser, value.split(os.pathsep))  # unlike pathlib, it never raises
    return [Path(entry) for entry in entries if entry.startswith("/")]


def settings_files(env: dict[str, str], home: Path) -> list[Path]:
    """Return where tools look for their settings."""
    named = _named_by(PLACES.settings_variables, env)
    return [*named, *(home / name for name in PLACES.settings_in_home)]


def files_with_credentials(env: dict[str, str], home: Path) -> Iterator[Path]:
    """Yield the settings files that are withheld, since they seem to hold a password or a token."""
    for path in settings_files(env, home):
        with suppress(OSError):
            if path.is_file() and _CREDENTIALS.search(path.read_bytes()):
                yield path


def _installation(folder: Path, home: Path) -> list[Path]:
    """Return what belongs to a folder of programs.

    The rest of its parent may be a project, or a tool's login.
    """
    prefix = folder.parent
    if prefix == home:
        return [folder, *(home / name for name in ("lib", "lib64", "libexec"))]
    if any(os.path.lexists(prefix / mark) for mark in PLACES.installation_marks):
        return [prefix]
    if prefix.name == "node_modules":
        return [prefix]
    if folder.name not in _BINS:
        return [folder]
    names = list(_BESIDE_BIN)
    if prefix == home / ".local":
        names.remove("share")  # it holds key rings, mail and the like
    return [folder, *(prefix / name for name in names)]


def _base_python(environment: Path) -> list[Path]:
    """Return the folder of the Python from which a virtual environment was made, if it is one."""
    with suppress(OSError):
        settings = (environment / "pyvenv.cfg").read_text(errors="replace")
        return [Path(folder) for folder in re.findall(r"(?m)^home *= *(/.*?)\s*$", settings)]
    return []


def _programs_behind(folder: Path, closed: list[Path]) -> Iterator[Path]:
    """Yield the targets of a folder's links, and the interpreters of its scripts."""
    real_folder = folder.resolve()
    is_users = any(real_folder.is_relative_to(place) for place in closed)
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            with suppress(OSError):
                if entry.is_symlink() and entry.is_file():
                    yield Path(os.path.normpath(real_folder / Path(entry).readlink()))
                elif is_users and entry.is_file():
                    with Path(entry).open("rb") as file:
                        interpreter = re.match(rb"#! *(/\S+)", file.read(256))
                    if interpreter:
                        yield Path(os.fsdecode(interpreter[1]))
