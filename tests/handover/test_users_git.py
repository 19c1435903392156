"""Git that runs as the user would run it."""

import os

import pytest

from arbor.handover.users_git import run_as_user
from tests.support.projects import Project


def test_hooks_run_in_the_users_locale_and_session(tmp_path, monkeypatch):
    project = Project(tmp_path)
    hook = tmp_path / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text('#!/bin/sh\necho "$LC_ALL $(cut -d" " -f6 /proc/$$/stat)"\nexit 1\n')
    hook.chmod(0o755)
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    commit = run_as_user(project.path, "commit", "--allow-empty", "-m", "Refused")
    # Only a process of the same session can ask for a password on the terminal.
    assert (commit.exit_code, commit.errors.split()) == (1, ["C.UTF-8", str(os.getsid(0))])


def test_a_missing_folder_is_never_replaced_by_the_current_one(tmp_path, monkeypatch):
    monkeypatch.chdir(Project(tmp_path).path)
    with pytest.raises(FileNotFoundError):
        run_as_user(tmp_path / "gone", "status")
