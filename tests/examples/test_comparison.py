"""The benchmark that compares Arbor with the same model alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from arbor.tree import Objective
from benchmarks.comparison import BEST_OF_FOUR, Outcome, plan_runs, results_by_seed
from benchmarks.figures import PROJECT
from tests.support.model_server import ModelServer, call
from tests.support.researcher import ideas, researcher

HARDER = "sed -i 's/2.0/3.0/; s/false/true/' params.json"


def test_the_best_of_four_is_chosen_on_test_and_spends_as_much_as_the_others():
    runs = plan_runs(Path("runs"), seeds=1, dollars=8, task_and_model=[])
    short = [run for run in runs if run.way == BEST_OF_FOUR]
    scores = [(5, 1), (3, 7), (4, 9), (6, 2)]
    outcomes = [
        (run, Outcome([], run.dollars, 0, baseline=10, test=test, final=final, failed=False))
        for run, (test, final) in zip(short, scores, strict=True)
    ]
    assert results_by_seed(BEST_OF_FOUR, outcomes, Objective("minimize")) == [
        {"final": 7, "spent": 8}
    ]


@pytest.mark.heavy
@pytest.mark.needs_sandbox
@pytest.mark.timeout(900)
def test_each_way_runs_within_its_dollars_and_a_second_call_spends_nothing(tmp_path):
    in_a_study = researcher(ideas(HARDER))

    def model(request):
        if "hand_in" not in request.tools:
            return in_a_study(request)
        steps = [call("bash", command=f"cat seeds/*; {HARDER}"), call("evaluate"), call("hand_in")]
        if len(request.results) < len(steps):
            return steps[len(request.results)]
        return call("bash", command="echo broken > params.json")

    def compare():
        settings = [f"llm.{key}={value}" for key, value in server.llm().items()]
        settings += ["llm.input_price=10", "llm.output_price=10", "llm.max_tokens=500"]
        command = [sys.executable, "-m", "benchmarks.comparison", str(tmp_path), "--seeds=1"]
        command += ["--dollars=0.4", "--jobs=2", "task=synthesis", *settings]
        return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, check=True)

    with ModelServer(model) as server:
        printed = compare().stdout
        requests = len(server.requests)
        assert compare().stdout == printed
        assert len(server.requests) == requests

    outcomes = {
        path.parent.name: Outcome(**json.loads(path.read_text()))
        for path in tmp_path.glob("seed-0/*/outcome.json")
    }
    assert len(outcomes) == 6
    assert len({outcome.final for outcome in outcomes.values()}) == 1
    assert outcomes["arbor"].final > outcomes["arbor"].baseline
    assert outcomes["short-0"].spent <= 0.1 < outcomes["alone"].spent <= 0.4
    assert any("Keep going" in request.text for request in server.requests)
    held_out_seed = (PROJECT / "examples/synthesis/seeds/final.txt").read_text().strip()
    assert not any(held_out_seed in request.text for request in server.requests)
