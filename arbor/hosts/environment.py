"""Gives a study on the host what it has at home: a shell's variables, and the project's Python."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from arbor.config import Task
from arbor.lab import remove_tree
from arbor.lab.repo.host_environments import note_host_environments
from arbor.text import one_line

_SHELL_SECONDS = 20
_MARK = b"arbor-variables\0"
_USUAL_ENVIRONMENT = ".venv"
_PRINT_LIBRARIES = """import site
folders = [*site.getsitepackages(), site.getusersitepackages()]
print("import site; list(map(site.addsitedir, %r))" % folders)"""


def login_variables() -> dict[str, str]:
    """Return the variables that the user has when they log in.

    sshd gives a command a bare PATH, and conda and CUDA are often set up only for a terminal.
    """
    shell = os.environ.get("SHELL", "/bin/sh")
    variables = _variables_of([shell, "-l", "-i"]) or _variables_of([shell, "-l"])
    variables = variables or dict(os.environ)
    return {name: value for name, value in variables.items() if not name.startswith("SSH_")}


def _variables_of(shell: list[str]) -> dict[str, str]:
    # A file, since a pipe would be held open by whatever the start-up files leave running.
    with tempfile.TemporaryFile() as output:
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                [*shell, "-c", r"printf 'arbor-variables\0'; env -0"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                timeout=_SHELL_SECONDS,
                start_new_session=True,
                check=False,
            )
        output.seek(0)
        _, _, listing = output.read().partition(_MARK)
    entries = [os.fsdecode(entry).partition("=") for entry in listing.split(b"\0")[:-1]]
    return {name: value for name, _, value in entries if name}


def activate_environment(repo: Path, task: Task, at_home: list[str]) -> str:
    """Make the project's virtual environment if it is missing, and put it first on PATH.

    It also has the packages of the host's own Python, such as the PyTorch of a GPU image. Return
    what to tell the user, if anything.
    """
    if task.example or not (at_home or task.setup):
        note_host_environments(repo, [], at_home)
        return ""
    name = at_home[0] if at_home else Path(task.folder, _USUAL_ENVIRONMENT).as_posix()
    note_host_environments(repo, [name], at_home)
    folder = repo / name
    if not (folder / "pyvenv.cfg").exists() or not (folder / ".gitignore").exists():
        problem = _make_environment(folder)
        if problem:
            return f"No virtual environment could be made for the project: {problem}"
    os.environ["VIRTUAL_ENV"] = str(folder)
    os.environ["PATH"] = os.pathsep.join([str(folder / "bin"), os.environ.get("PATH", os.defpath)])
    return ""


def _make_environment(folder: Path) -> str:
    """Return why it could not be made, or an empty text."""
    python = shutil.which("python3") or sys.executable
    libraries = subprocess.run([python, "-c", _PRINT_LIBRARIES], capture_output=True, check=False)
    made = subprocess.run([python, "-m", "venv", folder], capture_output=True, check=False)
    if made.returncode:
        # Debian's Python lacks the part that puts pip there. `python -m pip` may still work.
        remove_tree(folder / "pyvenv.cfg")
        command = [python, "-m", "venv", "--without-pip", str(folder)]
        made = subprocess.run(command, capture_output=True, check=False)
        if made.returncode:
            return one_line(os.fsdecode(made.stdout + made.stderr), 300)
        (folder / "bin/pip").write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
        (folder / "bin/pip").chmod(0o755)
    for site_packages in folder.glob("lib/*/site-packages"):
        (site_packages / "the-hosts-own.pth").write_bytes(libraries.stdout)
    (folder / ".gitignore").write_text("*\n")
    return ""
