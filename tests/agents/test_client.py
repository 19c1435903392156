"""Calls to a model, through real litellm: wire formats, failing providers and budgets."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from email.utils import formatdate
from math import inf
from time import time

import pytest

from arbor.agents.llm.client import Client, Unmetered
from arbor.agents.llm.failures import Overflow
from arbor.agents.llm.loop import Agent
from arbor.agents.llm.models import check_models
from arbor.agents.llm.tools import Tool
from arbor.agents.llm.transcript import Transcript
from arbor.config.schema.config import Config
from arbor.errors import ArborError, OverBudget, UsageError
from tests.support.model_server import KEY, MODELS, ModelServer, Reply, call, error, in_turn

HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]


class Budget(Unmetered):
    def __init__(self, tokens=inf, cost=inf):
        super().__init__()
        self.limits = (tokens, cost)
        self.held = []

    def room(self):
        tokens, cost = self.limits
        return (
            tokens - self.usage.tokens - sum(held[0] for held in self.held),
            cost - (self.usage.cost or 0) - sum(held[1] for held in self.held),
        )

    @contextmanager
    def hold(self, tokens, cost):
        free_tokens, free_dollars = self.room()
        if tokens > free_tokens:
            raise OverBudget("the study's tokens budget is used up")
        if cost > free_dollars:
            raise OverBudget("the study's cost budget is used up")
        self.held.append((tokens, cost))
        try:
            yield
        finally:
            self.held.remove((tokens, cost))


def ask(llm, meter=None, act=None, role="executor"):
    client = Client(Config(llm=llm), role, meter, act)
    reply = asyncio.run(client.complete(HELLO, []))
    return reply.message["content"]


@Tool
async def add(a: int, b: int) -> str:
    """Add two numbers."""
    return str(a + b)


@Tool
async def finish(report: str) -> str:
    """End."""
    return report


def round_trip(format, tmp_path, resumed_as=None, **llm):
    """Return the second request, made by a new agent from the stored transcript."""
    first = Reply("Adding.", [("add", {"a": 2, "b": 3})], thinking="sum")
    with ModelServer(in_turn(first, error(401, "gone"), call("finish", report="five"))) as server:

        def agent(format):
            client = Client(Config(llm=server.llm(format, **llm)), "executor")
            transcript = Transcript(tmp_path / "transcript.jsonl")
            return Agent(client, "Be brief.", [add], finish, transcript)

        before = agent(format)
        before.say("2 + 3?")
        with pytest.raises(ArborError, match="gone"):
            asyncio.run(before.run(5))
        assert asyncio.run(agent(resumed_as or format).run(5)) == "five"
    assert resumed_as or server.requests[1].body == server.requests[2].body
    return server.requests[2].body


def test_chat_gets_back_its_call_with_the_result_and_no_option_that_the_user_did_not_set(tmp_path):
    body = round_trip("chat", tmp_path)
    assert set(body) == {"model", "messages", "tools", "stream", "stream_options"}
    made = {
        "id": "call_1_0",
        "type": "function",
        "function": {"name": "add", "arguments": '{"a": 2, "b": 3}'},
    }
    assert body["messages"][1:] == [
        {"role": "user", "content": "2 + 3?"},
        {"role": "assistant", "content": "Adding.", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "call_1_0", "content": "5"},
    ]


def test_anthropic_gets_back_its_signed_thinking_and_cache_marks(tmp_path):
    body = round_trip("anthropic", tmp_path, thinking_budget_tokens=2048)
    mark = {"type": "ephemeral"}
    assert body["thinking"] == {"type": "enabled", "budget_tokens": 2048}
    assert body["system"] == [{"type": "text", "text": "Be brief.", "cache_control": mark}]
    assert body["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "sum", "signature": "signed:sum"},
        {"type": "text", "text": "Adding."},
        {"type": "tool_use", "id": "call_1_0", "name": "add", "input": {"a": 2, "b": 3}},
    ]
    assert body["messages"][2]["content"] == [
        {"type": "tool_result", "tool_use_id": "call_1_0", "content": "5", "cache_control": mark}
    ]


def test_responses_gets_back_its_reasoning_and_stores_nothing(tmp_path):
    body = round_trip("responses", tmp_path, reasoning_effort="high")
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["reasoning"]["effort"] == "high"
    assert [tool["strict"] for tool in body["tools"]] == [False, False]
    reasoning, _, made, result = body["input"][2:]
    assert (reasoning["type"], reasoning["encrypted_content"]) == ("reasoning", "sealed:sum")
    assert (made["name"], made["call_id"]) == ("add", "call_1_0")
    assert result == {"type": "function_call_output", "call_id": "call_1_0", "output": "5"}


def test_a_conversation_resumed_with_another_provider_leaves_out_the_signed_thinking(tmp_path):
    body = round_trip("anthropic", tmp_path, resumed_as="chat")
    assert "signed" not in json.dumps(body)
    assert body["messages"][-1]["content"] == "5"


def test_options_that_the_user_set_are_sent():
    chosen = {"temperature": 0, "top_p": 0.5, "max_tokens": 99, "reasoning_effort": "low"}
    with ModelServer(in_turn("Hi")) as server:
        ask(server.llm(**chosen))
    assert {name: server.requests[0].body[name] for name in chosen} == chosen


@pytest.mark.parametrize("format", MODELS)
def test_a_local_server_needs_no_key(format):
    with ModelServer(in_turn("Hi")) as server:
        llm = server.llm(format, api_key=None)
        check_models(Config(llm=llm))
        assert ask(llm) == "Hi"


def test_each_role_reaches_its_own_model_and_the_key_only_its_own_server():
    with ModelServer(in_turn("Plan")) as main, ModelServer(in_turn("Work")) as other:
        llm = main.llm(
            "anthropic", executor_model="openai/small", executor_base_url=f"{other.url}/v1"
        )
        assert (ask(llm, role="coordinator"), ask(llm, role="executor")) == ("Plan", "Work")
    assert main.requests[0].headers["x-api-key"] == KEY
    assert other.requests[0].body["model"] == "small"
    assert KEY not in str(other.requests[0].headers)


@pytest.mark.parametrize("format", MODELS)
def test_a_rate_limit_is_waited_out_as_told_and_announced(format, waits):
    told = []
    limited = error(429, "slow down", headers={"retry-after": "17"})
    with ModelServer(in_turn(limited, "Hi")) as server:
        assert ask(server.llm(format), act=told.append) == "Hi"
    assert [seconds for seconds in waits if seconds] == [17]
    assert "17 s" in told[0] and "slow down" in told[0]


def test_retry_after_may_be_a_date(waits):
    in_ten_minutes = formatdate(time() + 600, usegmt=True)
    limited = error(429, "slow down", headers={"retry-after": in_ten_minutes})
    with ModelServer(in_turn(limited, "Hi")) as server:
        ask(server.llm())
    assert 300 < max(waits) <= 600


def test_a_wait_ends_as_soon_as_it_is_cancelled():
    async def cancel_while_waiting(llm):
        waiting = asyncio.Event()
        client = Client(Config(llm=llm), "executor", act=lambda _: waiting.set())
        task = asyncio.create_task(client.complete(HELLO, []))
        await waiting.wait()
        task.cancel()
        await task

    with (
        ModelServer(in_turn(error(429, "slow down", headers={"retry-after": "3000"}))) as server,
        pytest.raises(asyncio.CancelledError),
    ):
        asyncio.run(cancel_while_waiting(server.llm()))
    assert len(server.requests) == 1


@pytest.mark.parametrize("format", MODELS)
def test_passing_faults_are_retried(format, waits):
    faults = [
        error(529, "Overloaded"),
        Reply(raw=b"<html>"),
        Reply(raw=b"{}"),
        error(502, "bad gateway"),
    ]
    with ModelServer(in_turn(*faults, "Hi")) as server:
        assert ask(server.llm(format)) == "Hi"


@pytest.mark.parametrize("format", MODELS)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (error(401, f"Incorrect key {KEY} given"), "Incorrect key"),
        (error(429, "You exceeded your current quota", "insufficient_quota"), "current quota"),
        (error(429, "Come back tomorrow", headers={"retry-after": "86400"}), "tomorrow"),
        (error(400, "temperature is not supported"), "temperature is not supported"),
    ],
)
def test_a_lasting_fault_gives_the_providers_words_at_once_and_no_key(format, fault, words):
    with ModelServer(in_turn(fault)) as server, pytest.raises(ArborError, match=words) as raised:
        ask(server.llm(format))
    assert len(server.requests) == 1
    assert not any(noise in str(raised.value) for noise in (KEY, "litellm.", "Exception", "{"))
    assert raised.value.exit_code == 1


def test_a_dead_endpoint_is_given_up_after_about_a_minute(waits):
    with ModelServer(in_turn("Hi")) as server:
        pass
    with pytest.raises(ArborError, match=f"{server.url}/v1 failed: Connection error"):
        ask(server.llm())
    assert 45 < sum(waits) < 65


@pytest.mark.parametrize(
    ("format", "fault"),
    [
        ("chat", error(400, "This model's maximum context length is 8192 tokens")),
        ("chat", error(400, "the request exceeds the available context size")),
        ("responses", error(400, "Your input exceeds the context window of this model")),
        ("anthropic", error(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        (
            "anthropic",
            error(413, "Request exceeds the maximum allowed number of bytes", "request_too_large"),
        ),
    ],
)
def test_each_wording_of_an_overflow_is_known(format, fault):
    with ModelServer(in_turn(fault)) as server, pytest.raises(Overflow):
        ask(server.llm(format))


@pytest.mark.parametrize(
    ("format", "prices", "cost"),
    [
        ("anthropic", {}, pytest.approx(0.0045)),
        ("responses", {}, pytest.approx(0.00225)),
        ("chat", {}, None),
        ("chat", {"input_price": 1, "output_price": 10}, pytest.approx(0.002)),
        ("anthropic", {"input_price": 0, "output_price": 0}, 0),
    ],
)
def test_cost_is_litellms_or_the_users_or_unknown(format, prices, cost):
    meter = Unmetered()
    with ModelServer(in_turn(Reply("Hi", tokens=(1000, 100)))) as server:
        ask(server.llm(format, **prices), meter)
    assert (meter.usage.input_tokens, meter.usage.output_tokens) == (1000, 100)
    assert meter.usage.cost == cost


def test_a_server_that_counts_nothing_is_charged_an_estimate():
    meter = Unmetered()
    with ModelServer(in_turn(Reply("word " * 400, tokens=(0, 0)))) as server:
        ask(server.llm(), meter)
    assert meter.usage.output_tokens >= 400


def as_long_as_allowed(request):
    body = request.body
    limit = (
        body.get("max_tokens")
        or body.get("max_output_tokens")
        or body.get("max_completion_tokens")
        or 64_000
    )
    return Reply("Hi", tokens=(len(request.text), limit))


@pytest.mark.parametrize("format", MODELS)
@pytest.mark.parametrize("limit", [{"tokens": 50_000}, {"cost": 0.5}])
def test_a_model_that_writes_all_it_may_uses_the_budget_up_but_never_passes_it(format, limit):
    meter = Budget(**limit)
    prices = {"input_price": 3, "output_price": 15} if format == "chat" else {}
    with ModelServer(as_long_as_allowed) as server, pytest.raises(OverBudget):
        for _ in range(20):
            ask(server.llm(format, **prices), meter)
    [(unit, amount)] = limit.items()
    assert 0.9 < getattr(meter.usage, unit) / amount <= 1


def test_calls_side_by_side_share_a_tight_budget_and_none_is_refused_for_what_another_holds():
    together = threading.Barrier(2, timeout=60)

    def script(request):
        if request in server.requests[:2] and len(server.requests) <= 2:
            together.wait()
        return Reply("Hi", tokens=(10, 10))

    async def six(llm):
        await asyncio.gather(
            *(Client(Config(llm=llm), "executor", meter).complete(HELLO, []) for _ in range(6))
        )

    meter = Budget(tokens=33_000)
    with ModelServer(script) as server:
        asyncio.run(six(server.llm()))
    assert meter.usage.tokens == 120


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"llm": {"model": "qwen-of-mine"}}, "openai/qwen-of-mine with llm.base_url"),
        ({"llm": {"model": "antropic/claude"}}, "Did you mean anthropic/claude"),
        ({"llm": {"model": MODELS["anthropic"]}}, "ANTHROPIC_API_KEY"),
        (
            {
                "llm": {
                    "model": MODELS["anthropic"],
                    "api_key": KEY,
                    "executor_model": "openai/gpt-5",
                }
            },
            "OPENAI_API_KEY",
        ),
        (
            {"llm": {"model": "openai/mine", "api_key": KEY}, "budget": {"cost": 5}},
            "no known price",
        ),
        (
            {"llm": {"model": "openai/mine", "api_key": KEY}, "budget": {"node": {"cost": 5}}},
            "no known price",
        ),
        (
            {"llm": {"model": "openai/mine", "api_key": KEY, "input_price": 1}},
            "both llm.input_price",
        ),
        (
            {"llm": {"model": "openai/gpt-5", "api_key": KEY, "temperature": 0.2, "top_p": 0.9}},
            "top_p|temperature",
        ),
        ({"strategist": {"kind": "llm"}}, "arbor setup"),
        ({"strategist": {"kind": "none"}, "ideas": ["Cache it"]}, "The executor has no model"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_beforehand(settings, words):
    with pytest.raises(UsageError, match=words):
        check_models(Config(**settings))


def test_a_key_in_the_environment_is_enough(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with ModelServer(in_turn("Hi")) as server:
        check_models(Config(llm={"model": MODELS["anthropic"]}, budget={"cost": 5}))
        ask(server.llm("anthropic", api_key=None))
    assert server.requests[0].headers["x-api-key"] == KEY


QUIET = """
import asyncio, json, sys
import arbor.agents.team
from arbor.agents.llm.client import Client
from arbor.agents.llm.models import check_models
from arbor.config.schema.config import Config
check_models(Config())
assert "litellm" not in sys.modules
for llm in json.loads(sys.argv[1]):
    client = Client(Config(llm=llm), "executor")
    asyncio.run(client.complete([{"role": "user", "content": "Hello"}], []))
"""


def test_litellm_is_imported_late_and_prints_nothing():
    limited = error(429, "slow down", headers={"retry-after": "0"})
    with ModelServer(in_turn(*[limited, Reply("Hi", thinking="hm")] * 3)) as server:
        llms = json.dumps([server.llm(format) for format in MODELS])
        done = subprocess.run([sys.executable, "-c", QUIET, llms], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
