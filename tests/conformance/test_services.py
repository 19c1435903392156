"""The services of this machine are closed to a command, and its own servers work."""

import socket
import tempfile
from contextlib import suppress

import pytest

from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab.sandbox.ports import open_ports
from tests.support.projects import BIN, EVAL

REACH = """import ast, socket, sys
for family, kind, address in ast.literal_eval(sys.argv[1]):
    with socket.socket(family, kind) as client:
        try:
            client.sendto(b"hello", address) if kind == socket.SOCK_DGRAM else client.connect(address)
        except OSError:
            pass
"""
OWN_SERVERS = """import os, socket, tempfile
folder = tempfile.mkdtemp()
for family, address in [(2, ("127.0.0.1", 0)), (2, ("", 0)), (1, folder + "/a"), (1, b"\\0own-%d" % os.getpid())]:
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

    def start_late(tree, event):
        if event.type == "baselined":
            late.listen()

    tree = project.run(reaching(*servers, late) + " && echo tried", listener=start_late)
    assert tree.nodes["1"].report == "tried"
    assert not any(map(was_reached, [*servers, late]))


def test_named_services_are_open_and_no_others(sealed, tmp_path, open_folder, monkeypatch):
    listed, in_variable, docker = (serve(("127.0.0.1", 0)) for _ in range(3))
    named, beside = (serve(f"{open_folder}/{name}", socket.AF_UNIX) for name in ("named", "beside"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://localhost:{in_variable.getsockname()[1]}/")
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{docker.getsockname()[1]}")
    sandbox = {"ports": [listed.getsockname()[1]], "readable": [named.getsockname(), open_folder]}
    servers = [listed, in_variable, named, docker, beside]
    sealed(tmp_path, {"reach.py": REACH}).run(reaching(*servers), sandbox=sandbox)
    assert list(map(was_reached, servers)) == [True, True, True, False, False]


def test_a_commands_own_servers_work(sealed, tmp_path):
    tree = sealed(tmp_path, {"own.py": OWN_SERVERS}).run(f"{BIN}/python own.py")
    assert tree.nodes["1"].report.split() == ["reached"] * 5


def test_a_baseline_that_wanted_a_service_is_refused_though_it_scored(sealed, tmp_path):
    server = serve(("127.0.0.1", 0))
    port = server.getsockname()[1]
    project = sealed(tmp_path, {"reach.py": REACH, "eval.sh": f"{reaching(server)}\n{EVAL}"})
    with pytest.raises(UsageError, match=rf"add {port} to sandbox\.ports"):
        project.run("true")
    assert project.run("true", sandbox={"deny": [f"localhost:{port}"]}).root.dev == 50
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
