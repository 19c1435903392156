"""Sets `tune` against trying values by hand, and writes its tables in the docs.

    python -m benchmarks.tuning [--seeds 4] [--idle-studies 30]

Each study has one experiment, and a scripted model as its executor. The evaluations are real, but
the tests' light evaluator runs them, without DVC and the sandbox, which change no score.
"""

import argparse
import asyncio
import json
import re
import shlex
import sys
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import pytest
from sklearn.datasets import load_digits

from arbor.agents.llm.catalog import load_litellm
from arbor.agents.tuning.literals import find_literal
from arbor.agents.tuning.ranges import Range, parse_ranges
from arbor.bundled import EXAMPLES
from arbor.config import Invocation
from arbor.config.loading.compose import compose
from arbor.study.lifecycle import running
from arbor.views.data.headline import headline
from benchmarks import costs
from benchmarks.figures import MACHINE, PROJECT, publish, table
from tests.support import twins
from tests.support.model_server import ModelServer, Reply, Request, Script, call
from tests.support.projects import Project
from tests.support.researcher import BY_MODEL

Figures = dict[str, Any]


@dataclass(frozen=True)
class Task:
    name: str
    file: Path
    ranges: list[str]  # in the file's order. Both executors get the same
    sign: int  # -1 where lower is better

    @property
    def params(self) -> list[str]:
        return [f"{self.file.name}:{text}" for text in self.ranges]


DIGITS = Task(
    "digits",
    PROJECT / "benchmarks" / "digits" / "model.py",
    ["learning_rate=log(0.001,1)", "momentum=float(0,0.99)", "weight_decay=log(1e-6,0.1)"],
    sign=-1,
)
SYNTHESIS = Task(
    "synthesis",
    EXAMPLES / "synthesis" / "params.json",
    [
        "clauses_per_variable=float(2,6)",
        "plant_a_solution=choice(false,true)",
        "share_negated=float(0.2,0.5)",
    ],
    sign=1,
)
DIGITS_ROWS = {"train": 597, "dev": 400, "test": 400, "final": 400}
VALUES_IN_A_TURN = 4
STUDIES_WITH_AN_EFFECT = 4
WORKERS = 4

# The score is $x times a slope, plus noise with a standard deviation of 1. The noise changes with
# the seed and with the code, so that some tries are lucky.
_NOISY_EVAL = """. ./settings.sh
echo $x $ARBOR_SEED $1 | md5sum | cksum | awk -v x=$x '{{
  noise = ($1 % 1000 + int($1 / 1000) % 1000 + int($1 / 1e6) % 1000) / 500 - 3
  print "score: " 50 + {slope} * x + noise
}}'
"""


def with_tune(file: str, params: list[str]) -> Script:
    """Return an executor that reads the file, tunes, evaluates and finishes."""
    steps = [
        call("read", path=file),
        call("tune", params=params),
        call("evaluate"),
        call("finish", report="Tuned."),
    ]
    return lambda request: steps[len(request.results)]


class ByHand:
    """An executor that scans one setting in each turn, with the others at their best so far."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._ranges = parse_ranges(task.params)
        self._first = task.file.read_text(encoding="utf-8")
        self._tried: list[str] = []  # the file's texts

    def __call__(self, request: Request) -> Reply:
        best = self._best_so_far(request)
        if not self._ranges:
            return Reply(calls=[self._write(best), ("finish", {"report": "Tuned by hand."})])
        wanted = self._ranges.pop(0)
        literal = find_literal(best, wanted)
        calls = []
        for value in _spread_over(wanted):
            self._tried.append(best[: literal.start] + value + best[literal.end :])
            calls += [self._write(self._tried[-1]), ("evaluate", {})]
        return Reply(calls=calls)

    def _write(self, text: str) -> tuple[str, dict[str, Any]]:
        return "write", {"path": self._task.file.name, "content": text}

    def _best_so_far(self, request: Request) -> str:
        scored = []
        for text, result in zip(self._tried, request.results[1::2], strict=True):
            if result.startswith("No score"):
                continue
            scores = re.search(r"on dev: (\S+)\. Trunk, when it was measured: (\S+)\.\n", result)
            assert scores, result
            scored += [(float(scores[2]), self._first), (float(scores[1]), text)]
        if not scored:
            return self._first
        return max(scored, key=lambda pair: self._task.sign * pair[0])[1]


def _spread_over(wanted: Range) -> list[str]:
    """Return every choice, or the middles of equal parts of the range, on its own scale."""
    if wanted.choices:
        return list(wanted.choices)
    values = []
    for part in range(VALUES_IN_A_TURN):
        share = (part + 0.5) / VALUES_IN_A_TURN
        if wanted.is_log:
            position = wanted.low * (wanted.high / wanted.low) ** share
        else:
            position = wanted.low + (wanted.high - wanted.low) * share
        values.append(wanted.value_at(position))
    return values


def make_digits_project(folder: str) -> None:
    """Deal scikit-learn's handwritten digits into splits, beside the model and its evaluation."""
    digits = load_digits()
    rows = [
        ",".join(str(int(cell)) for cell in [*image, label]) + "\n"
        for image, label in zip(digits.data, digits.target, strict=True)
    ]
    Random(0).shuffle(rows)
    files = {
        path.name: path.read_text(encoding="utf-8") for path in DIGITS.file.parent.glob("*.py")
    }
    for split, count in DIGITS_ROWS.items():
        files[f"{split}.csv"] = "".join(rows[:count])
        del rows[:count]
    command = f"OPENBLAS_NUM_THREADS=1 {shlex.quote(sys.executable)} evaluate.py"
    task = {
        "goal": "Lower the log loss",
        "metric": {"name": "loss", "direction": "minimize"},
        "eval": {split: f"{command} {split}" for split in ("dev", "test", "final")},
        "editable": ["model.py"],
        "hidden": ["test.csv", "final.csv"],
    }
    Project(folder, files, task=task, executor=BY_MODEL["executor"], gate={"kind": "noise"})


def run_on_task(task: Task, executor: str, seed: int) -> Figures:
    """Run one study of one experiment, and return its figures."""
    script = ByHand(task) if executor == "by hand" else with_tune(task.file.name, task.params)
    with tempfile.TemporaryDirectory() as folder, ModelServer(script) as server:
        overrides = ["gate.max_repeats=3", f"seed={seed}", "strategist=none"]
        overrides += ["ideas=[Tune the settings]", "coordinator.parallel=1"]
        overrides += [f"llm.{key}={value}" for key, value in server.llm().items()]
        if task == DIGITS:
            make_digits_project(folder)
        else:
            overrides.append(f"task={task.name}")
        settings = compose(Invocation(cwd=Path(folder), overrides=overrides))
        tree = asyncio.run(running.run(settings)).load()
        node = tree.nodes["1"]
        assert node.dev is not None and tree.trunk.final is not None, (node.reason, tree.stopped)
        text = Project.at(settings.repo).git("show", f"{node.commit}:{task.file.name}")
    values = {wanted.name: find_literal(text, wanted).text for wanted in parse_ranges(task.params)}
    screens = sum(run.purpose == "screen" for run in node.measurements)
    tries = sum(run.purpose == "tuning" for run in tree.measurements.values())
    return {
        "values": values,
        "model_calls": len(server.requests),
        "dev_runs": screens + tries + len(node.tunings),  # a search also runs the code as it is
        "is_merged": node.status == "merged",
        "baseline": tree.root.final,
        "final": tree.trunk.final,
    }


def run_on_noise(seed: int, slope: float) -> Figures:
    """Tune a setting whose effect is `slope`, and return what the study made of it."""
    files = {"eval.sh": _NOISY_EVAL.format(slope=slope), "settings.sh": "x=0.5\n"}
    script = with_tune("settings.sh", ["settings.sh:x=float(0,1)"])
    with tempfile.TemporaryDirectory() as folder, ModelServer(script) as server:
        project = Project(folder, files, executor=BY_MODEL["executor"], gate={"kind": "noise"})
        task = {"eval": {"examples": "fresh"}}
        tree = project.run("Tune x", llm=server.llm(), seed=seed, task=task)
        node = tree.nodes["1"]
        return {
            "written": bool(node.tunings[0].chosen),
            "merged": node.status == "merged",
            "proven": headline(tree, project.session()).standing == "proven",
        }


def count_on_noise(pool: Executor, studies: int, slope: float) -> Figures:
    results = list(pool.map(partial(run_on_noise, slope=slope), range(studies)))
    return {"studies": studies} | {key: sum(one[key] for one in results) for key in results[0]}


def use_twins() -> None:
    costs.prepare_process()
    twins.install(pytest.MonkeyPatch())


def task_row(task: Task, executor: str, studies: list[Figures]) -> list[str]:
    def shown(score: float) -> str:
        return f"{score:.3f}"

    def mean(key: str) -> float:
        return fmean(study[key] for study in studies)

    return [
        f"`{task.name}`, {'higher' if task.sign > 0 else 'lower'} is better",
        executor,
        f"{mean('model_calls'):.0f}",
        f"{mean('dev_runs'):.0f}",
        f"{shown(mean('baseline'))} → {shown(mean('final'))}",
        ", ".join(shown(study["final"]) for study in studies),
        f"{sum(study['is_merged'] for study in studies)} of {len(studies)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--idle-studies", type=int, default=30)
    arguments = parser.parse_args()
    if arguments.seeds < 1 or arguments.idle_studies < 1:
        parser.error("--seeds and --idle-studies must be 1 or more")
    load_litellm()  # once, for all the workers

    on_tasks: Figures = {}
    rows = []
    with ProcessPoolExecutor(WORKERS, initializer=use_twins) as pool:
        for task in (DIGITS, SYNTHESIS):
            for executor in ("by hand", "with tune"):
                run = partial(run_on_task, task, executor)
                studies = list(pool.map(run, range(arguments.seeds)))
                print(json.dumps(studies), flush=True)
                on_tasks.setdefault(task.name, {})[executor] = studies
                rows.append(task_row(task, executor, studies))
        on_noise = {
            "none": count_on_noise(pool, arguments.idle_studies, slope=0),
            "up to 5 standard deviations": count_on_noise(pool, STUDIES_WITH_AN_EFFECT, slope=10),
        }

    header = ["Task", "Executor", "Model calls", "Runs on dev", "Final", "By seed", "Merged"]
    keys = ["studies", "written", "merged", "proven"]
    noise_rows = [
        [effect, *(str(counts[key]) for key in keys)] for effect, counts in on_noise.items()
    ]
    noise_header = ["The setting's effect", "Studies", "A value was written", "Merged", "Proven"]

    text = f"On {MACHINE}:\n\n{table(header, rows)}\n{table(noise_header, noise_rows)}"
    publish("tuning", {"tasks": on_tasks, "noise": on_noise}, text)


if __name__ == "__main__":
    main()
