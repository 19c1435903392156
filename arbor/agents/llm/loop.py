"""The one agent loop: ask the model, run its tool calls, repair bad replies, and keep the context small enough."""

import errno
from collections.abc import Sequence
from typing import Any, Generic, TypeVar, cast

from arbor.agents.llm import slips
from arbor.agents.llm.client import Client
from arbor.agents.llm.exchange import Reply
from arbor.agents.llm.failures import Overflow
from arbor.agents.llm.tools import BadCall, Tool, json_object
from arbor.agents.llm.transcript import Message, Transcript
from arbor.agents.templates import render
from arbor.errors import ArborError, UsageError
from arbor.text import clip, one_line

T = TypeVar("T")
MAX_REPAIRS = 3  # of bad replies in a row
LONGEST_RESULT = 32_000  # characters


class Unusable(ArborError):
    """The model answers, but not with anything that does the job."""


class OutOfTurns(Unusable):
    pass


class Agent(Generic[T]):
    """`say` something, and then `run` until the finishing tool accepts a call, or `talk` until the model answers."""

    def __init__(
        self,
        client: Client,
        system: str,
        tools: Sequence[Tool[str]] = (),
        finish: Tool[T] | None = None,
        transcript: Transcript | None = None,
    ) -> None:
        self.transcript = transcript or Transcript()
        self._client, self._finish = client, finish
        self._tools: dict[str, Tool[Any]] = {tool.name: tool for tool in tools}
        if finish:
            self._tools[finish.name] = finish
        self._specs = [tool.spec for tool in self._tools.values()]
        self._window = client.model.window
        if not self.transcript.messages:
            self._add({"role": "system", "content": system})

    def say(self, text: str, label: str = "") -> None:
        """A user's turn that sets a new task. The count of turns starts again."""
        self._tell(text, opens=label)

    def remark(self, kind: str, **values: Any) -> None:
        """A user's turn within the task, from `prompts/remark.jinja`."""
        self._tell(render("remark", kind=kind, finish=self._finish and self._finish.name, **values))

    async def run(self, max_turns: int) -> T:
        """What the finishing tool returned."""
        return cast(T, await self._work(max_turns, may_talk=False))

    async def talk(self, max_turns: int) -> T | str:
        """The model's first reply that calls no tool, or what the finishing tool returned."""
        return await self._work(max_turns, may_talk=True)

    async def _work(self, max_turns: int, may_talk: bool) -> T | str:
        used = sum("model" in message for message in self.transcript.since("opens"))
        bad_replies = 0
        for left in range(max_turns - used, 0, -1):
            if left in (1, 5) and max_turns > 2 * left:
                self.remark("turns", left=left, may_talk=may_talk)
            reply = await self._ask()
            message = self._usable(reply, may_talk)
            text, calls = message["content"].strip(), message.get("tool_calls", [])
            self._add(_repeatable(message))
            if reply.refusal:
                if bad_replies:
                    raise Unusable(
                        f"{self._client.model.name} refused to answer: {one_line(reply.refusal, 300)}"
                    )
                fault = "it was refused"
                self._client.act(f"a reply was refused: {one_line(reply.refusal, 160)}")
                self.remark("refused")
            elif calls and not reply.cut_off:
                results, fault = await self._run_calls(calls)
                if results:
                    return results[0]
            elif may_talk and text and not calls:
                return str(text)
            else:
                fault = (
                    "it was cut off"
                    if reply.cut_off
                    else "it called no tool"
                    if text
                    else "it was empty"
                )
                self._close_calls("Not run: the reply was cut off.")
                self.remark("cut_off" if reply.cut_off else "no_call", may_talk=may_talk)
            bad_replies = bad_replies + 1 if fault else 0
            if bad_replies > MAX_REPAIRS:
                raise Unusable(
                    f"{self._client.model.name} gave {bad_replies} unusable replies in a row. The last one: "
                    f"{one_line(fault, 300).rstrip('.')}. Use a model that is better at calling tools."
                )
        raise OutOfTurns(
            f"{self._client.model.name} did not finish in {max_turns} turns. Raise max_turns."
        )

    def _usable(self, reply: Reply, may_talk: bool) -> Message:
        if reply.refusal:  # sent back, what was stopped half-way could be refused again
            return {"role": "assistant", "content": "", "model": reply.message["model"]}
        schemas = {name: tool.spec["function"]["parameters"] for name, tool in self._tools.items()}
        return reply.message if reply.cut_off else slips.mended(reply.message, schemas, may_talk)

    async def _run_calls(self, calls: list[Message]) -> tuple[list[T], str]:
        """The finishing tool's result if it accepted a call, and what was wrong if no call was usable."""
        faults, failed = [], False
        for call in calls:
            name = call["function"].get("name") or ""
            ends = self._finish is not None and name == self._finish.name
            try:
                if ends and failed:
                    raise BadCall("an earlier call of this reply failed, so this one was not run")
                result = await self._run_call(name, call["function"].get("arguments") or "")
            except (BadCall, UsageError, OSError) as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise  # no model can mend a full disk
                cause = getattr(error, "strerror", None) or str(error)
                faults += [cause] if ends or isinstance(error, BadCall) else []
                failed = True
                self._answer(call, f"Error: {cause}")
                continue
            if ends:
                self._answer(call, "Accepted.", final=True)
                self._close_calls(f"Not run: {name} ended the work.")
                return [result], ""
            self._answer(call, result or "(nothing)")
        return [], faults[-1] if len(faults) == len(calls) else ""

    async def _run_call(self, name: str, text: str) -> Any:
        if name not in self._tools:
            raise BadCall(
                f"there is no tool named {one_line(name)!r}. The tools are: {', '.join(self._tools)}"
            )
        tool = self._tools[name]
        arguments = tool.parse(text)
        subject = next((value for value in arguments.values() if isinstance(value, str)), "")
        self._client.act(one_line(self._client.redact(f"{name} {subject}")))
        return await tool.run(**arguments)

    async def _ask(self) -> Reply:
        size = self._client.estimate(self.transcript.context(), self._specs)
        self._window = min(
            self._window, self._client.model.window
        )  # another model may have taken over
        is_full = size > self._window * self._client.config.context.compact_threshold
        # Where the standing instructions nearly fill the window, compacting at each turn would gain nothing.
        if (
            is_full
            and len(render("steps", steps=self._steps(), limit=LONGEST_RESULT)) > self._window // 2
        ):
            await self._compact()
        while True:
            try:
                return await self._client.complete(self.transcript.context(), self._specs)
            except Overflow as overflow:
                if not self._steps():
                    raise Unusable(
                        f"{overflow} Use a model with a larger context window."
                    ) from None
                self._window = min(self._window, size)
                await self._compact()

    def _steps(self) -> list[Message]:
        """What a compaction would remove."""
        return (
            self.transcript.since("compacts")[1:]
            if self.transcript.since("compacts")
            else self.transcript.messages[2:]
        )

    async def _compact(self) -> None:
        """Starts again from the brief and the model's own notes. No reply is kept, so no signed thinking is edited."""
        self._client.act("compacting the conversation")
        # The window is in tokens and these limits in characters, so each text takes only a part of it.
        brief, *steps = self.transcript.context()[1:]
        history = clip(render("steps", steps=[brief, *steps], limit=4000), self._window * 2)
        request = [
            {"role": "system", "content": render("summarize")},
            {"role": "user", "content": history},
        ]
        self._client.forget()
        try:
            notes = (await self._client.complete(request, [])).message["content"]
        except Overflow:
            notes = ""
        self._client.forget()
        task = self.transcript.since("opens")[0]
        text = render(
            "compacted",
            notes=clip(notes, self._window // 4),
            task="" if task is brief else task["content"],
            recent=clip(render("steps", steps=self._steps()[-6:], limit=4000), self._window // 4),
        )
        self._tell(text, compacts=True)

    def _tell(self, text: str, **marks: Any) -> None:
        self._close_calls("Interrupted: this call may have run in part, or not at all.")
        self._add({"role": "user", "content": text, **marks})

    def _close_calls(self, why: str) -> None:
        for call in self.transcript.unanswered():
            self._answer(call, why)

    def _answer(self, call: Message, text: str, **marks: Any) -> None:
        content = clip(self._client.redact(text), min(LONGEST_RESULT, self._client.model.window))
        name = call["function"].get("name") or ""
        self._add(
            {"role": "tool", "tool_call_id": call["id"], "name": name, "content": content, **marks}
        )

    def _add(self, message: Message) -> None:
        self.transcript.append(message, self._client.redact)


def _repeatable(message: Message) -> Message:
    """The reply as it can be sent back: providers refuse an empty turn, and calls with broken JSON or odd names."""
    if not message.get("tool_calls"):
        return message if message["content"].strip() else message | {"content": "(no reply)"}
    calls = []
    for call in message["tool_calls"]:
        name, text = call["function"].get("name") or "", call["function"].get("arguments") or ""
        is_valid = name.isascii() and name.isidentifier() and len(name) <= 64
        mended = {
            "name": name if is_valid else "unknown",
            "arguments": text if json_object(text) else "{}",
        }
        calls.append(call | {"function": call["function"] | mended})
    return message | {"tool_calls": calls}
