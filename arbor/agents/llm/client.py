"""One call to a model: within the budget, with retries, and with another model when its provider stays down."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, ClassVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from arbor.agents.llm.catalog import Price
from arbor.agents.llm.exchange import Exchange, Reply
from arbor.agents.llm.failures import Failure, Withheld, meaning
from arbor.agents.llm.models import Role, models_for
from arbor.agents.llm.transcript import Message
from arbor.agents.llm.wire import for_the_wire
from arbor.agents.roles import Meter
from arbor.config import Config
from arbor.errors import StudyEnded
from arbor.secrets import Secrets
from arbor.text import one_line
from arbor.tree import Usage

Tools = list[dict[str, Any]]
_AMPLE_OUTPUT = 16_000  # tokens
_UNSEEN_OUTPUT = 100  # tokens a second that a model may have spent on thinking that it doesn't show
_REST = 15 * 60  # seconds for which a provider that stayed down is left alone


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
    _down_since: ClassVar[dict[object, float]] = {}
    _accepted_output: ClassVar[dict[object, int]] = {}  # where a server has refused a larger limit

    def __init__(
        self,
        config: Config,
        role: Role,
        meter: Meter | None = None,
        act: Callable[[str], None] | None = None,
        redact: Callable[[str], str] | None = None,
    ) -> None:
        self.config = config
        self._models = models_for(config, role)
        self.model = self._models[0]  # the one that was asked last
        self.redact = redact or Secrets.of(config)
        self.act = act or (lambda text: None)
        self._meter = meter or Unmetered()
        self._counted = (
            0,
            0,
        )  # the bytes of the last request, and the provider's count of its tokens

    def forget(self) -> None:
        """The next request does not extend the last one."""
        self._counted = (0, 0)

    def estimate(self, messages: list[Message], tools: Tools) -> int:
        size, tokens = self._counted
        return tokens + (_size(messages, tools) - size) // 4

    async def complete(self, messages: list[Message], tools: Tools) -> Reply:
        def is_resting(address: object) -> bool:
            return time.monotonic() < self._down_since.get(address, -math.inf) + _REST

        waiting = sorted(self._models, key=lambda model: is_resting(model.address))
        while True:
            if (model := waiting.pop(0)) is not self.model:
                self.model = model
                self.forget()
            was_down = bool(waiting) and model.address in self._down_since
            try:
                reply = await self._with_retries(
                    messages, tools, 0 if was_down else self.config.llm.max_retries
                )
            except Failure as failure:
                if not (failure.is_outage and waiting):
                    raise
                self._down_since[model.address] = time.monotonic()
                self.act(f"{waiting[0].name} takes over: {one_line(str(failure), 160)}")
            else:
                self._down_since.pop(model.address, None)
                return reply

    async def _with_retries(self, messages: list[Message], tools: Tools, retries: int) -> Reply:
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, Failure) and error.may_pass),
            stop=stop_after_attempt(retries + 1),
            wait=lambda state: _failure(state).wait(state.attempt_number),
            before_sleep=partial(self._announce, retries),
            reraise=True,
        )
        return await retrying(self._attempt, messages, tools)

    def _announce(self, retries: int, state: RetryCallState) -> None:
        cause = one_line(str(_failure(state)), 160)
        self.act(
            f"retry {state.attempt_number} of {retries} in {state.upcoming_sleep:.0f} s: {cause}"
        )

    async def _attempt(self, messages: list[Message], tools: Tools) -> Reply:
        model, size = self.model, _size(messages, tools)
        # No tokenizer makes more than one token of a byte.
        most_input = (
            min(size, self._counted[1] + size - self._counted[0])
            if size >= self._counted[0]
            else size
        )
        most_output = await self._output_limit(most_input)
        try:
            with self._meter.hold(
                most_input + most_output,
                model.price.of(most_input, most_output) if model.price else 0,
            ):
                return await self._send(messages, tools, most_output)
        except Failure as failure:
            if not (failure.blames_output_limit and self._may_lower(most_output)):
                raise
        self._accepted_output[model.address] = most_output // 2
        return await self._attempt(messages, tools)

    def _may_lower(self, limit: int) -> bool:
        return 2 * self.model.least_output <= limit < self.model.most_output

    async def _output_limit(self, most_input: int) -> int:
        """As much as the budget covers. If that is too little for a reply, holding it raises `OverBudget`."""
        model, price = self.model, (self.model.price or Price(0, 0)).at(most_input)
        accepted = self._accepted_output.get(model.address, model.safe_output)
        ample = min(accepted, max(_AMPLE_OUTPUT, model.least_output))
        while True:
            tokens, dollars = self._meter.room()
            paid_for = (
                (dollars - price.of(most_input, 0)) / price.output if price.output else math.inf
            )
            covered = min(tokens - most_input, paid_for - 1)  # less one, for rounding
            if covered >= model.most_output:
                return model.most_output
            if covered >= ample:
                return min(
                    accepted, max(ample, int(covered / 2))
                )  # the rest is for calls that run beside this one
            if not Client._in_flight:
                return max(model.least_output, int(covered))
            await asyncio.sleep(0.05)  # calls in flight hold far more than they will use

    async def _send(self, messages: list[Message], tools: Tools, most_output: int) -> Reply:
        from openai import OpenAIError  # the base of all litellm's errors

        model, exchange, began = self.model, Exchange(self.model), time.monotonic()
        options = model.options | ({"tools": tools} if tools else {})
        options |= {model.limit_option: most_output} if most_output < model.most_output else {}
        read = self.estimate(messages, tools)

        def charge_unfinished() -> None:
            """A provider bills what it has read and written, and has had no time to say how much that is."""
            arrived = sum(_size(*delta.values()) for delta in exchange.deltas()) // 4
            written = max(arrived, int((time.monotonic() - began) * _UNSEEN_OUTPUT))
            with suppress(StudyEnded):
                self._meter.charge(model.name, self._priced(read, min(written, most_output)))

        Client._in_flight += 1
        try:
            response = await exchange.response(
                for_the_wire(messages, model, len(tools) > 1), options
            )
        except asyncio.CancelledError:
            charge_unfinished()
            raise
        except OpenAIError as error:
            meant = meaning(error, self.redact(str(error)), model, self._may_lower(most_output))
            if (
                exchange.has_begun
                or isinstance(meant, Withheld)
                or (isinstance(meant, Failure) and meant.is_timeout)
            ):
                charge_unfinished()
            if isinstance(meant, Withheld):
                return Reply(
                    {"role": "assistant", "content": "", "model": model.name}, refusal=str(meant)
                )
            raise meant from None
        finally:
            Client._in_flight -= 1
        reply = exchange.reply(response)
        self._meter.charge(model.name, usage := self._usage(response, read, reply))
        self._counted = (_size(messages, tools), usage.input_tokens)
        return reply

    def _usage(self, response: Any, estimate: int, reply: Reply) -> Usage:
        if not ((counted := getattr(response, "usage", None)) and counted.prompt_tokens):
            return self._priced(
                estimate, _size(reply.message) // 4
            )  # a limit must hold on servers that count nothing
        cached = getattr(counted.prompt_tokens_details, "cached_tokens", None) or 0
        billed = None if self.model.own_price else response._hidden_params.get("response_cost")
        return self._priced(counted.prompt_tokens, counted.completion_tokens or 0, cached, billed)

    def _priced(
        self, read: int, written: int, cached: int = 0, billed: float | None = None
    ) -> Usage:
        cost = billed or (self.model.price.of(read, written) if self.model.price else None)
        return Usage(input_tokens=read, output_tokens=written, cached_tokens=cached, cost=cost)


def _size(*parts: Any) -> int:
    return len(json.dumps(parts, ensure_ascii=False).encode(errors="replace"))


def _failure(state: RetryCallState) -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure
