"""The one loop: repair of bad replies, turns, compaction and transcripts."""

import asyncio
import errno
import json

import pytest

from arbor.agents.llm.client import Client
from arbor.agents.llm.loop import MAX_REPAIRS, Agent, OutOfTurns, Unusable
from arbor.agents.llm.tools import Tool
from arbor.agents.llm.transcript import Transcript
from arbor.config.schema.config import Config
from arbor.errors import ArborError, UsageError
from tests.support.model_server import KEY, MODELS, ModelServer, Reply, call, error, in_turn

DONE = call("finish", report="done")


@Tool
async def echo(text: str, times: int = 1) -> str:
    """Repeat a text."""
    if text == "refuse":
        raise UsageError("that is off limits")
    if text == "fill the disk":
        raise OSError(errno.ENOSPC, "No space left on device")
    return KEY if text == "key" else text * times


@Tool
async def finish(report: str) -> str:
    """End."""
    return report


def agent_of(server, format="chat", path=None, **settings):
    client = Client(Config(llm=server.llm(format), **settings), "executor")
    return Agent(client, "The rules.", [echo], finish, Transcript(path))


def run(server, turns=20, **more):
    agent = agent_of(server, **more)
    agent.say("The brief.")
    return asyncio.run(agent.run(turns))


BAD_REPLIES = {
    "prose": (Reply('I will call echo({"text": "a"}).'), "called no tool"),
    "null content": (Reply(), "called no tool"),
    "unknown tool": (
        call("shell", command="ls"),
        "no tool named 'shell'. The tools are: echo, finish",
    ),
    "odd tool name": (call("tools.echo<|x|>"), "no tool named"),
    "missing argument": (call("echo"), "text: Field required"),
    "unknown argument": (call("echo", text="a", count=2), "count: Extra inputs"),
    "wrong type": (call("echo", text="a", times="many"), "times: Input should be a valid integer"),
    "NUL": (call("echo", text="a\0"), "NUL"),
    "cut off": (Reply("I think", cut_off=True), "cut off"),
    "cut off in a call": (Reply(calls=[("finish", {"report": "half"})], cut_off=True), "cut off"),
}
BAD_IN_CHAT = {
    "broken JSON": (Reply(calls=[("echo", '{"text": "a')]), "not a valid JSON object"),
    "not an object": (Reply(calls=[("echo", '["a"]')]), "not a valid JSON object"),
    "half a character": (Reply(calls=[("echo", '{"text": "\\ud83d"}')]), "not a valid JSON object"),
    "no choices": (Reply(raw=b'{"choices": []}'), "called no tool"),
    "refused by the provider": (error(400, "tool_use_failed"), "called no tool"),
}


@pytest.mark.parametrize(
    ("format", "fault"),
    [
        *((format, fault) for format in MODELS for fault in BAD_REPLIES),
        *(("chat", fault) for fault in BAD_IN_CHAT),
    ],
)
def test_a_bad_reply_is_explained_to_the_model_and_the_work_goes_on(format, fault):
    reply, words = (BAD_REPLIES | BAD_IN_CHAT)[fault]
    with ModelServer(in_turn(reply, DONE)) as server:
        assert run(server, format=format) == "done"
    assert words in server.requests[1].last
    if format == "chat":
        sent_back = server.requests[1].body["messages"][2]
        calls = [sent["function"] for sent in sent_back.get("tool_calls", [])]
        assert calls or sent_back["content"]
        for function in calls:
            assert function["name"].isidentifier()
            assert isinstance(json.loads(function["arguments"]), dict)


@pytest.mark.parametrize("fault", ["prose", "unknown tool", "cut off"])
def test_repair_is_bounded(fault):
    with (
        ModelServer(in_turn(BAD_REPLIES[fault][0])) as server,
        pytest.raises(Unusable, match="unusable replies"),
    ):
        run(server)
    assert len(server.requests) == MAX_REPAIRS + 1


def test_bad_replies_between_good_ones_and_refusals_by_a_tool_do_not_add_up():
    with ModelServer(in_turn(*["Hm.", "Hm.", call("echo", text="refuse")] * 4, DONE)) as server:
        assert run(server) == "done"
    assert server.requests[-1].last == "Error: that is off limits"


def test_a_finish_is_not_taken_if_a_call_before_it_in_the_same_reply_failed():
    hasty = Reply(calls=[("echo", {"text": "refuse"}), ("finish", {"report": "too soon"})])
    with ModelServer(in_turn(hasty, DONE)) as server:
        assert run(server) == "done"


def test_a_full_disk_is_not_left_to_the_model():
    with (
        ModelServer(in_turn(call("echo", text="fill the disk"))) as server,
        pytest.raises(OSError, match="No space"),
    ):
        run(server)


def test_the_model_is_told_of_its_last_turn():
    with (
        ModelServer(in_turn(call("echo", text="a", times=None))) as server,
        pytest.raises(OutOfTurns),
    ):
        run(server, turns=4)
    warnings = ["last reply" in request.last for request in server.requests]
    assert warnings == [False, False, False, True]


def test_a_conversation_goes_on_over_several_answers_until_the_finishing_tool():
    async def converse(agent):
        answers = []
        for text in ("Hello", "The left one"):
            agent.say(text)
            answers.append(await agent.talk(2))
        return answers

    script = in_turn(call("echo", text="a"), "Which one?", call("echo", text="b"), DONE)
    with ModelServer(script) as server:
        assert asyncio.run(converse(agent_of(server))) == ["Which one?", "done"]
    texts = [text for _, text in server.requests[2].turns]
    assert texts == ["The rules.", "Hello", "", "a", "Which one?", "The left one"]


def long_work(steps, limit=None):
    done = []

    def script(request):
        if limit and len(request.raw) > limit:
            return error(400, "prompt is too long: maximum context length passed")
        if not request.tools:
            return "NOTES: all is well."
        done.append(1)
        if len(done) > steps:
            return DONE
        return Reply(calls=[("echo", {"text": "x ", "times": 1500})], thinking="hm")

    return script


@pytest.mark.parametrize("format", MODELS)
def test_the_context_is_compacted_before_it_fills_the_window(format, tmp_path):
    with ModelServer(long_work(12)) as server:
        result = run(server, format=format, path=tmp_path / "t.jsonl", context={"window": 6000})
    assert result == "done"
    assert max(len(request.raw) // 4 for request in server.requests) < 6000
    last = server.requests[-1].text
    assert "The rules." in last and "The brief." in last and "NOTES: all is well." in last
    stored = Transcript(tmp_path / "t.jsonl")
    assert sum(message.get("name") == "echo" for message in stored.messages) == 12
    assert "NOTES" in stored.context()[2]["content"]


def test_the_context_is_compacted_when_the_provider_says_that_it_overflows():
    with ModelServer(long_work(18, limit=20_000)) as server:
        assert run(server) == "done"
    assert sum(len(request.raw) > 20_000 for request in server.requests) == 1
    assert "NOTES" in server.requests[-1].text


def test_a_brief_that_does_not_fit_the_window_is_named_as_the_cause():
    with (
        ModelServer(long_work(1, limit=10)) as server,
        pytest.raises(Unusable, match="larger context window"),
    ):
        run(server)


def test_a_secret_reaches_neither_the_transcript_nor_the_model(tmp_path):
    with ModelServer(in_turn(call("echo", text="key"), DONE)) as server:
        run(server, path=tmp_path / "t.jsonl")
    assert server.requests[1].results
    assert KEY not in (tmp_path / "t.jsonl").read_text() + server.requests[1].text


def test_a_transcript_cut_at_any_point_gives_a_conversation_that_providers_accept(tmp_path):
    path = tmp_path / "t.jsonl"
    two_calls = Reply("é\u2028", [("echo", {"text": "a"}), ("echo", {"text": "b"})])
    with ModelServer(in_turn(two_calls, DONE)) as server:
        run(server, path=path)
        whole = path.read_bytes()
        line_ends = [index for index, byte in enumerate(whole) if byte == ord("\n")]
        for end in sorted(line_ends + [index + 1 for index in line_ends]):
            path.write_bytes(whole[:end])
            assert run(server, path=path) == "done"
            sent = server.requests[-1].body["messages"]
            asked = [made["id"] for message in sent for made in message.get("tool_calls", [])]
            answered = [message["tool_call_id"] for message in sent if message["role"] == "tool"]
            assert answered == asked
            assert Transcript(path).messages[-1]["final"]


def test_a_damaged_transcript_is_named(tmp_path):
    (tmp_path / "t.jsonl").write_text("not json\n")
    with pytest.raises(ArborError, match=r"t\.jsonl is damaged"):
        Transcript(tmp_path / "t.jsonl")
