"""The pull request: its words, the edits that people make to it, and the real `gh`."""

import json
import shutil
import socketserver
import subprocess
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from arbor.errors import UsageError
from arbor.handover import request_file
from arbor.handover.description import described, titled
from arbor.tree import Node
from tests.support.projects import EVAL, Project

HYPOTHESIS = """Cache the distances
- Mechanism: Each pair is computed twice.
- Claim: It halves the time.
- Conflicts: none, though node 3 failed."""
TEXT = "**From 1 to {}.**\n\nGoal: more\n\n## The changes\n\n- One\n"


@pytest.mark.parametrize(
    ("report", "description"),
    [
        ("Let me run it again. Dev is 0.7 now.", "Each pair is computed twice."),
        ("Done. I added a table. Dev rose to 0.7.\n\nIt was slow at first.", "I added a table."),
        ("Done!\n\n**Change:** `dist` keeps\na table.\n\nI tried LRU.", "`dist` keeps\na table."),
        ("Change: It keeps a table.\nLeft out: a.log.", "It keeps a table."),
    ],
)
def test_a_change_is_described_without_working_remarks(report, description):
    node = Node(id="1", parent="ROOT", hypothesis=HYPOTHESIS)
    node.report = report
    assert described(node) == description


@pytest.mark.parametrize(
    ("hypothesis", "report", "title"),
    [
        ("sed -i s/1/2/ a.py", "Change: Look twice. It is cheap.", "Look twice"),
        ("echo 2 > depth", "Done.", "echo 2 > depth"),
        (HYPOTHESIS, "Change: Look twice.", "Cache the distances"),
    ],
)
def test_a_command_is_a_title_only_if_there_is_no_other(hypothesis, report, title):
    node = Node(id="1", parent="ROOT", hypothesis=hypothesis)
    node.report = report
    assert titled(node) == title


def test_the_users_edits_outlast_new_results_and_a_clash_is_never_sent(tmp_path):
    session = Project(tmp_path).session()
    session.path.mkdir(parents=True)
    file = session.path / "PULL_REQUEST.md"
    request_file.save(session, TEXT.format(2))
    as_on_windows = f"\ufeff{TEXT.format(2)}\nDeploy on Friday.".replace("\n", "\r\n")
    file.write_bytes(as_on_windows.encode())
    for score in (2, 3, 4):
        request_file.save(session, TEXT.format(score))
        assert request_file.current(session) == f"{TEXT.format(score)}\nDeploy on Friday.\n"

    file.write_text(TEXT.format("four"))
    for _ in range(2):
        request_file.save(session, TEXT.format(5))
        with pytest.raises(UsageError, match=r"PULL_REQUEST\.new\.md"):
            request_file.current(session)
    new = session.path / "PULL_REQUEST.new.md"
    assert new.read_text() == TEXT.format(5)
    new.unlink()
    assert request_file.current(session) == TEXT.format("four")


class GitHub(BaseHTTPRequestHandler):
    """Answers what gh asks about one request. As GitHub does now, it knows no `projectCards`."""

    def do_POST(self):
        asked = self.read()
        query = asked["query"]
        requests = [self.server.request] if self.server.request else []
        repository = {"id": "R", "name": "p", "owner": {"login": "org"}, "viewerPermission": "READ"}
        repository |= {"defaultBranchRef": {"name": "main"}}
        if "projectCards" in query:
            self.reply({"errors": [{"message": "Projects (classic) is being deprecated"}]})
        elif "repo_000" in query:
            self.reply({"data": {"repo_000": repository, "viewer": {"login": "me"}}})
        elif "createPullRequest" in query:
            self.create(asked["variables"]["input"])
        elif "pullRequests" in query:
            found = {"pullRequests": {"nodes": requests}, "defaultBranchRef": {"name": "main"}}
            self.reply({"data": {"repository": found}})
        else:
            self.reply({"data": {"repository": repository}})

    def create(self, fields):
        owner, _, branch = fields["headRefName"].rpartition(":")
        if owner != "me":
            self.reply({"errors": [{"message": "Head ref must be a branch"}]})
            return
        link = {"id": "P", "url": "http://github.localhost/org/p/pull/7"}
        self.server.request = link | {
            "number": 7,
            "state": "OPEN",
            "title": fields["title"],
            "body": fields["body"],
            "baseRefName": fields["baseRefName"],
            "headRefName": branch,
            "isCrossRepository": True,
            "headRepositoryOwner": {"login": owner},
        }
        self.reply({"data": {"createPullRequest": {"pullRequest": link}}})

    def do_PATCH(self):
        assert self.path.endswith("/repos/org/p/pulls/7")
        self.server.request |= self.read()
        self.reply({})

    def read(self):
        return json.loads(self.rfile.read(int(self.headers["content-length"])))

    def reply(self, content):
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def github(home, monkeypatch):
    with socketserver.UnixStreamServer(str(home / "gh.sock"), GitHub) as server:
        server.request = None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        (home / "config.yml").write_text(f"http_unix_socket: {home / 'gh.sock'}\n")
        variables = {"CONFIG_DIR": home, "HOST": "github.localhost", "TOKEN": "x"}
        for name, value in (variables | {"NO_UPDATE_NOTIFIER": 1}).items():
            monkeypatch.setenv(f"GH_{name}", str(value))
        yield server
        server.shutdown()


@pytest.fixture
def fork(tmp_path, monkeypatch):
    """Return a project whose origin is a fork that lags behind, with a study that has a result."""
    project = Project(tmp_path / "mine", task={"metric": {"exact": True}}, gate={"max_repeats": 1})
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\nfor last; do :; done\ncd {tmp_path} && exec sh -c "$last"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("GIT_SSH_COMMAND", str(ssh))
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    for remote, owner in (("origin", "me"), ("upstream", "org")):
        project.git("commit", "-qm", f"On {remote}", "--allow-empty")
        project.git("clone", "-q", "--bare", ".", tmp_path / owner / "p.git")
        project.git("remote", "add", remote, f"git@github.localhost:{owner}/p.git")
    project.git("fetch", "-q", "--all")
    project.run("echo 1 > src/a.txt")
    return project


def gain_on_main(project, points):
    project.write({"src/base.txt": f"{points}\n"})
    project.git("commit", "-qam", f"Gain {points}")


@pytest.mark.skipif(not shutil.which("gh"), reason="needs gh")
@pytest.mark.offline
@pytest.mark.heavy
def test_a_request_from_a_fork_keeps_the_edits_and_commits_of_people(fork, github, tmp_path):
    code, output = fork.arbor("ship", "--pr")
    assert code == 0 and "pull/7" in output, output
    assert github.request["baseRefName"] == "main" and "from 50 to 51" in github.request["body"]

    on_github = github.request["body"].replace("\n", "\r\n") + "\r\nDeploy on Friday."
    github.request |= {"title": "A better title", "body": on_github}
    gain_on_main(fork, 10)
    code, output = fork.arbor("ship", "--pr")
    assert code == 2 and "Gain 10" in output and github.request["body"] == on_github
    code, output = fork.arbor("ship", "--pr", "--yes")
    assert code == 0, output
    assert github.request["title"] == "A better title"
    assert "from 60 to 61" in github.request["body"] and "Friday" in github.request["body"]

    origin = Project.at(tmp_path / "me/p.git")
    branch = "refs/heads/research/x/ship"
    review = origin.git("commit-tree", "-p", branch, "-m", "Review", f"{branch}^{{tree}}")
    origin.git("update-ref", branch, review)
    assert fork.arbor("ship", "--pr")[0] == 0
    gain_on_main(fork, 20)
    code, output = fork.arbor("ship", "--pr", "--yes")
    assert code == 2 and origin.git("rev-parse", branch) == review

    subprocess.run(output.splitlines()[-1], shell=True, cwd=fork.path, check=True)
    assert fork.arbor("ship", "--pr")[0] == 0
    assert "from 70 to 71" in github.request["body"]
    assert origin.git("log", "-1", "--format=%s", branch) == "Review"
    assert origin.git("rev-parse", f"{branch}^") == fork.git("rev-parse", branch)


def shipped_text(project):
    code, output = project.arbor("ship", "--yes")
    assert code == 0, output
    return (project.session().path / "PULL_REQUEST.md").read_text()


def test_a_reviewer_is_shown_the_numbers_that_changed_without_a_guard(tmp_path):
    script = f'{EVAL}echo "false_alarms_$1: $(cat src/*.txt | wc -l)"; echo rows: 7\n'
    script += "[ -e src/a.txt ] || echo only_before: 3\n"
    project = Project(tmp_path, {"eval.sh": script}, task={"metric": {"name": "score"}})
    project.run("echo 1 > src/a.txt")
    text = shipped_text(project)
    assert "| false_alarms_dev | 1 | 2 |" in text and "| only_before | 3 | - |" in text
    assert project.arbor("report")[0] == 0
    report = (project.session().path / "REPORT.md").read_text()
    assert "| no guard holds it | dev | 1 | 2 |" in report
    for shared in (text, report):
        assert "| rows" not in shared and "alarms_test" not in shared.replace("\\", "")


def test_a_reviewer_is_told_of_committed_models_that_were_not_trained_again(tmp_path):
    files = {"out/model.joblib": "old", "data/words.pkl": "no model"}
    project = Project(tmp_path, files)
    project.run("echo 1 > src/a.txt")
    text = shipped_text(project)
    assert "train them again:\n\n- out/model.joblib\n\n" in text and "words.pkl" not in text


def test_an_idea_that_lost_a_conflict_is_not_said_to_have_no_gain(tmp_path):
    signal = tmp_path / "signals/merged"
    project = Project(tmp_path / "repo", sandbox={"writable": [str(signal.parent)]})
    resolves_badly = (
        f"until [ -e {signal} ]; do sleep 0.05; done; "
        "if grep -q '<<<' src/base.txt; then echo 9; else echo 20; fi > new; mv new src/base.txt"
    )
    project.run(
        "echo 10 > src/base.txt",
        resolves_badly,
        coordinator={"parallel": 2},
        listener=lambda tree, event: event.type == "merged" and signal.touch(),
    )
    text = shipped_text(project)
    assert "It conflicted with another change" in text and "No gain on dev" not in text
