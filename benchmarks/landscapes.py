"""How high each policy ends on made-up landscapes. It shows the policy, and says nothing of any model.

    python -m benchmarks.landscapes [--studies 200]

The coordinator, the gate and the journal are the real ones. The roles are scripted, and numbers stand in for git.
"""

import argparse
import asyncio
import random
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from arbor.agents.roles import Idea, Plan
from arbor.config import Config
from arbor.lab.compute.gpus import Gpus
from arbor.lab.compute.slots import Slots
from arbor.study.coordinator import Coordinator
from arbor.study.strategy import Strategy
from arbor.study.study import Study
from arbor.tree import ROOT, Code, Ledger, Session, events as ev
from benchmarks.figures import publish, table

EXPERIMENTS = 60
POLICIES = {
    "Default": {},
    "One line, stopping at 8 misses": {
        "coordinator": {"rivals": False},
        "convergence": {"stop_after": 8},
    },
    "Ratchet, never stopping": {
        "coordinator": {"kind": "ratchet"},
        "convergence": {"enabled": False},
    },
    "Best of N": {"convergence": {"enabled": False}},
}
LANDSCAPES = [
    "One hill",
    "A better hill behind a valley",
    "Rare wins, in a few themes",
    "Rare wins, anywhere",
]


@dataclass(frozen=True)
class Place:
    score: float = 0
    ceiling: float | None = None  # of its design. The baseline has none yet


class World:
    """The strategist, the executor and the repository."""

    def __init__(self, landscape: str, seed: int, always_afresh: bool) -> None:
        self._kind, self._rng, self._always_afresh = (
            LANDSCAPES.index(landscape),
            random.Random(seed),
            always_afresh,
        )
        self.places, self._is_fertile = {"0": Place()}, self._rng.random() < 0.25

    async def ideate(self, context, archive, outlook) -> Plan:
        if "Change direction" in outlook.advice or self._rng.random() < 0.1:
            self._is_fertile = self._rng.random() < 0.25
        return Plan(
            [
                Idea(
                    ROOT,
                    "A step",
                    start_from=ROOT if self._always_afresh else outlook.turn.start_from,
                )
            ]
        )

    def step(self, start: Place) -> Place:
        rng = self._rng
        if self._kind >= 2:
            chance = 0.06 if self._kind == 3 else 0.24 * self._is_fertile
            return Place(start.score + (10 if rng.random() < chance else -rng.uniform(1, 5)))
        if start.ceiling is None or rng.random() < 0.1:  # a new design, which starts low
            is_first = len(self.places) == 1
            ceiling = 100 if self._kind == 0 else 60 if is_first else rng.choice([50, 100])
            return Place(round(rng.uniform(10, 30)), ceiling)
        move = (
            rng.uniform(0, 0.5) * (start.ceiling - start.score)
            if rng.random() < 0.5
            else -rng.uniform(1, 5)
        )
        return replace(start, score=round(start.score + move))


async def run_study(landscape: str, policy: str, seed: int, folder: Path) -> tuple[float, int]:
    """Trunk's score, and the experiments that ran."""
    world, settings = World(landscape, seed, policy == "Best of N"), POLICIES[policy]
    coordinator = {"max_cycles": EXPERIMENTS, "parallel": 1, "insights": False} | settings.get(
        "coordinator", {}
    )
    task = {"metric": {"exact": True}, "eval": {"dev": "simulated"}}
    config = Config.model_validate(settings | {"task": task, "coordinator": coordinator})
    ledger = Ledger(session := Session(folder))
    facts = {"id": "x", "run": "x", "repo": "", "base": "0" * 40, "trunk": "trunk", "sealed": True}
    ledger.add(
        ev.Started(**facts, code=Code(commit="0", tree="0"), config=config.without_secrets())
    )

    def place(commit: str) -> Place:
        return world.places[commit.partition(" ")[0]]

    experiments = SimpleNamespace(
        commit_result=lambda code, *_: code.commit,
        succeeding=lambda code, tip: Code(commit=f"{code.tree} after {tip}", tree=code.tree),
        table_row=AsyncMock(side_effect=lambda commit: {"score": place(commit).score}),
        diff=lambda *_: "",
        promote=AsyncMock(),
    )
    lab = Mock(
        config=config,
        session=session,
        work=folder,
        base="0" * 40,
        experiments=experiments,
        redact=str,
    )
    lab.configure_mock(
        slots=Slots(1, Gpus()),
        fingerprint=dict,
        protection=Mock(patterns=[]),
        policy=Mock(tracked=()),
    )
    study = Study(lab, ledger)

    async def implement(node, _) -> None:
        world.places[name := str(len(world.places))] = world.step(place(node.base))
        ledger.add(ev.Implemented(node=node.id, code=Code(commit=name, tree=name), report=""))

    async def evaluate(blank, code, _):
        return blank.model_copy(update={"score": place(code.tree).score, "files": {}})

    study._editing.hand_in, study.measurer._take = implement, evaluate
    await study.measurer.measure(study.tree.root.code, "dev", 0, node=study.tree.root)
    ledger.add(ev.Baselined(commit="0", dev=0, direction="maximize"))
    await Coordinator(study, Strategy(study, world), world).run()
    ledger.close()
    return study.tree.trunk.dev, study.tree.cycles


def measure(landscape: str, policy: str, studies: int) -> dict[str, float]:
    results = []
    for seed in range(studies):
        with tempfile.TemporaryDirectory(
            dir="/dev/shm" if Path("/dev/shm").is_dir() else None
        ) as folder:
            results.append(asyncio.run(run_study(landscape, policy, seed, Path(folder))))
    scores, experiments = zip(*results, strict=True)
    return {
        "score": fmean(scores),
        "error": stdev(scores) / studies**0.5,
        "experiments": fmean(experiments),
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--studies", type=int, default=200)
    studies = parser.parse_args().studies
    figures = {
        name: {policy: measure(name, policy, studies) for policy in POLICIES} for name in LANDSCAPES
    }
    rows = [
        [
            name,
            *(
                f"{it['score']:.1f} ± {it['error']:.1f} ({it['experiments']:.0f})"
                for it in row.values()
            ),
        ]
        for name, row in figures.items()
    ]
    publish(
        "landscapes",
        {"studies": studies, **figures},
        table(["Landscape", *POLICIES], rows),
        "search.md",
    )


if __name__ == "__main__":
    main()
