"""`arbor bench speed`: the harness that times a command, and holds its output and the tests to what they are now."""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor import bundled
from arbor.bench.harness import FOLDER, Harness, pattern_for
from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab import Git, trusted_environment
from arbor.lab.repo.paths import CODE
from arbor.lab.repo.scripts import scripts, words

_STOPWATCH = bundled.STAGES / "stopwatch.py"
_DRIVER = re.compile(r"(.*[/_])?(bench|perf|timing|workload)[^/]*|(.*/)?bench\w*/.*")
_TOO_SHORT = 0.1  # seconds


@dataclass(frozen=True)
class Request:
    run: str
    test: str | None
    build: str | None
    inputs: list[str]
    held_out: list[str]
    ignore: str | None
    protect: list[str]


def build(project: Path, request: Request) -> Harness:
    dev, held_out = (_files(project, names) for names in (request.inputs, request.held_out))
    _check(request, dev, held_out)
    options = [
        f"--{name}={it}"
        for name in ("run", "test", "build", "ignore")
        if (it := getattr(request, name))
    ]
    recorded = _record(project, [*options, *dev, *held_out])
    commands = {
        split: shlex.join(["python", "-I", f"{FOLDER}/stopwatch.py", *options, *names])
        for split, names in {"dev": dev, "test": held_out}.items()
        if names or split == "dev"
    }
    tests = ", and the tests must pass" if request.test else ""
    task = {
        "goal": f"Make `{request.run}` faster. Its output must stay the same{tests}.",
        "metric": {"name": "seconds", "direction": "minimize"},
        "eval": {**commands, "exclusive": True},
        "protected": [
            f"{FOLDER}/**",
            *map(pattern_for, _fixtures(project, request, dev)),
            *request.protect,
        ],
        "hidden": [name if Path(name).is_absolute() else pattern_for(name) for name in held_out],
    }
    needed = {
        name: {key: run[key] for key in ("sha256", "warm_up")} for name, run in recorded.items()
    }
    files = {
        f"{FOLDER}/stopwatch.py": _STOPWATCH.read_text(encoding="utf-8"),
        f"{FOLDER}/stopwatch.json": json.dumps(needed, indent=2) + "\n",
    }
    own = list(filter(None, [request.run, request.test, request.build]))
    return Harness(
        "Add a benchmark for speed", task, files, own, warnings=_warnings(request, recorded)
    )


def _files(project: Path, names: list[str]) -> list[str]:
    """Each name is a file, a folder of them, or a glob."""
    found: list[str] = []
    for name in names:
        path = project / Path(name).expanduser()
        matches = (
            path.iterdir()
            if path.is_dir()
            else [path]
            if path.exists()
            else Path("/").glob(str(path)[1:])
        )
        if not (files := sorted(os.path.normpath(match) for match in matches if match.is_file())):
            raise UsageError(f"{name} matches no file.")
        found += [file.removeprefix(f"{project}/") for file in files]
    return list(dict.fromkeys(found))


def _check(request: Request, dev: list[str], held_out: list[str]) -> None:
    if ("{input}" in request.run) != bool(dev) or (held_out and not dev):
        raise UsageError(
            "{input} and --input go together: --run 'python tool.py {input}' --input a.txt --held-out b.txt"
        )
    if both := set(dev) & set(held_out):
        raise UsageError(f"{min(both)} is given with both --input and --held-out. Keep it to one.")
    try:
        re.compile(request.ignore or "")
    except re.error as error:
        raise UsageError(f"--ignore is not a regular expression: {error}") from None


def _record(project: Path, arguments: list[str]) -> dict[str, dict[str, Any]]:
    """Runs the user's own commands in their checkout, as they would."""
    command = [sys.executable, "-I", str(_STOPWATCH), "--record", *arguments]
    env = trusted_environment(Config()) | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, cwd=project, env=env, capture_output=True)
    if done.returncode:
        raise UsageError(done.stderr.decode(errors="replace").strip())
    return dict(json.loads(done.stdout))


def _fixtures(project: Path, request: Request, dev: list[str]) -> list[str]:
    """The committed files that set the work, and don't do it: inputs, a script named as a benchmark, and tests."""
    tracked = set(Git(project).paths("ls-files", "--cached", "--others", "--exclude-standard"))
    timed = list(scripts(request.run, tracked))
    named = [
        os.path.normpath(word)
        for command in (request.run, request.test or "")
        for word in words(command)
    ]
    data = [
        name
        for name in [*named, *dev]
        if name in tracked and name not in CODE and name not in timed
    ]
    tests = [name for name in scripts(request.test or "", tracked) if name not in timed]
    return sorted({*data, *tests, *filter(_DRIVER.fullmatch, timed)})


def _warnings(request: Request, recorded: dict[str, dict[str, Any]]) -> list[str]:
    runs, found = recorded.values(), []
    if all(run["is_empty"] for run in runs):
        problem = "The command prints nothing, so skipping the work would pass for a speed-up"
        cure = "Have it print its result or a checksum, or write its file to {output}."
        if not request.test:
            raise UsageError(f"{problem}. {cure} Or give --test.")
        found.append(f"{problem} unless the tests notice. {cure}")
    if max(run["seconds"] for run in runs) < _TOO_SHORT:
        found.append(
            f"A run takes under {_TOO_SHORT} s, much of it in starting up. Give it more work."
        )
    if not request.held_out:
        found.append(
            "No input is held out, so code that only suits this one, or stores its answer, would pass for a speed-up. "
            "Put {input} in the command, and give --input and --held-out."
        )
    return found
