import os

import pytest

from arbor.config.loading.compose import compose
from arbor.config.loading.sweep import sweep
from arbor.config.settings import Invocation
from arbor.errors import UsageError


def run(cwd, job, *overrides):
    return sweep(Invocation(cwd=cwd, overrides=list(overrides), goal="a, ${b}"), job)


def test_each_combination_is_a_job_that_can_be_composed_again(tmp_path):
    cwd = tmp_path / "a b, 'c' ${d}"
    cwd.mkdir()
    jobs = run(
        cwd, lambda *job: job, "profile=smoke,lite", "task.vars.X='${Y:-1}, z'", "seed=range(2)"
    )
    assert [varying for _, varying in jobs] == [
        ["profile=smoke", "seed=0"],
        ["profile=smoke", "seed=1"],
        ["profile=lite", "seed=0"],
        ["profile=lite", "seed=1"],
    ]
    last = jobs[-1][0]
    assert (last.config.coordinator.max_cycles, last.config.seed) == (10, 1)
    assert (last.config.task.goal, last.config.task.vars) == ("a, ${b}", {"X": "${Y:-1}, z"})
    assert compose(last.invocation) == last
    assert len(list(cwd.glob(".arbor/sweeps/*/multirun.yaml"))) == 1
    assert (cwd / ".arbor/sweeps/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    "launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local"]], ids=lambda it: it[0]
)
def test_a_launcher_runs_jobs_in_other_processes_and_no_key_reaches_the_disk(tmp_path, launcher):
    def job(settings, varying):
        return (
            settings.config.seed,
            settings.config.llm.api_key.get_secret_value()[::-1],
            os.getpid(),
        )

    results = run(
        tmp_path,
        job,
        f"hydra/launcher={launcher[0]}",
        *launcher[1:],
        "seed=0,1",
        "llm.api_key=SECRET",
    )
    assert [result[:2] for result in results] == [(0, "TERCES"), (1, "TERCES")]
    assert os.getpid() not in [result[2] for result in results]
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and b"SECRET" in file.read_bytes()
    ]


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("coordinator.max_depth=1,0", "greater than or equal to 1"),
        ("profile=smoke,lit", "Did you mean lite?"),
        ("hydra/launcher=basik", "Did you mean basic?"),
        ("seed=range(1000000000)", "limit"),
        ("seed=interval(0,1)", "range"),
    ],
)
def test_one_bad_job_stops_the_sweep_before_any_starts(tmp_path, override, advice):
    started = []
    with pytest.raises(UsageError, match=advice):
        run(tmp_path, lambda *job: started.append(job), override)
    assert not started
    assert not list(tmp_path.iterdir())
