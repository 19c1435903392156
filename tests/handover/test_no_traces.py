"""The commands that only measure leave the repository as they found it."""

import tempfile
from unittest.mock import Mock

import pytest

from arbor.tree import Ledger
from tests.support.projects import Project


def traces(project, temporary_folder):
    """Return all that a command could leave behind. Git drops unreachable objects by itself."""
    paths = {*project.path.rglob("*"), *temporary_folder.iterdir()}
    paths.discard(project.path / ".arbor/sessions/.names.lock")  # all commands share this file
    objects = project.path / ".git/objects"
    return {
        "paths": {path for path in paths if objects not in path.parents},
        "refs": project.git("for-each-ref"),
        "journal": project.session().journal.read_bytes(),
        "checkout": project.users_state(),
    }


@pytest.mark.rehearsed
def test_judge_check_and_verify_write_no_journal_and_leave_no_folder_or_ref(tmp_path, monkeypatch):
    task = {"metric": {"exact": True}}
    project = Project(tmp_path / "project", task=task, gate={"kind": "noise", "max_repeats": 1})
    project.run("echo 1 > src/a.txt")
    temporary_folder = tmp_path / "tmp"
    temporary_folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_folder))
    monkeypatch.setattr(Ledger, "__init__", Mock(side_effect=AssertionError("it opens a journal")))
    before = traces(project, temporary_folder)

    for command in (["judge", "main", "research/x/trunk"], ["check", "--repeats=1"], ["verify"]):
        code, output = project.arbor(*command)
        assert code == 0, output
        assert traces(project, temporary_folder) == before, command
