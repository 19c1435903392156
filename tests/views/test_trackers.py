"""What a study sends to an experiment tracker, and what it does when that fails."""

import math
import sys

import pytest

from arbor.curves.own_runs import read_mlflow_run, read_wandb_run
from arbor.errors import UsageError
from arbor.lab.evaluation.own_logs import read_own_logs
from arbor.secrets import Secrets
from arbor.study import tracking
from arbor.tree import events as ev
from arbor.views.outgoing import Outgoing
from arbor.views.report.report import write_report
from arbor.views.trackers.runs import StudyRuns
from arbor.views.trackers.sending import send_news
from tests.support.projects import EVAL, Project, outcomes

WIN = "echo 5 > src/a.txt; echo 'fit: {rate: 0.2}' > params.yaml"
LOSES_ON_TEST = "echo 2 > src/b.txt; echo -4000 > src/b.test"
MLFLOW_RUN = f".arbor-mlruns/0/{'a' * 32}"
# It writes what MLflow's client would. Its curve ends in the split's own number.
LOGGING = f"""mkdir -p {MLFLOW_RUN}/metrics {MLFLOW_RUN}/params; cd {MLFLOW_RUN}; touch meta.yaml
printf "1 9 0\\n2 $(cat ../../../src/base.$1) 1\\n" > metrics/loss; printf 32 > params/batch
cd ../../..
{EVAL}"""
FILES = {
    "eval.sh": LOGGING,
    "src/base.dev": "0\n",
    "src/base.test": "7000\n",
    "params.yaml": "fit: {rate: 0.1}\n",
}


class Recorder:
    title = "Recorder"
    command = ""
    group_url = "http://localhost/study"

    def __init__(self, destination="here", refuses=None):
        self.destination = destination
        self.refuses = refuses
        self.runs = {}

    def send(self, run):
        node = run.labels["node"]
        if node == self.refuses:
            raise ConnectionError("refused")
        self.runs[node] = run
        return f"http://localhost/{node}"

    def catch_up(self, project):
        session = project.session()
        self.runs = {}
        send_news(session, StudyRuns(Outgoing.of(session)), self, lambda: None)
        return self.runs


def notes(project, word):
    texts = [event.text for event in project.events() if isinstance(event, ev.Noted)]
    return [text for text in texts if word in text]


def test_each_node_is_a_run_with_all_that_dev_showed_and_nothing_held_out(tmp_path):
    project = Project(tmp_path, FILES)
    tree = project.run(WIN, LOSES_ON_TEST, "echo 'echo 1' > eval.sh")
    runs = Recorder().catch_up(project)

    verdicts = {node: run.labels["verdict"] for node, run in runs.items()}
    assert verdicts == {"ROOT": "baseline", "1": "merged", "2": "not merged", "3": "failed"}
    winner = runs["1"]
    assert (winner.labels["hypothesis"], winner.commit) == (WIN, tree.nodes["1"].commit)
    assert winner.metrics == {"dev/score": 55, "dev_gain": 5}
    assert (winner.settings["params.fit.rate"], winner.settings["batch"]) == (0.2, "32")
    assert runs["ROOT"].settings["params.fit.rate"] == 0.1
    assert [(curve.name, curve.points) for curve in winner.curves] == [("loss", [(0, 9), (1, 0)])]

    assert (tree.root.test, tree.nodes["1"].test, tree.nodes["2"].test) == (7050, 7055, 3057)
    assert "3057" in tree.nodes["2"].reason
    for run in runs.values():
        texts = [run.name, run.description, run.labels.get("reason"), run.settings, run.metrics]
        assert not [score for score in ("7000", "705", "3057", "3998") if score in repr(texts)]
    assert len(notes(project, "add tracker=mlflow")) == 1


def test_only_news_is_sent_a_refused_run_blocks_no_other_and_the_report_links_to_each(tmp_path):
    project = Project(tmp_path)
    project.run(WIN, "echo -1 > src/b.txt")
    refusing = Recorder(refuses="1")
    with pytest.raises(ConnectionError):
        refusing.catch_up(project)
    assert list(refusing.runs) == ["ROOT", "2"]
    assert "It lacks 1 experiment" in write_report(project.session()).read_text()

    assert list(Recorder().catch_up(project)) == ["1"]
    assert Recorder().catch_up(project) == {}
    report = write_report(project.session()).read_text()
    for page in ("study", "ROOT", "1", "2"):
        assert f"](<http://localhost/{page}>)" in report
    assert "It lacks" not in report

    elsewhere = Recorder("elsewhere").catch_up(project)
    assert list(elsewhere) == ["ROOT", "1", "2"]
    assert elsewhere["2"].key == refusing.runs["2"].key


@pytest.mark.parametrize(
    ("sender", "cause"),
    [
        ("echo noise; echo arbor: no route.; exit 1", ": no route. "),
        ("kill -ALRM $$", "it took no run in 60 seconds"),
        ("kill -KILL $$", "its client ended with code -9"),
    ],
)
def test_a_tracker_that_fails_stops_nothing_and_is_said_once(tmp_path, monkeypatch, sender, cause):
    monkeypatch.setattr(tracking, "SENDER", ["sh", "-c", f'echo >> "$0/tries"; {sender}'])
    monkeypatch.setattr(tracking, "_SECONDS_BETWEEN_SENDINGS", 0)
    project = Project(tmp_path, tracker="mlflow")
    assert outcomes(project.run(WIN)) == {"1": ("merged", 55)}
    assert len((project.session().path / "tries").read_text()) > 1
    (note,) = notes(project, "tracker=mlflow")
    assert cause in note


def test_nothing_is_sent_beside_timed_runs(tmp_path, monkeypatch):
    sender = 'tail -n 1 "$0/events.jsonl" >> "$0/seen"'
    monkeypatch.setattr(tracking, "SENDER", ["sh", "-c", sender])
    project = Project(tmp_path, tracker="wandb", task={"eval": {"exclusive": True}})
    project.run(WIN)
    (seen,) = (project.session().path / "seen").read_text().splitlines()
    assert '"type":"stopped"' in seen


def test_a_missing_client_is_refused_before_the_study(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    project = Project(tmp_path)
    with pytest.raises(UsageError, match=r"pip install '\.\[wandb\]'"):
        project.run(WIN, tracker="wandb")
    assert not project.session().path.exists()


def test_damaged_logs_are_read_as_far_as_they_go():
    run = read_mlflow_run({"metrics/a/b": b"1 0.5 0\n2 nan 1 set digest\n\xff\n3 0.2"})
    first, second = run.series["a/b"]
    assert first == (0, 0.5) and second[0] == 1 and math.isnan(second[1])
    for content in (b"", b":W&B\xe1\xbe\0" + b"\1" * 999, b":W&B\xe1\xbe\0\0\0\0\0\2\0\1\x10\5"):
        assert not read_wandb_run(content).series


def test_own_logs_are_read_without_following_links_or_keeping_secrets(tmp_path):
    secret = "sk-0123456789abcdefABCDEF"
    run = tmp_path / "checkout" / MLFLOW_RUN
    (run / "params").mkdir(parents=True)
    (run / "meta.yaml").touch()
    (run / "params/key").write_text(secret)
    (tmp_path / "outside").write_text("held out")
    (run / "params/linked").symlink_to(tmp_path / "outside")
    (tmp_path / "scorer").mkdir()
    (tmp_path / "scorer/.arbor-mlruns").symlink_to(tmp_path / "checkout/.arbor-mlruns")

    own = read_own_logs([tmp_path / "checkout", tmp_path / "scorer"], Secrets([secret]))
    assert [values.settings for values in own.values] == [{"key": "[redacted]"}]
    assert own.scorers == []


def test_the_baseline_has_the_further_metrics_that_nodes_have(tmp_path):
    project = Project(tmp_path, {"eval.sh": f"echo MAE: 0.5\n{EVAL}"})
    project.run()
    assert Recorder().catch_up(project)["ROOT"].metrics == {"dev/score": 50, "dev/MAE": 0.5}
