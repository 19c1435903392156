"""Kills a study and its `ship` at random moments, and compares the result with an undisturbed one.

python -m benchmarks.soak
"""

import random
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from arbor.handover import shipment
from arbor.tree import events as ev
from benchmarks.figures import MACHINE, publish
from tests.support.model_server import ModelServer, Reply, Request, Script, call
from tests.support.projects import Project, outcomes, wait_until

# Each number in src/*.txt or src/*.<split> flips an example. Those below 0 start right, and the
# others wrong.
SCORER = """import glob, json, sys
paths = glob.glob("src/*.txt") + glob.glob(f"src/*.{sys.argv[1]}")
flipped = {int(line) for path in paths for line in open(path)}
right = {str(n): (n in flipped) != (n < 0) for n in range(-100, 900)}
print(json.dumps({"score": sum(right.values()) / 1000, "per_example": right}))
"""
SECONDS_TO_END = 30  # for a killed command's other processes

# One study of this task runs out of examples to gain, so the kills are spread over several.
ROUNDS = 4
WORKERS = 2
EXPERIMENTS = 60
STUDY_KILLS = 115
SHIP_KILLS = 10


def idea(number: int) -> dict[str, str]:
    """Return an experiment's idea. They come in rounds of ten, and each can be run again."""
    file = f"src/{number}.txt"
    start = "trunk"
    match number % 10:
        case 3:  # a loss
            command = f"seq -20 -1 > {file}"
        case 4:  # a gain on dev alone
            command = f"seq 400 430 > src/{number}.dev"
        case 6:  # void, since it removes the scorer
            command = f"echo 1 > {file}; rm -f score.py"
        case 7:  # the start of a rival line
            command = f"echo 499 > {file}"
            start = "baseline"
        case 8:  # that line's second step, which overtakes trunk
            command = f"seq 1 {40 * (number // 10 + 1)} > {file}"
            start = str(number - 1)
        case _:  # a small gain
            command = f"seq {500 + 3 * number} {502 + 3 * number} > {file}"
    return {"parent": "ROOT", "hypothesis": command, "start_from": start}


def strategist(experiments: int) -> Script:
    """Return a model with no memory, so that a plan which a kill lost is made again."""

    def plan(request: Request) -> Reply:
        left = int(re.findall(r"beyond the queue: (\d+)", request.text)[-1])
        ideas = [idea(experiments - left + 1)] if left else []
        return call("plan", ideas=ideas)

    return plan


def survivors(project: Project) -> list[psutil.Process]:
    """Return the processes of a study or of its `ship`. Each names the project's folder."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            texts = [process.cwd(), *process.cmdline(), *process.environ().values()]
            if any(str(project.path) in text for text in texts):
                processes.append(process)
    return processes


def run_arbor(project: Project, *args: str) -> None:
    exit_code, output = project.arbor(*args)
    assert exit_code == 0, output


def start_and_kill(
    project: Project, args: list[str], has_progressed: Callable[[], bool], delay: float
) -> bool:
    """Kill a command `delay` seconds after it has progressed. Return False if it ended first.

    Timed from its start instead, most kills would land in Python's start-up.
    """
    process = project.start(*args, stdout=subprocess.DEVNULL)
    while process.poll() is None and not has_progressed():
        time.sleep(0.02)
    time.sleep(delay)
    process.kill()
    exit_code = process.wait()
    assert exit_code <= 0, f"{args} failed"
    wait_until(lambda: not survivors(project), SECONDS_TO_END)
    return exit_code < 0


def count_lines(path: Path) -> int:
    return path.read_bytes().count(b"\n") if path.exists() else 0


def kill_study(project: Project, rng: random.Random) -> str:
    """Start or resume the study, and kill it a few events later. Return the last event's name."""
    journal = project.session().journal
    args = ["run", "--run-name", "x"]
    if journal.exists():
        args.append("--resume")
    enough = count_lines(journal) + rng.randint(2, 7)
    delay = rng.uniform(0, 0.1)
    was_killed = start_and_kill(project, args, lambda: count_lines(journal) >= enough, delay)
    assert was_killed, "it ended too soon"
    return type(project.events()[-1]).__name__


def shipped(project: Project) -> object:
    """Return what must be the same in two shipments: the shares, the score and the commits."""
    stored = shipment.stored(project.session())
    commits = project.git("log", "--format=%T %s", "main..research/x/ship")
    return stored.shares, stored.outcome.after, commits


def kill_ship(project: Project, rng: random.Random, expected: object) -> None:
    """Kill `ship` after one more run. One that gets to its end is checked, and starts afresh."""
    runs_folder = project.session().path / "ship-runs"

    def count_runs() -> int:
        return len(list(runs_folder.glob("*/*/run.json")))

    runs_before = count_runs()
    delay = rng.uniform(0, 0.5)
    was_killed = start_and_kill(project, ["ship"], lambda: count_runs() > runs_before, delay)
    if not was_killed:
        assert shipped(project) == expected
        shutil.rmtree(runs_folder)
        kill_ship(project, rng, expected)


def check_same_study(killed: Project, undisturbed: Project) -> None:
    tree = killed.session().load()
    expected = undisturbed.session().load()
    assert outcomes(tree) == outcomes(expected)
    trunks_files = "research/x/trunk^{tree}"
    assert killed.git("rev-parse", trunks_files) == undisturbed.git("rev-parse", trunks_files)
    # No node is lost or repeated.
    assert [node.id for node in tree.finished] == [node.id for node in expected.finished]
    assert killed.experiments() == undisturbed.experiments()


def soak(
    folder: Path, kills: int, ship_kills: int, experiments: int, seed: int = 0
) -> dict[str, Any]:
    """Run and ship the same study twice, once with kills. Check that both end alike."""
    rng = random.Random(seed)
    with ModelServer(strategist(experiments)) as server:
        config = {
            "task": {"eval": {split: f"python3 -S score.py {split}" for split in ("dev", "test")}},
            "llm": server.llm(),
            "strategist": {"kind": "llm"},
            "coordinator": {"max_cycles": experiments, "max_depth": 1, "insights": False},
            "convergence": {"enabled": False},
            "gate": {"kind": "noise"},
        }
        undisturbed = Project(folder / "undisturbed", {"score.py": SCORER}, **config)
        killed = Project(folder / "killed", {"score.py": SCORER}, **config)
        run_arbor(undisturbed, "run", "--run-name", "x")
        last_events = Counter(kill_study(killed, rng) for _ in range(kills))
        run_arbor(killed, "run", "--resume")
    check_same_study(killed, undisturbed)
    tree = killed.session().load()

    run_arbor(undisturbed, "ship")
    expected = shipped(undisturbed)
    for _ in range(ship_kills):
        kill_ship(killed, rng, expected)
    run_arbor(killed, "ship")
    assert shipped(killed) == expected
    wait_until(lambda: not survivors(killed), SECONDS_TO_END)
    return {
        "kills": kills,
        "ship_kills": ship_kills,
        "experiments": tree.cycles,
        "merged": len(tree.merged),
        "piles": sum(isinstance(event, ev.PileMerged) for event in killed.events()),
        "overtakes": sum(node.status == "merged" for node in tree.rivals),
        "killed_after": dict(last_events),
    }


def run_round(seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return soak(Path(folder), STUDY_KILLS, SHIP_KILLS, EXPERIMENTS, seed)


def main() -> None:
    with ProcessPoolExecutor(WORKERS) as pool:
        rounds = list(pool.map(run_round, range(ROUNDS)))

    def total(key: str) -> int:
        return sum(figures[key] for figures in rounds)

    text = (
        f"On {MACHINE}: every check passed after {total('kills')} kills of a study and "
        f"{total('ship_kills')} of `arbor ship`, spread over {ROUNDS} studies. In their "
        f"{total('experiments')} experiments, carried changes were proven {total('piles')} times, "
        f"and a rival line overtook trunk {total('overtakes')} times.\n"
    )
    publish("soak", {"rounds": rounds}, text)


if __name__ == "__main__":
    main()
