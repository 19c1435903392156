"""Nothing held out leaves the machine, and no commit of the user's goes unasked."""

import re
import subprocess

import pytest

from arbor.config import Config
from arbor.errors import UsageError
from arbor.handover import remote
from arbor.lab.repo.held_out import HeldOut
from arbor.tree import Sharing
from tests.study.test_notifying import webhook  # noqa: F401
from tests.support.projects import Project

ROW = "patient 4711,positive"
PATIENT = re.compile(r"(?<![\w.])4711\b")  # and not those digits in a hash or a time
# On test, its error quotes a part of the row, which only its place in a log gives away.
EVAL = """[ -e fails -a $1 = test ] && { cut -d, -f1 data/test.txt; exit 1; }
echo "score: $(cat points)"
"""


def with_remote(tmp_path, hidden=(), **config):
    files = {"eval.sh": EVAL, "points": "1\n"}
    project = Project(tmp_path / "mine", files, {"data/test.txt": f"{ROW}\n"}, **config)
    project.configure(task={"hidden": list(hidden)})
    project.git("init", "-q", "--bare", tmp_path / "remote")
    project.git("remote", "add", "origin", tmp_path / "remote")
    project.git("push", "-q", "origin", "main")
    return project


def on_remote(tmp_path):
    everything = ["git", "cat-file", "--batch", "--batch-all-objects"]
    return subprocess.check_output(everything, cwd=tmp_path / "remote").decode(errors="replace")


def test_no_push_export_report_or_message_has_a_held_out_log_or_row(tmp_path, webhook):  # noqa: F811
    project = with_remote(
        tmp_path,
        hidden=["data/test.txt"],
        task={"prepare": "cut -d, -f1 data/test.txt"},
        sandbox={"mode": "off"},
        notify=[webhook.address],
        ui={"notify_on_merge": True},
    )
    peeks = f"echo 3 > points; cat {project.path}/data/test.txt"
    tree = project.run("echo 2 > points; touch fails", peeks)
    assert "patient 4711" in tree.nodes["1"].reason and ROW in tree.nodes["2"].report

    remote.push(project.session(), "origin")
    assert project.arbor("export")[0] == project.arbor("report")[0] == 0
    folder = project.session().path
    names = ["x.html", "x.csv", "REPORT.md", "tree.json", "run_stats.json"]
    sent = {name: (folder / name).read_text() for name in names}
    sent |= {"remote": on_remote(tmp_path), "messages": str(webhook.heard)}
    assert [name for name, text in sent.items() if PATIENT.search(text)] == []
    assert "on test, the evaluation failed" in sent["REPORT.md"] and len(webhook.heard) == 2


def test_an_error_that_stops_a_study_is_told_without_what_it_quotes(tmp_path, monkeypatch):
    async def fail(*_):
        raise KeyError("patient 4711")

    monkeypatch.setattr("arbor.study.steps.gatekeeper.Gatekeeper.judge", fail)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    project = with_remote(tmp_path)
    assert "4711" in project.run("echo 2 > points").stopped.detail
    report = project.arbor("report")[1]
    assert "a fault in Arbor" in report and "4711" not in report


@pytest.mark.parametrize("content", [f"{ROW}\n", f"ANSWERS = ['{ROW}']\n"])
def test_held_out_data_under_another_name_stays_even_with_consent(tmp_path, content):
    project = with_remote(tmp_path, hidden=["data/test.txt"], sandbox={"mode": "off"})
    project.write({"cache.py": content})
    project.git("add", "cache.py")
    project.git("commit", "-qm", "Add a cache")
    project.git("rm", "-q", "cache.py")
    project.git("commit", "-qm", "Remove it")
    project.run("echo 2 > points")
    in_history = r"In commit \w+ \(Add a cache\), cache\.py .* held out.*git push origin main$"
    with pytest.raises(UsageError, match=in_history):
        remote.push(project.session(), "origin", lambda question: True)
    assert ROW not in on_remote(tmp_path)


def test_the_users_own_commits_go_only_if_they_agree(tmp_path):
    project = with_remote(tmp_path)
    project.write({"customers.txt": "Ada Lovelace"})
    project.git("add", "customers.txt")
    project.git("commit", "-qm", "Add the customers")
    project.git("tag", "-am", "A private tag", "private")
    project.git("config", "push.followTags", "true")
    project.run("echo 2 > points")
    project.git("branch", "aside")
    project.git("reset", "-q", "--hard", "HEAD~")

    code, output = project.arbor("push")
    assert code == 2 and "(Add the customers): customers.txt" in output
    assert "Push your branch aside first" in output
    assert "Lovelace" not in on_remote(tmp_path)
    assert project.arbor("push", "--yes")[0] == 0
    assert "Lovelace" in on_remote(tmp_path) and "private tag" not in on_remote(tmp_path)


def test_a_commit_that_was_amended_away_goes_only_once_a_branch_has_it_again(tmp_path):
    project = with_remote(tmp_path)
    project.write({"customers.txt": "Ada Lovelace", "NOTES": "Notes"})
    project.git("add", "customers.txt", "NOTES")
    project.git("commit", "-qm", "Add notes")
    project.run("echo 2 > points")
    project.git("rm", "-q", "customers.txt")
    project.git("commit", "-q", "--amend", "--no-edit")
    project.git("push", "-q", "origin", "main")

    with pytest.raises(UsageError, match=r"Only they have customers\.txt\nTo share") as refusal:
        remote.push(project.session(), "origin", lambda question: True)
    assert "Lovelace" not in on_remote(tmp_path)
    project.git(*str(refusal.value).rpartition(": git ")[2].split())
    remote.push(project.session(), "origin", lambda question: True)
    assert "Lovelace" in on_remote(tmp_path)


def test_commits_below_one_that_was_never_fetched_count_as_pushed(tmp_path):
    project = with_remote(tmp_path)
    project.run("echo 2 > points")
    bare = Project.at(tmp_path / "remote")
    later = bare.git("commit-tree", "-p", "main", "-m", "A colleague's", "main^{tree}")
    bare.git("update-ref", "refs/heads/main", later)
    before = project.git("for-each-ref")
    assert "is on origin" in remote.push(project.session(), "origin")
    assert project.git("for-each-ref") == before


def test_a_row_is_what_tells_held_out_data_from_other_text(tmp_path):
    lines = ["\ufeffname,result,date", ROW, "1,0", "internationally", *["the same again"] * 2]
    files = {"test.csv": "\r\n".join(lines), "test.py": "import pytest as tool\n"}
    Project(tmp_path, {f"hidden/{name}": text for name, text in files.items()})
    held_out = HeldOut(tmp_path, Config(), Sharing(hidden=["hidden/"]))
    text = " ".join([*lines[2:], "name,result,date", files["test.py"]])
    assert held_out.blank(f"'a\\n{ROW}' {text}") == f"'a\\n[held out]' {text}"


@pytest.mark.real
def test_the_plan_of_an_evaluation_holds_no_key(tmp_path):
    key = "sk-live-4f9a8b7c6d5e4f3a2b1c"
    plans = []

    def read_plans(tree, event):
        plans.extend(path.read_bytes() for path in tmp_path.rglob("plan.pickle"))

    project = Project(tmp_path, task={"eval": {"test": None}}, llm={"api_key": key})
    project.run(listener=read_plans)
    assert plans and not any(key.encode() in plan for plan in plans)
