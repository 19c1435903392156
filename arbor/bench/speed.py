"""Builds the harness of `arbor bench speed`.

It times a command, and requires that the command's output stays the same and that the tests pass.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor import bundled
from arbor.bench.harness import Harness
from arbor.bench.layout import FOLDER, pattern_for
from arbor.config import Config
from arbor.errors import UsageError
from arbor.guesses.speed import fixtures
from arbor.lab import Git, trusted_environment
from arbor.lab.repo.paths import CODE

_STOPWATCH = bundled.STAGES / "stopwatch.py"
_MIN_SECONDS = 0.1

# What `stopwatch.py --record` prints: for each input, facts about the command's run on it.
_Recordings = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Request:
    """The options of `arbor bench speed`."""

    run: str
    test: str | None
    build: str | None
    inputs: list[str]
    held_out: list[str]
    ignore: str | None
    protect: list[str]


def build(project: Path, request: Request) -> Harness:
    """Record the command's output on each input, and return the harness that times it."""
    dev_inputs = _expand_paths(project, request.inputs)
    held_out_inputs = _expand_paths(project, request.held_out)
    _check_request(request, dev_inputs, held_out_inputs)
    options = _stopwatch_options(request)
    recordings = _record(project, [*options, *dev_inputs, *held_out_inputs])

    stopwatch = ["python", "-I", f"{FOLDER}/stopwatch.py", *options]
    commands = {"dev": shlex.join([*stopwatch, *dev_inputs])}
    if held_out_inputs:
        commands["test"] = shlex.join([*stopwatch, *held_out_inputs])
    files = set(Git(project).paths("ls-files", "--cached", "--others", "--exclude-standard"))
    code = {name for name in files if name in CODE}
    protected = fixtures(request.run, request.test or "", dev_inputs, files, code)
    task = {
        "goal": _goal(request),
        "metric": {"name": "seconds", "direction": "minimize"},
        "eval": {**commands, "exclusive": True},
        "protected": [f"{FOLDER}/**", *map(pattern_for, protected), *request.protect],
        "hidden": [_hiding_pattern(path) for path in held_out_inputs],
    }
    return Harness(
        title="Add a benchmark for speed",
        task=task,
        files=_stopwatch_files(recordings),
        commands=[command for command in (request.run, request.test, request.build) if command],
        warnings=_check_recordings(request, recordings),
    )


def _expand_paths(project: Path, names: list[str]) -> list[str]:
    """Return the files that the names stand for. A name is a file, a folder of them, or a glob."""
    files: list[str] = []
    for name in names:
        matches = _matching_paths(project / Path(name).expanduser())
        matched_files = sorted(os.path.normpath(match) for match in matches if match.is_file())
        if not matched_files:
            raise UsageError(f"{name} matches no file.")
        files += [file.removeprefix(f"{project}/") for file in matched_files]
    return list(dict.fromkeys(files))


def _matching_paths(path: Path) -> Iterable[Path]:
    if path.is_dir():
        return path.iterdir()
    if path.exists():
        return [path]
    return Path("/").glob(str(path).removeprefix("/"))


def _check_request(request: Request, dev_inputs: list[str], held_out_inputs: list[str]) -> None:
    takes_input = "{input}" in request.run
    if takes_input != bool(dev_inputs) or (held_out_inputs and not dev_inputs):
        raise UsageError(
            "{input} and --input go together: "
            "--run 'python tool.py {input}' --input a.txt --held-out b.txt"
        )
    overlap = set(dev_inputs) & set(held_out_inputs)
    if overlap:
        raise UsageError(
            f"{min(overlap)} is given with both --input and --held-out. Keep it to one."
        )
    try:
        re.compile(request.ignore or "")
    except re.error as error:
        raise UsageError(f"--ignore is not a regular expression: {error}") from None


def _stopwatch_options(request: Request) -> list[str]:
    options = {
        "--run": request.run,
        "--test": request.test,
        "--build": request.build,
        "--ignore": request.ignore,
    }
    return [f"{flag}={value}" for flag, value in options.items() if value]


def _record(project: Path, arguments: list[str]) -> _Recordings:
    """Run the user's own commands in their checkout, as they would themselves."""
    command = [sys.executable, "-I", str(_STOPWATCH), "--record", *arguments]
    env = trusted_environment(Config()) | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(command, cwd=project, env=env, capture_output=True)
    if result.returncode:
        raise UsageError(result.stderr.decode(errors="replace").strip())
    return dict(json.loads(result.stdout))


def _goal(request: Request) -> str:
    goal = f"Make `{request.run}` faster. Its output must stay the same"
    if request.test:
        goal += ", and the tests must pass"
    return f"{goal}."


def _hiding_pattern(path: str) -> str:
    if Path(path).is_absolute():
        return path
    return pattern_for(path)


def _stopwatch_files(recordings: _Recordings) -> dict[str, str]:
    expected = {}
    for name, recording in recordings.items():
        expected[name] = {"sha256": recording["sha256"], "warm_up": recording["warm_up"]}
    return {
        f"{FOLDER}/stopwatch.py": _STOPWATCH.read_text(encoding="utf-8"),
        f"{FOLDER}/stopwatch.json": json.dumps(expected, indent=2) + "\n",
    }


def _check_recordings(request: Request, recordings: _Recordings) -> list[str]:
    """Return warnings about a weak benchmark, and refuse one that checks nothing."""
    warnings = []
    if all(recording["is_empty"] for recording in recordings.values()):
        problem = "The command prints nothing, so skipping the work would pass for a speed-up"
        advice = "Have it print its result or a checksum, or write its file to {output}."
        if not request.test:
            raise UsageError(f"{problem}. {advice} Or give --test.")
        warnings.append(f"{problem} unless the tests notice. {advice}")

    longest = max(recording["seconds"] for recording in recordings.values())
    if longest < _MIN_SECONDS:
        warnings.append(
            f"A run takes under {_MIN_SECONDS} s, much of it in starting up. Give it more work."
        )
    if not request.held_out:
        warnings.append(
            "No input is held out, so code that only suits this one, or stores its answer, "
            "would pass for a speed-up, and no gain can be proven. "
            "Put {input} in the command, and give --input and --held-out."
        )
    return warnings
