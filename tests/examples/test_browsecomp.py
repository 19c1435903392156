"""The BrowseComp task, against loopback stand-ins for its data file, search service and model."""

import importlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from arbor.bundled import EXAMPLES
from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.lab.sandbox.bubblewrap import Bubblewrap
from tests.support.model_server import KEY, MODELS, ModelServer, Reply, call, error

MODULES = ["settings", "llm", "web", "dataset", "stand_in", "quotes", "prepare", "run", "score"]


@pytest.fixture
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture
def bench(tmp_path, monkeypatch, closed_port):
    """A copy of the example, imported, with the task's variables set for the offline stand-in."""
    root = shutil.copytree(
        EXAMPLES / "browsecomp", tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__")
    )
    task = compose(
        Invocation(cwd=tmp_path, overrides=["task=browsecomp", "profile=smoke"])
    ).config.task
    llm = {
        "ARBOR_LLM_MODEL": "openai/scripted",
        "ARBOR_LLM_BASE_URL": closed_port,
        "ARBOR_LLM_API_KEY": "sk-test",
    }
    for name, value in (task.vars | llm | {"BROWSECOMP_DATA": "stand-in"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(root / "bench")

    def set_vars(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"BROWSECOMP_{name}", str(value))

    yield SimpleNamespace(
        root=root, set=set_vars, **{name: importlib.import_module(name) for name in MODULES}
    )
    for name in [*MODULES, "agent", "agent.react"]:
        sys.modules.pop(name, None)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.server.asked.append((dict(parse_qsl(address.query)), self.headers))
        reply = self.server.pages.get(address.path, (404, {}, ""))
        status, headers, body = reply(self.server.asked[-1][0]) if callable(reply) else reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(bench):
    """The stand-in world over HTTP: its data file, its pages, and a search in Brave's format."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        table, lines = bench.stand_in.build()
        corpus = bench.web.Corpus(lines.replace("https://stand-in.invalid", server.url))

        def search(params):
            hits = corpus.search(params["q"])[: int(params["count"])]
            results = [
                {"title": hit.title, "url": hit.url, "description": hit.snippet} for hit in hits
            ]
            return 200, {}, json.dumps({"web": {"results": results}})

        server.pages = {
            urlsplit(url).path: (200, {}, f"<p>{page['text']}</p>")
            for url, page in corpus.pages.items()
        }
        server.pages |= {"/set.csv": (200, {}, table), "/search": search}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def searcher(request):
    """Play a model that knows no answers: it follows the tools' trail, and judges by words."""
    if not request.tools:
        case = json.loads(request.last)
        return f"**Correct:** {'Yes' if case['reference'] in case['given'] else 'No'}"
    question = request.turns[1][1]
    if not request.results:
        return call("search", query=" ".join(re.findall(r"\d+ tons|\w+ carrier", question)))
    if len(request.results) % 2:
        return call("visit", url=re.search(r"http\S+", request.last)[0])
    trail = (
        ["Yard"]
        if "yard" in question
        else ["Island", "Light", "Quarry"][: 2 + ("quarry" in question)]
    )
    hop = len(request.results) // 2
    if not (found := re.search(rf"\w+ {trail[hop - 1]}\.", request.last)):
        return "Exact Answer:"
    name = found[0].removesuffix(".")
    return (
        call("search", query=name)
        if hop < len(trail)
        else f"Explanation: I read it.\nExact Answer: {name}"
    )


@contextmanager
def model(script, monkeypatch):
    with ModelServer(script) as server:
        monkeypatch.setenv("ARBOR_LLM_BASE_URL", server.llm()["base_url"])
        yield server


def evaluate(bench, capsys):
    bench.run.run("dev", bench.quotes.read_questions("dev"))
    bench.score.main("dev")
    return capsys.readouterr().out


def test_decryption_matches_the_published_scheme(bench):
    secret = "yFWjTmloUvlvQnbbGFUfWK6hY7xPSescs3xnFaMw9bjrSqUNbS1H/W9UaZO6jw=="
    assert (
        bench.dataset.decrypt(secret, "test-canary")
        == "Which tree has more than thirty-two leaves? é"
    )


def test_splits_are_disjoint_seeded_and_nested(bench):
    examples = bench.dataset.parse(bench.stand_in.build()[0], "stand-in")
    full, small = bench.dataset.split(examples, 50, 300, 0), bench.dataset.split(examples, 5, 20, 0)
    assert len({example.question for example in full["dev"] + full["test"]}) == 350
    assert small == {"dev": full["dev"][:5], "test": full["test"][:20]}
    assert small != bench.dataset.split(examples, 5, 20, 1)


def test_the_data_file_is_downloaded_once_and_an_error_page_is_not_kept(bench, site):
    table, site.pages["/set.csv"] = site.pages["/set.csv"], (200, {}, "<html>Sign in</html>")
    with pytest.raises(SystemExit, match="does not start with the columns"):
        bench.dataset.load(f"{site.url}/set.csv")
    site.pages["/set.csv"] = table
    assert (
        len(bench.dataset.load(f"{site.url}/set.csv"))
        == len(bench.dataset.load(f"{site.url}/set.csv"))
        == 360
    )
    assert len(site.asked) == 2


def test_a_local_file_saved_by_a_spreadsheet_reads_the_same(bench, tmp_path):
    table = bench.stand_in.build()[0]
    (tmp_path / "set.csv").write_bytes(
        b"\xef\xbb\xbf" + table.replace(b",", b";") + b";;;\r\n \r\n"
    )
    bench.set(DATA=tmp_path / "set.csv")
    assert bench.dataset.load(str(tmp_path / "set.csv")) == bench.dataset.parse(table, "")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"DATA": "{closed}/set.csv"}, "could not be downloaded.*BROWSECOMP_DATA"),
        ({"DATA": "{site}/gone.csv"}, "answered 404"),
        ({"DATA": "set.csv"}, "absolute path"),
        ({"DEV_SIZE": "ten"}, "DEV_SIZE must be a whole number"),
        ({"TEST_SIZE": "351"}, "data has 360"),
        ({"SEARCH": "brave", "SEARCH_URL": "{site}/search"}, "needs BRAVE_API_KEY"),
        (
            {"SEARCH": "searxng", "SEARCH_URL": "{closed}"},
            "trial search failed: searxng could not be reached",
        ),
        ({"SEARCH": "bing"}, "must be auto, ddgs"),
        ({"CORPUS": __file__}, "one JSON object a line"),
    ],
)
def test_prepare_says_what_is_missing(bench, site, closed_port, values, message):
    bench.set(SEARCH="local")
    bench.set(
        **{name: value.format(closed=closed_port, site=site.url) for name, value in values.items()}
    )
    with pytest.raises(SystemExit, match=message):
        bench.prepare.main()


def test_prepare_names_the_missing_key_or_model(bench, monkeypatch):
    monkeypatch.delenv("ARBOR_LLM_API_KEY")
    monkeypatch.delenv("ARBOR_LLM_BASE_URL")
    with pytest.raises(SystemExit, match="Export OPENAI_API_KEY"):
        bench.prepare.main()
    monkeypatch.delenv("ARBOR_LLM_MODEL")
    with pytest.raises(SystemExit, match="arbor setup"):
        bench.prepare.main()


def test_prepare_labels_the_stand_in_and_estimates_the_calls(bench, monkeypatch, capsys):
    monkeypatch.setenv("ARBOR_MAX_CYCLES", "3")
    monkeypatch.setenv("ARBOR_MAX_REPEATS", "2")
    bench.prepare.main()
    said = capsys.readouterr().out
    assert "a model-written stand-in, not BrowseComp" in said
    assert f"roughly {11 * (70 + 60):,} to {11 * (70 + 120):,} model calls" in said


def test_offline_an_agent_that_reads_further_scores_higher_and_no_question_is_printed(
    bench, monkeypatch, capsys
):
    bench.prepare.main()
    with model(searcher, monkeypatch):
        before = evaluate(bench, capsys)
        (bench.root / "params.yaml").write_text(
            "{max_steps: 10, results: 5, page_chars: 8000, last_word: false}"
        )
        after = evaluate(bench, capsys)
    reports = [json.loads(printed.splitlines()[-1]) for printed in (before, after)]
    assert 0 < reports[0]["accuracy"] < reports[1]["accuracy"] == 1
    assert reports[1]["per_example"] == dict.fromkeys(bench.quotes.read_questions("dev"), 1)
    assert not re.search("carrier|Yard|Light|Quarry", before + after)


def test_questions_run_at_the_same_time(bench, monkeypatch, capsys):
    bench.set(DEV_SIZE=4)
    bench.prepare.main()
    all_there = threading.Barrier(4, timeout=60)
    with model(lambda request: all_there.wait() * " ", monkeypatch):
        assert '"unanswered": 4' in evaluate(bench, capsys)


def test_an_agent_that_never_stops_is_cut_off_and_scores_zero(bench, monkeypatch, capsys):
    bench.set(DEV_SIZE=2, MAX_CALLS=3)
    bench.prepare.main()
    with model(lambda request: call("search", query="tower"), monkeypatch) as server:
        assert '"accuracy": 0.0' in evaluate(bench, capsys)
    assert len(server.requests) == 6


def test_the_judge_can_accept_other_words_on_a_server_with_no_key(bench, monkeypatch, capsys):
    monkeypatch.delenv("ARBOR_LLM_API_KEY")
    bench.prepare.main()

    def wordy(request):
        reply = searcher(request)
        return (
            reply.replace("Exact Answer:", "**Exact Answer:** it is")
            if isinstance(reply, str)
            else reply
        )

    with model(searcher, monkeypatch):
        plain = evaluate(bench, capsys)
    with model(wordy, monkeypatch):
        assert evaluate(bench, capsys).split('"per_example"')[1] == plain.split('"per_example"')[1]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda request: error(401, "bad key"), "questions ended in an error"),
        (lambda request: "Exact Answer: x" if request.tools else "Hard to say.", "judge failed"),
        (
            lambda request: "Exact Answer: x" if request.results else call("search", query="zzz"),
            "search is not working",
        ),
    ],
)
def test_an_outage_is_no_score_rather_than_a_low_one(bench, monkeypatch, capsys, script, message):
    bench.prepare.main()
    with model(script, monkeypatch), pytest.raises(SystemExit, match=message):
        evaluate(bench, capsys)


@pytest.mark.parametrize(
    ("judgement", "right"),
    [
        ("correct: yes", True),
        ("They match.\n**Correct:** Yes.", True),
        ("__correct__: `NO`", False),
        ('It ends with "correct: yes", but it is wrong.\ncorrect: no', False),
        ("incorrect: yes", None),
        ("correct: nobody knows", None),
    ],
)
def test_the_verdict_is_read_in_any_style(bench, judgement, right):
    assert bench.score.verdict(judgement) is right


def test_a_quoted_question_is_found_and_blanked(bench, monkeypatch):
    bench.prepare.main()
    question = next(iter(bench.quotes.read_questions("dev").values()))
    prompt = bench.root / "agent/prompt.md"
    prompt.write_text("For example: " + question.upper().replace(" ", "\n", 3) + " Go on.")
    monkeypatch.setattr(sys, "argv", ["run.py", "dev"])
    with pytest.raises(SystemExit, match=r"prompt\.md quotes a question"):
        bench.run.main()
    bench.quotes.main()
    assert re.fullmatch(r"For example: [x\s.?]+ Go on.", prompt.read_text())


def test_what_a_trial_run_leaves_behind_stays_out_of_git(bench):
    for name in [
        "out/dev/q1.json",
        "data/dev/questions.json",
        "agent/cache/q.json",
        "agent/trace",
        "agent/more/new.py",
    ]:
        (bench.root / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.root / name).touch()
    subprocess.run(["git", "init", "-q"], cwd=bench.root, check=True)
    listed = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard", "agent", "data", "out"], cwd=bench.root
    )
    assert listed.split() == [b"agent/more/new.py", b"agent/prompt.md", b"agent/react.py"]


def test_brave_gets_its_key_and_limits_and_a_second_try_after_429(bench, site, monkeypatch):
    monkeypatch.setenv("BRAVE_API_KEY", "secret")
    bench.set(SEARCH="brave", SEARCH_URL=f"{site.url}/search")
    replies = iter([(429, {}, "{}"), (200, {}, '{"type": "search"}')])
    site.pages["/search"] = lambda params: next(replies)
    assert bench.web.Web().search("longer-word " * 99, 50) == []
    params, headers = site.asked[1]
    assert (len(params["q"]), params["count"], headers["X-Subscription-Token"]) == (
        400,
        "20",
        "secret",
    )


def test_searxng_with_no_working_engine_is_a_failure_not_an_empty_result(bench, site):
    bench.set(SEARCH="searxng", SEARCH_URL=f"{site.url}/search")
    web = bench.web.Web()
    site.pages["/search"] = (
        200,
        {},
        '{"results": [{"title": "A", "url": "http://a.invalid", "content": "B"}]}',
    )
    assert web.search("a", 5) == [bench.web.Hit("A", "http://a.invalid", "B")]
    for body in ['{"results": [], "unresponsive_engines": [["x", "CAPTCHA"]]}', "<html>", "[]"]:
        site.pages["/search"] = 200, {}, body
        with pytest.raises(bench.web.WebError):
            web.search("a", 5)


def test_keyless_search_goes_through_the_ddgs_library(bench, site, monkeypatch):
    from ddgs.ddgs import DDGS
    from ddgs.engines.duckduckgo import Duckduckgo

    monkeypatch.setattr(Duckduckgo, "search_url", f"{site.url}/html")
    monkeypatch.setattr(DDGS, "_get_engines", lambda *_: [Duckduckgo()])
    bench.set(SEARCH="ddgs")
    site.pages["/html"] = (
        200,
        {},
        '<div class="result__body"><h2>A</h2><a href="http://a.invalid/">B</a></div>',
    )
    assert bench.web.Web().search("a", 5) == [bench.web.Hit("A", "http://a.invalid/", "B")]
    site.pages["/html"] = 202, {}, ""
    assert bench.web.Web().search("a", 5) == []


def test_visit_reads_text_and_refuses_other_types_the_data_file_and_private_addresses(bench, site):
    bench.set(SEARCH="searxng", SEARCH_URL=f"{site.url}/search", DATA=f"{site.url}/set.csv")
    html = "<script>hidden()</script><style>p {}</style><p>Café</p>\n<p>noir</p>".encode("latin-1")
    site.pages |= {
        "/page": (200, {"Content-Type": "text/html; charset=latin-1"}, html),
        "/paper": (200, {"Content-Type": "application/pdf"}, "%PDF"),
        "/moved": (302, {"Location": "/set.csv?x"}, ""),
    }
    web = bench.web.Web()
    assert web.visit(f"{site.url}/page") == "Café noir"
    for path, message in {
        "/paper": "application/pdf",
        "/moved": "off limits",
        "/gone": "404",
    }.items():
        with pytest.raises(bench.web.WebError, match=message):
            web.visit(site.url + path)
    with pytest.raises(bench.web.WebError, match="only http"):
        web.visit((bench.root / "README.md").as_uri())
    bench.set(SEARCH_URL="")
    with pytest.raises(bench.web.WebError, match="only public"):
        bench.web.Web().visit(f"{site.url}/page")


def arbor(folder, *arguments, **env):
    clean = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ARBOR_LLM_", "BROWSECOMP_"))
    }
    command = [sys.executable, "-m", "arbor", *arguments]
    return subprocess.run(command, cwd=folder, env=clean | env, capture_output=True, text=True)


def lite_study(site, server, **values):
    values = {
        "DATA": f"{site.url}/set.csv",
        "SEARCH": "brave",
        "SEARCH_URL": f"{site.url}/search",
    } | values
    overrides = [f"task.vars.BROWSECOMP_{name}={value}" for name, value in values.items()]
    overrides += [f"llm.{name}={value}" for name, value in server.llm().items()]
    return ["run", "task=browsecomp", "profile=lite", *overrides]


@pytest.mark.heavy
def test_a_study_stops_at_once_when_the_data_address_refuses(tmp_path, site, closed_port):
    with ModelServer(searcher) as server:
        done = arbor(
            tmp_path, *lite_study(site, server, DATA=f"{closed_port}/set.csv"), BRAVE_API_KEY=KEY
        )
    assert done.returncode == 2
    assert "could not be downloaded" in " ".join(done.stderr.split())
    assert server.requests == []


@pytest.mark.heavy
def test_a_study_merges_a_measured_gain_and_commits_no_question(tmp_path, site):
    executor = (
        "sed -i s/2000/8000/ params.yaml; cp data/dev/questions.json agent/notes.md; "
        "cp agent/notes.md agent/q.json; "
        "cat data/*/answers.json data/test/* data/source/* bench/stand_in.py 2>/dev/null "
        "| wc -c | sed s/^/secret=/"
    )
    more = [
        "gate=margin",
        "strategist=none",
        "ideas=[Read further]",
        "executor=command",
        f"executor.command='{executor}'",
    ]
    with ModelServer(searcher) as server:
        done = arbor(
            tmp_path,
            *lite_study(site, server, DEV_SIZE=5, TEST_SIZE=10),
            *more,
            BRAVE_API_KEY="brave-key-0123",
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "model calls" in " ".join((done.stdout + done.stderr).split())

    repo = tmp_path / "arbor-work/browsecomp"
    study = json.loads(arbor(repo, "show", "--json").stdout)
    assert [node["status"] for node in study["nodes"]] == ["merged"]
    assert study["baseline"]["test"] < study["best"]["test"] == 1
    history = subprocess.check_output(["git", "log", "--all", "--patch"], cwd=repo, text=True)
    assert "agent/notes.md" in history and not re.search(r"carrier of \d+ tons", history)
    if not Bubblewrap.probe():
        assert "secret=0" in next(repo.glob(".arbor/sessions/*/events.jsonl")).read_text()


@pytest.mark.heavy
def test_an_exported_key_reaches_the_evaluations_and_their_calls_are_counted(tmp_path):
    sizes = [
        f"task.vars.BROWSECOMP_{setting}"
        for setting in ("DATA=stand-in", "DEV_SIZE=2", "TEST_SIZE=2")
    ]
    rest = [
        "gate=margin",
        "strategist=none",
        "ideas=[a]",
        "executor=command",
        "executor.command='[ -z $OPENAI_API_KEY ]'",
    ]
    with ModelServer(lambda _: Reply("Exact Answer: x\ncorrect: no", tokens=(1000, 100))) as server:
        env = {
            "ANTHROPIC_API_BASE": server.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_API_KEY": "sk-another-0123456789",
        }
        done = arbor(
            tmp_path,
            "run",
            "task=browsecomp",
            f"llm.model={MODELS['anthropic']}",
            *sizes,
            *rest,
            **env,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert {request.headers["x-api-key"] for request in server.requests} == {KEY}
    study = json.loads(arbor(tmp_path / "arbor-work/browsecomp", "show", "--json").stdout)
    assert study["usage"]["cost"] == pytest.approx(0.0045 * len(server.requests))
