"""Where providers differ: streams, refusals, outages, and what each wants to be sent."""

import asyncio
import json
from datetime import date, timedelta

import pytest

from arbor.agents.llm import catalog, client
from arbor.agents.llm.client import Client, Unmetered
from arbor.agents.llm.loop import Agent, Unusable
from arbor.agents.llm.models import check_models, model_for
from arbor.agents.llm.trial import try_model
from arbor.config.schema.config import Config
from arbor.errors import ArborError, UsageError
from tests.agents.test_client import HELLO, Budget, add, ask, finish
from tests.support.model_server import KEY, MODELS, ModelServer, Reply, call, error, in_turn

DONE = call("finish", report="done")
ADD = [("add", {"a": 2, "b": 3})]


def work(llm, meter=None, **config):
    agent = Agent(Client(Config(llm=llm, **config), "executor", meter), "Be brief.", [add], finish)
    agent.say("2 + 3?")
    return asyncio.run(agent.run(9))


def body(value, status=200, kind="application/json"):
    text = json.dumps(value)
    return Reply(
        status=status,
        raw=(f"data: {text}\n\n" if "event" in kind else text).encode(),
        headers={"content-type": kind},
    )


@pytest.fixture
def table(monkeypatch):
    """Lists a model in litellm's table for one test."""

    def enter(name, days=None, **facts):
        if days is not None:
            facts["deprecation_date"] = str(date.today() + timedelta(days))
        usual = {"litellm_provider": "anthropic", "mode": "chat", "supports_function_calling": True}
        monkeypatch.setitem(catalog.load_litellm().model_cost, name, usual | facts)

    return enter


@pytest.mark.parametrize("format", MODELS)
def test_a_reply_may_take_longer_than_the_timeout_as_long_as_it_keeps_coming(format):
    with ModelServer(in_turn(Reply("Hi", ADD * 3, pause=0.2))) as server:
        assert ask(server.llm(format, timeout=2, max_retries=0)) == "Hi"
    assert server.requests[0].body["stream"]


@pytest.mark.parametrize("format", MODELS)
@pytest.mark.parametrize("fault", [{"pause": 60}, {"breaks_after": 3}])
def test_a_call_that_falls_silent_or_breaks_off_is_charged_and_made_again(format, fault, waits):
    meter = Unmetered()
    with ModelServer(in_turn(Reply("word " * 400, **fault), Reply("Hi", tokens=(1, 1)))) as server:
        assert ask(server.llm(format, timeout=1, input_price=1, output_price=1), meter) == "Hi"
    assert meter.usage.input_tokens > 20
    assert meter.usage.cost == pytest.approx(meter.usage.tokens / 1e6)
    assert meter.usage.output_tokens > (100 if "pause" in fault else 1)


def test_a_cancelled_call_is_charged_and_a_rejected_one_is_not():
    async def cancel(llm):
        task = asyncio.create_task(Client(Config(llm=llm), "executor", meter).complete(HELLO, []))
        while len(server.requests) < 2:
            await asyncio.sleep(0.01)
        assert not meter.usage.tokens
        task.cancel()
        await asyncio.wait([task])

    meter = Unmetered()
    limited = error(429, "slow down", headers={"retry-after": "0"})
    with ModelServer(in_turn(limited, Reply("Hi", pause=60))) as server:
        asyncio.run(cancel(server.llm()))
    assert meter.usage.input_tokens > 20


@pytest.mark.parametrize(("model", "requests"), [("openai/m", 2), ("hosted_vllm/m", 3)])
def test_a_server_that_never_streams_is_understood(model, requests):
    def script(request):
        return DONE if request.results else Reply(calls=ADD)

    with ModelServer(script, streams=False) as server:
        assert work(server.llm(model=model)) == "done"
    assert len(server.requests) == requests


REFUSALS = {
    "Anthropic's filter": ("anthropic", error(400, "Output blocked by content filtering policy")),
    "Claude": ("anthropic", Reply("I will", ADD, more={"stop_reason": "refusal"})),
    "OpenAI's filter": (
        "responses",
        error(400, "Invalid prompt: your prompt was flagged.", "invalid_prompt"),
    ),
    "GPT": ("chat", Reply(more={"refusal": "I can't help with that."})),
    "Azure's filter": (
        "chat",
        error(400, "The response was filtered due to the prompt", "content_filter"),
    ),
    "Bedrock": (
        "chat",
        body({"message": "Model produced invalid sequence as part of ToolUse."}, 424),
    ),
}


@pytest.mark.parametrize(("format", "refusal"), REFUSALS.values(), ids=REFUSALS)
def test_one_refusal_is_got_over_and_two_end_only_that_episode_and_are_called_refusals(
    format, refusal
):
    with ModelServer(in_turn(refusal, DONE, refusal)) as server:
        assert work(server.llm(format)) == "done"
        assert not server.requests[1].results
        with pytest.raises(Unusable, match="refused to answer"):
            work(server.llm(format))


def gemini_quota(period):
    details = [
        {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": f"RequestsPer{period}"}],
        },
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"},
    ]
    words = "You exceeded your current quota, please check your plan and billing details."
    fault = {"code": 429, "message": words, "status": "RESOURCE_EXHAUSTED", "details": details}
    return body({"error": fault}, 429)


def test_geminis_limit_for_a_minute_is_waited_out_and_that_for_a_day_is_not(waits):
    candidate = {"content": {"role": "model", "parts": [{"text": "Hi"}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 1, "totalTokenCount": 6}
    hello = body({"candidates": [candidate], "usageMetadata": usage}, kind="text/event-stream")
    with ModelServer(in_turn(gemini_quota("Minute"), hello, gemini_quota("Day"))) as server:
        assert ask(server.llm(model="gemini/gemini-flash-latest")) == "Hi"
        with pytest.raises(ArborError, match="failed: You exceeded your current quota"):
            ask(server.llm(model="gemini/gemini-flash-latest"))
    assert [seconds for seconds in waits if seconds] == [34]


@pytest.mark.parametrize(("context", "window"), [({}, 32_768), ({"window": 9000}, 9000)])
def test_ollama_is_told_the_window_that_arbor_keeps_to(context, window, monkeypatch):
    message = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"function": {"name": "finish", "arguments": {"report": "done"}}}],
    }
    counts = {"prompt_eval_count": 9, "eval_count": 3}
    line = {"model": "mine", "message": message, "done": True, "done_reason": "stop", **counts}
    with ModelServer(in_turn(body(line, kind="application/x-ndjson"))) as server:
        monkeypatch.setenv("OLLAMA_API_BASE", server.url)
        llm = {"model": "ollama_chat/mine", "base_url": server.url}
        assert work(llm, context=context) == "done"
    [chat] = [request for request in server.requests if request.path == "/api/chat"]
    assert chat.body["options"]["num_ctx"] == window
    assert model_for(Config(llm=llm, context=context), "executor").window == window


@pytest.mark.parametrize("streams", [True, False])
def test_openrouter_gets_its_reasoning_details_back_whole(streams):
    details = [
        {"type": "reasoning.text", "text": "Add them.", "format": "google-gemini-v1", "index": 0},
        {
            "type": "reasoning.encrypted",
            "data": "c2lnbmVk",
            "id": "call_1_0",
            "format": "google-gemini-v1",
            "index": 0,
        },
    ]
    first = Reply(calls=ADD, more={"reasoning_details": details})
    with ModelServer(lambda request: DONE if request.results else first, streams) as server:
        work(server.llm(model="openrouter/google/gemini-3-flash-preview"))
    assert server.requests[-1].body["messages"][2]["reasoning_details"] == details


def test_claude_gets_interleaved_thinking_back_in_its_order():
    def thought(text):
        return {"type": "thinking", "thinking": text, "signature": f"signed:{text}"}

    def use(id):
        return {"type": "tool_use", "id": id, "name": "add", "input": {"a": 2, "b": 3}}

    content = [
        thought("one"),
        {"type": "text", "text": "First."},
        use("a"),
        thought("two"),
        use("b"),
        {"type": "text", "text": "Last."},
        use("c"),
    ]
    interleaved = Reply(more={"content": content, "stop_reason": "tool_use"})
    with ModelServer(in_turn(interleaved, DONE)) as server:
        work(server.llm("anthropic", thinking_budget_tokens=2048))
    assert server.requests[1].body["messages"][1]["content"] == content
    assert server.requests[1].results == ["5"] * 3


def test_under_a_budget_an_unlisted_model_gets_a_limit_that_its_server_takes():
    def small_server(request):
        limit = request.body["max_tokens"]
        words = (
            "This model's maximum context length is 4096 tokens. "
            f"You requested {limit} in the completion."
        )
        return error(400, words) if limit > 3000 else "Hi"

    with ModelServer(small_server) as server:
        assert [ask(server.llm(), Budget(tokens=100_000)) for _ in range(2)] == ["Hi", "Hi"]
    assert [request.body["max_tokens"] for request in server.requests] == [8192, 4096, 2048, 2048]


def test_a_plain_openai_model_that_litellm_takes_to_responses_is_not_stored_there():
    with ModelServer(in_turn(DONE, "Notes")) as server:
        llm = server.llm(model="openai/gpt-5.5", reasoning_effort="high")
        work(llm)
        ask(llm)
    sent = [(request.format, request.body["store"]) for request in server.requests]
    assert sent == [("responses", False)] * 2


def test_an_azure_deployment_of_any_name_takes_an_effort_and_a_limit():
    with ModelServer(in_turn("Hi")) as server:
        llm = server.llm(model="azure/ours", base_url=server.url, reasoning_effort="low")
        check_models(Config(llm=llm))
        ask(llm, Budget(tokens=50_000))
    sent = server.requests[0].body
    assert (sent["reasoning_effort"], sent["max_completion_tokens"]) == ("low", 8192)
    assert "max_tokens" not in sent


@pytest.mark.parametrize(
    ("llm", "words"),
    [
        ({"thinking_budget_tokens": 8000, "max_tokens": 4000}, "Raise llm.max_tokens"),
        ({"reasoning_effort": "high", "max_tokens": 4000}, "Raise llm.max_tokens"),
        ({"thinking_budget_tokens": 2000, "temperature": 0.2}, "no llm.temperature"),
        ({"fallback_models": ["openai/gpt-5.5"]}, "OPENAI_API_KEY"),
    ],
)
def test_settings_that_the_provider_would_refuse_stop_the_start(llm, words):
    with pytest.raises(UsageError, match=words):
        check_models(Config(llm={"model": MODELS["anthropic"], "api_key": KEY} | llm))


def test_the_reserve_takes_the_standard_tier_and_the_long_prompts_rate_only_for_a_long_prompt():
    rates = {
        "input_cost_per_token": 2,
        "cache_creation_input_token_cost": 3,
        "output_cost_per_token": 10,
    }
    others = {
        "input_cost_per_token_ultrafast": 30,
        "cache_creation_input_token_cost_above_12hr": 20,
    }
    long = {
        "input_cost_per_token_above_272k_tokens": 4,
        "output_cost_per_token_above_272k_tokens": 15,
    }
    price = catalog.listed_price(
        rates | others | long | {"output_cost_per_token_above_272k_tokens_ultrafast": 45}
    )
    assert (price.of(1000, 1), price.of(300_000, 1)) == (3010, 1_200_015)


def test_no_retired_model_is_suggested_and_a_configured_one_gets_a_warning(table):
    table("claude-sonnet-9", days=400)
    table("claude-sonnet-9-1", days=10)
    table("claude-sonnet-9-2", days=-1)
    assert catalog.suggestion("anthropic") == "anthropic/claude-sonnet-9"
    assert catalog.suggestion("ollama_chat") == "ollama_chat/MODEL"

    def warnings(name):
        return check_models(Config(llm={"model": f"anthropic/{name}", "api_key": KEY}))

    assert not warnings("claude-sonnet-9")
    assert "will be retired" in warnings("claude-sonnet-9-1")[0]
    assert "was retired" in warnings("claude-sonnet-9-2")[0]


def test_a_fallback_takes_over_while_a_provider_is_down_and_no_longer(waits, monkeypatch):
    def asked():
        server.requests.clear()
        ask(llm)
        return [request.body["model"] for request in server.requests]

    def script(request):
        return error(503, "Down") if request.body["model"] in down else "Hi"

    down = {"scripted"}
    with ModelServer(script) as server:
        llm = server.llm(fallback_models=["openai/spare"], max_retries=1)
        assert asked() == ["scripted", "scripted", "spare"]
        assert asked() == ["spare"]
        monkeypatch.setattr(client, "_COOLDOWN_SECONDS", 0)
        assert asked() == ["scripted", "spare"]
        down.clear()
        assert asked() == ["scripted"]


def test_no_fallback_hides_a_wrong_key():
    with (
        ModelServer(in_turn(error(401, "Bad key"), "Hi")) as server,
        pytest.raises(ArborError, match="Bad key"),
    ):
        ask(server.llm(fallback_models=["openai/spare"]))


@pytest.mark.parametrize("first", [call("look", names=["first"]), call("ready")])
def test_a_trial_meets_what_only_fails_on_the_second_turn_or_under_a_budget(first):
    script = in_turn(first, error(400, "Function call is missing a thought_signature"))
    with ModelServer(script) as server, pytest.raises(ArborError, match="thought_signature"):
        try_model(Config(llm=server.llm(temperature=0.3)))
    sent = server.requests[1].body
    assert (sent["max_tokens"], sent["temperature"]) == (8192, 0.3)
    assert len(server.requests[1].results) == 1
