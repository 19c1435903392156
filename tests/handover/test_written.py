"""Arbor replaces or deletes only what is still exactly as it left it."""

from unittest.mock import Mock

import pytest

from arbor.errors import UsageError
from arbor.lab.repo import atomic
from arbor.lab.repo.written import InTheWay, Written, files_in
from tests.support.projects import Project

BRANCH = "refs/heads/research/x/ship"


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {name: (folder / name).read_text() for name in files_in(folder)}


def commits(project, number):
    return [project.git("commit-tree", "-m", str(n), "HEAD^{tree}") for n in range(number)]


def test_a_file_is_replaced_until_someone_edits_it(tmp_path):
    path = tmp_path / "text.md"
    Written(tmp_path).write_file(path, b"first")
    Written(tmp_path).write_file(path, b"second")
    for edit in (b"edited", b"first"):
        path.write_bytes(edit)
        with pytest.raises(InTheWay, match=r"text\.md"):
            Written(tmp_path).write_file(path, b"third")
        assert path.read_bytes() == edit


@pytest.mark.parametrize("is_written", [False, True])
def test_after_a_stop_on_either_side_of_a_write_the_file_is_still_arbors(
    tmp_path, monkeypatch, is_written
):
    path = tmp_path / "text.md"
    Written(tmp_path).write_file(path, b"old")
    write = atomic.write

    def stop(target, content):
        if target != path or is_written:
            write(target, content)
        if target == path:
            raise KeyboardInterrupt

    monkeypatch.setattr(atomic, "write", stop)
    with pytest.raises(KeyboardInterrupt):
        Written(tmp_path).write_file(path, b"new")
    assert path.read_bytes() == (b"new" if is_written else b"old")
    assert Written(tmp_path).may_replace(path)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_new_folder_keeps_the_users_files_and_sets_aside_those_in_its_way(
    tmp_path, monkeypatch, can_exchange
):
    if not can_exchange:
        monkeypatch.setattr(atomic.ctypes, "CDLL", Mock(return_value=object()))
    folder = tmp_path / "data"
    written = Written(tmp_path)
    first = {"plain": "1", "edited": "1", "dropped": "1"}
    assert written.replace_folder(folder, fill(tmp_path / "draft", first)) == []
    fill(folder, {"edited": "mine", "deep/own": "mine too"})

    second = {"plain": "2", "edited": "2"}
    copies = written.replace_folder(folder, fill(tmp_path / "draft", second))
    assert contents(folder) == second | {"deep/own": "mine too"}
    assert [(copy.name, copy.read_text()) for copy in copies] == [("edited", "mine")]
    assert written.users_files(folder) == ["deep/own"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [".arbor", "data"]


def test_no_ref_is_changed_if_one_was_moved_or_is_checked_out(tmp_path):
    project = Project(tmp_path)
    first, second, users = commits(project, 3)
    written = Written(tmp_path)
    written.set_refs({BRANCH: first})
    written.set_refs({BRANCH: second})
    project.git("switch", "-q", "research/x/ship")
    with pytest.raises(InTheWay, match="checked out"):
        written.set_refs({BRANCH: None})

    project.git("switch", "-q", "main")
    project.git("update-ref", BRANCH, users)
    with pytest.raises(InTheWay, match="not as Arbor left it"):
        written.set_refs({"refs/heads/new": first, BRANCH: None})
    assert project.git("branch", "--format=%(refname)").split() == ["refs/heads/main", BRANCH]

    written.set_refs({BRANCH: None}, known={BRANCH: users})
    assert project.git("branch", "--format=%(refname)") == "refs/heads/main"


def test_a_remote_branch_is_replaced_only_where_arbor_pushed_it(tmp_path):
    written = Written(tmp_path)
    with written.pushing("origin", BRANCH, None, "a") as lease:
        assert lease == f"--force-with-lease={BRANCH}:"
    with pytest.raises(OSError, match="lost"), written.pushing("origin", BRANCH, "a", "b"):
        raise OSError("The connection was lost, before or after the push.")
    allowed = [found for found in "abc" if written.may_push("origin", BRANCH, found)]
    assert allowed == ["a", "b"]
    with pytest.raises(InTheWay), written.pushing("fork", BRANCH, "a", "b"):
        pytest.fail("It pushed.")


def test_a_damaged_record_is_an_error_whose_cure_keeps_everything(tmp_path):
    path = tmp_path / "text.md"
    Written(tmp_path).write_file(path, b"first")
    record = tmp_path / ".arbor/sessions/.written.json"
    record.write_text("{")
    with pytest.raises(UsageError, match="damaged"):
        Written(tmp_path).may_replace(path)
    record.unlink()
    assert not Written(tmp_path).may_replace(path)
