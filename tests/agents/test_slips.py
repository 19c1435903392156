"""The predictable slips of local models are mended, and the model is not asked again."""

import asyncio
import json

import pytest

from arbor.agents.llm import Agent, Arguments, Client, Tool, Unusable
from arbor.config.schema.config import Config
from tests.support.model_server import ModelServer, Reply, call, in_turn


class Idea(Arguments):
    parent: str
    steps: list[str]


@Tool
async def plan(ideas: list[Idea], note: str = "") -> list:
    """End."""
    planned = [(idea.parent, idea.steps) for idea in ideas]
    return [*planned, note] if note else planned


IDEA = {"parent": "1", "steps": ["a {b}"]}
ARGUMENTS = json.dumps({"ideas": [IDEA]})
CALL = f'{{"name": "plan", "arguments": {ARGUMENTS}}}'
SLIPS = {
    "a list as a string": call("plan", ideas=json.dumps([IDEA])),
    "a list in a list as a string": call("plan", ideas=[IDEA | {"steps": '["a {b}"]'}]),
    "an item as a string": call("plan", ideas=[json.dumps(IDEA)]),
    "a Python list as a string": call("plan", ideas=repr([IDEA])),
    "lone items": call("plan", ideas=IDEA | {"steps": "a {b}"}),
    "a number for an id": call("plan", ideas=[IDEA | {"parent": 1}]),
    "arguments encoded twice": Reply(calls=[("plan", json.dumps(ARGUMENTS))]),
    "a last comma": Reply(calls=[("plan", ARGUMENTS[:-1] + ",}")]),
    "a dressed name": Reply(calls=[("functions.Plan<|channel|>commentary", ARGUMENTS)]),
    "bare JSON": CALL,
    "a fence among words": f"I will plan {{now}}.\n```json\n{CALL}\n```\nDone.",
    "Hermes' tags": f"<think>Or {CALL.replace('1', '2')}?</think><tool_call>\n{CALL}\n</tool_call>",
    "Llama's JSON": "<|python_tag|>" + CALL.replace("arguments", "parameters"),
    "Llama's tag": f"<function=plan>{ARGUMENTS}</function>",
    "Mistral's list": f"[TOOL_CALLS][{CALL}]",
    "Mistral's name": f"[TOOL_CALLS]plan[ARGS]{ARGUMENTS}",
    "Qwen's tags": (
        "<tool_call>\n<function=plan>\n<parameter=ideas>\n"
        f"{json.dumps([IDEA])}\n</parameter>\n</function>"
    ),
    "the API's own shape": json.dumps(
        {"tool_calls": [{"function": {"name": "plan", "arguments": ARGUMENTS}}]}
    ),
    "a Python dict": repr(json.loads(CALL)),
}


def answer(reply, how="run"):
    with ModelServer(in_turn(reply)) as server:
        agent = Agent(Client(Config(llm=server.llm()), "executor"), "Plan.", [], plan)
        agent.say("Now.")
        return asyncio.run(getattr(agent, how)(1))


@pytest.mark.parametrize("slip", SLIPS.values(), ids=SLIPS)
def test_a_slip_is_understood_at_once(slip):
    assert answer(slip) == [("1", ["a {b}"])]


def test_text_that_looks_like_a_list_stays_text_where_text_is_wanted():
    assert answer(call("plan", ideas="[]", note='["a"]')) == ['["a"]']


@pytest.mark.parametrize(
    "doubtful",
    [
        call("plan", ideas=[IDEA | {"parent": 1.10}]),
        call("plan", ideas=[IDEA | {"steps": '["a", "b'}]),
        Reply(CALL, cut_off=True),
        f'{{"name": "write", "arguments": {{"content": {CALL}',
        '{"a":' * 100_000,
    ],
    ids=range(5),
)
def test_nothing_is_guessed(doubtful):
    with pytest.raises(Unusable):
        answer(doubtful)


def test_a_model_that_may_talk_can_quote_a_call():
    assert answer(f"Shall I send {CALL}?", "talk") == f"Shall I send {CALL}?"
    assert answer(CALL, "talk") == [("1", ["a {b}"])]
