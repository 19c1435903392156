"""Measures how high each search policy ends on made-up landscapes. It says nothing of any model.

    python -m benchmarks.landscapes [--studies 200]

The coordinator, the gate and the journal are the real ones. The roles are scripted, and numbers
stand in for git.
"""

import argparse
import asyncio
import math
import random
import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

from arbor.agents.roles import Idea, Plan
from arbor.config import Config
from arbor.study.coordinator import Coordinator
from arbor.study.strategy import Strategy
from arbor.tree import ROOT, Ledger, Session
from benchmarks.figures import publish, table
from benchmarks.simulated_lab import BASELINE, start_study

EXPERIMENTS = 60

BEST_OF_N = "Best of N"  # every experiment starts from the baseline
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
    BEST_OF_N: {"convergence": {"enabled": False}},
}

ONE_HILL = "One hill"
TWO_HILLS = "A better hill behind a valley"
GOOD_BASELINE = "The same, from a good baseline"
CREEPING = "The same, with creeping gains"
WINS_IN_THEMES = "Rare wins, in a few themes"
WINS_ANYWHERE = "Rare wins, anywhere"
LANDSCAPES = [ONE_HILL, TWO_HILLS, GOOD_BASELINE, CREEPING, WINS_IN_THEMES, WINS_ANYWHERE]

# On hills.
HIGH_CEILING = 100
LOW_CEILING = 50
FIRST_CEILING = 60  # of the first design, where there are two hills
NEW_DESIGN_SCORES = (10, 30)
NEW_DESIGN_CHANCE = 0.1
CLIMB_CHANCE = 0.5
LONGEST_CLIMB = 0.5  # as a fraction of the way to the ceiling
GOOD_BASELINE_SCORE = 40
# Where gains creep, most steps gain something, however near the ceiling they are.
CREEP_CHANCE = 0.8
LONGEST_CREEPING_CLIMB = 0.3
LONGEST_CREEP = 0.1  # in points

# Where wins are rare. Over all themes, a win is as likely in both landscapes.
WIN = 10
WIN_CHANCE_ANYWHERE = 0.06
WIN_CHANCE_IN_GOOD_THEME = 0.24
GOOD_THEME_CHANCE = 0.25
NEW_THEME_CHANCE = 0.1

ANOTHER_DESIGN = "Another design"  # the hypothesis that opens a rival line
LOSSES = (1, 5)  # the range of what a miss costs


@dataclass(frozen=True)
class Place:
    """Where a commit stands in the landscape."""

    score: float = 0
    ceiling: float | None = None  # the best score of its design; the baseline has no design


class World:
    """The strategist, the executor and the repository of one study."""

    def __init__(self, landscape: str, seed: int, starts_from_baseline: bool) -> None:
        self._landscape = landscape
        self._rng = random.Random(seed)
        self._starts_from_baseline = starts_from_baseline
        self._places = {BASELINE: Place()}
        if landscape == GOOD_BASELINE:
            self._places[BASELINE] = Place(GOOD_BASELINE_SCORE, FIRST_CEILING)
        self._is_theme_good = self._rng.random() < GOOD_THEME_CHANCE

    def score_of(self, files: str) -> float:
        return self._places[files].score

    async def ideate(self, context, archive, outlook) -> Plan:
        """Propose one step. The theme changes on the coordinator's advice, or by chance."""
        if "Change direction" in outlook.advice or self._rng.random() < NEW_THEME_CHANCE:
            self._is_theme_good = self._rng.random() < GOOD_THEME_CHANCE
        start = ROOT if self._starts_from_baseline else outlook.turn.start_from
        hypothesis = ANOTHER_DESIGN if outlook.turn.start_from == ROOT else "A step"
        return Plan([Idea(ROOT, hypothesis, start_from=start)])

    async def implement(self, context, workspace, assignment) -> str:
        """Take one step from where the worktree stands. Return an empty report."""
        worktree = workspace.worktree
        node = context.view[assignment.node]
        if self._landscape == GOOD_BASELINE and node.hypothesis == ANOTHER_DESIGN:
            place = self._new_design()
        else:
            place = self._step(self._places[worktree.files])
        worktree.files = str(len(self._places))
        self._places[worktree.files] = place
        return ""

    def _step(self, start: Place) -> Place:
        if self._landscape in (WINS_IN_THEMES, WINS_ANYWHERE):
            return self._try_for_a_win(start)
        if start.ceiling is None or self._rng.random() < NEW_DESIGN_CHANCE:
            return self._new_design()
        if self._landscape == CREEPING:
            return self._creep(start)
        if self._rng.random() < CLIMB_CHANCE:
            change = self._rng.uniform(0, LONGEST_CLIMB) * (start.ceiling - start.score)
        else:
            change = -self._rng.uniform(*LOSSES)
        return replace(start, score=round(start.score + change))

    def _creep(self, start: Place) -> Place:
        if self._rng.random() >= CREEP_CHANCE:
            return replace(start, score=start.score - self._rng.uniform(*LOSSES))
        room = max(start.ceiling - start.score, 0)
        climb = self._rng.uniform(0, LONGEST_CREEPING_CLIMB) * room
        return replace(start, score=start.score + climb + self._rng.uniform(0, LONGEST_CREEP))

    def _try_for_a_win(self, start: Place) -> Place:
        if self._landscape == WINS_ANYWHERE:
            chance = WIN_CHANCE_ANYWHERE
        elif self._is_theme_good:
            chance = WIN_CHANCE_IN_GOOD_THEME
        else:
            chance = 0
        if self._rng.random() < chance:
            return Place(start.score + WIN)
        return Place(start.score - self._rng.uniform(*LOSSES))

    def _new_design(self) -> Place:
        """Return the foot of a new hill."""
        if self._landscape == ONE_HILL:
            ceiling = HIGH_CEILING
        elif len(self._places) == 1 and self._landscape != GOOD_BASELINE:
            ceiling = FIRST_CEILING
        else:
            ceiling = self._rng.choice([LOW_CEILING, HIGH_CEILING])
        return Place(round(self._rng.uniform(*NEW_DESIGN_SCORES)), ceiling)


def config_of(policy: str, experiments: int = EXPERIMENTS) -> Config:
    settings = POLICIES[policy]
    coordinator = {"max_cycles": experiments, "parallel": 1, "insights": False}
    coordinator |= settings.get("coordinator", {})
    task = {"metric": {"exact": True}, "eval": {"dev": "simulated"}}
    return Config.model_validate(settings | {"task": task, "coordinator": coordinator})


async def run_study(landscape: str, policy: str, seed: int, folder: Path) -> tuple[float, int]:
    """Run one study. Return trunk's score, and how many experiments ran."""
    world = World(landscape, seed, starts_from_baseline=policy == BEST_OF_N)
    with closing(Ledger(Session(folder))) as ledger:
        study = await start_study(config_of(policy), ledger, world.score_of)
        await Coordinator(study, Strategy(study, world), world).run()
    return study.tree.trunk.dev, study.tree.cycles


def measure(landscape: str, policy: str, studies: int) -> dict[str, float]:
    """Return the mean final score, its standard error, and the mean number of experiments."""
    # The journal is synced after each event, which is quick only in memory.
    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    scores = []
    lengths = []
    for seed in range(studies):
        with tempfile.TemporaryDirectory(dir=in_memory) as folder:
            score, experiments = asyncio.run(run_study(landscape, policy, seed, Path(folder)))
        scores.append(score)
        lengths.append(experiments)
    return {
        "score": fmean(scores),
        "error": stdev(scores) / math.sqrt(studies),
        "experiments": fmean(lengths),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--studies", type=int, default=200)
    studies = parser.parse_args().studies

    figures = {"studies": studies}
    rows = []
    cell = "{score:.1f} ± {error:.1f} ({experiments:.0f})"
    for landscape in LANDSCAPES:
        by_policy = {policy: measure(landscape, policy, studies) for policy in POLICIES}
        figures[landscape] = by_policy
        rows.append([landscape, *map(cell.format_map, by_policy.values())])
    publish("landscapes", figures, table(["Landscape", *POLICIES], rows))


if __name__ == "__main__":
    main()
