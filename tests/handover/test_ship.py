import json
import os
import re
import shutil
import signal
import socketserver
import subprocess
import threading
from http.server import BaseHTTPRequestHandler

import pytest
import yaml

from arbor.handover import shipment
from arbor.measure.measurer import Measurer
from tests.support.projects import BIN, Project

EXACT = {"task": {"metric": {"exact": True}}, "gate": {"kind": "noise"}}
# The score is the larger of a and b, plus c. `helper` is a file that code may need.
EVAL = """. ./values.sh || exit 1; echo "score: $(( (a > b ? a : b) + c ))"\n"""


def study(path, *ideas, values="a=1\nb=1\nc=0\n", **config):
    project = Project(path, {"eval.sh": EVAL, "values.sh": values}, **EXACT)
    return project, project.run(*ideas, **config)


def shipped(project):
    return project.git("log", "--format=%an: %s", "main..research/x/ship").splitlines()[::-1]


def test_a_change_that_a_later_one_made_idle_or_replaced_is_dropped_and_one_that_is_needed_stays(
    tmp_path,
):
    ideas = [
        "sed -i s/a=1/a=2/ values.sh # for @team, fixes #1",
        "sed -i s/c=0/c=1/ values.sh",
        "echo 'ten=10' > helper.sh; sed -i s/c=1/c=2/ values.sh",
        "sed -i s/b=1/b=5/ values.sh",
        "echo '. ./helper.sh; c=$((c + ten))' >> values.sh",
        "sed -i s/b=5/b=0/ values.sh",
    ]
    project, tree = study(tmp_path, *ideas)
    before = project.users_state()
    code, output = project.arbor("ship")
    assert code == 0, output
    assert output.index("evaluations") < output.index("Taking out")
    made = shipment.stored(project.session())
    assert [share.fate for share in made.shares] == ["idle", "replaced", "needed", "earns", "earns"]
    assert shipped(project) == [f"test: {idea}" for idea in ideas[2:5]]
    assert project.git("diff", "--name-only", "main", "research/x/ship").split() == [
        "helper.sh",
        "values.sh",
    ]
    assert project.git("show", "research/x/ship:values.sh").startswith("a=1\nb=5\nc=2\n")
    assert (made.outcome.after, made.outcome.is_proven) == (tree.trunk.test, True)
    text = (project.session().path / "PULL_REQUEST.md").read_text()
    for words in (
        "from 1 to 17 on the held-out test",
        "| +4 |",
        "No gain on dev",
        "arbor verify x --ship",
    ):
        assert words in text
    # A change whose lines were rewritten may live on, so it is never said to be left out.
    alone, _, left_out = text.partition("These won at first")
    assert "s/c=0/c=1/" in alone and "s/c=0/c=1/" not in left_out
    assert "When it was new, the study measured: gain +1 " in output.partition("folded")[2]
    first_message = " ".join(project.git("log", "-1", "--format=%B", "research/x/ship~2").split())
    assert f"An earlier change is folded in: {ideas[1]}." in first_message
    assert "runs are used again" in project.arbor("ship")[1]
    assert "@team" not in text and "#1" not in text
    assert project.users_state() == before
    assert "The recorded result holds" in project.arbor("verify", "--ship")[1]


def test_a_reviewer_is_told_what_is_measured_and_what_was_done_and_not_what_was_predicted(tmp_path):
    files = {
        "eval.sh": EVAL,
        "values.sh": "a=8\nb=1\nc=0\n",
        "arbor-bench/README.md": "# It\n\nThe larger.\n\nMore\n",
    }
    project = Project(
        tmp_path,
        files,
        task={"metric": {"exact": True, "direction": "minimize"}},
        gate={"kind": "noise"},
    )
    project.run("# Lower a\nsed -i s/a=8/a=2/ values.sh; echo It is 2 now.")
    project.git(
        "update-ref",
        "refs/remotes/origin/main",
        project.git("commit-tree", "-m", "Other", "HEAD^{tree}"),
    )
    assert "Your own branch has 1 commit that no remote has" in project.arbor("ship")[1]
    text = (project.session().path / "PULL_REQUEST.md").read_text()
    for words in (
        "(75.0% lower)",
        "What is measured: The larger.\n",
        "**Lower a.** It is 2 now.",
        "sh eval.sh dev",
    ):
        assert words in text
    trailer = f"Arbor-Node: {project.session().load().started.id[:12]}/1"
    message = project.git("log", "-1", "--format=%B", "research/x/ship")
    assert message == f"Lower a\n\nIt is 2 now.\n\n{trailer}"
    assert "Lower a. sed" in project.arbor("show")[1]


def test_it_goes_on_after_a_kill_and_rebases_onto_a_branch_that_has_moved(tmp_path, monkeypatch):
    ideas = ["sed -i s/a=1/a=2/ values.sh", "sed -i s/c=0/c=1/ values.sh"]
    project, _ = study(tmp_path, *ideas, values="a=1\n\nb=1\n\nc=0\n")
    project.write({"values.sh": "a=1\n\nb=3\n\nc=0\n"})
    project.git("commit", "-qam", "Later work")
    runs = project.session().path / "ship-runs"
    measure = Measurer.measure

    async def die_after_two_runs(*args, **options):
        if len(list(runs.rglob("run.json"))) >= 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return await measure(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Measurer, "measure", die_after_two_runs)
        assert project.arbor("ship")[0] == -signal.SIGKILL
    taken = {note: note.stat().st_mtime_ns for note in runs.rglob("run.json")}
    code, output = project.arbor("ship")
    assert code == 0 and "rebased" in output, output
    assert "score went from 3 to 4" in output
    assert {note: note.stat().st_mtime_ns for note in taken} == taken
    assert shipped(project) == ["test: sed -i s/c=0/c=1/ values.sh"]
    assert [path.name for path in project.session().path.parent.iterdir() if path.is_dir()] == ["x"]

    assert project.arbor("ship", "--no-ablation")[0] == 0 and len(shipped(project)) == 2
    project.write({"values.sh": "a=1\n\nb=3\n\nc=7\n"})
    project.git("commit", "-qam", "The same line")
    code, output = project.arbor("ship")
    assert code == 2 and "lines of values.sh" in output


@pytest.mark.real
@pytest.mark.heavy  # each stage starts DVC anew
def test_merge_and_ship_bring_a_lock_file_that_matches_the_metrics(tmp_path):
    stage = {
        "cmd": "echo score: $(cat size) > m.yaml",
        "deps": ["size"],
        "metrics": [{"m.yaml": {"cache": False}}],
    }
    files = {
        "dvc.yaml": yaml.safe_dump({"stages": {"score": stage}}),
        "size": "1\n",
        ".dvc/config": "",
    }
    project = Project(tmp_path, files | {".dvc/.gitignore": "/tmp\n/cache\n"}, **EXACT)

    def dvc(*args):
        return subprocess.run(
            [BIN / "dvc", *args], cwd=tmp_path, capture_output=True, text=True
        ).stdout

    dvc("repro")
    project.git("add", "-A")
    project.git("commit", "-qm", "Run it")
    project.configure(task={"eval": {"dev": {"stage": "score"}, "test": None}})
    project.run("echo 2 > size", gate={"max_repeats": 1})
    assert project.arbor("ship")[0] == project.arbor("merge")[0] == 0
    assert (tmp_path / "m.yaml").read_text() == "score: 2\n"
    assert json.loads(dvc("status", "--json")) == {}
    assert "arbor" not in (tmp_path / "dvc.lock").read_text()
    assert not project.git("diff", "HEAD", "research/x/ship")
    assert set(project.git("log", "--format=%an %cn").splitlines()) == {"test test"}
    assert not project.git("log", "--oneline", "--full-history", "--", ".arbor-eval")


@pytest.mark.parametrize(
    ("gain", "interval", "is_proven"),
    [
        (2, [1, 3], True),
        (2, None, True),  # an exact metric
        (2, [1, 3], False),  # a guard was broken
        (2, None, False),
        (-1, [-2, 0], False),
        (0, [-1, 1], True),  # it won in a further objective
        (-1, None, True),
    ],
)
def test_a_ship_json_of_release_63c06bb_is_as_proven_as_it_was(gain, interval, is_proven):
    outcome = {
        "split": "test",
        "metric": "score",
        "direction": "maximize",
        "before": 5,
        "after": 5 + gain,
        "gain": gain,
        "interval": interval,
        "runs": [2, 2],
        "is_noisy": interval is not None,
        "is_proven": is_proven,
        "reason": "As it was said.",
        "others": [{"name": "size", "before": 9, "after": 4}],
    }
    stored = {"base": "a" * 40, "commit": "b" * 40, "shares": [], "outcome": outcome, "data": {}}
    read = shipment.parse(json.dumps(stored).encode())
    assert (read.outcome.is_proven, read.outcome.reason) == (is_proven, "As it was said.")
    assert shipment.parse(read.model_dump_json().encode()) == read


class GitHub(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append(asked)
        repository = {"id": "R", "name": "r", "owner": {"login": "o"}, "viewerPermission": "WRITE"}
        repository |= {"defaultBranchRef": {"name": "main"}, "pullRequests": {"nodes": []}}
        if "repo_000" in asked["query"]:
            data = {"repo_000": repository, "viewer": {"login": "o"}}
        elif "createPullRequest" in asked["query"]:
            request = {"id": "P", "url": "http://localhost/o/r/pull/7"}
            data = {"createPullRequest": {"pullRequest": request}}
        else:
            data = {"repository": repository}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.skipif(not shutil.which("gh"), reason="needs gh")
@pytest.mark.offline
def test_pr_pushes_the_branch_and_opens_the_request_with_the_real_gh(tmp_path, home, monkeypatch):
    project, _ = study(tmp_path / "mine", "sed -i s/a=1/a=2/ values.sh")
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote"], check=True)
    project.git("remote", "add", "origin", "https://github.localhost/o/r.git")
    project.git("remote", "add", "mirror", str(tmp_path / "remote"))
    with socketserver.UnixStreamServer(str(home / "gh.sock"), GitHub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (home / "config.yml").write_text(f"http_unix_socket: {home / 'gh.sock'}\n")
        for name, value in {
            "CONFIG_DIR": home,
            "HOST": "github.localhost",
            "TOKEN": "x",
            "NO_UPDATE_NOTIFIER": 1,
        }.items():
            monkeypatch.setitem(os.environ, f"GH_{name}", str(value))
        code, output = project.arbor("ship", "--pr", "--remote", "mirror", "--yes")
        server.shutdown()
    assert code == 0 and "pull/7" in output, output
    request = server.asked[-1]["variables"]["input"]
    assert (request["baseRefName"], request["headRefName"]) == ("main", "research/x/ship")
    assert request["body"] == (project.session().path / "PULL_REQUEST.md").read_text()
    assert "research/x/ship" in project.git("ls-remote", "mirror")


def test_after_a_study_that_never_repeated_a_run_ship_still_allows_for_noise(tmp_path):
    noisy = """. ./values.sh; echo "score: $((a + c)).$((ARBOR_SEED % 1000))"\n"""
    files = {"eval.sh": noisy, "values.sh": "a=1\nb=1\nc=0\n"}
    project = Project(tmp_path, files, gate={"kind": "margin", "max_repeats": 3})
    project.run("sed -i s/a=1/a=50/ values.sh", "sed -i s/c=0/c=50/ values.sh")

    code, output = project.arbor("ship")
    assert code == 0, output
    assert all(share.interval for share in shipment.stored(project.session()).shares)
    fewest, most = re.search(r"about (\d+) to (\d+) evaluations", output).groups()
    runs = list((project.session().path / "ship-runs").glob("*/*/run.json"))
    assert int(fewest) <= len(runs) <= int(most)
