"""No command reaches the user's experiment trackers, which may hold held-out scores."""

import socket

import pytest

from arbor.lab.sandbox import trackers
from tests.support.labs import as_agent, baseline_score
from tests.support.projects import BIN, Project

KEY = "0123456789abcdef0123456789abcdef01234567"
SCORE = "test accuracy 0.987"


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def trying(port):
    return f"bash -c ': <> /dev/tcp/127.0.0.1/{port}' 2> /dev/null && echo open || echo closed"


def test_an_agent_gets_no_key_port_or_folder_of_a_tracker(sealed, tmp_path, monkeypatch, server):
    address = f"http://localhost:{server}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    committed = {"mlruns/0/a/metrics/test": SCORE, "conf/wandb/default.yaml": "a setting"}
    ignored = {"mlflow.db": SCORE, "data/wandb/run-20250101_1-a/files/summary.json": SCORE}
    task = {"data": ["data"], "eval": {"dev": f"sh eval.sh dev --tracking-uri {address}"}}
    project = sealed(tmp_path, committed, ignored, task=task)

    reading = f"cat {' '.join([*committed, *ignored])}; git show HEAD:mlruns/0/a/metrics/test"
    output = as_agent(project, f"{reading}; env | grep -E '^(MLFLOW|WANDB)'; {trying(server)}")
    assert "a setting" in output and "WANDB_PROJECT=mine" in output
    assert output.endswith("closed")
    assert not [text for text in (SCORE, KEY, address) if text in output]


def test_the_stores_that_the_users_variables_name_are_closed(tmp_path, monkeypatch):
    config = Project(tmp_path / "repo").settings().config
    monkeypatch.setenv("WANDB_DIR", "/data")
    for address in ("sqlite:////data/my runs?timeout=5", "file:///data/my%20runs", "/data/my runs"):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        stores = trackers.stores_elsewhere(config, tmp_path / "repo")
        assert list(map(str, stores)) == ["/data/my runs", "/data/wandb"]


def test_a_tracker_that_the_task_names_is_open_to_dev_and_never_to_held_out_runs(
    tmp_path, monkeypatch, server
):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    address = f"http://localhost:{server}"
    script = f"""score=0
[ "$MLFLOW_TRACKING_URI" = {address} ] && score=$((score + 1))
[ "$WANDB_API_KEY" = "${{WANDB_API_KEY#0000}}" ] && score=$((score + 10))
[ "$WANDB_MODE" = online ] && score=$((score + 100))
echo score: $score"""
    task = {
        "env": ["WANDB_API_KEY"],
        "vars": {"MLFLOW_TRACKING_URI": address, "WANDB_MODE": "online"},
    }
    project = Project(tmp_path, {"eval.sh": script}, task=task)
    tree = project.run()
    assert (tree.root.dev, tree.root.test) == (111, 0)
    assert "agents can read all that is in that tracker" in project.session().journal.read_text()


def test_python_starts_as_it_would_without_the_redirection(sealed, tmp_path):
    files = {"lib/sitecustomize.py": "print('its own')"}
    project = sealed(tmp_path, files, task={"vars": {"PYTHONPATH": "lib"}})
    code = "import sys; print([path for path in sys.path if 'arbor-python' in path])"
    assert as_agent(project, f'{BIN}/python -c "{code}"').splitlines() == ["its own", "[]"]


def test_a_command_that_sets_its_own_search_path_is_redirected_too(tmp_path):
    files = {
        "lib/wandb/sdk/wandb_init.py": "def init(mode, dir=None): return mode",
        "lib/wandb/sdk/__init__.py": "",
        "lib/wandb/__init__.py": "from wandb.sdk.wandb_init import init",
        "eval.py": "import wandb; print('score:', 1 + (wandb.init(mode='online') == 'offline'))",
    }
    command = f"PYTHONPATH='lib' {BIN}/python eval.py"
    project = Project(tmp_path, files, task={"eval": {"dev": command, "test": None}})
    assert baseline_score(project) == 2
