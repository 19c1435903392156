"""A benchmark on trial never costs the committed one its data, or the user a file."""

import os
import signal

import pytest

from arbor.bench.adoption import adopt
from arbor.bench.harness import commit_on_trial
from arbor.bench.project_file import ProjectFile
from arbor.errors import UsageError
from arbor.lab.repo import trial_data
from arbor.lab.repo.trial_data import TrialData
from arbor.lab.repo.written import files_in
from tests.support.projects import Project, wait_until

DATA = "arbor-bench/data"
FIRST = {"train.csv": "first", "test.csv": "first"}
SECOND = {"train.csv": "second", "dev.csv": "second"}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, {"arbor-bench/.gitignore": "/data/\n"})
    with TrialData(tmp_path) as data:
        fill(data, FIRST)
        data.keep()
    return project


def fill(data, files):
    with data.replacing() as folder:
        for name, text in files.items():
            (folder / name).write_text(text)


def contents(folder):
    return {name: (folder / name).read_text() for name in files_in(folder)}


def die_during_a_trial(project):
    child = os.fork()
    if not child:
        try:
            data = TrialData(project.path)
            fill(data, SECOND)
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)


def test_the_users_files_stay_and_those_named_like_a_split_are_set_aside(project):
    project.write(
        {f"{DATA}/{name}": "mine" for name in ("more.csv", "train.csv", "test_fixed.csv")}
    )
    with TrialData(project.path) as data:
        fill(data, SECOND)
        lines = data.keep()
    assert contents(data.folder) == SECOND | {"more.csv": "mine"}
    (aside,) = (project.path / ".arbor/set-aside").glob("2*")
    assert contents(aside) == {"train.csv": "mine", "test_fixed.csv": "mine"}
    assert [str(aside) in line for line in lines] == [True, True]


def test_a_declined_trial_leaves_the_earlier_data_and_what_the_user_did_meanwhile(project):
    project.write({f"{DATA}/more.csv": "mine"})
    with TrialData(project.path) as data:
        fill(data, SECOND)
        project.write({f"{DATA}/more.csv": "edited", f"{DATA}/notes": "new"})
    assert contents(data.folder) == FIRST | {"more.csv": "edited", "notes": "new"}
    with TrialData(project.path) as data:
        fill(data, SECOND)
        assert data.keep() == []


def test_the_earlier_data_comes_back_by_itself_after_a_kill(project):
    die_during_a_trial(project)
    wait_until(lambda: not (project.path / ".arbor/data-trial/earlier").exists())
    assert contents(project.path / DATA) == FIRST


@pytest.mark.parametrize("next_command", [pytest.param("check", marks=pytest.mark.heavy), "bench"])
def test_after_a_crash_of_the_machine_the_next_command_brings_it_back(
    project, monkeypatch, next_command
):
    monkeypatch.setattr(trial_data, "_GUARD", "read -r line")
    die_during_a_trial(project)
    assert contents(project.path / DATA)["train.csv"] == "second"
    if next_command == "check":
        assert project.arbor("check", "--repeats=1")[0] == 0
    else:
        with TrialData(project.path) as data:
            fill(data, SECOND)
    assert contents(project.path / DATA) == FIRST


def test_settings_that_were_edited_during_the_trial_stop_the_commit(project):
    settings = ProjectFile(project.path, {"eval": {"dev": "true"}}, None)
    commit = commit_on_trial(project.path, {"arbor-bench/score.py": ""}, [], "Add it")
    project.write({"arbor.yaml": "seed: 7\n"})
    before = project.users_state()
    with TrialData(project.path) as data:
        fill(data, SECOND)
        with pytest.raises(UsageError, match="edited meanwhile"):
            adopt(project.path, commit, "Add it", data, settings)
    assert (project.users_state(), contents(data.folder)) == (before, FIRST)
    assert (project.path / "arbor.yaml").read_text() == "seed: 7\n"


def test_no_other_command_evaluates_on_a_trials_data(project, monkeypatch):
    monkeypatch.setattr(trial_data, "_SECONDS_TO_SETTLE", 0)
    with TrialData(project.path) as data:
        fill(data, SECOND)
        trial_data.settle(project.path)
        monkeypatch.setattr(trial_data, "_own_trials", set())  # as in another process
        with pytest.raises(UsageError, match="trying a new benchmark"):
            trial_data.settle(project.path)
