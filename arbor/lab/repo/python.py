"""Where the user's Python finds modules: in the repository, by an editable install or PYTHONPATH, and elsewhere."""

import json
import os
import pkgutil
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from arbor.lab.repo.paths import is_within

# setuptools may install a finder in place of a path.
_ASK = """import json, os, sys
finders = [getattr(m, "MAPPING", {}) for name, m in list(sys.modules.items()) if name.startswith("__editable__")]
print(json.dumps(sys.path[1:] + [os.path.dirname(path) for finder in finders for path in finder.values()]))"""


@dataclass(frozen=True)
class Python:
    roots: list[str]  # folders of the repository; "." is its top
    installed_roots: list[str]  # those of them that it finds from anywhere
    libraries: list[Path]
    environments: list[Path]  # those in the repository, and `managed`
    managed: Path | None  # the one that Poetry or Pipenv keeps for the project elsewhere

    @classmethod
    def find(
        cls, repo: Path, folder: str, env: dict[str, str], environments: list[str]
    ) -> "Python":
        """Asks the `python` on PATH, and that of each of the project's virtual environments."""
        managed = _managed_environment(repo / folder, env)
        if managed and managed.is_relative_to(repo):
            managed = None
        projects = [*(repo / name for name in environments), *filter(None, [managed])]
        on_path = shutil.which("python", path=env["PATH"]) or shutil.which(
            "python3", path=env["PATH"]
        )
        entries = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
        for program in dict.fromkeys([on_path, *(str(path / "bin/python") for path in projects)]):
            with suppress(OSError, ValueError, subprocess.SubprocessError):
                asking = [str(program), "-c", _ASK]
                answer = subprocess.check_output(
                    asking,
                    cwd="/",
                    env=env | {"PYTHONPATH": ""},
                    timeout=60,
                    stderr=subprocess.DEVNULL,
                )
                entries += json.loads(answer)
        paths = list(dict.fromkeys((repo / folder / entry).resolve() for entry in entries))
        inside = {
            path: path.relative_to(repo).as_posix() for path in paths if path.is_relative_to(repo)
        }
        own = {path: name for path, name in inside.items() if not is_within(name, environments)}
        roots = list(dict.fromkeys([*own.values(), folder or ".", str(Path(folder, "src"))]))
        return cls(
            roots,
            list(own.values()),
            [path for path in paths if path not in own],
            projects,
            managed,
        )

    def installed(self) -> set[str]:
        """The names of the modules that come from outside the repository."""
        return {
            *sys.stdlib_module_names,
            *(module.name for module in pkgutil.iter_modules(map(str, self.libraries))),
        }


def _managed_environment(project: Path, env: dict[str, str]) -> Path | None:
    """Ask Poetry or Pipenv for the project's environment, which they name after the project's path."""
    settings = project / "pyproject.toml"
    if (project / "poetry.lock").exists() or (
        settings.is_file() and b"[tool.poetry" in settings.read_bytes()
    ):
        question = ["poetry", "env", "info", "--path"]
    elif (project / "Pipfile").exists():
        question = ["pipenv", "--venv"]
    else:
        return None
    with suppress(
        OSError, subprocess.SubprocessError
    ):  # it is not installed, or has made no environment
        answer = subprocess.check_output(
            question,
            cwd=project,
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=60,
        )
        path = Path(os.fsdecode(answer.strip()))
        return path if (path / "pyvenv.cfg").is_file() else None
    return None
