"""Finds copies of the project's own code that are installed where its evaluation could run them."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import get_args
from urllib.parse import unquote, urlparse

from arbor.guesses.commands import words
from arbor.lab.repo.project import Project
from arbor.tree import Split

# The manifests that name a package or a program, and the sources that it is made of.
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_SOURCES_BY_MANIFEST = {
    "Cargo.toml": (".rs",),
    "go.mod": (".go",),
    "package.json": (".js", ".mjs", ".cjs", ".ts"),
    "CMakeLists.txt": (".c", ".cc", ".cpp"),
}
_DECLARED_NAME = re.compile(
    r"""(?:\bname["']?\s*[=:]\s*["']?|^module\s+(?:\S+/)?|add_executable\(\s*)([\w.-]+)""",
    re.MULTILINE,
)


@dataclass(frozen=True)
class InstalledCopy:
    place: Path  # of the package or the program
    sources: list[str]  # the files of the repository that it was made from


def installed_copies(project: Project, search_path: str) -> list[InstalledCopy]:
    """Return the installed copies of code that a node may change. `search_path` is $PATH."""
    programs = _programs(project, search_path)
    libraries = list(project.python.libraries)
    for program in programs.values():
        libraries += _libraries_beside(program)

    copies = list(_copies_of_programs(project, programs))
    for library in dict.fromkeys(libraries):
        copies += _copies_in_library(project, library)

    found = []
    for copy in copies:
        editable = [path for path in copy.sources if not project.protection.objection(path)]
        if editable:
            found.append(InstalledCopy(copy.place, editable))
    return found


def _programs(project: Project, search_path: str) -> dict[str, Path]:
    """Return the programs outside git that the evaluation's commands and scripts name."""
    task = project.task
    steps = [task.eval.train, task.eval.produce, *map(task.eval.command, get_args(Split))]
    commands = [step for step in steps if isinstance(step, str)]
    for stage in project.pipeline.stages.values():
        commands += stage.commands
    for script in project.protection.scripts:
        if script.endswith((".sh", ".bash", "Makefile")):
            commands += (project.git.read(project.base, script) or "").splitlines()

    programs = {}
    for word in {word for command in commands for word in words(command)}:
        is_program_name = re.fullmatch(r"/?[\w.+-]+(/[\w.+-]+)*", word)
        found = shutil.which(word, path=search_path) if is_program_name else None
        if found and Path(found).is_absolute() and not _is_tracked(project, Path(found)):
            programs[Path(word).name] = Path(found)
    return programs


def _is_tracked(project: Project, path: Path) -> bool:
    return os.path.relpath(path.resolve(), project.repo) in project.policy.tracked


def _libraries_beside(program: Path) -> Iterator[Path]:
    """Yield the packages of the virtual environment that holds a program, as pipx makes one."""
    for path in (program, program.resolve()):
        environment = path.parent.parent
        if (environment / "pyvenv.cfg").exists():
            yield from environment.resolve().glob("lib/python*/site-packages")


def _copies_of_programs(project: Project, programs: dict[str, Path]) -> Iterator[InstalledCopy]:
    tracked = sorted(project.policy.tracked)
    for name, program in programs.items():
        namesakes = [path for path in tracked if PurePosixPath(path).stem == name]
        if namesakes and _was_committed(project, [program]):
            yield InstalledCopy(program, namesakes)

    for manifest, suffixes in _SOURCES_BY_MANIFEST.items():
        for name in _declared_names(project, [manifest]) & programs.keys():
            if not programs[name].resolve().is_relative_to(project.repo):  # or it is built there
                sources = [path for path in tracked if path.endswith(suffixes)]
                yield InstalledCopy(programs[name], sources)


def _declared_names(project: Project, manifests: list[str]) -> set[str]:
    names = set()
    for manifest in manifests:
        for folder in {project.task.folder, ""}:
            text = project.git.read(project.base, str(PurePosixPath(folder, manifest)))
            names.update(_DECLARED_NAME.findall(text or ""))
    return names


def _copies_in_library(project: Project, library: Path) -> Iterator[InstalledCopy]:
    for (root, name), sources in _modules_also_in(project, library).items():
        files = [library / PurePosixPath(path).relative_to(root) for path in sources]
        # Elsewhere than where Python looks, the same files may be a library that the project keeps.
        is_same_code = root in project.python.roots and _was_committed(project, files)
        if is_same_code or _is_projects_distribution(project, library, name):
            yield InstalledCopy(library / name, sources)


def _modules_also_in(project: Project, library: Path) -> dict[tuple[str, str], list[str]]:
    """Return the files of each package or module whose name the library has too.

    The key is its folder in the repository, and its name.
    """
    if not os.access(library, os.R_OK) or not library.is_dir():
        return {}
    installed_names = {entry.name for entry in library.iterdir()}
    tracked = project.policy.tracked
    modules: dict[tuple[str, str], list[str]] = {}
    for path in sorted(path for path in tracked if path.endswith(".py")):
        parts = path.split("/")
        for depth, name in enumerate(parts):
            root = "/".join(parts[:depth]) or "."
            is_top_level = root in project.python.roots or f"{root}/__init__.py" not in tracked
            if name in installed_names and is_top_level:
                modules.setdefault((root, name), []).append(path)
    return modules


def _was_committed(project: Project, files: list[Path]) -> bool:
    """Return whether the repository has ever held one of these files, empty ones aside."""
    readable = [file for file in files if file.is_file() and os.access(file, os.R_OK)]
    names = [json.dumps(str(file), ensure_ascii=False) for file in readable if file.stat().st_size]
    if not names:
        return False
    listing = os.fsencode("\n".join(names))
    hashes = project.git("hash-object", "--no-filters", "--stdin-paths", stdin=listing)
    return bool(project.git.existing(hashes.split()))


def _is_projects_distribution(project: Project, library: Path, module: str) -> bool:
    """Return whether the module was installed from this repository, or under its name."""
    own_names = set(map(_normalized, _declared_names(project, list(_PYTHON_MANIFESTS))))
    for distribution in metadata.distributions(path=[str(library)]):
        has_own_name = _normalized(distribution.name or "") in own_names
        if has_own_name or _was_built_in(project.repo, distribution):
            record = (distribution.read_text("RECORD") or "").splitlines()
            if any(line.startswith((f"{module}/", f"{module},")) for line in record):
                return True
    return False


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _was_built_in(repo: Path, distribution: metadata.Distribution) -> bool:
    """Return whether pip has noted a folder or a wheel of the repository as its source."""
    try:
        url = urlparse(json.loads(distribution.read_text("direct_url.json") or "")["url"])
    except (ValueError, LookupError, TypeError):
        return False
    return url.scheme == "file" and Path(unquote(url.path)).resolve().is_relative_to(repo)
