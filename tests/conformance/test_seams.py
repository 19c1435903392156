"""The evaluator, the store of experiments and the store of runs each agree with their twin."""

import asyncio
import json
import os
import subprocess
import sys
import uuid
from contextlib import closing

import pytest

from arbor.errors import LabError
from arbor.lab import experiment_ref
from arbor.lab.dvc.store import UnreadableCommit
from arbor.lab.evaluation.evaluator import JobTracker, Request, Result
from arbor.lab.lab import Lab
from arbor.measure.runs import JournalRuns, MemoryRuns
from arbor.tree import ROOT, Code, Ledger, Measurement, RunFiles, Session, Sharing, events as ev
from tests.support import twins
from tests.support.projects import Project

REPORTING = """import json, os
seen = {name: os.environ[f"ARBOR_{name}"] for name in ("SPLIT", "STAGE", "NODE")}
print("seen", *seen.values())
score = int(open("src/base.txt").read()) + int(open("data.txt").read())
report = {"score": score, "seed": int(os.environ["ARBOR_SEED"]), "per_example": {"a": 1, "b": 0}}
print(json.dumps(report))
"""


def open_lab(project):
    settings = project.settings()
    home = project.session().path
    home.mkdir(parents=True)
    base = project.git("rev-parse", "HEAD")
    id = uuid.uuid4().hex
    files = RunFiles(home / "evals")
    return Lab(settings.config, project.path, base, settings.private_files, home, id, files)


# tests/lab/test_ray.py runs this file again, on the head of a cluster.
RAY_ADDRESS = os.environ.get("ARBOR_TEST_RAY_ADDRESS")


@pytest.fixture(params=["on_ray"] if RAY_ADDRESS else ["real", "twin"])
def lab(request, tmp_path, monkeypatch):
    if request.param == "twin":
        twins.install(monkeypatch)
    project = Project(
        tmp_path,
        {"eval.sh": "sh src/before.sh && python3 -S eval.py", "eval.py": REPORTING}
        | {"src/before.sh": ""},
        ignored={"data.txt": "50"},
        budget={"stages": {"smoke": {"timeout": 2}}},
        compute={"kind": "ray", "address": RAY_ADDRESS} if RAY_ADDRESS else {},
    )
    with closing(open_lab(project)) as lab:
        yield lab


def commit(lab, files):
    baseline = asyncio.run(lab.commits.baseline(lab.seal.secrets))
    blobs = lab.commits.store({name: text.encode() for name, text in files.items()})
    return lab.project.git.commit_on(baseline.commit, blobs, "A change")


def evaluate(lab, code, key="run", tracker=None, **fields):
    request = Request(key=key, code=code, **{"split": "dev", "seed": 7} | fields)
    result = asyncio.run(lab.evaluator.run(request, tracker or JobTracker()))
    run = Measurement(key=key, node=None, tree=code.tree, split=request.split, seed=request.seed)
    return run.model_copy(update=dict(result))


def log_of(lab, run):
    return (lab.run_files.folder(run.key) / "eval.log").read_text()


def test_a_run_gives_the_score_of_its_commit_and_names_its_files_by_digest(lab):
    handles = []
    code = commit(lab, {"src/base.txt": "4"})
    run = evaluate(lab, code, split="test", node="1", tracker=JobTracker(None, handles.append))
    assert (run.score, run.failure, run.metrics["seed"]) == (54, None, 7)
    assert lab.run_files.examples(run) == {"a": 1, "b": 0}
    assert "seen test full 1" in log_of(lab, run)
    assert len(handles) == 1
    assert run.seconds > 0


def test_a_failure_of_the_code_is_a_result_of_its_own_kind(lab):
    crashed = evaluate(lab, commit(lab, {"src/before.sh": "echo no luck; exit 3"}))
    assert (crashed.score, crashed.failure) == (None, "failed")
    assert "no luck" in crashed.error

    slow = evaluate(lab, commit(lab, {"src/before.sh": "sleep 60"}), "slow", stage="smoke")
    assert (slow.score, slow.failure) == (None, "timeout")


def test_a_survey_changes_with_the_data_and_with_nothing_else(lab):
    def survey():
        return asyncio.run(lab.evaluator.survey(Sharing()))

    before = survey()
    (lab.project.repo / "src/base.txt").write_text("1")
    assert survey() == before
    (lab.project.repo / "data.txt").write_text("51")
    assert survey() != before


def test_an_experiment_is_read_back_and_promoted_only_from_where_trunk_was_left(lab):
    git, store, base = lab.project.git, lab.experiments, lab.project.base
    code = commit(lab, {"src/base.txt": "4"})
    scored = lab.commits.with_result(code, evaluate(lab, code), "Scored")
    store.record("x-n1", scored, "research/x/n1")
    assert git.resolve(experiment_ref(base, "x-n1")) == git.resolve("research/x/n1") == scored
    assert asyncio.run(store.read(scored))["score"] == 54

    git.set_refs({"refs/heads/trunk": code.commit})
    with pytest.raises(LabError, match="moved by hand"):
        asyncio.run(store.promote("x-n1", scored, "trunk", base))
    assert git.resolve("trunk") == code.commit
    for _ in range(2):
        asyncio.run(store.promote("x-n1", scored, "trunk", code.commit))
        assert git.resolve("trunk") == scored

    broken = commit(lab, {"dvc.yaml": "stages: ["})
    with pytest.raises(UnreadableCommit):
        asyncio.run(store.read(broken.commit))


ELSEWHERE = """import asyncio, json, sys
from contextlib import closing
from pathlib import Path
from arbor.config import Config
from arbor.lab.lab import Lab
from arbor.lab.evaluation.evaluator import JobTracker, Request
from arbor.tree import RunFiles
sent = json.load(sys.stdin)
repo = Path.cwd()
home = repo / ".arbor/sessions/worker"
home.mkdir(parents=True)
config = Config.model_validate(sent["config"])
with closing(Lab(config, repo, sent["base"], [], home, "worker", RunFiles(home / "evals"))) as lab:
    request = Request.model_validate(sent["request"])
    print(asyncio.run(lab.evaluator.run(request, JobTracker())).model_dump_json())
"""


def test_a_request_travels_as_json_to_another_process_in_another_clone(tmp_path):
    project = Project(tmp_path / "here")
    with closing(open_lab(project)) as lab:
        code = commit(lab, {"src/base.txt": "4"})
    project.git("branch", "candidate", code.commit)
    project.git("clone", "-q", ".", str(tmp_path / "there"))
    request = Request(key="run", code=code, split="test", seed=1).model_dump(mode="json")
    sent = {"config": lab.config.without_secrets(), "base": lab.project.base, "request": request}
    assert str(tmp_path) not in json.dumps(sent)

    answer = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE], cwd=tmp_path / "there", input=json.dumps(sent).encode()
    )
    assert Result.model_validate_json(answer).score == 54


@pytest.fixture(params=["journal", "memory"])
def runs(request, tmp_path):
    config = Project(tmp_path).settings().config
    code = Code(commit="c", tree="t")
    if request.param == "memory":
        yield MemoryRuns(config, RunFiles(tmp_path / "evals"), code, Sharing(), is_sealed=True)
        return
    with closing(Ledger(Session(tmp_path))) as ledger:
        names = dict.fromkeys(["id", "run", "repo", "base", "trunk"], "x")
        ledger.add(ev.Started(**names, code=code, sealed=True, config=config.without_secrets()))
        yield JournalRuns(config.task, ledger, on_queued=print)


def test_a_store_of_runs_replaces_a_retaken_run_and_knows_a_stale_one(runs):
    first = Measurement(key="k", node=ROOT, tree="t", split="dev", seed=0, score=1, inputs="old")
    runs.add_survey("old", [])
    runs.add(first)
    assert (runs.get("k"), runs.get("other"), runs.is_stale(first)) == (first, None, False)

    runs.add_survey("new", ["data.txt"])
    again = first.model_copy(update={"score": 2, "inputs": "new"})
    runs.add(again)
    assert (runs.is_stale(first), runs.is_stale(again)) == (True, False)
    assert runs.baseline.runs("dev") == [again]

    runs.share(Sharing(untracked=True), afresh=True)
    assert (runs.get("k"), runs.baseline.runs("dev"), runs.sharing.untracked) == (None, [], True)
