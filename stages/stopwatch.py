"""Times a command after a warm-up run, and fails unless the tests pass and its output is as it was recorded.

`python stopwatch.py --run COMMAND [--test COMMAND] [INPUT...]`. In the command, {input} stands for each input in turn,
and {output} for a file that it writes. With --record, it prints what belongs in stopwatch.json.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FEWEST_RUNS, MOST_RUNS, ENOUGH_SECONDS = 3, 15, 1.5


class Run(NamedTuple):
    seconds: float
    output: bytes


def run(command: str, what: str) -> Run:
    """What it prints goes to files, so that none of it passes for the score, and no reader slows it down."""
    env = {name: value for name, value in os.environ.items() if name != "ARBOR_METRICS"}
    with tempfile.TemporaryDirectory() as folder:
        printed, logged, written = (Path(folder, name) for name in ("printed", "logged", "written"))
        shell = [
            shutil.which("bash") or "/bin/sh",
            "-c",
            command.replace("{output}", shlex.quote(str(written))),
        ]
        with printed.open("wb") as out, logged.open("wb") as err:
            started = time.perf_counter()
            code = subprocess.call(shell, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=env)
            seconds = time.perf_counter() - started
        if code:
            last = (printed.read_bytes()[-1500:] + logged.read_bytes()[-1500:]).decode(
                errors="replace"
            )
            sys.exit(f"{last}\n{what} failed, with exit code {code}.")
        if "{output}" in command and not written.is_file():
            sys.exit(f"{what} wrote no file to {{output}}.")
        return Run(seconds, (written if "{output}" in command else printed).read_bytes())


def lines(output: bytes, ignore: str | None) -> list[bytes]:
    return [
        line for line in output.split(b"\n") if not (ignore and re.search(ignore.encode(), line))
    ]


def digest(output: bytes, ignore: str | None) -> str:
    return hashlib.sha256(b"\n".join(lines(output, ignore))).hexdigest()


def record(command: str, ignore: str | None) -> dict[str, object]:
    first, second = run(command, "The command"), run(command, "The command")
    for one, other in zip(*([*lines(it.output, ignore), b"(the end)"] for it in (first, second))):  # noqa: B905
        if one != other:
            sys.exit(
                f"The command's output differs from run to run: {str(one[:100])[1:]}, and then {str(other[:100])[1:]}. "
                "Leave such lines out with --ignore REGEX, or seed the program."
            )
    return {
        "sha256": digest(first.output, ignore),
        "is_empty": not any(lines(first.output, ignore)),
        "seconds": round(second.seconds, 3),
        "warm_up": round(max(0, first.seconds - second.seconds), 3),
    }


def measure(command: str, ignore: str | None, sha256: str, warm_up: float, seconds: float) -> float:
    times: list[float] = []
    while len(times) <= FEWEST_RUNS or (len(times) <= MOST_RUNS and sum(times[1:]) < seconds):
        done = run(command, "The command")
        if digest(done.output, ignore) != sha256:
            sys.exit(
                f"The output of `{command}` has changed. It must stay the same, byte for byte."
            )
        times.append(done.seconds)
    first, typical = times[0], statistics.median(times[1:])
    if first > 2 * typical + 2 * warm_up + 0.05:
        print("The warm-up run left work for the later ones to reuse, so its own time counts.")
        return first
    return typical


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--run", "--test", "--build", "--ignore"):
        parser.add_argument(name, required=name == "--run")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("inputs", nargs="*", default=[""])
    given = parser.parse_args()
    for command, what in ((given.build, "The build"), (given.test, "The tests")):
        if command:
            run(command, what)
    commands = {name: given.run.replace("{input}", shlex.quote(name)) for name in given.inputs}
    if given.record:
        print(
            json.dumps({name: record(command, given.ignore) for name, command in commands.items()})
        )
        return
    recorded, each = (
        json.loads(Path(__file__).with_suffix(".json").read_bytes()),
        ENOUGH_SECONDS / len(commands),
    )
    times = [
        measure(command, given.ignore, recorded[name]["sha256"], recorded[name]["warm_up"], each)
        for name, command in commands.items()
    ]
    print(json.dumps({"seconds": round(sum(times), 6)}))


if __name__ == "__main__":
    main()
