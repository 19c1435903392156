"""The bundled CPU tasks, run by the commands of their own configs."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pytest

from arbor.agents.executors.params_file import ParamsFile, check_space
from arbor.bundled import EXAMPLES
from arbor.config.loading.compose import compose
from arbor.config.schema.config import Config
from arbor.config.settings import Invocation


def config_of(folder, *overrides):
    return compose(Invocation(cwd=folder, overrides=list(overrides))).config


@dataclass
class Example:
    config: Config
    repo: Path

    @classmethod
    def prepared(cls, name, folder):
        config = config_of(folder, f"task={name}")
        example = cls(config, shutil.copytree(EXAMPLES / config.task.example, folder / name))
        example.run(config.task.prepare or "true").check_returncode()
        return example

    def run(self, command, seed=0):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | self.config.task.vars | {"PATH": path, "ARBOR_SEED": str(seed)}
        return subprocess.run(
            command, shell=True, cwd=self.repo, env=env, capture_output=True, text=True
        )

    def report(self, split, choices=None, seed=0):
        task = self.config.task
        params = ParamsFile.read(task.params_file, EXAMPLES / task.example / task.params_file)
        (self.repo / task.params_file).write_text(params.with_values(choices or {}).text)
        produce = (task.eval.produce or "true").format(split=split)
        done = self.run(f"{produce} && {task.eval.command(split)}", seed)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def score(self, split, choices=None, seed=0):
        return self.report(split, choices, seed)[self.config.task.metric.name]

    def column(self, path, name):
        return [row[name] for row in csv.DictReader((self.repo / path).read_text().splitlines())]


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    return Example.prepared("flights", tmp_path_factory.mktemp("examples"))


@pytest.mark.parametrize("name", ["flights", "flights_kaggle", "optimizer", "synthesis"])
def test_a_tasks_space_fits_its_params_file_and_starts_at_the_baseline(name, tmp_path):
    config = config_of(tmp_path, f"task={name}")
    task, repo = config.task, EXAMPLES / config.task.example
    check_space(config, repo)
    baseline = {key: options[0] for group in task.space.values() for key, options in group.items()}
    assert ParamsFile.read(task.params_file, repo / task.params_file).values(baseline) == baseline


def test_the_competition_is_the_flights_task_under_the_plugin(tmp_path):
    def substance(*overrides):
        task = config_of(tmp_path, *overrides).task
        return task.model_dump(exclude={"goal", "description"}) | {"protected": set(task.protected)}

    assert substance("task=flights_kaggle") == substance("task=flights", "plugin=mle_kaggle")


def test_flights_holds_out_whole_days_and_gives_away_no_delay(flights):
    def days(path):
        return set(zip(flights.column(path, "month"), flights.column(path, "day"), strict=True))

    seen, test, final = days("data/train.csv"), days("private/test.csv"), days("private/final.csv")
    assert len(seen) + len(test) + len(final) == len(seen | test | final) == 365
    assert days("data/dev.csv") == seen
    assert not set(flights.column("data/train.csv", "id")) & set(
        flights.column("data/dev.csv", "id")
    )
    header = (flights.repo / "private/test.csv").read_text().partition("\n")[0].split(",")
    assert not {"late", "dep_delay", "arr_delay", "dep_time", "arr_time", "air_time"} & set(header)


def test_preparing_flights_again_restores_a_lost_file_to_the_byte(flights):
    labels = flights.repo / "private/test_labels.csv"
    before = labels.read_bytes()
    labels.unlink()
    flights.run(flights.config.task.prepare).check_returncode()
    assert labels.read_bytes() == before


def test_the_per_day_encoding_wins_on_dev_and_loses_on_held_out_days(flights):
    honest = {"features.hour": True, "features.weather": "all"}
    leaky = honest | {"features.day_rate": True}
    assert flights.score("dev", leaky) > flights.score("dev", honest) + 0.05
    assert 0.55 < flights.score("test", leaky) < flights.score("test", honest) - 0.02


def test_the_flights_score_is_the_auc_and_the_mean_of_its_days(flights):
    from sklearn.metrics import roc_auc_score

    choices = {
        "features.hour": True,
        "features.weather": "rain",
        "features.rates": "route",
        "model.kind": "boosting",
    }
    report = flights.report("final", choices)
    late, predicted = (
        flights.column(path, "late") for path in ("private/final_labels.csv", "submission.csv")
    )
    auc = roc_auc_score(list(map(int, late)), list(map(float, predicted)))
    assert report["score"] == pytest.approx(auc, abs=1e-6)
    assert fmean(report["per_example"].values()) == pytest.approx(auc, abs=1e-6)
    assert len(report["per_example"]) == 90


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows[:-1],
        lambda rows: [*rows, rows[-1]],
        lambda rows: [*rows[:-1], rows[-1][:-3] + "nan"],
    ],
)
def test_the_sample_submission_scores_chance_and_a_damaged_one_gets_no_score(flights, damage):
    sample = shutil.copy(
        flights.repo / "data/sample_submission.csv", flights.repo / "submission.csv"
    )
    assert json.loads(flights.run("sh eval.sh").stdout)["score"] == 0.5
    sample.write_text("\n".join(damage(sample.read_text().splitlines())))
    done = flights.run("sh eval.sh")
    assert (done.returncode, done.stdout) == (1, "")
    assert "one finite number for each id" in done.stderr


@pytest.mark.parametrize(
    ("name", "better", "by"),
    [("optimizer", {"momentum": 0.9}, 400), ("synthesis", {"clauses_per_variable": 3.0}, 0.15)],
)
def test_a_noisy_task_repeats_with_its_seed_and_gains_on_held_out_data(name, better, by, tmp_path):
    example = Example.prepared(name, tmp_path)
    first, again, other = (example.score("test", better, seed) for seed in (1, 1, 2))
    assert first == again != other
    assert example.config.task.metric.sign * (first - example.score("test", seed=1)) > by


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda problems, twin: problems.pop(), "one for each request"),
        (lambda problems, twin: problems[0].append([1, -1, 2]), "not 3-SAT"),
        (lambda problems, twin: problems[0].append([1, 2, 99]), "not 3-SAT"),
        (lambda problems, twin: problems.__setitem__(twin, problems[0][::-1]), "are the same"),
    ],
)
def test_synthesis_gives_no_score_to_problems_that_break_its_rules(change, message, tmp_path):
    example = Example.prepared("synthesis", tmp_path)
    example.run("python generate.py dev").check_returncode()
    requests = json.loads((example.repo / "requests/dev.json").read_text())
    problems = json.loads((example.repo / "problems.json").read_text())
    change(problems, requests.index(requests[0], 1))
    (example.repo / "problems.json").write_text(json.dumps(problems))
    done = example.run(example.config.task.eval.dev)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
