"""Every secret here is made up."""

import base64
import html
import json
import shlex
from urllib.parse import quote

import pytest

from arbor.secrets import Secrets
from tests.support.projects import Project

SECRET = 'made"up\\Value-1234&more'


@pytest.mark.parametrize(
    "written",
    [
        json.dumps(json.dumps(SECRET)),
        repr(SECRET),
        shlex.quote(SECRET),
        quote(SECRET),
        html.escape(SECRET),
        "\n".join([SECRET[:11], SECRET[11:]]),
        " ".join(SECRET),
        "\x1b[m\x1b[K".join([SECRET[:11], SECRET[11:]]),
        SECRET.encode().hex(),
        base64.b64encode(f"user:{SECRET}".encode()).decode(),
    ],
)
def test_a_secret_is_blanked_however_it_is_escaped_or_split(written):
    secrets = Secrets([SECRET])
    blanked = secrets(f"before {written} after")
    assert blanked.startswith("before ") and blanked.endswith(" after") and "[redacted]" in blanked
    assert secrets.found_in(written.encode()) and not secrets.found_in(blanked.encode())


def test_a_setting_that_is_named_like_a_key_is_left_alone():
    secrets = Secrets(["accuracy", "/data/keys", "12345678"])
    assert secrets("accuracy /data/keys") == "accuracy /data/keys"


def test_a_secret_is_found_in_addresses_in_a_nested_dotenv_and_in_a_git_remote(tmp_path):
    variables = {
        "FEED": "https://feed.invalid/rows?access_token=FAKE-query-0001&page=2",
        "DB": "Server=db;Uid=me;Pwd=FAKE-connection-0002;",
        "MODEL_KEY": "random_forest_v2",
    }
    project = Project(
        tmp_path, ignored={"api/.env": "MY_KEY=FAKE-nested-0003\n"}, task={"vars": variables}
    )
    project.git("remote", "add", "origin", "https://FAKE-remote-token-00000004@hub.invalid/x.git")
    secrets = Secrets.of(project.settings().config, tmp_path)
    text = (
        "FAKE-query-0001 FAKE-connection-0002 FAKE-nested-0003 FAKE-remote-token-00000004 "
        "random_forest_v2"
    )
    assert secrets(text) == "[redacted] " * 4 + "random_forest_v2"


def test_an_artifact_that_holds_a_secret_voids_its_node(tmp_path):
    project = Project(
        tmp_path, task={"vars": {"HF_TOKEN": "FAKE-vars-0003"}, "artifacts": ["model.bin"]}
    )
    tree = project.run("echo $HF_TOKEN > model.bin")
    assert "model.bin holds an API key" in tree.nodes["1"].reason


def test_no_secret_reaches_a_branch_or_a_record_whatever_its_source(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_LICENSE", "FAKE-executor-0001")
    monkeypatch.setenv("DATABASE_URL", "postgres://user:FAKE-url-0002@db.invalid/x")
    task = {"vars": {"HF_TOKEN": "FAKE-vars-0003"}, "prepare": "set -x; . ./.env"}
    project = Project(
        tmp_path,
        ignored={".env": "MY_KEY=FAKE-dotenv-0004\n"},
        task=task,
        executor={"env": ["AGENT_LICENSE"]},
    )
    first_piece = "${HF_TOKEN%rs-*}"
    in_pieces = f"printf {first_piece}; sleep 0.1; echo ${{HF_TOKEN#{first_piece}}}"
    tree = project.run(
        f"env; {in_pieces}; echo 1 > src/a.txt",
        "echo $HF_TOKEN | base64 > notes; echo 2 > src/a.txt",
    )
    assert [node.status for node in tree.walk()] == ["merged", "failed"]
    assert "notes holds an API key" in tree.nodes["2"].reason
    assert project.arbor("export", "-o", str(project.session().path / "export.html"))[0] == 0
    files = [path for path in project.session().path.rglob("*") if path.is_file()]
    records = [file.read_text(errors="replace") for file in files]
    assert "FAKE-" not in "".join([*records, project.git("log", "--all", "-p")])
