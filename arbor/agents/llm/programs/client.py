"""Makes a program answer as a model does, so that the one agent loop drives it too."""

import json
from collections.abc import Callable
from typing import Any

from arbor.agents.llm.client import Unmetered
from arbor.agents.llm.exchange import Reply
from arbor.agents.llm.models import Role, model_for
from arbor.agents.llm.pictures import (
    Illustrated,
    count_pictures,
    tokens_of_a_picture,
    without_pictures,
)
from arbor.agents.llm.programs.claude_code import ClaudeCodeEpisode
from arbor.agents.llm.programs.codex import CodexEpisode
from arbor.agents.llm.programs.episode import Answer, Episode, NotSignedIn
from arbor.agents.llm.programs.process import ProgramBroke
from arbor.agents.llm.transcript import Message
from arbor.agents.roles import Meter
from arbor.agents.templates import render
from arbor.agents.usage_limits import LimitWaiter, UsageLimit, Wait
from arbor.config import Config
from arbor.errors import ArborError
from arbor.secrets import Secrets
from arbor.text import one_line

EPISODES: dict[str, type[Episode]] = {"claude_code": ClaudeCodeEpisode, "codex": CodexEpisode}

_BYTES_PER_TOKEN = 4  # on average
_MAX_RESTARTS = 1  # for one reply; the program has retried by itself
_MAX_STEP_CHARACTERS = 32_000
_ACTIVITY_WIDTH = 200


class ProgramClient:
    """The connection to a role's program for one conversation.

    The program runs for as long as each reply is answered with the results of its calls. After
    anything else, such as a usage limit, a crash or a new task, another run starts from the
    transcript.
    """

    def __init__(
        self,
        config: Config,
        role: Role,
        meter: Meter | None = None,
        act: Callable[[str], None] | None = None,
        redact: Callable[[str], str] | None = None,
        wait: Wait | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.config = config
        self.model = model_for(config, role)
        self.takes_pictures = self.model.takes_pictures
        self.redact = redact or Secrets.of(config)
        self.act = act or (lambda text: None)
        self._meter = meter or Unmetered()
        self._wait = wait
        self._warn = warn
        self._episode: Episode | None = None
        self._open_calls: list[str] = []  # whose results the episode waits for
        self._known_messages = 0  # of the conversation, up to the last reply
        self._known_tokens = 0  # in them, as the program counted

    def warn(self, text: str) -> None:
        """Tell of an error that the conversation goes on after."""
        self.act(one_line(self.redact(text), _ACTIVITY_WIDTH))
        if self._warn:
            self._warn(text)

    def forget_last_request(self) -> None:
        """Note that the next request does not extend the last one."""
        self._open_calls = []
        self._known_messages = 0
        self._known_tokens = 0

    def estimate_tokens(self, messages: list[Message], tools: list[dict[str, Any]]) -> int:
        """Estimate a request's input tokens, from the last count and what was added."""
        added = messages[self._known_messages :] if self._known_messages else [*messages, *tools]
        for_text = len(json.dumps(without_pictures(added))) // _BYTES_PER_TOKEN
        for_pictures = count_pictures(added) * tokens_of_a_picture(self.model.name)
        return self._known_tokens + for_text + for_pictures

    async def complete(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        """Return the model's reply. A usage limit is waited out."""
        waiter = LimitWaiter(self._wait)
        restarts_left = min(_MAX_RESTARTS, self.config.llm.max_retries)
        while True:
            try:
                answer = await self._ask(messages, tools)
            except UsageLimit as limit:
                await waiter.wait_out(limit)
            except NotSignedIn:
                # Another run may have renewed the login at the same moment.
                if not restarts_left:
                    raise
                restarts_left -= 1
            except ProgramBroke as error:
                program = EPISODES[self.model.provider]
                cause = one_line(self.redact(str(error)), 600).rstrip(".")
                if not restarts_left:
                    advice = f"Check that `{program.command}` works by itself, and is up to date."
                    raise ArborError(f"{program.title} failed: {cause}. {advice}") from None
                restarts_left -= 1
                self.warn(f"{program.title} starts again: {cause}")
            else:
                if not answer.is_astray:
                    return self._take(answer, len(messages))

    async def close(self) -> None:
        """End the program. A later request starts another."""
        episode = self._episode
        self._episode = None
        self._open_calls = []
        if episode:
            await episode.close()

    async def _ask(self, messages: list[Message], tools: list[dict[str, Any]]) -> Answer:
        """Return the next answer. The program is left running only if it waits for results."""
        needed_tokens = self.estimate_tokens(messages, tools) + self.model.min_output
        is_waiting = False
        try:
            with self._meter.hold(needed_tokens, 0):
                episode = await self._bring_up_to_date(messages, tools)
                answer = await episode.next_answer()
                self._meter.charge(self.model.name, answer.usage)
            is_waiting = answer.awaits_results and not answer.is_astray
        finally:
            if not is_waiting:
                await self.close()
        return answer

    async def _bring_up_to_date(
        self, messages: list[Message], tools: list[dict[str, Any]]
    ) -> Episode:
        results = _results_for(self._open_calls, messages[self._known_messages :])
        if self._episode and results:
            self._episode.give_results(results)
            return self._episode

        await self.close()
        system, brief, *steps = without_pictures(messages)
        prompt = brief["content"]
        if steps:
            prompt = render("so_far", brief=prompt, steps=steps, limit=_MAX_STEP_CHARACTERS)
        program, _, model = self.model.name.partition("/")
        self._episode = EPISODES[program](self.config, model, self.warn)
        await self._episode.start(system["content"], prompt, [tool["function"] for tool in tools])
        return self._episode

    def _take(self, answer: Answer, messages_before: int) -> Reply:
        self._open_calls = [call["id"] for call in answer.calls]
        self._known_messages = messages_before + 1
        self._known_tokens = answer.usage.tokens
        message: Message = {"role": "assistant", "content": answer.text, "model": self.model.name}
        if answer.calls:
            message["tool_calls"] = answer.calls
        return Reply(message, cut_off=answer.cut_off, refusal=answer.refusal)


def _results_for(calls: list[str], added: list[Message]) -> dict[str, Illustrated]:
    """Return the calls' results by id, or none if the conversation has moved on in another way.

    A remark of Arbor's, such as how many turns are left, goes at the end of the last result.
    """
    results = {}
    for message in added:
        if message["role"] == "tool":
            pictures = message.get("pictures", [])
            results[message["tool_call_id"]] = Illustrated(message["content"], pictures)
        elif list(results) != calls or not calls or "opens" in message:
            return {}
        else:
            last = results[calls[-1]]
            text = f"{last.text}\n\n[From Arbor] {message['content']}"
            results[calls[-1]] = Illustrated(text, last.pictures)
    return results if list(results) == calls else {}
