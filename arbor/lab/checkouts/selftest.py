"""Tries the seal from an agent's sandbox, before a study relies on it."""

import os
import shlex
import subprocess
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab import untrusted
from arbor.lab.checkouts import furnishing
from arbor.lab.repo.project import Project
from arbor.lab.sandbox.seal import Seal
from arbor.text import one_line

_MOST_TRIED = 20  # hidden files
# bubblewrap covers a hidden file with an empty one, so only one with content counts as read.
_PROGRAM = """target=
for path in "$@"; do
  if [ "$path" = -- ]; then target=yes
  elif [ -n "$target" ]; then true 2> /dev/null > "$path"
  elif [ -s "$path" ] && true 2> /dev/null < "$path"; then echo "read $path"
  fi
done
echo finished"""


def check_seal(project: Project, seal: Seal, home: Path, work: Path) -> None:
    """Refuse if a command can read a hidden file, or write outside its own folders."""
    if not seal.sandbox.sealed:
        return
    name = f".arbor-seal-{uuid.uuid4().hex}"
    canary = home / f"{name}.hidden"
    folders = [home, project.repo, project.repo.parent, Path.home().resolve()]
    targets = [
        folder / name
        for folder in folders
        if not any(map(folder.is_relative_to, seal.boundaries.writable))
    ]
    try:
        canary.write_text("No command may read this.\n")
        trial = _run(
            project, seal, work, [canary, *islice(_hidden_files(project), _MOST_TRIED)], targets
        )
        written = [path.parent for path in targets if os.path.lexists(path)]
    finally:
        for path in filter(os.path.lexists, [canary, *targets]):
            path.unlink()

    lines = trial.stdout.splitlines()
    cure = "`arbor doctor` checks it, and sandbox.backend picks the other one."
    if "finished" not in lines:
        raise UsageError(
            f"{seal.sandbox.name} could not start a command: {one_line(trial.stderr, 500)}. {cure}"
        )
    holes = [line for line in lines if line.startswith("read ")] + [
        f"write in {folder}" for folder in written
    ]
    if holes:
        problem = f"The seal does not hold, so nothing was run: in {seal.sandbox.name}, an agent's command could"
        raise UsageError(f"{problem} {holes[0]}. {cure}", public=f"{problem} reach outside. {cure}")


def _hidden_files(project: Project) -> Iterator[Path]:
    """Yield each hidden file by each of its paths, and one file of each hidden folder."""
    for path in dict.fromkeys(
        [
            *(project.repo / name for name in project.policy.masked()),
            *project.policy.masked_real_paths(),
        ]
    ):
        if path.is_dir():
            inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
            yield from islice((file for file in inside if not file.is_symlink()), 1)
        else:
            yield path


def _run(
    project: Project, seal: Seal, work: Path, hidden: list[Path], targets: list[Path]
) -> subprocess.CompletedProcess[str]:
    home = work / "scratch" / f"seal-{uuid.uuid4().hex}"
    checkout, tmp = home / "checkout", home / "tmp"
    try:
        for folder in (checkout / project.task.folder, tmp, seal.boundaries.history):
            folder.mkdir(parents=True, exist_ok=True)
        access = seal.boundaries.for_agent(checkout, tmp, home / "layers", logins=[])
        furnishing.share_inputs(project.inputs.placement(), project.repo, checkout, copies=None)
        command = shlex.join(
            ["/bin/sh", "-c", _PROGRAM, "sh", *map(str, hidden), "--", *map(str, targets)]
        )
        script = home / "shell.sh"
        script.write_bytes(os.fsencode(seal.sandbox.wrap(access, command)))
        return subprocess.run(
            ["/bin/sh", script],
            cwd=home,
            env=seal.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    finally:
        untrusted.remove_tree(home)
