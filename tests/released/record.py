"""Records what a release stores and offers, for every later release to be tested against.

Run it with the release installed:  python tests/released/record.py tests/released/<its commit>
"""

import inspect
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

EVAL = """import json, sys
right = 50 + sum(int(open(f"{name}.txt").read()) for name in ("a", "b", sys.argv[1]))
print(json.dumps({"score": right / 200, "per_example": {str(n): int(n < right) for n in range(200)}}))
"""
PAUSE = 'case "$PAUSE_AT" in "$1 $ARBOR_NODE") touch "$PAUSED/now"; sleep 99 ;; esac\n'
CONFIG = {
    "task": {
        "goal": "Get more examples right",
        "eval": {
            split: f"sh pause.sh {split}; python3 -S eval.py {split}"
            for split in ("dev", "test", "final")
        },
    },
    "strategist": {"kind": "none"},
    "executor": {"kind": "command", "command": 'sh -c "$ARBOR_HYPOTHESIS"; sh pause.sh implement'},
    "coordinator": {"parallel": 1},
    # A win, a gain within noise, a void node, and a win that shows whether its first edits were kept.
    "ideas": [
        "echo 30 > a.txt",
        "echo 1 > b.txt",
        "rm eval.py",
        "echo $(($(cat b.txt) + 40)) > b.txt",
    ],
}
# A git that pauses where trunk is about to move to node 4.
GIT = """#!/bin/sh
case "$PAUSE_AT $*" in promote*update-ref*refs/heads/research/x/trunk*)
  if PATH=${PATH#*:} git rev-parse -q --verify research/x/n4; then touch "$PAUSED/now"; sleep 2; exit 1; fi ;;
esac
PATH=${PATH#*:} exec git "$@"
"""
KILLED_AT = {
    "finished": "",
    "implementing": "implement 4",
    "gating": "test 4",
    "promoting": "promote",
}
ARBOR = [sys.executable, "-m", "arbor"]


def record_study(name, target, folder):
    repo, paused, tools = folder / "repo", folder / "paused", folder / "bin"
    files = {f"{each}.txt": "0\n" for each in ("a", "b", "dev", "test", "final")}
    files |= {"eval.py": EVAL, "pause.sh": PAUSE, "arbor.yaml": json.dumps(CONFIG, indent=2)}
    for place in (repo, paused, tools):
        place.mkdir()
    for path, text in files.items():
        (repo / path).write_text(text)
    (tools / "git").write_text(GIT)
    (tools / "git").chmod(0o755)
    start = "git init -q --template= -b main && git add -A && git -c user.name=test -c user.email=t@example.invalid"
    subprocess.run(f"{start} commit -qm Start", shell=True, cwd=repo, check=True)
    env = {
        "HOME": str(folder / "home"),
        "PATH": f"{tools}:/usr/bin:/bin",
        "PYTHONPATH": os.getenv("PYTHONPATH", ""),
    }
    env |= {"PAUSE_AT": KILLED_AT[name], "PAUSED": str(paused)}
    study = subprocess.Popen(
        [*ARBOR, "run", "--yes", "--run-name", "x", "sandbox=off"], cwd=repo, env=env
    )
    while study.poll() is None and not (paused / "now").exists():
        time.sleep(0.05)
    study.send_signal(signal.SIGKILL)
    study.wait()
    time.sleep(3)  # its children end
    shown = subprocess.run(
        [*ARBOR, "show", "--json"], cwd=repo, env=env, check=True, capture_output=True
    ).stdout
    (target / f"{name}.json").write_bytes(shown)
    with tarfile.open(target / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(repo, "repo")


def commands(group, above=""):
    """Each command with its flags, and the number of its arguments."""
    for name, command in group.commands.items():
        options = [param for param in command.params if param.param_type_name == "option"]
        yield from (
            f"{above}{name} {flag}"
            for param in options
            for flag in (*param.opts, *param.secondary_opts)
        )
        yield from (
            f"{above}{name} ARGUMENT{number}"
            for number in range(len(command.params) - len(options))
        )
        yield above + name


def members(name, value):
    """A function's arguments, or a class's fields and methods."""
    yield name
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}: "
            yield f"{name}({place}{parameter.name}{'=' * (parameter.default is not parameter.empty)})"
    elif inspect.isclass(value):
        for inner in {**inspect.get_annotations(value), **vars(value)}:
            if not inner.startswith(("_", "model_")):
                yield from members(f"{name}.{inner}", vars(value).get(inner))


async def tools(folder):
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(
        command=ARBOR[0], args=[*ARBOR[1:], "mcp", "--cwd", folder], env=dict(os.environ)
    )
    async with Client(server) as client:
        listed = (await client.list_tools()).tools
    return [
        f"{tool.name} {argument}".strip()
        for tool in listed
        for argument in ["", *tool.input_schema["properties"]]
    ]


def public_names():
    import asyncio

    from typer.main import get_command

    import arbor
    from arbor import bundled, cli
    from arbor.cli import step
    from arbor.config import keys

    with tempfile.TemporaryDirectory() as folder:
        verbs = asyncio.run(tools(folder))
    found = {
        "commands": [
            *commands(get_command(cli.build())),
            *commands(get_command(step.build()), "step "),
        ],
        "keys": [keys.dotted(key) for key in keys.all_keys()],
        "options": [f"{file.parent.name}={file.stem}" for file in bundled.CONF.glob("*/*.yaml")],
        "python": [
            member for name in arbor.__all__ for member in members(name, getattr(arbor, name))
        ],
        "verbs": verbs,
    }
    return {kind: sorted(names) for kind, names in found.items()}


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir(exist_ok=True)
    (target / "names.json").write_text(json.dumps(public_names(), indent=0) + "\n")
    for name in KILLED_AT:
        with tempfile.TemporaryDirectory() as folder:
            record_study(name, target, Path(folder))
