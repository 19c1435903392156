"""Kills a study at random moments, resumes it each time, and compares it with one that was left alone.

python -m benchmarks.soak
"""

import random
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.figures import MACHINE, publish
from tests.support.projects import Project, outcomes, wait_until


def ideas(count: int) -> list[str]:
    """Wins, losses, crashes, and changes that only help on dev. Each gives the same files if it is run again."""
    kinds = [
        "echo {0} > src/{0}.txt",
        "echo -1 > src/{0}.txt",
        "echo 2 > src/{0}.txt; rm -f eval.sh",
        "echo 1 > src/{0}.dev",
    ]
    return [kinds[number % 6 % 4].format(number + 1) for number in range(count)]


def survivors(project: Project) -> list[psutil.Process]:
    study_id, found = project.session().load().started.id, []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if study_id in [*process.cmdline(), *process.environ().values()]:
                found.append(process)
    return found


def kill_once(project: Project, chance: random.Random) -> str:
    """Timed from the journal, or most kills would land in Python's start-up. Returns the last event before it."""
    known = len(project.events())
    process = project.start("run", "--run-name", "x", *["--resume"] * bool(known), stdout=subprocess.DEVNULL)
    enough = known + chance.randint(1, 10)
    while len(project.events()) < enough:
        assert process.poll() is None, "the study ended before the last kill"
        time.sleep(0.005)
    time.sleep(chance.uniform(0, 0.1))
    process.kill()
    process.wait()
    wait_until(lambda: not survivors(project), 30)
    return type(project.events()[-1]).__name__


def soak(folder: Path, kills: int, experiments: int, seed: int = 0) -> dict[str, object]:
    config = {"ideas": ideas(experiments), "coordinator": {"max_cycles": experiments}, "gate": {"kind": "noise"}}
    calm, stormy = Project(folder / "calm", **config), Project(folder / "stormy", **config)
    assert calm.arbor("run", "--run-name", "x")[0] == 0
    chance, moments = random.Random(seed), Counter[str]()
    for _ in range(kills):
        moments[kill_once(stormy, chance)] += 1
    assert stormy.arbor("run", "--resume")[0] == 0
    expected, found = calm.session().load(), stormy.session().load()
    assert outcomes(found) == outcomes(expected)
    assert calm.git("rev-parse", "research/x/trunk^{tree}") == stormy.git("rev-parse", "research/x/trunk^{tree}")
    assert [node.id for node in found.finished] == [node.id for node in expected.finished]  # none lost or repeated
    assert stormy.experiments() == calm.experiments() and not survivors(stormy)
    return {"kills": kills, "experiments": found.cycles, "merged": len(found.merged), "killed_after": dict(moments)}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        figures = soak(Path(folder), kills=50, experiments=40)
    text = (
        f"On {MACHINE}: after {figures['kills']} kills, {figures['experiments']} experiments and "
        f"{figures['merged']} merges, every check passed.\n"
    )
    publish("soak", figures, text)


if __name__ == "__main__":
    main()
