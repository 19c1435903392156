"""Writes the shell lines that keep a clone's installers away from the user's environments."""

from pathlib import PurePosixPath

from arbor.lab.repo.project import Project

_FOLDER = ".arbor-env"
_PRINT_IMPORT_PATH = """'import sys; print(*sys.path[1:], sep="\\n")'"""


def is_managed_by_uv(project: Project) -> bool:
    """Return whether uv makes the project's environment, which a clone then makes for itself."""
    folder = PurePosixPath(project.task.folder)
    locks = [str(parent / "uv.lock") for parent in (folder, *folder.parents)]
    return not project.policy.tracked.isdisjoint(locks)


def own_environment(project: Project) -> list[str]:
    """Return the lines after which pip, uv and Poetry install only into the clone."""
    lines = []
    if is_managed_by_uv(project):
        lines.append("unset UV_PROJECT_ENVIRONMENT")
    elif any(PurePosixPath(name).name == "pyproject.toml" for name in project.policy.tracked):
        lines.append(f'export UV_PROJECT_ENVIRONMENT="$PWD"/{_FOLDER}-uv')
    if project.task.setup:
        # An empty environment that imports the user's packages, which no installer then removes.
        lines += [
            f"python3 -m venv --without-pip {_FOLDER}",
            f'python3 -c {_PRINT_IMPORT_PATH} > "$(echo {_FOLDER}/lib/*/site-packages)"/user.pth',
            f". {_FOLDER}/bin/activate",
            'export PIP_PYTHON="$VIRTUAL_ENV"/bin/python',
        ]
    return lines
