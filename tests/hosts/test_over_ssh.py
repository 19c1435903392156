"""Studies on real SSH hosts, through the `arbor` program, with nothing replaced."""

import ctypes
import filecmp
import hashlib
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from arbor.hosts.logbook import dismiss_courier
from arbor.tree import Session
from arbor.tree.session import session_folders
from arbor.tree.whereabouts import FILE, Whereabouts
from tests.support.model_server import KEY, ModelServer
from tests.support.projects import Project, outcomes, wait_until
from tests.support.researcher import ideas, researcher
from tests.support.ssh_hosts import DISK, Hosts, make_index, needs_sshd

pytestmark = [pytest.mark.heavy, pytest.mark.journey, needs_sshd, pytest.mark.timeout(1500)]

PATIENCE = 600  # seconds
WAIT_FOR_GO = f"until [ -e {DISK}/go ]; do sleep 0.2; done"  # on a host, until `let_go`


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return make_index(tmp_path_factory.mktemp("index"))


@pytest.fixture
def hosts(tmp_path, tmp_path_factory, index, monkeypatch):
    hosts = Hosts(tmp_path_factory.mktemp("hosts"), index, hidden=tmp_path)
    monkeypatch.setenv("PATH", f"{hosts.programs}{os.pathsep}{os.environ['PATH']}")
    yield hosts
    for folder in session_folders(tmp_path, holding=FILE):
        dismiss_courier(Session(folder))
    hosts.close()


def arbor(project, *args, exit_code=0):
    process = project.start(*args)
    output = process.communicate()[0]
    assert process.returncode == exit_code, output
    return output


def let_go(host):
    (host.disk / "go").touch()


def stay_of(session):
    return Whereabouts.of(session.path).current


def wait_for(session, condition):
    """Wait until the copy at home meets the condition."""

    def is_met():
        stay = stay_of(session)
        if session.has_started and condition(session.load()):
            return True
        assert not (stay and stay.is_over), f"the study has ended: {stay.error}"
        time.sleep(0.5)
        return False

    wait_until(is_met, PATIENCE)


def commits_merged(tree):
    return {node.id: node.commit for node in tree.merged}


def is_editing(node_id):
    return lambda tree: node_id in tree.running


def test_the_demo_lives_through_a_cut_a_killed_client_and_a_wipe_and_ships_at_home(tmp_path, hosts):
    host = hosts.add("alpha")
    folder = Project.at(tmp_path)
    project = Project.at(tmp_path / "arbor-work/flights")
    session = project.session()
    demo = ["task=flights", "profile=smoke", "strategist=search"]

    with folder.start("run", *demo, "--on", "alpha", "--yes", "--run-name", "x") as client:
        try:
            wait_for(session, lambda tree: tree.started)
            arbor(folder, "send", "/pause")  # so that it can't end before all this has happened
            wait_for(session, lambda tree: tree.paused)
            host.cut()
            wait_until(lambda: stay_of(session).problem, PATIENCE)
            assert "may still be running there" in arbor(folder, "show")
            assert "unknown whether" in arbor(folder, "run", "--resume", exit_code=1)
            at_home = session.journal.read_bytes()
            wait_until(lambda: len(host.journal()) > len(at_home), PATIENCE)
            host.reconnect()
            wait_until(lambda: len(session.journal.read_bytes()) > len(at_home), PATIENCE)
            assert client.poll() is None
        finally:
            client.kill()
    dismiss_courier(session)  # as when the laptop restarts

    assert arbor(folder, "send", "/resume").strip() == "Sent /resume."
    wait_for(session, lambda tree: tree.merged)
    host.wipe()
    wait_until(lambda: stay_of(session).is_over, PATIENCE)
    as_wiped = session.load()
    assert not as_wiped.stopped

    host = hosts.add("beta")
    arbor(folder, "run", "--resume", "--on", "beta", "--yes", "--detach")
    arbor(folder, "watch")
    tree = session.load()
    assert commits_merged(as_wiped).items() <= commits_merged(tree).items()
    assert (tree.stopped.reason, tree.cycles, tree.sealed) == ("max_cycles", 4, True)
    assert tree.started.repo.startswith(f"{DISK}/alpha/arbor-host/")
    nodes = json.loads(arbor(folder, "show", "--json"))["nodes"]
    assert session.journal.read_bytes() == host.journal()
    scores = {f"x-n{node['id']}": node["dev"] for node in nodes if node["dev"]}
    assert project.experiments() == scores
    assert project.git("rev-parse", "research/x/trunk") == tree.trunk.commit

    host.cut()
    arbor(folder, "ship", "--no-ablation")
    assert project.git("diff", "--name-only", "main", "research/x/ship") == "params.yaml"
    arbor(folder, "merge")
    assert project.git("diff", "main", "research/x/ship") == ""


def test_a_second_host_gets_the_artifacts_the_held_out_files_and_what_prepare_makes(
    tmp_path, hosts
):
    first = hosts.add("alpha")
    second = hosts.add("beta")
    task = {"artifacts": ["src/weights.test"], "prepare": "echo 1 > src/made.txt"}
    task["hidden"] = ["src/held.test"]
    project = Project(tmp_path, ignored={"src/held.test": "100\n"}, task=task)
    (tmp_path / ".git/info/exclude").write_text("/src/made.txt\n")
    (tmp_path / ".gitignore").write_text("/arbor.yaml\n/src/held.test\n/src/made.txt\n")
    project.git("commit", "-qam", "Ignore what is made")
    with_weights = "echo 5 > src/a.txt; echo 20 > src/weights.test"
    project.configure(
        ideas=[with_weights, "echo 7 > src/b.txt", f"{WAIT_FOR_GO}; echo 9 > src/c.txt"]
    )
    session = project.session()
    before = project.users_state()

    arbor(project, "run", "--on", "alpha", "--yes", "--detach", "--run-name", "x")
    wait_for(session, is_editing("3"))
    merged = commits_merged(session.load())
    assert list(merged) == ["1", "2"]
    first.wipe()
    wait_until(lambda: stay_of(session).is_over, PATIENCE)
    assert "alpha no longer has the study" in arbor(project, "show")

    let_go(second)
    arbor(project, "run", "--resume", "--on", "beta", "--yes")
    tree = session.load()
    assert outcomes(tree) == {"1": ("merged", 56), "2": ("merged", 63), "3": ("merged", 72)}
    assert tree.trunk.test == 72 + 100 + 20
    assert merged.items() <= commits_merged(tree).items()
    assert project.on_trunk("src/c.txt") == "9"
    assert session.journal.read_bytes() == second.journal()
    assert project.users_state() == before


def test_a_host_that_comes_back_is_stopped_and_what_it_did_is_kept(tmp_path, hosts):
    host = hosts.add("alpha")
    depends_on_place = f"if [ -e {DISK}/alpha ]; then {WAIT_FOR_GO}; echo 30; else echo 7; fi"
    for_ever_there = f"[ ! -e {DISK}/alpha ] || sleep 3000; echo 1 > src/c.txt"
    planned = ["echo 5 > src/a.txt", f"({depends_on_place}) > src/b.txt", for_ever_there]
    project = Project(tmp_path, ideas=planned)
    session = project.session()

    arbor(project, "run", "--on", "alpha", "--yes", "--detach", "--run-name", "x")
    wait_for(session, is_editing("2"))
    host.cut()
    wait_until(lambda: stay_of(session).problem, PATIENCE)
    let_go(host)
    wait_until(lambda: host.journal().count(b'"type":"began"') == 3, PATIENCE)

    assert "Add --yes" in arbor(project, "run", "--resume", "--here", exit_code=2)
    arbor(project, "run", "--resume", "--here", "--yes")
    assert "a second copy may be running" in arbor(project, "show")
    ours = session.journal.read_bytes()

    host.reconnect()
    wait_until(lambda: not Whereabouts.of(session.path).unheard, PATIENCE)
    assert not [one for one in host.processes() if "arbor.hosts.job" in command_line(one)]
    assert "worked on 2 experiments, made 1 merge" in arbor(project, "show")
    assert session.journal.read_bytes() == ours
    assert project.on_trunk("src/b.txt") == "7"
    (branch,) = project.git("branch", "--list", "research/x/trunk-*").split()
    assert project.git("show", f"{branch}:src/b.txt") == "30"
    (other,) = tmp_path.glob(".arbor/set-aside/x-*")
    assert json.loads(arbor(project, "show", str(other), "--json"))["best"]["test"] == 85


def command_line(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def test_a_running_study_is_steered_and_resumed_from_home_and_no_key_is_stored(
    tmp_path, hosts, monkeypatch
):
    host = hosts.add("alpha")
    token = "tok-9f8e7d6c5b4a39281706f5e4"
    unneeded = "unneeded-1a2b3c4d5e6f7a8b9c0d"
    monkeypatch.setenv("DATA_TOKEN", token)
    monkeypatch.setenv("OTHER_API_KEY", unneeded)
    digest = hashlib.sha256(token.encode()).hexdigest()
    has_token = f'printf %s "$DATA_TOKEN" | sha256sum | grep -q {digest}'
    script = f'{has_token} && echo "$DATA_TOKEN" && python -c "import built" && sh eval.sh $1'
    setup = 'touch "$(python -c "import site; print(site.getsitepackages()[0])")/built.py"'
    task = {"env": ["DATA_TOKEN"], "eval": {"dev": "sh run.sh dev", "test": "sh run.sh test"}}
    task["setup"] = f"python -c 'import built' || {setup}"
    research = researcher(ideas(f"{WAIT_FOR_GO}; echo 5 > src/a.txt"), ideas("echo 7 > src/b.txt"))

    with server_on(host, research) as server:
        project = Project(tmp_path, {"run.sh": script}, {".env": f"OTHER_API_KEY={unneeded}"})
        project.config = {}
        project.configure(task=task | {"goal": "More"}, llm=server.llm(), gate={"kind": "margin"})
        project.configure(coordinator={"parallel": 1, "max_cycles": 1})
        session = project.session()
        secrets = [secret.encode() for secret in (token, unneeded, KEY)]

        refusal = arbor(project, "run", "--on", "alpha", exit_code=2)
        assert "DATA_TOKEN, llm.api_key" in refusal
        assert not (host.home / "arbor-host").exists()
        with project.start("run", "--on", "alpha", "--yes", "--run-name", "x") as client:
            wait_for(session, is_editing("1"))
            client.send_signal(signal.SIGINT)
            assert "keeps running" in client.communicate()[0]
        assert holders_of(secrets, host) == []
        assert arbor(project, "send", "/steer Think of the children").strip() == "Sent /steer."
        wait_until(lambda: b"Think of the children" in session.journal.read_bytes(), PATIENCE)
        assert "running in another process" in arbor(project, "clean", "--yes", exit_code=2)

        let_go(host)
        arbor(project, "run", "--resume")
        arbor(project, "run", "--resume", "coordinator.max_cycles=2")
    assert outcomes(session.load()) == {"1": ("merged", 55), "2": ("merged", 62)}
    assert session.journal.read_bytes().count(b'"type":"steered"') == 1
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    assert holders_of(secrets, host) == []


def server_on(host, script):
    """Return a model that listens on the host's own loopback."""

    def make():
        with open(host.network) as namespace:  # noqa: PTH123
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return ModelServer(script)

    with ThreadPoolExecutor(1) as thread:  # only that thread enters the namespace
        return thread.submit(make).result()


def holders_of(secrets, host):
    """Return the host's files and command lines that hold one of the secrets."""
    texts = {line: line.encode() for line in map(command_line, host.processes())}
    for folder, _, names in os.walk(host.disk):
        for path in (os.path.join(folder, name) for name in names):  # noqa: PTH118
            if os.path.isfile(path) and not os.path.islink(path):  # noqa: PTH113, PTH114
                with suppress(FileNotFoundError), open(path, "rb") as file:  # noqa: PTH123
                    texts[path] = file.read()
    return [name for name, text in texts.items() if any(secret in text for secret in secrets)]


def test_a_host_is_checked_and_gets_large_data_once_though_the_first_study_is_refused(
    tmp_path, hosts
):
    host = hosts.add("alpha")
    task = {"eval": {"dev": "echo no GPU; exit 3"}}
    project = Project(tmp_path, ignored={"large.bin": "first"}, ideas=["true"], task=task)
    os.truncate(tmp_path / "large.bin", 400_000_000)
    host.cut()
    assert "FAIL  ssh" in arbor(project, "doctor", "--on", "alpha", exit_code=2)
    host.reconnect()
    lines = arbor(project, "doctor", "--on", "alpha").splitlines()
    assert {"ssh", "Arbor", "sandbox"} <= {line.split()[1] for line in lines if line[:2] == "ok"}
    assert not (host.home / "arbor-host/projects").exists()

    with project.start("run", "--on", "alpha", "--yes", "--run-name", "x") as client:
        partial = "arbor-host/projects/*/.arbor/sessions/.transit/data/*.partial"
        wait_until(lambda: list(host.home.glob(partial)), PATIENCE)
        host.cut()
        assert any("Trying again" in line for line in client.stdout)
        host.reconnect()
        output = client.stdout.read()
    assert client.returncode == 2
    assert "The baseline has no score" in output
    assert "Sending the data: 400.0 MB" not in output  # only the rest of it
    assert filecmp.cmp(tmp_path / "large.bin", host.repo / "large.bin", shallow=False)
    assert not project.session().path.exists()
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"

    project.configure(task={"eval": {"dev": "sh eval.sh dev"}}, ideas=["echo 5 > src/a.txt"])
    output = arbor(project, "run", "--on", "alpha", "--yes", "--run-name", "x")
    assert "Installing" not in output
    assert "Sending" not in output
    assert outcomes(project.session().load()) == {"1": ("merged", 55)}


def test_a_study_on_a_host_goes_on_from_a_local_one_and_counts_its_use_of_the_data(tmp_path, hosts):
    hosts.add("alpha")
    project = Project(tmp_path, {"history.txt": "removed long ago"}, ideas=["echo 5 > src/a.txt"])
    project.git("rm", "-q", "history.txt")
    project.git("commit", "-qm", "Remove it")
    arbor(project, "run", "--run-name", "first")
    project.configure(ideas=["git log -p > src/history; echo 7 > src/b.txt"])

    arbor(project, "run", "--from", "first", "--on", "alpha", "--yes", "--run-name", "x")
    tree = project.session().load()
    assert (tree.root.dev, outcomes(tree)) == (55, {"1": ("merged", 62)})
    assert tree.reuse.studies == 1
    assert "removed long ago" not in project.on_trunk("src/history")
    arbor(project, "merge")
    assert {"src/a.txt", "src/b.txt"} <= set(project.git("ls-files").split())
