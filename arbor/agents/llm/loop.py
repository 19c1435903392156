"""The one agent loop: ask the model, run its tool calls, repair bad replies, and compact."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from arbor.agents.llm import slips
from arbor.agents.llm.connection import Connection
from arbor.agents.llm.exchange import Reply
from arbor.agents.llm.failures import Overflow
from arbor.agents.llm.pictures import (
    MAX_IN_CONTEXT,
    Illustrated,
    count_pictures,
    tokens_of_a_picture,
)
from arbor.agents.llm.programs.client import ProgramClient
from arbor.agents.llm.tools import AskAgain, BadCall, Tool, json_object, name_and_arguments
from arbor.agents.llm.transcript import Message, Transcript
from arbor.agents.templates import render
from arbor.errors import ArborError, UsageError
from arbor.text import clip, one_line

T = TypeVar("T")

MAX_REPAIRS = 3  # of bad replies in a row
_MAX_RESULT_CHARACTERS = 32_000
_CHARACTERS_PER_TOKEN = 4
_MAX_TOOL_NAME_LENGTH = 64
_WARN_AT_TURNS_LEFT = (5, 1)
_SUMMARIZED_STEP_CHARACTERS = 4000
_RECENT_STEPS = 6  # messages that are quoted after a compaction


class Unusable(ArborError):
    """The model answers, but not with anything that does the job."""


class OutOfTurns(Unusable):
    """The model has used all its turns without finishing."""


@dataclass(frozen=True)
class _Finished(Generic[T]):
    """What the finishing tool returned, which may be None."""

    result: T


class Agent(Generic[T]):
    """A conversation in which a model calls tools.

    `say` something, and then `run` until the finishing tool accepts a call, or `talk` until the
    model answers.
    """

    def __init__(
        self,
        client: Connection,
        system: str,
        tools: Sequence[Tool[str]] = (),
        finish: Tool[T] | None = None,
        transcript: Transcript | None = None,
    ) -> None:
        self.transcript = transcript or Transcript()
        self._client = client
        self._finish_name = finish.name if finish else None
        self._tools: dict[str, Tool[Any]] = {tool.name: tool for tool in tools}
        if finish:
            self._tools[finish.name] = finish
        self._specs = [tool.spec for tool in self._tools.values()]
        self._window = client.model.window  # in tokens; it shrinks if a request overflows
        if not self.transcript.messages:
            self._add({"role": "system", "content": system})

    def say(self, text: str, label: str = "") -> None:
        """Add a user's turn that sets a new task. The count of turns starts again."""
        self._add_user_turn(text, opens=label)

    def remark(self, kind: str, **values: Any) -> None:
        """Add a user's turn within the task, from `prompts/remark.jinja`."""
        self._add_user_turn(render("remark", kind=kind, finish=self._finish_name, **values))

    async def run(self, max_turns: int) -> T:
        """Work until the finishing tool accepts a call, and return its result."""
        return cast(T, await self._work(max_turns, may_talk=False))

    async def talk(self, max_turns: int) -> T | str:
        """Return the model's first reply that calls no tool, or the finishing tool's result."""
        return await self._work(max_turns, may_talk=True)

    async def _work(self, max_turns: int, may_talk: bool) -> T | str:
        try:
            return await self._take_turns(max_turns, may_talk)
        finally:
            if isinstance(self._client, ProgramClient):
                await self._client.close()

    async def _take_turns(self, max_turns: int, may_talk: bool) -> T | str:
        turns_used = sum("model" in message for message in self.transcript.since("opens"))
        bad_replies = 0
        for turns_left in range(max_turns - turns_used, 0, -1):
            if turns_left in _WARN_AT_TURNS_LEFT and turns_left < max_turns / 2:
                self.remark("turns", left=turns_left, may_talk=may_talk)

            reply = await self._ask()
            message = self._mend(reply, may_talk)
            self._add(_resendable(message))
            text: str = message["content"].strip()
            calls = message.get("tool_calls", [])

            if reply.refusal:
                fault = self._answer_refusal(reply.refusal, follows_bad_reply=bad_replies > 0)
            elif calls and not reply.cut_off:
                outcome = await self._run_calls(calls)
                if isinstance(outcome, _Finished):
                    return outcome.result
                fault = outcome
            elif may_talk and text and not calls:
                return text
            else:
                fault = self._answer_incomplete(reply.cut_off, text, may_talk)

            bad_replies = bad_replies + 1 if fault else 0
            if bad_replies > MAX_REPAIRS:
                raise Unusable(
                    f"{self._client.model.name} gave {bad_replies} unusable replies in a row. "
                    f"The last one: {one_line(fault, width=300).rstrip('.')}. "
                    "Use a model that is better at calling tools."
                )
        model_name = self._client.model.name
        raise OutOfTurns(f"{model_name} did not finish in {max_turns} turns.")

    def _mend(self, reply: Reply, may_talk: bool) -> Message:
        """Return the reply's message as the loop should act on it."""
        if reply.refusal:
            # If the part that was stopped half-way were sent back, it could be refused again.
            return {"role": "assistant", "content": "", "model": reply.message["model"]}
        if reply.cut_off:
            return reply.message
        schemas = {name: tool.spec["function"]["parameters"] for name, tool in self._tools.items()}
        return slips.mend(reply.message, schemas, may_talk)

    def _answer_refusal(self, refusal: str, follows_bad_reply: bool) -> str:
        """Tell the model to go on after one refusal, and return the reply's fault."""
        if follows_bad_reply:
            model_name = self._client.model.name
            raise Unusable(f"{model_name} refused to answer: {one_line(refusal, width=300)}")
        self._client.warn(f"{self._client.model.name} refused, and is asked again: {refusal}")
        self.remark("refused")
        return "it was refused"

    def _answer_incomplete(self, is_cut_off: bool, text: str, may_talk: bool) -> str:
        """Tell the model that its reply was cut off or called no tool, and return that fault."""
        if is_cut_off:
            self._answer_open_calls("Not run: the reply was cut off.")
            self.remark("cut_off", may_talk=may_talk)
            return "it was cut off"
        self.remark("no_call", may_talk=may_talk)
        return "it called no tool" if text else "it was empty"

    async def _run_calls(self, calls: list[Message]) -> _Finished[T] | str:
        """Run a reply's calls in order, until the finishing tool accepts one.

        If it accepts none, return the reply's fault, which is "" if any call was usable.
        """
        faults = []
        has_failed = False
        for call in calls:
            name, arguments = name_and_arguments(call)
            is_finish = name == self._finish_name
            try:
                if is_finish and has_failed:
                    raise BadCall("an earlier call of this reply failed, so this one was not run")
                result = await self._run_call(name, arguments)
            except AskAgain as question:
                self._answer_call(call, str(question))
                continue
            except (BadCall, UsageError, OSError) as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise  # no model can mend a full disk
                has_failed = True
                cause = getattr(error, "strerror", None) or str(error)
                # An ordinary tool's refusal is part of the work, and no fault of the reply.
                if is_finish or isinstance(error, BadCall):
                    faults.append(cause)
                self._answer_call(call, f"Error: {cause}")
                continue
            if is_finish:
                self._answer_call(call, "Accepted.", final=True)
                self._answer_open_calls(f"Not run: {name} ended the work.")
                return _Finished(result)
            self._give_result(call, result)
        return faults[-1] if len(faults) == len(calls) else ""

    async def _run_call(self, name: str, arguments_json: str) -> Any:
        if name not in self._tools:
            names = ", ".join(self._tools)
            raise BadCall(f"there is no tool named {one_line(name)!r}. The tools are: {names}")
        tool = self._tools[name]
        arguments = tool.parse(arguments_json)
        first_text = next((value for value in arguments.values() if isinstance(value, str)), "")
        self._client.act(one_line(self._client.redact(f"{name} {first_text}")))
        return await tool.run(**arguments)

    async def _ask(self) -> Reply:
        """Get the next reply, compacting the conversation first if it is too long."""
        tokens = self._client.estimate_tokens(self.transcript.context(), self._specs)
        # A fallback model with a smaller window may have taken over.
        self._window = min(self._window, self._client.model.window)
        if self._should_compact(tokens):
            await self._compact()
        while True:
            try:
                return await self._client.complete(self.transcript.context(), self._specs)
            except Overflow as overflow:
                if not self.transcript.steps():
                    advice = "Use a model with a larger context window."
                    raise Unusable(f"{overflow} {advice}") from None
                self._client.warn(f"The conversation is shortened. {overflow}")
                # The provider has refused about this many tokens, whatever its window should be.
                self._window = min(self._window, tokens)
                await self._compact()

    def _should_compact(self, tokens: int) -> bool:
        pictures = count_pictures(self.transcript.steps())
        if pictures > MAX_IN_CONTEXT:
            return True
        if tokens <= self._window * self._client.config.context.compact_threshold:
            return False
        # Where the standing instructions nearly fill the window, compacting at each turn would
        # gain nothing.
        removable = render("steps", steps=self.transcript.steps(), limit=_MAX_RESULT_CHARACTERS)
        picture_tokens = pictures * tokens_of_a_picture(self._client.model.name)
        return len(removable) + picture_tokens * _CHARACTERS_PER_TOKEN > self._window // 2

    async def _compact(self) -> None:
        """Start again from the brief and the model's own notes.

        No reply is kept as a message, so no signed thinking is edited.
        """
        self._client.act("compacting the conversation")
        brief, *steps = self.transcript.context()[1:]
        notes = await self._summarize([brief, *steps])
        task = self.transcript.since("opens")[0]
        recent_steps = self.transcript.steps()[-_RECENT_STEPS:]
        recent = render("steps", steps=recent_steps, limit=_SUMMARIZED_STEP_CHARACTERS)
        # The window is in tokens and this limit in characters, so each text takes a small part.
        max_characters = self._window // 4
        text = render(
            "compacted",
            notes=clip(notes, max_characters),
            task="" if task is brief else task["content"],
            recent=clip(recent, max_characters),
        )
        self._add_user_turn(text, compacts=True)

    async def _summarize(self, messages: list[Message]) -> str:
        """Return the model's notes on these messages, or "" if even that request overflows."""
        history = render("steps", steps=messages, limit=_SUMMARIZED_STEP_CHARACTERS)
        # At two characters for each token of the window, the history fills about half of it.
        request = [
            {"role": "system", "content": render("summarize")},
            {"role": "user", "content": clip(history, self._window * 2)},
        ]
        self._client.forget_last_request()
        try:
            reply = await self._client.complete(request, [])
            notes: str = reply.message["content"]
        except Overflow:
            notes = ""
        self._client.forget_last_request()
        return notes

    def _add_user_turn(self, text: str, **marks: Any) -> None:
        self._answer_open_calls("Interrupted: this call may have run in part, or not at all.")
        self._add({"role": "user", "content": text, **marks})

    def _answer_open_calls(self, text: str) -> None:
        for call in self.transcript.unanswered():
            self._answer_call(call, text)

    def _give_result(self, call: Message, result: str | Illustrated) -> None:
        if not isinstance(result, Illustrated):
            self._answer_call(call, result or "(nothing)")
        elif result.pictures:
            names = [self.transcript.keep_picture(picture) for picture in result.pictures]
            self._answer_call(call, result.text, pictures=names)
        else:
            self._answer_call(call, result.text)

    def _answer_call(self, call: Message, text: str, **marks: Any) -> None:
        limit = min(_MAX_RESULT_CHARACTERS, self._client.model.window)
        content = clip(self._client.redact(text), limit)
        name, _ = name_and_arguments(call)
        message = {"role": "tool", "tool_call_id": call["id"], "name": name, "content": content}
        self._add(message | marks)

    def _add(self, message: Message) -> None:
        self.transcript.append(message, self._client.redact)


def _resendable(message: Message) -> Message:
    """Return a reply in a form that can be sent back.

    Providers refuse an empty turn, and calls with broken JSON or odd names.
    """
    if message.get("tool_calls"):
        return message | {"tool_calls": [_resendable_call(call) for call in message["tool_calls"]]}
    if not message["content"].strip():
        return message | {"content": "(no reply)"}
    return message


def _resendable_call(call: Message) -> Message:
    name, arguments = name_and_arguments(call)
    if not (name.isascii() and name.isidentifier() and len(name) <= _MAX_TOOL_NAME_LENGTH):
        name = "unknown"
    if not json_object(arguments):
        arguments = "{}"
    return call | {"function": call["function"] | {"name": name, "arguments": arguments}}
