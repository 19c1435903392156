"""The real Claude Code and Codex in the agent loop, with made-up logins and a scripted service."""

import asyncio
import json
import time

import pytest

from arbor.agents.llm import Agent, OutOfTurns, Tool, Unmetered, connect
from arbor.config import Config
from arbor.errors import ArborError
from tests.support.model_server import Reply, call, error, in_turn
from tests.support.projects import Project
from tests.support.subscriptions import (
    LOGIN,
    WITH_REAL_PROGRAMS,
    codex_tokens,
    service,
    sign_in,
    token_proxy,
    usage_limit,
)

pytestmark = [pytest.mark.needs_sandbox, *WITH_REAL_PROGRAMS]
PROGRAMS = ("claude_code", "codex")


def converse(program, prompt="Begin.", turns=12, meter=None, **config):
    """Return the result of a conversation, and the words that its tool was given."""
    heard = []

    @Tool
    async def note(word: str) -> str:
        """Note a word."""
        heard.append(word)
        return f"Noted {word}."

    @Tool
    async def finish(report: str) -> str:
        """End the work."""
        return report

    config = Config(**config | {"llm": {"model": program, "max_retries": 1}})
    agent = Agent(connect(config, "executor", meter), "Be brief.", [note], finish)
    agent.say(prompt)
    return asyncio.run(agent.run(turns)), heard


def test_a_conversation_outlasts_bad_replies_and_ends_at_its_last_turn(home):
    for program in PROGRAMS:
        script = in_turn(
            Reply(calls=[("note", {"word": "a"}), ("note", {"word": "b"})], tokens=(100, 10)),
            call("note", other="c"),
            call("Bash", command="ls"),
            "Only words.",
            Reply("Broken off", breaks_after=3),
            call("note", word="d"),
            call("finish", report="Done."),
            call("note", word="again"),
        )
        meter = Unmetered()
        with service(script) as server:
            login = sign_in(program, home, server.url)
            assert converse(program, f"/x Read @{login}", meter=meter) == ("Done.", ["a", "b", "d"])
            assert server.requests[1].results == ["Noted a.", "Noted b."]
            assert "wrong arguments" in server.requests[2].results[-1]
            assert "Noted b." in server.requests[-1].text
            assert not any(LOGIN in request.text for request in server.requests)
            assert meter.usage.tokens > 110
            assert meter.usage.cost is None

            server.requests.clear()
            with pytest.raises(OutOfTurns):
                converse(program, turns=3)
            assert len(server.requests) == 3
            assert "This is your last reply" in server.requests[-1].results[-1]


def test_a_conversation_that_grows_too_long_is_compacted(home):
    overflows = {
        "claude_code": error(400, "prompt is too long: 300000 tokens > 200000 maximum"),
        "codex": Reply(
            raw=b'data: {"type": "response.failed", "response": {"error": '
            b'{"code": "context_length_exceeded", "message": "Too long."}}}\n\n',
            headers={"content-type": "text/event-stream"},
        ),
    }
    for program, overflow in overflows.items():
        replies = [call("note", word="a"), overflow, "My notes.", call("finish", report="Done.")]
        with service(in_turn(*replies)) as server:
            sign_in(program, home, server.url)
            assert converse(program) == ("Done.", ["a"])
        assert "My notes." in server.requests[-1].text


def test_a_missing_login_and_a_closed_port_are_named(home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-api03-would-be-billed")
    for program, cure in (("claude_code", "claude auth login"), ("codex", "codex login")):
        with pytest.raises(ArborError, match=f"is not signed in.*Run `{cure}`"):
            converse(program)
    with service(in_turn("Never asked.")) as server:
        sign_in("codex", home, server.url)
    with pytest.raises(ArborError, match=r"Codex failed: .*error sending request"):
        converse("codex")


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_a_login_that_codex_renews_is_kept_for_the_user(home, monkeypatch, backend):
    renewed = codex_tokens(int(time.time()) + 86_400, "RENEWED")

    def script(request):
        if request.path == "/token":
            return Reply(raw=json.dumps(renewed).encode())
        assert request.headers["authorization"].endswith("RENEWED")
        return call("finish", report="Done.")

    with service(script) as server:
        login = sign_in("codex", home, server.url)
        stored = json.loads(login.read_text())
        stored["tokens"] |= codex_tokens(expires_at=1)
        login.write_text(json.dumps(stored))
        monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{server.url}/token")
        converse("codex", sandbox={"backend": backend})
    assert json.loads(login.read_text())["tokens"]["refresh_token"] == "RENEWED"


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_a_login_that_claude_code_renews_is_kept_for_the_user(home, monkeypatch, backend):
    renewed = {"access_token": "RENEWED", "refresh_token": "RENEWED", "expires_in": 86_400}
    renewed["scope"] = "user:inference user:profile"

    def script(request):
        assert request.headers["authorization"] == "Bearer RENEWED"
        return call("finish", report="Done.")

    certificate = home / "certificate.pem"
    with service(script) as server, token_proxy(certificate, renewed) as proxy_url:
        login = sign_in("claude_code", home, server.url)
        stored = json.loads(login.read_text())
        stored["claudeAiOauth"]["expiresAt"] = 1
        login.write_text(json.dumps(stored))
        monkeypatch.setenv("HTTPS_PROXY", proxy_url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
        converse("claude_code", sandbox={"backend": backend})
    assert json.loads(login.read_text())["claudeAiOauth"]["refreshToken"] == "RENEWED"


def test_setup_saves_a_program_that_works_and_doctor_tries_it(tmp_path, home):
    project = Project(tmp_path)
    is_used_up = False

    def script(request):
        if is_used_up:
            return usage_limit(request, int(time.time()) + 3600)
        return call("ready") if request.results else call("look", names=["first"])

    for program in PROGRAMS:
        is_used_up = False
        with service(script) as server:
            sign_in(program, home, server.url)
            assert project.arbor("setup", "--model", program)[0] == 0
            assert f"{program} called tools for two turns" in project.arbor("doctor")[1]
            is_used_up = True
            exit_code, output = project.arbor("doctor")
        assert exit_code == 0
        assert "has reached its usage limit, until" in " ".join(output.split())


def test_a_plan_that_lacks_the_model_is_not_called_a_missing_login(home):
    refusal = error(403, "Your plan does not include this model.", code="permission_error")
    with service(in_turn(refusal)) as server:
        sign_in("claude_code", home, server.url)
        with pytest.raises(ArborError, match=r"does not include this model.*llm\.model") as raised:
            converse("claude_code")
    assert "signed in" not in str(raised.value)
