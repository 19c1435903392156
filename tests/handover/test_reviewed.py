"""What people push to a request's branch outlasts a new shipment, by the advice that they get."""

import subprocess
from unittest.mock import Mock

import pytest

from arbor.handover import github, shipment
from arbor.handover.reviewed import how_to_keep
from arbor.lab import Git
from arbor.lab.repo.written import InTheWay
from tests.support.finished import finished_study
from tests.support.projects import Project

SHIP = "research/x/ship"


def commit(project, files):
    project.write(files)
    project.git("add", "--", *files)
    project.git("commit", "-qm", f"Write {', '.join(files)}")
    return project.git("rev-parse", "HEAD")


def follow(advice, project):
    subprocess.run(advice.splitlines()[-1], shell=True, cwd=project.path, check=True)


@pytest.fixture
def project(tmp_path_factory, tmp_path, monkeypatch):
    project = finished_study(tmp_path_factory, tmp_path / "mine")
    project.git("clone", "-q", "--bare", "--single-branch", ".", "../remote")
    project.git("remote", "add", "origin", tmp_path / "remote")
    monkeypatch.setattr(github, "_run_gh", Mock(return_value=Mock(returncode=0, stderr="")))
    monkeypatch.setattr(github, "_output", Mock(return_value="It is open."))
    return project


def open_request(project):
    assert project.arbor("ship", "--no-ablation")[0] == 0
    session = project.session()
    return github.open_request(session, shipment.stored(session), "origin", lambda question: True)


@pytest.mark.heavy  # it ships four times
def test_a_colleagues_removal_and_edit_stay_each_time_that_main_moves(project, tmp_path):
    open_request(project)
    project.git("clone", "-qb", SHIP, "../remote", "../colleague")
    colleague = Project.at(tmp_path / "colleague")
    colleague.git("rm", "-q", "helper.txt")
    commit(colleague, {"src/new.add": "4\n"})
    colleague.git("push", "-q")

    remote = Project.at(tmp_path / "remote")
    for text in ("More\n", "Still more\n"):
        commit(project, {"NOTES": text})
        with pytest.raises(InTheWay) as stop:
            open_request(project)
        follow(str(stop.value), project)
        assert project.git("branch", "--show-current") == "main"
        assert remote.git("rev-parse", f"{SHIP}^") == project.git("rev-parse", SHIP)
        changes = remote.git("diff", "--name-status", f"{SHIP}^", SHIP)
        assert changes.split() == ["D", "helper.txt", "M", "src/new.add"]
    assert "People have added" in open_request(project)


def test_a_held_out_row_that_is_taken_out_of_the_request_is_told_of(project, monkeypatch):
    assert "held-out row" not in open_request(project)
    monkeypatch.setattr("arbor.lab.repo.held_out.HeldOut._rows", {"patient 4711,positive"})
    with (project.session().path / shipment.TEXT).open("a") as text:
        text.write("\nIt now gets patient 4711,positive right.\n")
    assert "quoted a held-out row" in open_request(project)


def test_a_merge_of_main_is_left_out_but_no_advice_drops_an_edit_unsaid(tmp_path):
    project = Project(tmp_path)
    git = Git(project.path)
    project.git("switch", "-qc", "request")
    old = commit(project, {"change": "1\n"})
    review = commit(project, {"review": "1\n"})
    project.git("switch", "-q", "main")
    commit(project, {"NOTES": "More\n"})
    project.git("switch", "-q", "request")
    project.git("merge", "-q", "--no-edit", "main")
    project.git("switch", "-qd", "main")
    new = commit(project, {"change": "1\n"})
    project.git("switch", "-q", "request")

    def advice(earlier):
        found = project.git("rev-parse", "request")
        return how_to_keep(git, "origin", "refs/heads/request", found, new, earlier)

    assert f"--keep-redundant-commits {review[:12]} &&" in advice([old])
    assert "can't tell" in advice([])
    project.git("rm", "-q", "change")
    project.git("commit", "-q", "--amend", "--no-edit")
    assert "can't tell" in advice([old])
