"""Two people work with git, between Arbor's commands of which some are killed part-way.

Nothing that either made is ever lost, and nothing that either removed comes back.
`ARBOR_TEST_SEEDS=100` runs that many seeds of the heavy test.
"""

import os
import random
import re
import signal
import sys
from dataclasses import dataclass

import pytest

from arbor import cli
from arbor.lab.repo.written import files_in
from tests.support.finished import finished_study, go_on
from tests.support.projects import Project, wait_until
from tests.support.users import ACTIONS, MARK, SHIP, User

SEEDS = int(os.environ.get("ARBOR_TEST_SEEDS", "2"))
OWNERS_COMMANDS = [
    ["merge"],
    ["ship", "--no-ablation"],
    ["ship", "--no-ablation", "--pr", "--yes"],
    ["clean", "--branches", "--experiments", "--stub", "--yes"],
    ["push", "--yes"],
]
COLLEAGUES_COMMANDS = [["pull"], ["pull"], ["merge"], ["clean", "--branches", "--yes"]]
BENCH = ["bench", "table", "table.csv", "--independent", "--yes"]
BENCH += ["--run", "sh model.sh {input} {output}"]
MODEL = """sed '1s/.*/prediction/; 2,$s/.*/0/' "$1" > "$2"\n"""
TABLE = "x,price,weight\n" + "".join(f"{n},{n % 7}.5,{900 + n * 37 % 80}.5\n" for n in range(80))
GIT_THAT_WRITES = {"update-ref", "merge", "restore", "commit", "commit-tree", "push", "fetch"}


@dataclass(frozen=True)
class Belongings:
    """What one person has."""

    commits: set[str]
    commits_on_main: set[str]
    marks: set[str]  # in any of their files
    committed_marks: set[str]
    files_on_main: set[str]
    shipped: str | None


def belongings(user):
    folder = user.project.path
    names = [name for name in files_in(folder) if not name.startswith(".git/")]
    texts = [(folder / name).read_bytes() for name in names if (folder / name).is_file()]
    return Belongings(
        commits=user.work(),
        commits_on_main=user.own_commits("main"),
        marks=marks_in(b"".join(texts).decode(errors="replace")),
        committed_marks=marks_in(user.git("grep", MARK, "main") or ""),
        files_on_main=user.files("main"),
        shipped=user.git("rev-parse", "--verify", SHIP),
    )


def marks_in(text):
    return set(re.findall(rf"{MARK}\d+\.", text))


def is_a_write(event, args):
    if event == "subprocess.Popen":
        return not GIT_THAT_WRITES.isdisjoint(args[1])
    # Most other files that are renamed belong to the evaluations.
    return event == "os.rename" and "/work/" not in str(args[1]) and "_trial" not in str(args[1])


def dying_at(write_number, main):
    """Return Arbor's main function, which is killed as it begins that one of its writes."""

    def dying_main():
        arbor = os.getpid()
        writes = []

        def watch(event, args):
            if is_a_write(event, args):
                writes.append(event)
                if len(writes) == write_number and arbor in (os.getpid(), os.getppid()):
                    os.kill(arbor, signal.SIGKILL)

        sys.addaudithook(watch)
        main()

    return dying_main


def run_arbor(user, command, killed_at):
    """Run a command, and wait for whatever finishes its work after a kill."""
    ended, held_by_each_fork = os.pipe()
    with pytest.MonkeyPatch.context() as patch:
        if killed_at:
            patch.setattr(cli, "main", dying_at(killed_at, cli.main))
        code, output = user.project.arbor(*command)
    os.close(held_by_each_fork)
    os.read(ended, 1)
    os.close(ended)
    wait_until(lambda: not (user.project.path / ".arbor/data-trial/earlier").exists())
    return code, output


def check_benchmark_has_its_own_data(user):
    readme = user.git("show", "main:arbor-bench/README.md")
    labels = user.project.path / "arbor-bench/data/dev_labels.csv"
    assert bool(readme) == labels.exists()
    if readme:
        is_weight = bool(re.search(r"\b9\d\d\.5", labels.read_text()))
        assert is_weight == ("weight" in readme.partition("--target")[2].split()[0])


def run_and_check(user, remote, command, killed_at):
    """Run a command, check that all is still there, and return its exit code."""
    before = belongings(user)
    on_remote = remote.work()
    code, output = run_arbor(user, command, killed_at)
    print(f"arbor {' '.join(command)}, killed at {killed_at}: exit {code}\n{output}")
    after = belongings(user)

    assert "a fault in Arbor" not in output and "Traceback" not in output
    assert on_remote <= remote.work()
    assert before.marks <= after.marks
    assert before.committed_marks == after.committed_marks
    assert before.commits_on_main == after.commits_on_main
    assert before.commits <= after.commits

    gone = user.removed - before.files_on_main
    assert not gone & after.files_on_main
    if command[0] == "ship" and after.shipped != before.shipped:
        assert not gone & user.files(SHIP)
        assert user.own_commits(SHIP) == after.commits_on_main
    assert user.git("status", "--porcelain", "--untracked-files=no") == ""
    assert user.git("grep", "-q", "^<<<<<<<", "main") is None
    assert user.git("rev-parse", "--verify", "MERGE_HEAD") is None
    return code


@pytest.fixture
def play(tmp_path_factory, tmp_path, monkeypatch):
    gh = tmp_path / "bin/gh"
    gh.parent.mkdir()
    gh.write_text("#!/bin/sh\necho https://example.invalid/pull/1\n")
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}:{os.environ['PATH']}")

    def play(seed, rounds, benches):
        rng = random.Random(seed)
        owner = User(finished_study(tmp_path_factory, tmp_path / "owner"), rng)
        owner.project.write({"table.csv": TABLE, "model.sh": MODEL})
        owner.git("clone", "-q", "--bare", "--single-branch", ".", "../remote")
        owner.git("remote", "add", "origin", str(tmp_path / "remote"))
        owner.git("fetch", "-q")
        owner.git("clone", "-q", "../remote", "../colleague")
        remote = User(Project.at(tmp_path / "remote"), rng)
        colleague = User(Project.at(tmp_path / "colleague"), rng)
        assert run_and_check(owner, remote, ["push"], None) == 0
        assert run_and_check(colleague, remote, ["pull"], None) == 0

        turns = [(owner, command) for command in OWNERS_COMMANDS]
        turns += [(colleague, command) for command in COLLEAGUES_COMMANDS]
        if benches:
            turns += [(owner, [*BENCH, "--target", target]) for target in ("price", "weight")]
        resumes_at = rng.randrange(rounds)
        codes = []
        for number in range(rounds):
            if number == resumes_at:
                go_on(owner.project)
            user, command = rng.choice(turns)
            for person in (user, user, rng.choice([owner, colleague])):
                action = rng.choice(ACTIONS)
                print(person.project.path.name, action.__name__)
                action(person)
            killed_at = rng.randint(1, 20 if command[0] == "bench" else 6)
            codes.append(run_and_check(user, remote, command, rng.choice([None, killed_at])))
            check_benchmark_has_its_own_data(owner)

        # However short the game, it ends with the command that deletes the most.
        for user in (owner, colleague):
            user.commit_on_a_branch_of_the_study()
            assert run_and_check(user, remote, ["clean", "--branches", "--yes"], None) == 0
        return codes

    return play


def test_nothing_is_lost_and_nothing_comes_back(play):
    codes = play(seed=0, rounds=6, benches=False)
    assert {0, -signal.SIGKILL} <= set(codes)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(1, SEEDS + 1))
def test_nothing_is_lost_over_a_longer_time_with_benchmarks(play, seed):
    assert 0 in play(seed, rounds=20, benches=True)
