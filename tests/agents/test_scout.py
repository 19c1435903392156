"""The scout, against a loopback service that answers as arXiv, Brave and SearXNG do."""

import asyncio
import json
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from urllib.parse import parse_qsl, urlsplit

import pytest
from pydantic import ValidationError

from arbor.agents import scout
from arbor.config.schema.agents import ScoutSettings
from arbor.errors import UsageError
from arbor.tree.records import Source
from tests.support.model_server import ModelServer, call, error
from tests.support.projects import Project


def feed(*entries):
    body = "".join(
        f"<entry><id>\n  {url}\n</id><title>{title}</title><summary>{summary}</summary></entry>"
        for title, url, summary in entries
    )
    declaration = '<?xml version="1.0" encoding="utf-8"?>'
    return f'{declaration}<feed xmlns="http://www.w3.org/2005/Atom">{body}</feed>'


def paper(number):
    return f"Paper {number}", f"http://arxiv.org/abs/0000.0000{number}v1", "An abstract."


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.server.asked.append((time.time(), dict(parse_qsl(address.query)), self.headers))
        reply = self.server.replies[address.path]
        status, body = reply.pop(0) if isinstance(reply, list) else reply
        if status is None:
            self.server.closing.wait()
            return
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.replies = {}
        server.closing = threading.Event()
        urls = {
            f"{name}_url": f"http://127.0.0.1:{server.server_port}/{name}"
            for name in ("arxiv", "brave", "searxng")
        }
        server.config = lambda **more: ScoutSettings(enabled=True, **urls | more)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def search(config, hypothesis="Orthogonalise the momentum"):
    return asyncio.run(scout.find_sources(hypothesis, "Fewer training steps", config))


def find_sources(*arguments):
    return search(*arguments).sources


def test_arxiv_entries_become_sources_on_one_short_line(service):
    entry = ("Two\n   lines \u202eé", "http://arxiv.org/abs/0000.00001v2", "x " * 999)
    service.replies["/arxiv"] = 200, feed(entry)
    [source] = find_sources(service.config())
    assert (source.title, source.url) == ("Two lines é", "http://arxiv.org/abs/0000.00001v2")
    assert len(source.summary) == 500


def test_a_hypothesis_cannot_write_query_syntax(service):
    service.replies["/arxiv"] = 200, feed()
    find_sources(service.config(), 'Mechanism: use "warmup") AND (cosine&start=9')
    words = ["warmup", "cosine", "start", "fewer", "training", "steps"]
    query = " OR ".join(f"all:{word}" for word in words)
    assert service.asked[0][1] == {"search_query": query, "sortBy": "relevance", "max_results": "5"}


def test_a_hypothesis_without_words_asks_nothing(service):
    assert find_sources(service.config(), "lr = 0.1") == []
    assert service.asked == []


def test_back_ends_take_turns_and_a_page_counts_once(service, monkeypatch):
    monkeypatch.setenv("BRAVE_API_KEY", "secret")
    page = {"title": "Q&amp;A", "url": "https://blog.invalid/a"}
    searxng_results = [page | {"content": "Text"}, {"title": "x", "url": "javascript:x"}]
    service.replies = {
        "/arxiv": (200, feed(paper(1), paper(2), paper(3))),
        "/brave": (200, json.dumps({"web": {"results": [page | {"description": "Text"}]}})),
        "/searxng": (200, json.dumps({"results": searxng_results})),
    }
    sources = find_sources(service.config(backends=["arxiv", "brave", "searxng"], max_sources=3))
    assert [source.title for source in sources] == ["Paper 1", "Q&A", "Paper 2"]
    assert sources[1] == Source(title="Q&A", url="https://blog.invalid/a", summary="Text")
    with_key = [params for _, params, headers in service.asked if headers["X-Subscription-Token"]]
    assert [params.get("count") for params in with_key] == ["3"]


def test_a_long_hypothesis_stays_within_braves_limits(service, monkeypatch):
    monkeypatch.setenv("BRAVE_API_KEY", "secret")
    service.replies["/brave"] = 200, "{}"
    text = [" ".join(f"{letter * 26}{number:03}" for number in range(500)) for letter in "ab"]
    assert asyncio.run(scout.find_sources(*text, service.config(backends="brave"))) == ([], [])
    assert 300 < len(service.asked[0][1]["q"]) <= 400


@pytest.mark.parametrize(
    ("backend", "status", "body"),
    [
        ("arxiv", 200, feed()),
        ("arxiv", 200, feed(("Error", "http://arxiv.org/api/errors#bad_query", "bad query"))),
        ("arxiv", 500, feed(paper(1))),
        ("arxiv", 200, feed(paper(1))[:-9]),
        ("arxiv", 200, ""),
        ("arxiv", 200, feed(paper(1)).replace("utf-8", "no-such-encoding")),
        ("arxiv", 200, feed(paper(1)) + " " * scout.MAX_REPLY_BYTES),
        ("brave", 401, "{}"),
        ("brave", 200, '{"web": {"results": 3}}'),
        ("searxng", 403, "Forbidden"),
        ("searxng", 200, "<html>"),
        ("searxng", 200, "[" * 100_000),
    ],
    ids=lambda value: str(value)[-20:].strip(),
)
def test_a_failed_or_empty_search_gives_no_sources(service, backend, status, body):
    service.replies[f"/{backend}"] = status, body
    assert find_sources(service.config(backends=backend)) == []
    assert len(service.asked) == 1


def test_a_busy_service_is_asked_again_and_one_that_stays_busy_is_named(service, waits):
    service.replies["/arxiv"] = [(429, ""), (503, ""), (200, feed(paper(1))), *[(429, "")] * 4]
    found = search(service.config())
    assert ([source.title for source in found.sources], found.failures) == (["Paper 1"], [])
    [failure] = search(service.config()).failures
    assert "arxiv" in failure and "429" in failure
    assert len(service.asked) == 7


def test_a_failed_verdict_is_noted_and_the_sources_are_kept(tmp_path, service):
    service.replies["/arxiv"] = 200, feed(paper(1))
    project = Project(tmp_path, scout={"enabled": True, "arxiv_url": service.config().arxiv_url})
    wait = (
        f"until grep -q scouted {project.path}/.arbor/sessions/*/events.jsonl; do sleep 0.1; done"
    )
    with ModelServer(lambda request: error(401, "Bad key")) as server:
        tree = project.run(wait, llm=server.llm())
    assert [source.title for source in tree.nodes["1"].sources] == ["Paper 1"]
    assert re.search("scout did not finish: .*Bad key", project.session().journal.read_text())


def test_a_closed_port_gives_no_sources(service):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        _, port = closed.getsockname()
        assert find_sources(service.config(arxiv_url=f"http://127.0.0.1:{port}")) == []


def test_a_back_end_that_hangs_does_not_cost_the_others_sources(service):
    service.replies = {"/arxiv": (200, feed(paper(1))), "/searxng": (None, "")}
    sources = find_sources(service.config(backends=["searxng", "arxiv"], timeout=2))
    assert [source.title for source in sources] == ["Paper 1"]


def test_requests_to_arxiv_keep_their_distance_even_across_event_loops(service, monkeypatch):
    monkeypatch.setattr(scout, "ARXIV_PAUSE", 0.4)
    service.replies["/arxiv"] = 200, feed(paper(1))

    async def three_at_once():
        return await asyncio.gather(
            *(scout.find_sources("momentum", "", service.config()) for _ in range(3))
        )

    assert all(found.sources for found in asyncio.run(three_at_once()))
    assert find_sources(service.config())
    assert min(later[0] - earlier[0] for earlier, later in pairwise(service.asked)) > 0.38


def test_a_back_end_that_could_never_answer_is_refused_at_the_start(service):
    with pytest.raises(UsageError, match="BRAVE_API_KEY"):
        scout.check(service.config(backends="brave"))
    with pytest.raises(ValidationError, match="searxng_url"):
        ScoutSettings(backends=["searxng"])
    with pytest.raises(ValidationError, match="'arxiv', 'brave' or 'searxng'"):
        ScoutSettings(backends=["arxive"])


def test_a_model_says_how_new_an_idea_is_from_the_sources_found(tmp_path, service):
    service.replies["/arxiv"] = 200, feed(paper(1))
    project = Project(tmp_path, scout={"enabled": True, "arxiv_url": service.config().arxiv_url})
    verdict = call("novelty", verdict="known", why="Paper 1 does this.")
    with ModelServer(lambda request: verdict) as server:
        tree = project.run("echo -1 > src/a.txt", llm=server.llm())
    assert "An abstract." in server.requests[0].text
    assert tree.nodes["1"].novelty == "Known: Paper 1 does this."
    assert "Known: Paper 1 does this." in project.arbor("show", "1")[1]
