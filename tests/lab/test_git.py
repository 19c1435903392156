"""`Git` gives exact and current answers from any thread, and leaves no process behind."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from arbor.lab.repo.git import Git
from tests.support.projects import Project, wait_until

FILES = {
    "empty": b"",
    "no newline": b"text",
    "binary": b"\xff\0\r\n\n",
    "large": b"0123456789" * 100_000,
    "line\nbreak": b"a",
    os.fsdecode(b"caf\xe9"): b"b",
}


@pytest.fixture
def git(tmp_path):
    return Git(Project(tmp_path / "repo").path)


def commit_files(git, files):
    blobs = {name: git("hash-object", "-w", "--stdin", stdin=data) for name, data in files.items()}
    return git.commit_on("HEAD", blobs, "Add files").commit


def readers(git):
    children = psutil.Process().children()
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if {"--batch", str(git.path)} <= set(child.cmdline())]


def test_files_are_read_exactly_whatever_their_names_and_bytes(git):
    commit = commit_files(git, FILES)
    for name, content in FILES.items():
        assert git.blob(git.resolve(f"{commit}:{name}")) == content
        assert git.content(commit, name) == content.removesuffix(b"\n") + b"\n"
    assert git.read(commit, "no such file") is None
    assert git.read(commit, "src") is None


def test_many_threads_each_get_their_own_file(git):
    commit = commit_files(git, FILES)
    names = ["empty", "no newline", "binary", "large", "missing"] * 20
    with ThreadPoolExecutor(8) as pool:
        contents = list(pool.map(git.blob, [f"{commit}:{name}" for name in names]))
    assert contents == [FILES.get(name, b"") for name in names]


def test_a_read_sees_a_ref_that_has_moved_and_objects_that_were_packed(git):
    for text in ("first\n", "second\n"):
        commit = commit_files(git, {"file": text.encode()})
        git.set_refs({"refs/heads/topic": commit})
        git("repack", "-adq")
        assert git.read(commit, "file") == text
        assert git.read("topic", "file") == text


def test_a_reader_that_was_killed_is_not_taken_for_a_missing_file(git):
    head = git.resolve("HEAD")
    assert git.read(head, "src/base.txt") == "0\n"
    for reader in readers(git):
        reader.kill()
    assert git.read(head, "src/base.txt") == "0\n"


def test_many_warnings_from_git_do_not_block_a_read(git):
    tree = git.resolve("HEAD^{tree}")
    assert {git.resolve(f"{tree}^{{commit}}") for _ in range(1000)} == {None}


def test_the_reader_ends_by_itself(git):
    git.read(git.resolve("HEAD"), "eval.sh")
    wait_until(lambda: not readers(git), seconds=30)


def test_git_never_runs_in_the_current_folder_in_place_of_a_missing_one(git, monkeypatch):
    monkeypatch.chdir(git.path)
    with pytest.raises(FileNotFoundError):
        Git(git.path / "gone")("status")


def test_a_commit_names_each_parent_once_and_moves_no_ref(git):
    head = git.resolve("HEAD")
    commit = git.commit_tree(f"{head}^{{tree}}", [head, head], "A\0 message")
    assert git("log", "-1", "--format=%P %s", commit) == f"{head} A message"
    assert git.resolve("HEAD") == head


def test_gitpython_is_not_imported_until_git_runs():
    check = "import sys, arbor.cli, arbor.lab; arbor.cli.build(); assert 'git' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
