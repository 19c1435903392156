"""What the user, and their hook, are told when a study ends or needs them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from arbor.errors import UsageError
from tests.support.projects import Project

WIN = "echo 5 > src/a.txt"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.heard.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.heard, server.status = [], 200
        server.address = f"json://127.0.0.1:{server.server_port}/a-secret-token"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_merge_and_the_end_are_told_and_the_hook_gets_the_finished_report(tmp_path, webhook):
    hook = (
        'cat "$ARBOR_REPORT" "$ARBOR_RESULT" > got; echo "$ARBOR_STANDING $ARBOR_HEADLINE" >> got'
    )
    project = Project(
        tmp_path, {"done.sh": hook}, notify=[webhook.address], hooks={"on_finalize": "done.sh"}
    )
    project.run(WIN, ui={"notify_on_merge": True})
    assert [it["title"] for it in webhook.heard] == ["Arbor: x merged node 1", "Arbor: x has ended"]
    assert "could not be sent" not in project.session().journal.read_text()
    lead = json.loads(project.arbor("show", "--json")[1])["headline"]
    assert "from 50 to 55" in lead["sentence"] and webhook.heard[1]["message"].startswith(
        lead["sentence"]
    )
    got = (tmp_path / "got").read_text()
    assert "The study stopped because" in got and got.endswith(f"unproven {lead['sentence']}\n")
    assert not [
        it
        for it in project.session().path.iterdir()
        if it.is_file() and "a-secret-token" in it.read_text()
    ]
    assert json.loads(project.arbor("show", "n1", "--json")[1])["id"] == "1"


def test_a_stop_for_a_person_is_told_and_a_message_that_fails_stops_nothing(tmp_path, webhook):
    project = Project(tmp_path, notify=[webhook.address])
    project.run(WIN, ui={"mode": "review", "answer_timeout": 0.1})
    assert [it["title"] for it in webhook.heard] == ["Arbor: x needs you"] * 2
    assert "arbor run --resume" in webhook.heard[1]["message"]
    webhook.status = 500
    assert project.resume("ui.mode=auto").trunk.id == "1"
    assert project.events()[-1].text.startswith("1 notification could not be sent")


def test_an_unknown_address_is_refused_before_the_study_and_never_quoted(tmp_path):
    with pytest.raises(UsageError, match="notify: address 1") as refusal:
        Project(tmp_path, notify=["pigeon://a-secret-token"]).run(WIN)
    assert "secret" not in str(refusal.value)
