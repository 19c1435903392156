"""Compares Arbor with the same model alone, at equal spend, on a split that neither has seen.

    python -m benchmarks.comparison FOLDER --dollars 20 --seeds 5 task=flights llm.model=...

For each seed, three ways each get the dollars:

    alone         one model in a shell, which is told to keep going whenever it stops
    best of four  four such runs with a quarter each. The test split chooses among them
    Arbor         one study with default settings. Its result is trunk

The last arguments are those of `arbor run`, and name a bundled task that has a final split.
Each run has a folder in FOLDER. The same command again takes up the runs that have no result.
"""

import argparse
import asyncio
import json
import math
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from arbor.agents.llm import Transcript
from arbor.config import Invocation, Settings
from arbor.config.loading.compose import compose
from arbor.errors import ArborError
from arbor.measure.testbed import Testbed, open_testbed
from arbor.tree import Code, Objective, RunFiles, Session, Split, Tree, list_sessions
from benchmarks.figures import publish, table
from benchmarks.model_alone import ModelAlone

ALONE = "The model alone"
BEST_OF_FOUR = "The best of four"
ARBOR = "Arbor"
SHORT_RUNS = 4
SCORING_SEEDS = range(1000, 1003)  # the same for every result, and used by no run
_MANY_EXPERIMENTS = 10_000  # so that the dollars end a study


@dataclass(frozen=True)
class Run:
    """One run of one of the three ways."""

    way: str
    seed: int
    dollars: float
    folder: Path
    task_and_model: list[str]

    @property
    def overrides(self) -> list[str]:
        return [*self.task_and_model, f"seed={self.seed}", f"budget.cost={self.dollars}"]

    def settings(self) -> Settings:
        return compose(Invocation(cwd=self.folder, overrides=self.overrides))


@dataclass(frozen=True)
class Outcome:
    """What a run spent, and how its result scores. Code that fails scores as the baseline does."""

    overrides: list[str]
    spent: float
    tokens: int
    baseline: float  # on the final split
    test: float
    final: float
    failed: bool
    experiments: int | None = None


def plan_runs(folder: Path, seeds: int, dollars: float, task_and_model: list[str]) -> list[Run]:
    runs = []
    for seed in range(seeds):
        here = folder / f"seed-{seed}"
        runs.append(Run(ARBOR, seed, dollars, here / "arbor", task_and_model))
        runs.append(Run(ALONE, seed, dollars, here / "alone", task_and_model))
        for number in range(SHORT_RUNS):
            share = dollars / SHORT_RUNS
            runs.append(Run(BEST_OF_FOUR, seed, share, here / f"short-{number}", task_and_model))
    return runs


def outcome_of(run: Run) -> Outcome:
    """Return a run's stored outcome, after carrying it out if it has none."""
    stored = run.folder / "outcome.json"
    if not stored.exists():
        run.folder.mkdir(parents=True, exist_ok=True)
        outcome = asyncio.run(_run_arbor(run) if run.way == ARBOR else _run_alone(run))
        stored.write_text(json.dumps(asdict(outcome)), encoding="utf-8")
    outcome = Outcome(**json.loads(stored.read_text(encoding="utf-8")))
    if outcome.overrides != run.overrides:
        raise ArborError(f"{run.folder} was run with other settings. Give another folder.")
    return outcome


async def _run_alone(run: Run) -> Outcome:
    """Let the model work. One conversation can't be taken up again, so it always starts afresh."""
    work = run.folder / "alone"
    shutil.rmtree(work, ignore_errors=True)
    async with open_testbed(run.settings(), keep_runs_in=work / "runs") as testbed:
        model = ModelAlone(testbed, RunFiles(work / "runs"), Transcript(work / "transcript.jsonl"))
        code = await model.work()
        usage = testbed.usage
    async with open_testbed(run.settings()) as testbed:
        scores = await _score(testbed, code)
    return Outcome(run.overrides, usage.known_cost, usage.tokens, **scores)


async def _run_arbor(run: Run) -> Outcome:
    tree = _study(run)
    assert tree.trunk.code
    async with open_testbed(run.settings()) as testbed:
        scores = await _score(testbed, tree.trunk.code)
    usage = tree.usage
    return Outcome(run.overrides, usage.known_cost, usage.tokens, **scores, experiments=tree.cycles)


def _study(run: Run) -> Tree:
    """Run or resume a study, until it has spent its dollars or has no more ideas."""
    command = [sys.executable, "-m", "arbor", "run", "--yes"]
    if _own_studies(run):
        command.append("--resume")
    else:
        command += [f"coordinator.max_cycles={_MANY_EXPERIMENTS}", *run.overrides]
    log = run.folder / "arbor.log"
    with log.open("ab") as output:
        process = subprocess.run(
            command, cwd=run.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    if process.returncode:
        raise ArborError(f"A study failed: see {log}. The same command resumes it.")
    return _own_studies(run)[-1].load()


def _own_studies(run: Run) -> list[Session]:
    """Return the studies in the run's folder, and none of a repository that it lies in."""
    return [study for study in list_sessions(run.folder) if run.folder in study.path.parents]


async def _score(testbed: Testbed, code: Code) -> dict[str, Any]:
    start = testbed.baseline_code
    baseline = await _mean_score(testbed, start, "final")
    test = await _mean_score(testbed, code, "test")
    final = await _mean_score(testbed, code, "final")
    failed = test is None or final is None
    if failed:
        test = await _mean_score(testbed, start, "test")
        final = baseline
    return {"baseline": baseline, "test": test, "final": final, "failed": failed}


async def _mean_score(testbed: Testbed, code: Code, split: Split) -> float | None:
    runs = [await testbed.measurer.measure(code, split, seed) for seed in SCORING_SEEDS]
    scores = [run.score for run in runs if run.score is not None]
    return fmean(scores) if len(scores) == len(runs) else None


def results_by_seed(
    way: str, outcomes: list[tuple[Run, Outcome]], objective: Objective
) -> list[dict[str, float]]:
    """Return a way's final score and spend for each seed. Of several runs, test chooses."""
    by_seed: dict[int, list[Outcome]] = {}
    for run, outcome in outcomes:
        if run.way == way:
            by_seed.setdefault(run.seed, []).append(outcome)
    results = []
    for candidates in by_seed.values():
        chosen = max(candidates, key=lambda outcome: objective.oriented(outcome.test))
        spent = sum(outcome.spent for outcome in candidates)
        results.append({"final": chosen.final, "spent": spent})
    return results


def row(way: str, results: list[dict[str, float]]) -> list[str]:
    finals = [result["final"] for result in results]
    mean = f"{fmean(finals):.4g}"
    if len(finals) > 1:
        mean += f" ± {stdev(finals) / math.sqrt(len(finals)):.2g}"
    by_seed = ", ".join(f"{final:.4g}" for final in finals)
    return [way, mean, by_seed, f"${fmean(result['spent'] for result in results):.2f}"]


def summarize(outcomes: list[tuple[Run, Outcome]]) -> tuple[dict[str, Any], str]:
    """Return the figures, and their table."""
    first_run, first_outcome = outcomes[0]
    config = first_run.settings().config
    objective = Objective(config.task.metric.direction)
    ways = {way: results_by_seed(way, outcomes, objective) for way in (ALONE, BEST_OF_FOUR, ARBOR)}

    runs = []
    for run, outcome in outcomes:
        figures = {name: value for name, value in asdict(outcome).items() if name != "overrides"}
        runs.append({"way": run.way, "seed": run.seed, **figures})
    better = "higher" if objective.direction == "maximize" else "lower"
    lead = (
        f"On `{config.task.example}`, where the baseline scores {first_outcome.baseline:.4g} and "
        f"{better} is better, with `{config.llm.model}` and "
        f"${first_run.dollars:.2f} for each way and seed:"
    )
    rows = [row(way, results) for way, results in ways.items()]
    text = f"{lead}\n\n{table(['Way', 'Final score', 'By seed', 'Spent'], rows)}"
    return {"task": config.task.example, "model": config.llm.model, "runs": runs}, text


def _check_task(run: Run) -> None:
    run.folder.mkdir(parents=True, exist_ok=True)
    config = run.settings().config
    if not (config.task.example and config.task.eval.test and config.task.eval.final):
        raise ArborError("Name a bundled task with a test and a final split, as in task=flights.")
    if not config.llm.model:
        raise ArborError("Name a model, as in llm.model=anthropic/claude-sonnet-4-5.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dollars", type=float, required=True, help="for each way and seed")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--publish", action="store_true", help="rewrite the manual's table")
    parser.add_argument("task_and_model", nargs="+", metavar="KEY=VALUE")
    arguments = parser.parse_intermixed_args()
    if min(arguments.seeds, arguments.jobs) < 1 or not arguments.dollars > 0:
        parser.error("--dollars, --seeds and --jobs must be above 0")

    folder = arguments.folder.resolve()
    runs = plan_runs(folder, arguments.seeds, arguments.dollars, arguments.task_and_model)
    try:
        _check_task(runs[0])
        print(f"This spends up to ${sum(run.dollars for run in runs):,.2f}.", flush=True)
        with ProcessPoolExecutor(arguments.jobs) as pool:
            outcomes = list(zip(runs, pool.map(outcome_of, runs), strict=True))
    except ArborError as error:
        sys.exit(str(error))

    figures, text = summarize(outcomes)
    if arguments.publish:
        publish("comparison", figures, text)
    else:
        print(text)


if __name__ == "__main__":
    main()
