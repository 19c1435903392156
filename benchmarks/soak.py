"""Kills a study and its `ship` at random moments, resumes each time, and compares them with ones left alone.

python -m benchmarks.soak
"""

import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from arbor.handover import shipment
from arbor.tree import events as ev
from benchmarks.figures import MACHINE, publish
from tests.support.model_server import ModelServer, Reply, Request, Script, call
from tests.support.projects import Project, outcomes, wait_until

# Each number in src/*.txt or src/*.<split> is an example that is now right, or below 0, one that is now wrong.
SCORE = """import glob, json, sys
given = {int(n) for end in ("txt", sys.argv[1]) for name in glob.glob(f"src/*.{end}") for n in open(name)}
right = {str(n): (n in given) != (n < 0) for n in range(-100, 900)}
print(json.dumps({"score": sum(right.values()) / 1000, "per_example": right}))
"""


def idea(number: int) -> dict[str, str]:
    """In rounds of ten. Each gives the same files if it is run again."""
    file = f"src/{number}.txt"
    small_gain = (f"seq {500 + 3 * number} {502 + 3 * number} > {file}", "trunk")
    command, start = {
        3: (f"seq -20 -1 > {file}", "trunk"),
        4: (f"seq 400 430 > src/{number}.dev", "trunk"),
        6: (f"echo 1 > {file}; rm -f score.py", "trunk"),
        7: (f"echo 499 > {file}", "baseline"),  # a rival line, whose second step overtakes trunk
        8: (f"seq 1 {40 * (number // 10 + 1)} > {file}", str(number - 1)),
    }.get(number % 10, small_gain)
    return {"parent": "ROOT", "hypothesis": command, "start_from": start}


def strategist(experiments: int) -> Script:
    """It has no memory, so a plan that a kill lost is made again."""

    def plan(request: Request) -> Reply:
        left = int(re.findall(r"beyond the queue: (\d+)", request.text)[-1])
        return call("plan", ideas=[idea(experiments - left + 1)] if left else [])

    return plan


def survivors(project: Project) -> list[psutil.Process]:
    """Every process of a study, or of its `ship`, names the project's folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(project.path) in " ".join(
                [process.cwd(), *process.cmdline(), *process.environ().values()]
            ):
                found.append(process)
    return found


def killed(project: Project, command: list[str], is_time: Callable[[], bool], delay: float) -> bool:
    """Timed from what it has written, or most kills would land in Python's start-up. False if it ended first."""
    process = project.start(*command, stdout=subprocess.DEVNULL)
    while process.poll() is None and not is_time():
        time.sleep(0.02)
    time.sleep(delay)
    process.kill()
    assert process.wait() <= 0, f"{command} failed"
    wait_until(lambda: not survivors(project), 30)
    return process.returncode < 0


def lines(path: Path) -> int:
    return path.read_bytes().count(b"\n") if path.exists() else 0


def kill_the_study(project: Project, chance: random.Random) -> str:
    """Returns the last event before the kill."""
    journal = project.session().path / "events.jsonl"
    command = ["run", "--run-name", "x", *["--resume"] * journal.exists()]
    enough = lines(journal) + chance.randint(2, 7)
    assert killed(project, command, lambda: lines(journal) >= enough, chance.uniform(0, 0.1)), (
        "it ended too soon"
    )
    return type(project.events()[-1]).__name__


def shipped(project: Project) -> object:
    made = shipment.stored(project.session())
    return (
        made.shares,
        made.outcome.after,
        project.git("log", "--format=%T %s", "main..research/x/ship"),
    )


def kill_ship(project: Project, chance: random.Random, expected: object) -> None:
    """A `ship` that gets to its end is checked, and made to start afresh."""
    memory = project.session().path / "ship-runs.jsonl"
    known = lines(memory)
    if not killed(project, ["ship"], lambda: lines(memory) > known, chance.uniform(0, 0.5)):
        assert shipped(project) == expected
        memory.unlink()
        kill_ship(project, chance, expected)


def soak(
    folder: Path, kills: int, ship_kills: int, experiments: int, seed: int = 0
) -> dict[str, object]:
    chance = random.Random(seed)
    with ModelServer(strategist(experiments)) as server:
        config = {
            "task": {"eval": {split: f"python3 -S score.py {split}" for split in ("dev", "test")}},
            "llm": server.llm(),
            "strategist": {"kind": "llm"},
            "coordinator": {"max_cycles": experiments, "max_depth": 1, "insights": False},
            "convergence": {"enabled": False},
            "gate": {"kind": "noise"},
        }
        calm, stormy = (
            Project(folder / name, {"score.py": SCORE}, **config) for name in ("calm", "stormy")
        )
        assert calm.arbor("run", "--run-name", "x")[0] == 0
        moments = Counter(kill_the_study(stormy, chance) for _ in range(kills))
        assert stormy.arbor("run", "--resume")[0] == 0
    expected, found = calm.session().load(), stormy.session().load()
    assert outcomes(found) == outcomes(expected)
    assert calm.git("rev-parse", "research/x/trunk^{tree}") == stormy.git(
        "rev-parse", "research/x/trunk^{tree}"
    )
    assert [node.id for node in found.finished] == [
        node.id for node in expected.finished
    ]  # none lost or repeated
    assert stormy.experiments() == calm.experiments()

    assert calm.arbor("ship")[0] == 0
    for _ in range(ship_kills):
        kill_ship(stormy, chance, shipped(calm))
    assert stormy.arbor("ship")[0] == 0 and shipped(stormy) == shipped(calm)
    wait_until(lambda: not survivors(stormy), 30)
    return {
        "kills": kills,
        "ship_kills": ship_kills,
        "experiments": found.cycles,
        "merged": len(found.merged),
        "piles": sum(isinstance(event, ev.PileMerged) for event in stormy.events()),
        "overtakes": sum(node.status == "merged" for node in found.rivals),
        "killed_after": dict(moments),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        figures = soak(Path(folder), kills=180, ship_kills=20, experiments=90)
    text = (
        "On {machine}: every check passed after {kills} kills of the study and {ship_kills} of `ship`. In its "
        "{experiments} experiments, carried changes were proven {piles} times, and a rival line overtook trunk "
        "{overtakes} times.\n"
    )
    publish("soak", figures, text.format(machine=MACHINE, **figures))


if __name__ == "__main__":
    main()
