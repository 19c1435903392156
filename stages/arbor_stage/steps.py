"""Runs one step: prepare, setup, train, produce or score."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .failure import Failure
from .shell import fill_placeholders, run, temporary_folder

STEPS = ("prepare", "setup", "train", "produce", "score")
# Where pip puts what the setup step installs, by the variable that makes it usable.
INSTALLED_FOLDERS = {
    "PYTHONPATH": ("lib*/python*/site-packages", "local/lib/python*/dist-packages"),
    "PATH": ("bin", "local/bin"),
}
# A study has set these already, so that they lead to this run's private trackers.
SET_BY_THE_STUDY = re.compile(r"PYTHONPATH|(MLFLOW|WANDB)_\w+")


def main(folder: Path, arguments: list[str]) -> None:
    """Run the step that the arguments name. `folder` holds eval.json and params.json."""
    try:
        if len(arguments) != 1 or arguments[0] not in STEPS:
            raise Failure(f"name one step to run: {', '.join(STEPS)}.")
        run_step(folder, arguments[0])
    except (Failure, OSError) as failure:
        sys.stderr.buffer.write(f"\narbor: {failure}\n".encode(errors="replace"))
        sys.exit(1)


def run_step(folder: Path, step: str) -> None:
    try:
        spec = json.loads((folder / "eval.json").read_bytes())
        params = json.loads((folder / "params.json").read_bytes())
    except ValueError as error:
        raise Failure(
            f"eval.json or params.json in {folder} is not JSON ({error}). Restore it with git."
        ) from None
    if step not in spec["commands"]:
        return
    # A study has prepared the data already, outside the sandbox.
    if step == "prepare" and os.environ.get("ARBOR_STUDY"):
        return

    env = environment(step, spec, params)
    env["ARBOR_RUN_NOTEBOOK"] = str(folder / "run_notebook.py")
    os.chdir(spec.get("folder") or ".")
    placeholders = {
        "{split}": spec["split"],
        "{cwd}": str(Path.cwd()),
        "{node_id}": env["ARBOR_NODE"],
    }
    command = fill_placeholders(spec["commands"][step], placeholders)
    with checkpoints(env):
        if step == "score":
            from .scoring import score

            score(folder, command, env, spec, params, placeholders)
        else:
            run(step, command, env)


@contextmanager
def checkpoints(env: dict[str, str]) -> Iterator[None]:
    """Set $ARBOR_CHECKPOINTS to an empty folder, where DVC runs the step without a study."""
    if env.get("ARBOR_CHECKPOINTS"):
        yield
        return
    with temporary_folder() as folder:
        env["ARBOR_CHECKPOINTS"] = str(folder)
        yield


def environment(step: str, spec: dict[str, Any], params: dict[str, Any]) -> dict[str, str]:
    """Return the variables of a step's command."""
    env = dict(os.environ)
    for name, value in spec.get("vars", {}).items():
        if not (env.get("ARBOR_STUDY") and SET_BY_THE_STUDY.fullmatch(name)):
            env[name] = value
    for name, value in {**params, "split": spec["split"], "stage": spec["stage"]}.items():
        variable = "ARBOR_" + re.sub(r"\W", "_", name).upper()
        env[variable] = value if isinstance(value, str) else json.dumps(value)
    env["ARBOR_NODE"] = params["node"].removeprefix("n")
    env.pop("ARBOR_METRICS", None)
    if step == "train":
        # One training serves every split.
        env.pop("ARBOR_SPLIT")

    dependencies = Path.cwd() / ".arbor-deps"
    # A scorer that follows `produce` can read the labels, so nothing that a candidate installed
    # may run in it.
    candidate_step = "produce" if "produce" in spec["commands"] else "score"
    if step == "setup":
        env["PIP_PREFIX"] = str(dependencies)
    elif step in ("train", candidate_step):
        add_to_search_paths(env, dependencies)
    return env


def add_to_search_paths(env: dict[str, str], dependencies: Path) -> None:
    for variable, patterns in INSTALLED_FOLDERS.items():
        folders = []
        for pattern in patterns:
            folders += [str(folder) for folder in sorted(dependencies.glob(pattern))]
        if not folders:
            continue
        if env.get(variable):
            folders.append(env[variable])
        env[variable] = os.pathsep.join(folders)
