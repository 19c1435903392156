"""Records what a release stores and offers, for every later release to be tested against.

Run it with the release installed, on a machine that has bubblewrap and Landlock:

    python tests/released/record.py tests/released/<its commit> [STUDY ...]

It adds what the folder lacks, and replaces nothing. A study is named `<scenario>-<sandbox>`, or
`<scenario>` if it has no sandbox.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from names import public_names

import arbor

ARBOR = [sys.executable, "-m", "arbor"]
PAUSE_COMMAND = ["sleep", "999"]
SECONDS_FOR_CHILDREN_TO_END = 3

EVAL = """import json, sys
right = 50 + sum(int(open(f"{name}.txt").read()) for name in ("a", "b", sys.argv[1]))
examples = {str(n): int(n < right) for n in range(200)}
print(json.dumps({"score": right / 200, "per_example": examples}))
"""
# PAUSE_AT is set only while a study is recorded, so a resumed one never pauses.
PAUSE = """case "$PAUSE_AT" in
  "$1 $ARBOR_NODE") sleep 999 ;;
  "resolve $ARBOR_NODE") if [ "$1" = implement ]; then sleep 20; fi ;;
esac
"""
# The executor's report is what git tells it about its worktree.
EXECUTOR = """phase=implement
if grep -q '^<<<<<<<' a.txt; then phase=resolve; fi
sh -c "$ARBOR_HYPOTHESIS"
git status --short
git log --format=%s
sh pause.sh $phase
"""
# A git that pauses where trunk is about to move to node 4.
GIT = """#!/bin/sh
PATH=/usr/bin:/bin
case "$PAUSE_AT $*" in promote*update-ref*refs/heads/research/x/trunk*)
  if git rev-parse -q --verify research/x/n4; then exec sleep 999; fi ;;
esac
exec git "$@"
"""

WIN = "echo 30 > a.txt"
WITHIN_NOISE = "echo 1 > b.txt"  # carried, by a release that carries
VOID = "rm eval.py"
# These two add to b.txt each time that they run, which shows whether earlier edits were kept.
ADDING_WIN = "echo $(($(cat b.txt) + 40)) > b.txt"
CONFLICTING_WIN = "echo 35 > a.txt; echo $(($(cat b.txt) + 10)) > b.txt"


@dataclass(frozen=True)
class Scenario:
    """A study's ideas, and the step and the node at which it is killed."""

    killed_at: str
    ideas: tuple[str, ...] = (WIN, WITHIN_NOISE, VOID, ADDING_WIN)
    parallel: int = 1
    overrides: tuple[str, ...] = ()


SCENARIOS = {
    "finished": Scenario(""),
    "baseline": Scenario("dev ROOT", (WIN,)),
    "implementing": Scenario("implement 4"),
    "measuring": Scenario("dev 4"),
    "gating": Scenario("test 4"),
    # Both nodes start from the baseline, and the second is held up until the first has merged.
    "resolving": Scenario("resolve 2", (WIN, CONFLICTING_WIN), parallel=2),
    "promoting": Scenario("promote", overrides=("gate.carry=false",)),
    # Trunk is about to take node 4 together with the carried node 2.
    "merging_pile": Scenario("promote"),
    "carrying": Scenario("", (WIN, WITHIN_NOISE)),
}
# Bubblewrap is what a user gets by default.
SANDBOX_OVERRIDES = {
    "bubblewrap": [],
    "landlock": ["sandbox.backend=landlock"],
    "": ["sandbox=off"],
}
STUDIES = [*(f"{name}-bubblewrap" for name in SCENARIOS), "implementing-landlock", "implementing"]


def make_repository(repo, scenario):
    splits = ("dev", "test", "final")
    commands = {split: f"sh pause.sh {split}; python3 -S eval.py {split}" for split in splits}
    config = {
        "task": {"goal": "Get more examples right", "eval": commands},
        "strategist": {"kind": "none"},
        "executor": {"kind": "command", "command": "sh executor.sh"},
        "coordinator": {"parallel": scenario.parallel},
        "ideas": scenario.ideas,
    }
    repo.mkdir()
    for name in ("a", "b", *splits):
        (repo / f"{name}.txt").write_text("0\n")
    (repo / "eval.py").write_text(EVAL)
    (repo / "pause.sh").write_text(PAUSE)
    (repo / "executor.sh").write_text(EXECUTOR)
    (repo / "arbor.yaml").write_text(json.dumps(config, indent=2))
    git = ["git", "-c", "user.name=test", "-c", "user.email=t@example.invalid"]
    for command in ("init -q --template= -b main", "add -A", "commit -qm Start"):
        subprocess.run([*git, *command.split()], cwd=repo, check=True)


def make_environment(folder, scenario):
    git = folder / "bin/git"
    git.parent.mkdir()
    git.write_text(GIT)
    git.chmod(0o755)
    (folder / "home").mkdir()
    return {
        "HOME": str(folder / "home"),
        "PATH": f"{git.parent}:/usr/bin:/bin",
        "PAUSE_AT": scenario.killed_at,
        "DVC_NO_ANALYTICS": "1",
    }


def has_paused(study):
    for child in study.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.cmdline() == PAUSE_COMMAND:
                return True
    return False


def kill_at_pause(study):
    """Wait until the study pauses, and kill it. Return False if it ended by itself."""
    while study.poll() is None:
        if has_paused(study):
            children = study.children(recursive=True)
            study.kill()
            study.wait()
            _, survivors = psutil.wait_procs(children, timeout=SECONDS_FOR_CHILDREN_TO_END)
            for child in survivors:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            return True
        time.sleep(0.2)
    return False


def anonymized(content):
    """Return the content without the paths at which Python and Arbor are installed.

    The lengths stay the same, so that binary files remain valid.
    """
    installed = [sys.prefix, sys.base_prefix, str(Path(arbor.__file__).parents[1])]
    for path in map(os.fsencode, installed):
        content = content.replace(path, b"/".ljust(len(path), b"_"))
    return content


def write_archive(repo, target):
    with tarfile.open(target, "w:xz") as archive:
        for path in [repo, *sorted(repo.rglob("*"))]:
            entry = archive.gettarinfo(path, path.relative_to(repo.parent))
            entry = entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
            content = io.BytesIO(anonymized(path.read_bytes())) if entry.isfile() else None
            archive.addfile(entry, content)


def record_study(name, target, folder):
    """Write the study's repository as an archive, and what `arbor show` says of it as JSON."""
    scenario_name, _, sandbox = name.partition("-")
    scenario = SCENARIOS[scenario_name]
    repo = folder / "repo"
    make_repository(repo, scenario)
    env = make_environment(folder, scenario)
    overrides = [*scenario.overrides, *SANDBOX_OVERRIDES[sandbox]]
    command = [*ARBOR, "run", "--yes", "--run-name", "x", *overrides]
    was_killed = kill_at_pause(psutil.Popen(command, cwd=repo, env=env))
    assert was_killed == bool(scenario.killed_at), f"{name} ended before its pause"
    shown = subprocess.check_output([*ARBOR, "show", "--json"], cwd=repo, env=env)
    assert json.loads(shown)["sealed"] == bool(sandbox), f"{name} has the wrong sandbox"
    (target / f"{name}.json").write_bytes(shown)
    write_archive(repo, target / f"{name}.tar.xz")


def documented_names():
    """Return the public names without `Config`'s methods, which the manual doesn't show."""
    names = public_names()
    fields = {f"Config.{field}" for field in arbor.Config.model_fields}
    names["python"] = [
        name for name in names["python"] if name in fields or not name.startswith("Config.")
    ]
    return names


def main(target, studies):
    target.mkdir(exist_ok=True)
    if not (target / "names.json").exists():
        (target / "names.json").write_text(json.dumps(documented_names(), indent=0) + "\n")
    for name in studies:
        if not (target / f"{name}.tar.xz").exists():
            with tempfile.TemporaryDirectory() as folder:
                record_study(name, target, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or STUDIES)
