"""What providers do when a call goes wrong, and what that costs."""

import json
import struct
import zlib

import pytest

from arbor.agents.llm import Arguments, Tool, exchange
from arbor.agents.llm.client import Unmetered
from arbor.agents.llm.failures import Overflow
from arbor.agents.llm.loop import Unusable
from arbor.agents.llm.models import check_models, model_for
from arbor.config import Config
from arbor.errors import ArborError
from tests.agents.test_client import Budget, ask
from tests.agents.test_providers import DONE, work
from tests.support.model_server import KEY, ModelServer, Reply, error, in_turn

HI = Reply("Hi", tokens=(1000, 100))
OPENROUTER = "openrouter/maker/m"
GEMINI_USAGE = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
RESPONSE = {"id": "r", "object": "response", "created_at": 0, "model": "gpt-5", "output": []}
MINUTE_CAP = "Request too large for m on tokens per min (TPM): Limit 9000, Requested 31000."


def stream(*events):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Reply(raw=text.encode(), headers={"content-type": "text/event-stream"})


def chunk(delta, finish_reason=None, **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    frame = {"id": "r", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    return frame | {"choices": choices, **more}


def gemini(**fields):
    return stream({"usageMetadata": GEMINI_USAGE, **fields})


GEMINI_DONE = gemini(
    candidates=[
        {
            "content": {
                "parts": [{"functionCall": {"name": "finish", "args": {"report": "done"}}}]
            },
            "finishReason": "STOP",
        }
    ]
)


def test_a_stream_that_breaks_with_a_word_for_a_code_is_retried_and_the_cause_is_told(waits):
    fault = {"code": "server_error", "message": "Upstream left"}
    broken = stream(chunk({"content": "I"}), chunk({}, "error", error=fault))
    told = []
    with ModelServer(in_turn(broken, HI)) as server:
        assert ask(server.llm(model=OPENROUTER), act=told.append) == "Hi"
    assert "Upstream left" in told[0]


def test_an_error_of_no_known_kind_costs_retries_then_a_fallback_and_only_then_stops(waits):
    def script(request):
        return error(400, "Something new") if request.body["model"] in failing else HI

    with ModelServer(script) as server:
        llm = server.llm(fallback_models=["openai/spare"])
        failing = {"scripted"}
        assert ask(llm) == "Hi"
        assert [request.body["model"] for request in server.requests] == [
            *["scripted"] * 3,
            "spare",
        ]
        failing.add("spare")
        with pytest.raises(ArborError, match="Something new"):
            ask(llm)


def test_any_exception_of_litellm_is_retried(waits, monkeypatch):
    send = exchange.Exchange.send

    async def fail_once(*_):
        monkeypatch.setattr(exchange.Exchange, "send", send)
        raise KeyError("choices")

    monkeypatch.setattr(exchange.Exchange, "send", fail_once)
    with ModelServer(in_turn(HI)) as server:
        assert ask(server.llm()) == "Hi"


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        ("openai/m", error(400, "XML syntax error on line 8: element <a> closed by </b>")),
        (
            "groq/m",
            stream({"error": {"code": "tool_use_failed", "message": "Failed to call a function."}}),
        ),
    ],
)
def test_a_call_that_the_server_cannot_parse_is_the_models_slip(model, fault):
    with ModelServer(in_turn(fault, DONE)) as server:
        assert work(server.llm(model=model)) == "done"
    assert len(server.requests[1].turns) > len(server.requests[0].turns)


def test_a_rate_limit_is_free_even_inside_a_stream(waits):
    limit = {"code": "rate_limit_exceeded", "type": "tokens", "message": "Rate limit reached"}
    inside = stream(
        {"type": "response.created", "response": RESPONSE | {"status": "in_progress"}},
        {"type": "error", "error": limit, "sequence_number": 1},
    )
    meter = Unmetered()
    with ModelServer(
        in_turn(inside, HI, error(429, "Slow"), error(503, "Down"), GEMINI_DONE)
    ) as server:
        ask(server.llm("responses"), meter)
        work(server.llm(model="gemini/m"), meter)
    assert (len(server.requests), meter.usage.tokens) == (5, 2200)


@pytest.mark.parametrize(
    "empty",
    [
        gemini(candidates=[{"finishReason": "MALFORMED_FUNCTION_CALL"}]),
        gemini(promptFeedback={"blockReason": "PROHIBITED_CONTENT"}),
    ],
)
def test_an_empty_reply_is_charged_and_streaming_goes_on(empty):
    meter = Unmetered()
    with ModelServer(in_turn(empty, GEMINI_DONE)) as server:
        assert work(server.llm(model="gemini/m"), meter) == "done"
    assert ["streamGenerateContent" in request.path for request in server.requests] == [True, True]
    assert meter.usage.input_tokens == 2000


def responses_refusal(text):
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    item["content"] = [{"type": "refusal", "refusal": text}]
    usage = {"input_tokens": 5, "output_tokens": 5, "total_tokens": 10}
    place = {"item_id": "m", "output_index": 0, "content_index": 0}
    return stream(
        {"type": "response.refusal.delta", "delta": text, **place},
        {
            "type": "response.completed",
            "response": RESPONSE | {"status": "completed", "output": [item], "usage": usage},
        },
    )


@pytest.mark.parametrize(
    ("format", "refusal"),
    [
        (
            "chat",
            stream(
                chunk({"role": "assistant", "refusal": ""}),
                chunk({"refusal": "I can't"}),
                chunk({}, "stop"),
            ),
        ),
        ("responses", responses_refusal("I can't")),
    ],
)
def test_a_streamed_refusal_is_called_a_refusal(format, refusal):
    with (
        ModelServer(in_turn(refusal)) as server,
        pytest.raises(Unusable, match="refused to answer"),
    ):
        work(server.llm(format))
    assert len(server.requests) == 2


def test_credit_that_other_requests_hold_is_waited_for_and_no_credit_is_not(waits):
    held = error(402, "Held", headers={"retry-after": "7"})
    with ModelServer(in_turn(held, HI, error(402, "Insufficient credits"))) as server:
        assert ask(server.llm(model=OPENROUTER)) == "Hi"
        with pytest.raises(ArborError, match="Insufficient credits"):
            ask(server.llm(model=OPENROUTER))
    assert (len(server.requests), max(waits)) == (3, 7)


def test_with_little_credit_a_shorter_reply_is_asked_for_unless_the_user_set_its_length():
    def script(request):
        fits = request.body.get("max_tokens", 128_000) <= 40_000
        return (
            HI if fits else error(402, "This request requires more credits, or fewer max_tokens.")
        )

    with ModelServer(script) as server:
        assert ask(server.llm(model=OPENROUTER)) == "Hi"
        with pytest.raises(ArborError, match="fewer max_tokens"):
            ask(server.llm(model="openrouter/maker/other", max_tokens=50_000))
    limits = [request.body.get("max_tokens") for request in server.requests]
    assert limits == [None, 64_000, 32_000, 50_000]


def test_a_request_over_the_minutes_cap_must_shrink_and_its_output_limit_goes_first():
    with ModelServer(in_turn(error(429, MINUTE_CAP))) as server, pytest.raises(Overflow):
        ask(server.llm(), Budget(tokens=100_000))
    assert [request.body["max_tokens"] for request in server.requests] == [8192, 4096]


def test_openrouter_has_the_makers_price_and_window_and_its_own_bill_counts():
    config = Config(llm={"model": "openrouter/anthropic/claude-sonnet-4.5", "api_key": KEY})
    routed = model_for(config, "executor")
    direct = model_for(Config(llm={"model": "anthropic/claude-sonnet-4-5"}), "executor")
    assert routed.price and (routed.price, routed.window) == (direct.price, direct.window)
    check_models(Config(llm=config.llm, budget={"cost": 5}))

    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11, "cost": 0.25}
    meter = Unmetered()
    with ModelServer(
        in_turn(stream(chunk({"content": "Hi"}), chunk({}, "stop", usage=usage)))
    ) as server:
        ask(server.llm(model=routed.name), meter)
    assert meter.usage.cost == 0.25


def aws_event(kind, payload):
    """Return one frame of the binary stream in which Bedrock answers."""
    headers = b""
    for name, value in [(":event-type", kind), (":message-type", "event")]:
        headers += struct.pack(">B", len(name)) + name.encode()
        headers += struct.pack(">BH", 7, len(value)) + value.encode()
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))


def bedrock(*steps):
    """Return a reply with a thought and a call for each step, which is a tool and its arguments."""
    events = [("messageStart", {"role": "assistant"})]
    for number, (tool, arguments) in enumerate(steps):
        thought = {"contentBlockIndex": 2 * number}
        call = {"contentBlockIndex": 2 * number + 1}
        use = {"toolUseId": f"call{number}", "name": tool}
        events += [
            ("contentBlockDelta", thought | {"delta": {"reasoningContent": {"text": "Hm"}}}),
            ("contentBlockDelta", thought | {"delta": {"reasoningContent": {"signature": "s"}}}),
            ("contentBlockStop", thought),
            ("contentBlockStart", call | {"start": {"toolUse": use}}),
            ("contentBlockDelta", call | {"delta": {"toolUse": {"input": json.dumps(arguments)}}}),
            ("contentBlockStop", call),
        ]
    usage = {"inputTokens": 9, "outputTokens": 9, "totalTokens": 18}
    events += [("messageStop", {"stopReason": "tool_use"}), ("metadata", {"usage": usage})]
    return Reply(
        raw=b"".join(aws_event(*event) for event in events),
        headers={"content-type": "application/vnd.amazon.eventstream"},
    )


def test_bedrock_gets_an_output_limit_and_no_turn_in_another_order_than_it_gave(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "MadeUp123456")
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    add = ("add", {"a": 2, "b": 3})
    with ModelServer(in_turn(bedrock(add, add), bedrock(("finish", {"report": "done"})))) as server:
        llm = {"model": "bedrock/us.anthropic.claude-sonnet-5", "base_url": server.url}
        assert work(llm) == "done"
    sent = server.requests[1].body
    assert sent["inferenceConfig"]["maxTokens"] == 32_000
    assert [list(block) for block in sent["messages"][1]["content"]] == [
        ["reasoningContent"],
        ["toolUse"],
    ]


def test_an_optional_argument_that_is_blank_counts_as_left_out_at_any_depth():
    class Item(Arguments):
        name: str
        source: str | None = None
        others: list[str] = []

    @Tool
    async def submit(items: list[Item], text: str, folder: str = ".") -> None:
        """Submit."""

    item = {"name": "", "source": "", "others": ["", "a"]}
    arguments = submit.parse(json.dumps({"items": [item], "text": "", "folder": ""}))
    assert arguments == {"items": [Item(name="", others=["a"])], "text": "", "folder": "."}


USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}


def calls_without_ids(*calls):
    return [
        {"index": index, "id": "", "type": "function", "function": {"name": n, "arguments": text}}
        for index, (n, text) in enumerate(calls)
    ]


@pytest.mark.parametrize("streams", [True, False])
def test_calls_without_an_id_are_run(streams):
    calls = calls_without_ids(("add", '{"a": 1, "b": 2}'), ("add", '{"a": 3, "b": 4}'))
    with ModelServer(in_turn(Reply(more={"tool_calls": calls}), DONE), streams) as server:
        assert work(server.llm()) == "done"
    assert server.requests[1].results == ["3", "7"]
    ids = {message.get("tool_call_id") for message in server.requests[1].body["messages"][-2:]}
    assert len(ids) == 2 and all(ids)


def test_a_stream_without_a_finish_reason_is_whole_only_if_it_closes_with_its_usage(waits):
    cut = stream(chunk({"content": "H"}, usage=USAGE))
    whole = stream(chunk({"content": "Hi"}), chunk({}, ""), chunk({}, choices=[], usage=USAGE))
    meter = Unmetered()
    with ModelServer(in_turn(cut, whole)) as server:
        assert ask(server.llm(max_retries=1)) == "Hi"
        assert ask(server.llm(max_retries=0), meter) == "Hi"
    assert meter.usage.tokens == 1100


@pytest.mark.parametrize("kind", ["text/event-stream", "application/json"])
def test_keep_alives_do_not_hold_off_the_timeout(kind):
    pings = Reply(raw=[b": keep-alive\n\n"] * 600, pause=0.05, headers={"content-type": kind})
    with ModelServer(in_turn(pings)) as server, pytest.raises(ArborError, match=r"llm\.timeout"):
        ask(server.llm(timeout=0.5, max_retries=0))
