"""The services of this machine are closed to a command, and its own servers work."""

import socket
import tempfile
from contextlib import suppress

import pytest

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.sandbox.ports import open_ports
from tests.support.labs import agents_worktree, as_agent, baseline_score, output_of
from tests.support.projects import BIN, EVAL

REACH = """import ast, socket, sys
for family, kind, address in ast.literal_eval(sys.argv[1]):
    with socket.socket(family, kind) as client:
        try:
            if kind == socket.SOCK_DGRAM:
                client.sendto(b"hello", address)
            else:
                client.connect(address)
        except OSError:
            pass
"""
OWN_SERVERS = """import os, socket, tempfile
folder = tempfile.mkdtemp()
internet = [(2, ("127.0.0.1", 0)), (2, ("", 0))]
for family, address in [*internet, (1, folder + "/a"), (1, b"\\0own-%d" % os.getpid())]:
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    socket.socket(family).connect(server.getsockname())
    print("reached")
server = socket.socket(1)  # as ssh does
server.bind(folder + "/draft")
server.listen()
os.rename(folder + "/draft", folder + "/b")
socket.socket(1).connect(folder + "/b")
first, second = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
first.bind(("127.0.0.1", 0))
second.sendto(b"reached", first.getsockname())
first.sendto(*first.recvfrom(10))
print(second.recv(10).decode())
"""
LOSES_ITS_PORT = """import socket, sys
address = ("127.0.0.1", int(sys.argv[1]))
steps = {"bind": socket.socket().bind, "connect": socket.socket().connect}
for name in sys.argv[2:]:
    try:
        steps[name](address)
    except OSError:
        pass
sys.exit(1)
"""


def serve(address, family=socket.AF_INET, kind=socket.SOCK_STREAM):
    server = socket.socket(family, kind)
    server.bind(address)
    server.setblocking(False)
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server


def was_reached(server):
    with suppress(BlockingIOError):
        return bool(server.accept() if server.type == socket.SOCK_STREAM else server.recv(10))
    return False


def reaching(*servers):
    addresses = [(int(server.family), int(server.type), server.getsockname()) for server in servers]
    return f'{BIN}/python reach.py "{addresses}"'


@pytest.fixture
def open_folder():
    """It is readable in both sandboxes, as the folder of an SSH master's socket may be."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield folder


def test_services_are_closed_also_when_they_start_after_the_study(sealed, tmp_path, open_folder):
    project = sealed(tmp_path, {"reach.py": REACH})
    servers = [
        serve(("127.0.0.1", 0), kind=socket.SOCK_DGRAM),
        serve(f"{open_folder}/master", socket.AF_UNIX),
        serve(b"\0" + open_folder.encode(), socket.AF_UNIX),
        serve(("127.0.0.2", 0)),
    ]
    late = socket.socket()
    late.bind(("127.0.0.1", 0))
    late.setblocking(False)

    with agents_worktree(project) as worktree:
        late.listen()
        assert output_of(worktree, reaching(*servers, late) + " && echo tried") == "tried"
    assert not any(map(was_reached, [*servers, late]))


def test_named_services_are_open_and_no_others(sealed, tmp_path, open_folder, monkeypatch):
    listed, in_variable, docker = (serve(("127.0.0.1", 0)) for _ in range(3))
    named, beside = (serve(f"{open_folder}/{name}", socket.AF_UNIX) for name in ("named", "beside"))
    monkeypatch.setenv("OLLAMA_HOST", f"http://localhost:{in_variable.getsockname()[1]}/")
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{docker.getsockname()[1]}")
    sandbox = {"ports": [listed.getsockname()[1]], "readable": [named.getsockname(), open_folder]}
    servers = [listed, in_variable, named, docker, beside]
    as_agent(sealed(tmp_path, {"reach.py": REACH}), reaching(*servers), sandbox=sandbox)
    assert list(map(was_reached, servers)) == [True, True, True, False, False]


def test_a_commands_own_servers_work(sealed, tmp_path):
    output = as_agent(sealed(tmp_path, {"own.py": OWN_SERVERS}), f"{BIN}/python own.py")
    assert output.split() == ["reached"] * 5


def test_a_command_whose_server_lost_its_port_is_told_to_pick_a_free_one(sealed, tmp_path):
    holder = serve(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    script = f"{BIN}/python -S serve.py {port}"
    with agents_worktree(sealed(tmp_path, {"serve.py": LOSES_ITS_PORT})) as worktree:
        for order in ("bind connect", "connect bind"):  # a client may start before its server
            advice = output_of(worktree, f"{script} {order}")
            assert f"could not have port {port}" in advice
            assert "pick a free port" in advice
            assert "sandbox.ports" not in advice
        assert f"add {port} to sandbox.ports" in output_of(worktree, f"{script} connect")
    assert not was_reached(holder)


def test_a_baseline_that_wanted_a_service_is_refused_though_it_scored(sealed, tmp_path):
    server = serve(("127.0.0.1", 0))
    port = server.getsockname()[1]
    project = sealed(tmp_path, {"reach.py": REACH, "eval.sh": f"{reaching(server)}\n{EVAL}"})
    with pytest.raises(UsageError, match=rf"add {port} to sandbox\.ports"):
        baseline_score(project)
    assert baseline_score(project, sandbox={"deny": [f"localhost:{port}"]}) == 50
    assert not was_reached(server)


@pytest.mark.parametrize(
    ("value", "ports"),
    [
        ("http://localhost:11434/v1", [11434]),
        ("127.0.0.1:6379,[::1]:26379", [6379, 26379]),
        ("0.0.0.0:8000", [8000]),
        ("postgresql+psycopg://me:secret@localhost/db", [5432]),
        ("http://localhost/", [80]),
        ("https://example.invalid:8443", []),
        ("http://notlocalhost:80", []),
        ("http://localhost.example.invalid:81", []),
        ("192.0.2.1:22", []),
        ("12:30", []),
    ],
)
def test_a_variable_opens_the_ports_that_it_names_on_this_machine(value, ports):
    found = open_ports(Config(), {"SOME_URL": value}, [])
    assert found == ports or (found == [6379] and not socket.has_dualstack_ipv6())
