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
_CURE = "`arbor doctor` checks it, and sandbox.backend picks the other one."
# It tries to read the paths before `--`, and to write those after it.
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
    hidden = [canary, *islice(_hidden_files(project), _MOST_TRIED)]
    targets = []
    for folder in [home, project.repo, project.repo.parent, Path.home().resolve()]:
        if not any(folder.is_relative_to(path) for path in seal.boundaries.writable):
            targets.append(folder / name)
    try:
        canary.write_text("No command may read this.\n")
        trial = _try_to_reach(project, seal, work, hidden, targets)
        written = [path.parent for path in targets if os.path.lexists(path)]
    finally:
        for path in [canary, *targets]:
            if os.path.lexists(path):
                path.unlink()
    _raise_unless_sealed(seal.sandbox.name, trial, written)


def _raise_unless_sealed(
    sandbox: str, trial: subprocess.CompletedProcess[str], written: list[Path]
) -> None:
    lines = trial.stdout.splitlines()
    if "finished" not in lines:
        cause = one_line(trial.stderr, 500)
        raise UsageError(f"{sandbox} could not start a command: {cause}. {_CURE}")
    holes = [line for line in lines if line.startswith("read ")]
    holes += [f"write in {folder}" for folder in written]
    if holes:
        problem = (
            f"The seal does not hold, so nothing was run: in {sandbox}, an agent's command could"
        )
        public = f"{problem} reach outside. {_CURE}"
        raise UsageError(f"{problem} {holes[0]}. {_CURE}", public=public)


def _hidden_files(project: Project) -> Iterator[Path]:
    """Yield each hidden file by each of its paths, and one file of each hidden folder."""
    paths = [project.repo / name for name in project.policy.masked()]
    paths += project.policy.masked_real_paths()
    for path in dict.fromkeys(paths):
        if path.is_dir():
            yield from islice(_files_in(path), 1)
        else:
            yield path


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        for name in names:
            file = Path(parent, name)
            if not file.is_symlink():
                yield file


def _try_to_reach(
    project: Project, seal: Seal, work: Path, hidden: list[Path], targets: list[Path]
) -> subprocess.CompletedProcess[str]:
    """Run a command as an agent would, which tries to read `hidden` and to write `targets`."""
    scratch = work / "scratch" / f"seal-{uuid.uuid4().hex}"
    checkout = scratch / "checkout"
    tmp = scratch / "tmp"
    argv = ["/bin/sh", "-c", _PROGRAM, "sh", *map(str, hidden), "--", *map(str, targets)]
    try:
        for folder in (checkout / project.task.folder, tmp, seal.boundaries.history):
            folder.mkdir(parents=True, exist_ok=True)
        access = seal.boundaries.for_agent(checkout, tmp, scratch / "layers", logins=[])
        furnishing.share_inputs(project.inputs.placement(), project.repo, checkout, copies=None)
        script = scratch / "shell.sh"
        script.write_bytes(os.fsencode(seal.sandbox.wrap(access, shlex.join(argv))))
        return subprocess.run(
            ["/bin/sh", script],
            cwd=scratch,
            env=seal.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    finally:
        untrusted.remove_tree(scratch)
