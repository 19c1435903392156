"""Times a command, and fails unless the tests pass and its output is as it was recorded.

Usage: `python stopwatch.py --run COMMAND [--test COMMAND] [INPUT...]`. In the command, {input}
stands for each input in turn, and {output} for a file that it writes. The first run is a warm-up.
With --record, it prints what belongs in stopwatch.json.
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

# After the warm-up, a command runs between these numbers of times.
MIN_RUNS = 3
MAX_RUNS = 15
ENOUGH_SECONDS = 1.5  # of timed runs, over all inputs
# A warm-up run is suspect if it takes this much longer than expected.
WARM_UP_FACTOR = 2
WARM_UP_SLACK_SECONDS = 0.05
MAX_QUOTED_LOG_BYTES = 1500
MAX_QUOTED_LINE_BYTES = 100


class Run(NamedTuple):
    seconds: float
    output: bytes


def run(command: str, description: str = "The command") -> Run:
    """Run a command once, and exit if it fails. `description` names it in the message."""
    env = {name: value for name, value in os.environ.items() if name != "ARBOR_METRICS"}
    shell = shutil.which("bash") or "/bin/sh"
    with tempfile.TemporaryDirectory() as folder:
        # What it prints goes to files, so that none of it passes for the score, and no reader
        # slows it down.
        stdout_file = Path(folder, "printed")
        stderr_file = Path(folder, "logged")
        output_file = Path(folder, "written")
        arguments = [shell, "-c", command.replace("{output}", shlex.quote(str(output_file)))]
        with stdout_file.open("wb") as stdout, stderr_file.open("wb") as stderr:
            started = time.perf_counter()
            exit_code = subprocess.call(
                arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=env
            )
            seconds = time.perf_counter() - started

        if exit_code:
            log = (tail(stdout_file) + tail(stderr_file)).decode(errors="replace")
            sys.exit(f"{log}\n{description} failed, with exit code {exit_code}.")
        if "{output}" not in command:
            return Run(seconds, stdout_file.read_bytes())
        if not output_file.is_file():
            sys.exit(f"{description} wrote no file to {{output}}.")
        return Run(seconds, output_file.read_bytes())


def tail(log: Path) -> bytes:
    return log.read_bytes()[-MAX_QUOTED_LOG_BYTES:]


def compared_lines(output: bytes, ignore: str | None) -> list[bytes]:
    """Return the lines of the output that don't match the `ignore` regex."""
    lines = output.split(b"\n")
    if not ignore:
        return lines
    return [line for line in lines if not re.search(ignore.encode(), line)]


def digest(lines: list[bytes]) -> str:
    return hashlib.sha256(b"\n".join(lines)).hexdigest()


def record(command: str, ignore: str | None) -> dict[str, object]:
    """Run the command twice, and return what later runs are compared with."""
    first = run(command)
    second = run(command)
    lines = compared_lines(first.output, ignore)
    check_repeatable(lines, compared_lines(second.output, ignore))
    return {
        "sha256": digest(lines),
        "is_empty": not any(lines),
        "seconds": round(second.seconds, 3),
        "warm_up": round(max(0, first.seconds - second.seconds), 3),
    }


def check_repeatable(first_lines: list[bytes], second_lines: list[bytes]) -> None:
    end = b"(the end)"
    # Python 3.9's zip has no `strict`.
    for first, second in zip([*first_lines, end], [*second_lines, end]):  # noqa: B905
        if first != second:
            sys.exit(
                "The command's output differs from run to run: "
                f"{quote_line(first)}, and then {quote_line(second)}. "
                "Leave such lines out with --ignore REGEX, or seed the program."
            )


def quote_line(line: bytes) -> str:
    return repr(line[:MAX_QUOTED_LINE_BYTES]).lstrip("b")


def time_once(command: str, ignore: str | None, sha256: str) -> float:
    """Return the seconds of one run, and exit if its output isn't the recorded one."""
    seconds, output = run(command)
    if digest(compared_lines(output, ignore)) != sha256:
        sys.exit(f"The output of `{command}` has changed. It must stay the same, byte for byte.")
    return seconds


def measure(
    command: str, ignore: str | None, sha256: str, usual_warm_up: float, enough_seconds: float
) -> float:
    """Return the command's median time. `usual_warm_up` is how much longer a first run took."""
    first = time_once(command, ignore, sha256)
    times = [time_once(command, ignore, sha256) for _ in range(MIN_RUNS)]
    while len(times) < MAX_RUNS and sum(times) < enough_seconds:
        times.append(time_once(command, ignore, sha256))

    median = statistics.median(times)
    if first > WARM_UP_FACTOR * (median + usual_warm_up) + WARM_UP_SLACK_SECONDS:
        print("The warm-up run left work for the later ones to reuse, so its own time counts.")
        return first
    return median


def measure_all(commands: dict[str, str], ignore: str | None) -> float:
    """Return the sum of the times of the commands, which are given by their input."""
    recordings = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    enough_seconds = ENOUGH_SECONDS / len(commands)
    total = 0.0
    for name, command in commands.items():
        recording = recordings[name]
        total += measure(command, ignore, recording["sha256"], recording["warm_up"], enough_seconds)
    return total


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", required=True)
    parser.add_argument("--test")
    parser.add_argument("--build")
    parser.add_argument("--ignore")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("inputs", nargs="*", default=[""])
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if args.build:
        run(args.build, "The build")
    if args.test:
        run(args.test, "The tests")

    commands = {name: args.run.replace("{input}", shlex.quote(name)) for name in args.inputs}
    if args.record:
        recordings = {name: record(command, args.ignore) for name, command in commands.items()}
        print(json.dumps(recordings))
    else:
        seconds = measure_all(commands, args.ignore)
        print(json.dumps({"seconds": round(seconds, 6)}))


if __name__ == "__main__":
    main()
