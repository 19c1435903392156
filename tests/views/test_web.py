"""The web page's server."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from arbor.errors import UsageError
from arbor.views.web.replay import Replay
from arbor.views.web.server import serve
from tests.support import journals


def fetch(url, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    answer = response.status, response.read().decode()
    connection.close()
    return answer


def test_server_answers_only_reads_with_its_token_and_a_local_host(tmp_path):
    with serve(journals.small(tmp_path).session, 0) as url:
        home = urlsplit(url).path
        assert urlsplit(url).hostname == "127.0.0.1"
        assert "Encode each day" in fetch(url, home)[1]
        assert fetch(url, home, Host="localhost:9000")[0] == 200
        assert fetch(url, home, Host="elsewhere.example")[0] == 400
        assert fetch(url, home, method="POST")[0] == 405
        for path in ("/", "/news/0", "/wrong/", "/wrong/files/1.1"):
            status, body = fetch(url, path)
            assert (status, home in body) == (404, False)


def test_server_gives_nothing_from_outside_the_study(tmp_path):
    session = journals.small(tmp_path).session
    (tmp_path / "secret").write_text('{"role": "user", "content": "top secret"}\n')
    for name in ("diff.patch", "transcript.jsonl"):
        (session.node_dir("1.1") / name).unlink()
        (session.node_dir("1.1") / name).symlink_to(tmp_path / "secret")
    with serve(session, 0) as url:
        home = urlsplit(url).path
        assert fetch(url, f"{home}files/1.1") == (200, '{"diff":"","transcript":[]}')
        statuses = [fetch(url, f"{home}files/{id}")[0] for id in ("1.2", "..", "..%2F..")]
        assert statuses == [200, 404, 404]


def test_a_port_in_use_is_explained_and_a_closed_one_is_free_again(tmp_path):
    session = journals.small(tmp_path).session
    with (
        serve(session, 0) as url,
        pytest.raises(UsageError, match="Choose another"),
        serve(session, urlsplit(url).port),
    ):
        pass
    with serve(session, urlsplit(url).port) as again:
        assert again != url


def test_news_route_answers_at_once_with_frames_and_the_chart(tmp_path):
    with serve(journals.small(tmp_path).session, 0) as url:
        news = json.loads(fetch(url, f"{urlsplit(url).path}news/0")[1])
    assert news["chart"].startswith("<svg")
    assert news["frames"][-1]["line"] == "[1.3] idea: Add the weather"


def test_a_long_study_is_replayed_in_fewer_steps_that_end_in_the_same_state(tmp_path, monkeypatch):
    session = journals.large(tmp_path, 60).stop().session

    def replay_in(max_frames):
        monkeypatch.setattr("arbor.views.web.replay.MAX_FRAMES", max_frames)
        update = Replay(session).since(0)
        state = {}
        for changes in [*(frame["changes"] for frame in update["frames"]), update["now"]]:
            for key, fields in changes.items():
                state.setdefault(key, {}).update(fields)
        names = ("kind", "position", "ranges", "Insight")
        end = {key: [fields.get(name) for name in names] for key, fields in state.items()}
        return end, len(update["frames"])

    end_of_all_steps, _ = replay_in(10**9)
    end_of_few_steps, frames = replay_in(20)
    assert end_of_few_steps == end_of_all_steps
    assert frames <= 22
