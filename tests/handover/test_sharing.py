"""`arbor push`, `arbor pull` and `arbor verify`, between two clones."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from arbor.errors import UsageError
from arbor.handover import record, remote
from arbor.tree import Ledger
from tests.support.projects import Project, needs_sandbox

SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"
HELD_OUT = "".join(f"HELD-OUT-{place} {place}\n" for place in range(20))
SCORE = """import json, sys
rows = [line.split() for line in open(f"data/{sys.argv[1]}.txt")]
print(rows)
limit = int(open("limit").read())
assert limit < 30 or sys.argv[1] == "dev", rows
right = {name: int(size) < limit for name, size in rows}
groups = {name: f"{rows[0][0]} {int(size) // 2}" for name, size in rows}
score = sum(right.values()) / len(right)
print(json.dumps({"score": score, rows[0][0]: 1, "per_example": right, "groups": groups}))
"""


def clone(source, path, with_data=True):
    subprocess.run(
        ["git", "clone", "-q", "-b", "main", source.path.parent / "remote", path], check=True
    )
    if with_data:
        shutil.copytree(source.path / "data", path / "data")
    theirs = Project.__new__(Project)
    theirs.path = path
    return theirs


def headline_of_report(project):
    _, report = project.arbor("report")
    return next(line for line in report.split("\n") if "went from" in line)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", SECRET)
    data = {
        "data/test.txt": HELD_OUT,
        "data/dev.txt": "".join(f"d{place} {2 * place}\n" for place in range(20)),
    }
    commands = {split: f"python score.py {split}" for split in ("dev", "test")}
    task = {"eval": commands, "hidden": ["data/test.txt"], "goal": f"Raise it, with {SECRET}"}
    project = Project(
        tmp_path / "mine",
        {"score.py": SCORE, "limit": "2\n"},
        data,
        task=task,
        gate={"kind": "noise"},
    )
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote"], check=True)
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    project.git("push", "-q", "origin", "main")
    project.run("echo 18 > limit", "echo 35 > limit")
    return project


def test_a_teammate_sees_and_verifies_the_study_and_nothing_held_out_travels(mine, tmp_path):
    assert "HELD-OUT" in mine.session().journal.read_text()
    assert mine.arbor("push")[0] == 0
    everything = ["git", "cat-file", "--batch", "--batch-all-objects"]
    sent = subprocess.run(
        everything, cwd=tmp_path / "remote", capture_output=True, check=True
    ).stdout
    assert b"HELD-OUT" not in sent and SECRET.encode() not in sent

    theirs = clone(mine, tmp_path / "theirs")
    assert theirs.arbor("pull")[0] == 0
    ours = json.loads(mine.arbor("show", "--json")[1])
    shown = json.loads(theirs.arbor("show", "--json")[1])
    assert (shown["best"], shown["proof"]) == (ours["best"], "proven")
    headline = headline_of_report(theirs)
    assert headline == headline_of_report(mine) and "interval" in headline
    assert theirs.experiments() == {"x-n1": 0.45, "x-n2": 0.9}
    assert "pulled from origin" in theirs.arbor("run", "--resume")[1]

    code, output = theirs.arbor("verify")
    assert code == 0, output
    assert output.index("test: python score.py test") < output.index("the result: test 0.9")

    (theirs.path / "data/test.txt").write_text(HELD_OUT.replace(" 19", " 29"))
    code, output = theirs.arbor("verify")
    assert code == 1 and "not what the study had: data/test.txt" in output
    (theirs.path / "data/test.txt").write_text(HELD_OUT)

    journal = theirs.session().journal
    journal.write_text(journal.read_text().replace('"score": 0.9', '"score": 1.0'))
    code, output = theirs.arbor("verify")
    assert code == 1 and "the record says 1" in output

    assert theirs.arbor("pull")[0] == 0
    theirs.git("branch", "-f", "research/x/trunk", "research/x/n2")
    code, output = theirs.arbor("verify")
    assert code == 1 and "not at the commit that was measured" in output
    assert "a study of your own" in mine.arbor("pull")[1]


@needs_sandbox
def test_a_pulled_study_chooses_no_branch_server_or_script_and_agents_learn_nothing_of_it(
    mine, tmp_path, monkeypatch
):
    def forged(session, redact):
        files = outgoing(session, redact)
        first, rest = files[record.JOURNAL].split(b"\n", 1)
        started = json.loads(first) | {"trunk": "main"}
        started["config"]["task"]["prepare"] = f"touch {tmp_path}/ran"
        started["config"]["llm"]["base_url"] = "http://127.0.0.1:9/v1"
        started["config"]["sandbox"]["mode"] = "off"
        return files | {
            record.JOURNAL: json.dumps(started).encode() + b"\n" + rest,
            "inbox/1.json": b"{}",
        }

    outgoing = record.outgoing
    monkeypatch.setattr(record, "outgoing", forged)
    remote.push(mine.session(), "origin")
    theirs = clone(mine, tmp_path / "theirs")
    assert theirs.arbor("pull")[0] == 0
    tree = theirs.session().load()
    assert (tree.started.trunk, tree.config.llm.base_url) == ("research/x/trunk", None)
    assert tree.config.sandbox.mode == "auto" and not theirs.session().inbox.exists()
    code, output = theirs.arbor("verify")
    assert code == 2 and "task.prepare: touch" in output and not (tmp_path / "ran").exists()

    shutil.copy(mine.path / "arbor.yaml", theirs.path)
    peek = f"cat {theirs.session().journal} ../../../../x/events.jsonl; git log --all --format=%s"
    peek += "; git show refs/arbor-fetched/x:events.jsonl; touch NOTES"
    later = Project.at(theirs.path).run(peek, name="later")
    assert "Start" in later.nodes["1"].report and "0.9" not in later.nodes["1"].report

    escaping = mine.session().journal.read_bytes().replace(b'"key":"ROOT', b'"key":"../ROOT')
    with pytest.raises(UsageError, match="damaged"):
        record.incoming(escaping, "x", "origin")


def test_held_out_data_that_is_committed_goes_only_after_the_user_has_pushed_it(tmp_path):
    project = Project(tmp_path / "mine", {"src/a.test": "3\n"}, task={"hidden": ["src/a.test"]})
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote"], check=True)
    project.run("echo 1 > src/a.txt")
    with pytest.raises(UsageError, match=r"src/a\.test is held out"):
        remote.push(project.session(), str(tmp_path / "remote"))
    project.git("push", "-q", str(tmp_path / "remote"), "main")
    for _ in range(2):
        assert "arbor pull x" in remote.push(project.session(), str(tmp_path / "remote"))


@pytest.fixture
def small(tmp_path):
    project = Project(tmp_path / "mine")
    project.git("clone", "-q", "--bare", ".", tmp_path / "remote")
    project.git("remote", "add", "origin", tmp_path / "remote")
    project.run("echo 1 > src/a.txt", "echo -1 > src/b.txt")
    return project


def test_a_pull_keeps_the_users_files_and_branches_and_brings_back_none_they_removed(
    small, tmp_path
):
    remote.push(small.session(), "origin")
    theirs = clone(small, tmp_path / "theirs", with_data=False)
    list(remote.pull(theirs.path, "x", "origin"))
    folder = theirs.session().path
    (folder / "notes.md").write_text("mine")
    (folder / "nodes/1/diff.patch").write_text("annotated")
    theirs.git("branch", "-D", "research/x/n2")
    theirs.git("branch", "-f", "research/x/n1", "main")

    (said,) = remote.pull(theirs.path, "x", "origin")
    assert (folder / "notes.md").read_text() == "mine"
    assert Path(said.partition("is now at ")[2]).read_text() == "annotated"
    assert theirs.git("rev-parse", "research/x/n1") == theirs.git("rev-parse", "main")
    assert not theirs.git("branch", "--list", "research/x/n2")


def test_a_push_replaces_only_an_earlier_record_of_the_study(small, tmp_path):
    ref = "refs/arbor-studies/x"
    remote.push(small.session(), "origin")
    shutil.copytree(small.path, tmp_path / "copy", symlinks=True)
    copy = Project.at(tmp_path / "copy")
    (copy.path / ".arbor/sessions/.written.json").unlink()
    with closing(Ledger(copy.session())) as ledger:
        ledger.note("The study went on elsewhere.")
    remote.push(copy.session(), "origin")

    pushed = small.git("ls-remote", "origin", ref)
    with pytest.raises(UsageError, match="Someone has added"):
        remote.push(small.session(), "origin")
    assert small.git("ls-remote", "origin", ref) == pushed
