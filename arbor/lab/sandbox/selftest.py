"""Tries the seal from an agent's sandbox, before a study relies on it."""

import os
import shlex
import subprocess
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from arbor.errors import UsageError
from arbor.lab.checkouts import furnishing, untrusted
from arbor.lab.lab import Lab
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


def check_seal(lab: Lab) -> None:
    """Refuse if a command can read a hidden file, or write outside its own folders."""
    if not lab.sandbox.sealed:
        return
    name = f".arbor-seal-{uuid.uuid4().hex}"
    canary = lab.session.path / f"{name}.hidden"
    folders = [lab.session.path, lab.repo, lab.repo.parent, Path.home().resolve()]
    targets = [
        folder / name
        for folder in folders
        if not any(map(folder.is_relative_to, lab.boundaries.writable))
    ]
    try:
        canary.write_text("No command may read this.\n")
        trial = _run(lab, [canary, *islice(_hidden_files(lab), _MOST_TRIED)], targets)
        written = [path.parent for path in targets if os.path.lexists(path)]
    finally:
        for path in filter(os.path.lexists, [canary, *targets]):
            path.unlink()

    lines = trial.stdout.splitlines()
    cure = "`arbor doctor` checks it, and sandbox.backend picks the other one."
    if "finished" not in lines:
        raise UsageError(
            f"{lab.sandbox.name} could not start a command: {one_line(trial.stderr, 500)}. {cure}"
        )
    holes = [line for line in lines if line.startswith("read ")] + [
        f"write in {folder}" for folder in written
    ]
    if holes:
        problem = f"The seal does not hold, so nothing was run: in {lab.sandbox.name}, an agent's command could"
        raise UsageError(f"{problem} {holes[0]}. {cure}", public=f"{problem} reach outside. {cure}")


def _hidden_files(lab: Lab) -> Iterator[Path]:
    """Yield each hidden file by each of its paths, and one file of each hidden folder."""
    for path in dict.fromkeys(
        [*(lab.repo / name for name in lab.policy.masked()), *lab.policy.masked_for_real()]
    ):
        if path.is_dir():
            inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
            yield from islice((file for file in inside if not file.is_symlink()), 1)
        else:
            yield path


def _run(lab: Lab, hidden: list[Path], targets: list[Path]) -> subprocess.CompletedProcess[str]:
    home = lab.work / "scratch" / f"seal-{uuid.uuid4().hex}"
    checkout, tmp = home / "checkout", home / "tmp"
    try:
        for folder in (checkout / lab.config.task.folder, tmp, lab.history.folder):
            folder.mkdir(parents=True, exist_ok=True)
        access = lab.boundaries.for_agent(checkout, tmp, home / "layers", logins=[])
        furnishing.share_inputs(lab.inputs.placement(), lab.repo, checkout, copies=None)
        command = shlex.join(
            ["/bin/sh", "-c", _PROGRAM, "sh", *map(str, hidden), "--", *map(str, targets)]
        )
        script = home / "shell.sh"
        script.write_bytes(os.fsencode(lab.sandbox.wrap(access, command)))
        return subprocess.run(
            ["/bin/sh", script],
            cwd=home,
            env=lab.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    finally:
        untrusted.remove_tree(home)
