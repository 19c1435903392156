"""Finds where the user's Python gets its modules, in the repository and outside it."""

import json
import os
import pkgutil
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from arbor.lab.repo.paths import is_within

_TIMEOUT_SECONDS = 60
# For an editable install, setuptools may add a finder in place of a path.
_PRINT_IMPORT_PATH = """import json, os, sys
folders = sys.path[1:]
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        folders += map(os.path.dirname, getattr(module, "MAPPING", {}).values())
print(json.dumps(folders))"""


@dataclass(frozen=True)
class Python:
    """The folders that the user's Python imports from."""

    roots: list[str]  # folders of the repository; "." is its top
    installed_roots: list[str]  # those that an editable install or PYTHONPATH makes importable
    libraries: list[Path]
    environments: list[Path]  # those in the repository, and `managed`
    managed: Path | None  # the one that Poetry or Pipenv keeps for the project elsewhere

    @classmethod
    def find(
        cls, repo: Path, folder: str, env: dict[str, str], environments: list[str]
    ) -> "Python":
        """Ask the `python` on PATH, and that of each of the project's virtual environments."""
        managed = _managed_environment(repo / folder, env)
        if managed and managed.is_relative_to(repo):
            managed = None
        environment_paths = [repo / name for name in environments]
        if managed:
            environment_paths.append(managed)

        entries = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
        for interpreter in _interpreters(env["PATH"], environment_paths):
            entries += _import_path(interpreter, env)

        installed_roots = []
        libraries = []
        for path in dict.fromkeys((repo / folder / entry).resolve() for entry in entries):
            name = path.relative_to(repo).as_posix() if path.is_relative_to(repo) else None
            if name is None or is_within(name, environments):
                libraries.append(path)
            else:
                installed_roots.append(name)
        roots = list(dict.fromkeys([*installed_roots, folder or ".", str(Path(folder, "src"))]))
        return cls(roots, installed_roots, libraries, environment_paths, managed)

    def installed(self) -> set[str]:
        """Return the names of the modules that come from outside the repository."""
        modules = pkgutil.iter_modules(map(str, self.libraries))
        return {*sys.stdlib_module_names, *(module.name for module in modules)}


def _interpreters(search_path: str, environments: list[Path]) -> list[str]:
    default = shutil.which("python", path=search_path) or shutil.which("python3", path=search_path)
    interpreters = [default] if default else []
    interpreters += [str(environment / "bin/python") for environment in environments]
    return list(dict.fromkeys(interpreters))


def _import_path(interpreter: str, env: dict[str, str]) -> list[str]:
    """Return the folders that the interpreter imports from, or none if it can't be asked."""
    try:
        output = subprocess.check_output(
            [interpreter, "-c", _PRINT_IMPORT_PATH],
            cwd="/",
            env=env | {"PYTHONPATH": ""},
            timeout=_TIMEOUT_SECONDS,
            stderr=subprocess.DEVNULL,
        )
        return list(json.loads(output))
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def _uses_poetry(project: Path) -> bool:
    if (project / "poetry.lock").exists():
        return True
    settings = project / "pyproject.toml"
    return settings.is_file() and b"[tool.poetry" in settings.read_bytes()


def _managed_environment(project: Path, env: dict[str, str]) -> Path | None:
    """Ask Poetry or Pipenv for the project's environment, which they name after its path."""
    if _uses_poetry(project):
        command = ["poetry", "env", "info", "--path"]
    elif (project / "Pipfile").exists():
        command = ["pipenv", "--venv"]
    else:
        return None
    try:
        output = subprocess.check_output(
            command,
            cwd=project,
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT_SECONDS,
        )
        path = Path(os.fsdecode(output.strip()))
        return path if (path / "pyvenv.cfg").is_file() else None
    except (OSError, subprocess.SubprocessError):  # it is not installed, or has no environment
        return None
