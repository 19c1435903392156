"""One call to a model: within the budget, with retries, and with errors that a user can act on."""

import asyncio
import json
import math
import random
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from arbor.agents.llm.models import Price, Role, load_litellm, model_for
from arbor.agents.llm.tools import json_object
from arbor.agents.llm.transcript import Message
from arbor.agents.roles import Meter
from arbor.config import Config
from arbor.errors import ArborError
from arbor.secrets import Secrets
from arbor.text import one_line
from arbor.tree import Usage

_AMPLE_OUTPUT = 16_000  # tokens
_LONGEST_WAIT = 3600  # seconds; a provider that asks for more stops the study, which can be resumed
_OVERFLOW = re.compile(r"context.(length|window|size)|prompt is too long|request_too_large|maximum size", re.I)
_NO_REPLY = re.compile(r"Unknown items in responses API response|tool_use_failed")
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota")
_WRAPPING = re.compile(r"^(litellm\.\w+: |\w+(Error|Exception) ?[-:] )+|\. Handle with `litellm.*|\nTraceback.*", re.S)


class Overflow(ArborError):
    """The request is larger than the model's context window."""


class _Failure(ArborError):
    def __init__(self, message: str, status: int, retry_after: float | None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.busy = status in (429, 502, 503, 504, 529) or "overloaded" in message.lower()
        may_pass = status in (200, 408, 409, 429) or status >= 500  # 200: the body was not a reply
        self.may_pass = may_pass and not _NO_CREDIT.search(message) and (retry_after or 0) <= _LONGEST_WAIT


@dataclass(frozen=True)
class Reply:
    message: Message  # whole, with its signed thinking and reasoning items
    cut_off: bool


class Unmetered:
    """The meter of a conversation outside any study: no limit, and a running total."""

    usage = Usage()

    def room(self) -> tuple[float, float]:
        return math.inf, math.inf

    def hold(self, tokens: int, cost: float) -> AbstractContextManager[None]:
        return nullcontext()

    def charge(self, model: str, usage: Usage) -> None:
        self.usage += usage


class Client:
    """Serves one conversation: what a request counted tells how large the next one is."""

    _in_flight: ClassVar[int] = 0

    def __init__(
        self,
        config: Config,
        role: Role,
        meter: Meter | None = None,
        act: Callable[[str], None] | None = None,
        redact: Callable[[str], str] | None = None,
    ) -> None:
        self.config = config
        self.model = model_for(config, role)
        self.redact = redact or Secrets.of(config)
        self.act = act or (lambda text: None)
        self._meter = meter or Unmetered()
        self._counted = (0, 0)  # the bytes of the last request, and the provider's count of its tokens

    def forget(self) -> None:
        """The next request does not extend the last one."""
        self._counted = (0, 0)

    def estimate(self, messages: list[Message], tools: list[dict[str, Any]]) -> int:
        size, tokens = self._counted
        return tokens + (_size(messages, tools) - size) // 4

    async def complete(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, _Failure) and error.may_pass),
            stop=stop_after_attempt(self.config.llm.max_retries + 1),
            wait=_backoff,
            before_sleep=self._announce,
            reraise=True,
        )
        return await retrying(self._attempt, messages, tools)

    async def _attempt(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        size = _size(messages, tools)
        # No tokenizer makes more than one token of a byte.
        most_input = min(size, self._counted[1] + size - self._counted[0]) if size >= self._counted[0] else size
        most_output = await self._output_limit(most_input)
        options = self.model.options | ({"tools": tools} if tools else {})
        if most_output < self.model.most_output:
            options["max_tokens"] = most_output
        most_cost = self.model.price.of(most_input, most_output) if self.model.price else 0
        with self._meter.hold(most_input + most_output, most_cost):
            Client._in_flight += 1
            try:
                response = await self._send(self._for_the_wire(messages, len(tools) > 1), options)
            finally:
                Client._in_flight -= 1
            reply = _reply(response, self.model.name)
            usage = self._usage(response, size, reply)
            self._meter.charge(self.model.name, usage)
        self._counted = (size, usage.input_tokens)
        return reply

    async def _output_limit(self, most_input: int) -> int:
        """As much as the budget covers. If that is too little for a reply, holding it raises `OverBudget`."""
        model, price = self.model, self.model.price or Price(0, 0)
        ample = min(model.most_output, max(_AMPLE_OUTPUT, model.least_output))
        while True:
            tokens, dollars = self._meter.room()
            paid_for = (dollars - price.of(most_input, 0)) / price.output if price.output else math.inf
            covered = min(tokens - most_input, paid_for - 1)  # less one, for rounding
            if covered >= model.most_output:
                return model.most_output
            if covered >= ample:
                return max(ample, int(covered / 2))  # the rest is for calls that run beside this one
            if not Client._in_flight:
                return max(model.least_output, int(covered))
            await asyncio.sleep(0.05)  # calls in flight hold far more than they will use

    def _for_the_wire(self, messages: list[Message], goes_on: bool) -> list[Message]:
        sent = []
        for message in messages:
            if message.get("model") == self.model.name:
                sent.append({key: value for key, value in message.items() if key != "model"})
            else:  # without our own notes, or thinking that another model signed
                sent.append({k: message[k] for k in ("role", "content", "tool_calls", "tool_call_id") if k in message})
        if self.model.marks_cache:
            for message in [sent[0], sent[-1]] if goes_on else [sent[0]]:
                message["cache_control"] = {"type": "ephemeral"}
        return sent

    async def _send(self, messages: list[Message], options: dict[str, Any]) -> Any:
        """litellm's response, or None where the provider could make no reply of what the model wrote."""
        litellm = load_litellm()
        from openai import OpenAIError  # the base of all litellm's errors

        try:
            # Its own retries differ by provider, and can end in a bare Exception.
            return await litellm.acompletion(self.model.name, messages, max_retries=0, num_retries=0, **options)
        except OpenAIError as error:
            whole = self.redact(str(error))
            words = _own_words(whole)
            status = getattr(error, "status_code", None) or 500
            if _NO_REPLY.search(whole):
                return None
            too_large = status == 413 or (status == 400 and _OVERFLOW.search(whole))
            if too_large or isinstance(error, litellm.ContextWindowExceededError):
                raise Overflow(f"{self.model.name}: {words}.") from None
            raise _Failure(self._explain(words, status), status, _retry_after(error)) from None

    def _explain(self, words: str, status: int) -> str:
        url = self.model.options.get("api_base")
        where = f" at {re.sub(r'(?<=//)[^/]*@|[?].*', '', url)}" if url else ""  # a URL can hold credentials
        if status in (401, 403):
            cure = "Check the key: `arbor setup` tries one."
        elif status in (400, 404, 422):
            cure = "Check the model's name and the other llm settings."
        else:
            cure = "Check the endpoint and your account with it."
        return f"{self.model.name}{where} failed: {words}. {cure}"

    def _announce(self, state: RetryCallState) -> None:
        assert state.outcome
        cause = one_line(str(state.outcome.exception()), 160)
        self.act(
            f"retry {state.attempt_number} of {self.config.llm.max_retries} in {state.upcoming_sleep:.0f} s: {cause}"
        )

    def _usage(self, response: Any, size: int, reply: Reply) -> Usage:
        counted, price = getattr(response, "usage", None), self.model.price
        if counted and counted.prompt_tokens:
            read, written = counted.prompt_tokens, counted.completion_tokens or 0
        else:  # some servers count nothing, and a limit must hold all the same
            read, written = size // 4, _size(reply.message) // 4
        cached = getattr(getattr(counted, "prompt_tokens_details", None), "cached_tokens", None) or 0
        billed = None if response is None or self.model.own_price else response._hidden_params.get("response_cost")
        cost = billed or (price.of(read, written) if price else None)
        return Usage(input_tokens=read, output_tokens=written, cached_tokens=cached, cost=cost)


def _size(*parts: Any) -> int:
    return len(json.dumps(parts, ensure_ascii=False).encode(errors="replace"))


def _reply(response: Any, model: str) -> Reply:
    choices = response.choices if response else []
    message: Message = {"role": "assistant", "content": "", "model": model}
    for choice in choices:  # litellm may split one reply of the Responses API into its text and its calls
        message |= {key: value for key, value in choice.message.model_dump(exclude_none=True).items() if value}
    return Reply(message, any(choice.finish_reason == "length" for choice in choices))


def _own_words(error: str) -> str:
    """The provider's message, without litellm's prefixes and the JSON around it."""
    text = _WRAPPING.sub("", error)
    match json_object(text):
        case {"error": {"message": str(message)}} | {"error": str(message)}:
            text = message
    return one_line(text, 600).rstrip(".")


def _retry_after(error: Exception) -> float | None:
    header = (getattr(error, "litellm_response_headers", None) or {}).get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return None


def _backoff(state: RetryCallState) -> float:
    """By default, a minute in all for an endpoint that is down, and four for one that is busy."""
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, _Failure)
    if failure.retry_after is not None:
        return failure.retry_after
    base, longest = (3, 120) if failure.busy else (2, 30)
    return float(min(base ** (state.attempt_number - 1), longest) * random.uniform(0.8, 1))
