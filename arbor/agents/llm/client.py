"""Calls a model within the budget, with retries, and with fallbacks if its provider stays down."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, ClassVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from arbor.agents.llm.catalog import Price
from arbor.agents.llm.exchange import Exchange, Reply
from arbor.agents.llm.failures import NoReply, OutputLimit, ProviderError, classify
from arbor.agents.llm.models import Address, Model, Role, models_for
from arbor.agents.llm.pictures import count_pictures, tokens_of_a_picture, without_pictures
from arbor.agents.llm.transcript import Message
from arbor.agents.llm.wire import for_the_wire, tools_for_the_wire
from arbor.agents.roles import Meter
from arbor.config import Config
from arbor.errors import ArborError, StudyEnded
from arbor.secrets import Secrets
from arbor.text import one_line
from arbor.tree import Usage

Tools = list[dict[str, Any]]

_BYTES_PER_TOKEN = 4  # on average
_AMPLE_OUTPUT_TOKENS = 16_000
# How fast a model may spend tokens on thinking that it doesn't show.
_HIDDEN_TOKENS_PER_SECOND = 100
# How long a provider that stayed down is left alone.
_COOLDOWN_SECONDS = 15 * 60
_BUDGET_POLL_SECONDS = 0.05
_ACTIVITY_WIDTH = 200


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
    """The connection to a role's model for one conversation.

    It serves only one, because the last request's token count tells how large the next one is.
    """

    # These are shared by all conversations of the process.
    _calls_in_flight: ClassVar[int] = 0
    _down_since: ClassVar[dict[Address, float]] = {}
    _lowered_output_limits: ClassVar[dict[Address, int]] = {}  # where a larger one was refused

    def __init__(
        self,
        config: Config,
        role: Role,
        meter: Meter | None = None,
        act: Callable[[str], None] | None = None,
        redact: Callable[[str], str] | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        """`act` is given a line for each thing that the user may want to see happen.

        `warn` is given each error that the conversation goes on after.
        """
        self.config = config
        self._models = models_for(config, role)
        self.model = self._models[0]  # the one that was asked last
        self.redact = redact or Secrets.of(config)
        self.act = act or (lambda text: None)
        self._warn = warn
        self._meter = meter or Unmetered()
        self._last_request_bytes = 0
        self._last_request_tokens = 0  # as the provider counted them
        self._last_request_pictures = 0
        self._refusing_pictures: set[Address] = set()

    @property
    def takes_pictures(self) -> bool:
        return self.model.takes_pictures and self.model.address not in self._refusing_pictures

    def warn(self, text: str, activity: str = "") -> None:
        """Tell of an error that the conversation goes on after, and of what happens next."""
        self.act(one_line(activity or text, _ACTIVITY_WIDTH))
        if self._warn:
            self._warn(text)

    def forget_last_request(self) -> None:
        """Note that the next request does not extend the last one."""
        self._last_request_bytes = 0
        self._last_request_tokens = 0
        self._last_request_pictures = 0

    def estimate_tokens(self, messages: list[Message], tools: Tools) -> int:
        """Estimate a request's input tokens, from the last request's count and what was added."""
        added_bytes = _text_bytes(messages, tools) - self._last_request_bytes
        for_pictures = self._picture_tokens(messages, counted=self._last_request_pictures)
        return self._last_request_tokens + added_bytes // _BYTES_PER_TOKEN + for_pictures

    def _max_input_tokens(self, messages: list[Message], tools: Tools) -> int:
        """Return an upper bound on the input: no tokenizer makes more than one token of a byte."""
        request_bytes = _text_bytes(messages, tools)
        whole = request_bytes + self._picture_tokens(messages)
        added_bytes = request_bytes - self._last_request_bytes
        if added_bytes < 0:
            return whole
        for_pictures = self._picture_tokens(messages, counted=self._last_request_pictures)
        return min(whole, self._last_request_tokens + added_bytes + for_pictures)

    def _picture_tokens(self, messages: list[Message], counted: int = 0) -> int:
        """Return the most that the pictures cost, beyond those that the provider has counted."""
        if not self.takes_pictures:
            return 0
        return max(0, count_pictures(messages) - counted) * tokens_of_a_picture(self.model.name)

    async def complete(self, messages: list[Message], tools: Tools) -> Reply:
        """Return the model's reply. If it keeps failing, the fallbacks are tried in turn."""
        untried = sorted(self._models, key=self._is_cooling_down)
        while True:
            model = untried.pop(0)
            if model is not self.model:
                self.model = model
                self.forget_last_request()
            retries = self.config.llm.max_retries
            if untried and model.address in self._down_since:
                retries = 0  # it was down before, and there is another to ask
            try:
                reply = await self._attempt_with_retries(messages, tools, retries)
            except ProviderError as error:
                if error.blames_settings or not untried:
                    raise
                self._down_since[model.address] = time.monotonic()
                self.warn(f"{untried[0].name} takes over: {error}")
            else:
                self._down_since.pop(model.address, None)
                return reply

    def _is_cooling_down(self, model: Model) -> bool:
        if model.address not in self._down_since:
            return False
        return time.monotonic() < self._down_since[model.address] + _COOLDOWN_SECONDS

    async def _attempt_with_retries(
        self, messages: list[Message], tools: Tools, retries: int
    ) -> Reply:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(ProviderError),
            stop=lambda state: state.attempt_number > _last_error(state).retries(retries),
            wait=lambda state: _last_error(state).backoff_seconds(state.attempt_number),
            before_sleep=partial(self._announce_retry, retries),
            reraise=True,
        )
        return await retrying(self._attempt, messages, tools)

    def _announce_retry(self, retries: int, state: RetryCallState) -> None:
        error = _last_error(state)
        count = f"{state.attempt_number} of {error.retries(retries)}"
        activity = f"retry {count} in {state.upcoming_sleep:.0f} s: {error}"
        self.warn(f"A call is tried again. {error}", activity)

    async def _attempt(self, messages: list[Message], tools: Tools) -> Reply:
        """Send a request with its highest cost reserved.

        A refused output limit is halved, and refused pictures are left out.
        """
        model = self.model
        while True:
            if not self.takes_pictures:
                messages = without_pictures(messages)
            max_input = self._max_input_tokens(messages, tools)
            max_output = await self._wait_for_output_limit(max_input)
            max_cost = model.price.of(max_input, max_output) if model.price else 0
            try:
                with self._meter.hold(max_input + max_output, max_cost):
                    return await self._send(messages, tools, self._output_limit(max_output))
            except ProviderError as error:
                if error.blames_pictures and count_pictures(messages):
                    self.warn(f"A call is tried again without its pictures. {error}")
                    self._refusing_pictures.add(model.address)
                    continue
                if not error.wants_lower_limit:
                    raise
                self.warn(f"A call is tried again with half the output limit. {error}")
            self._lowered_output_limits[model.address] = max_output // 2

    def _output_limit(self, tokens: int) -> OutputLimit:
        model = self.model
        is_users = tokens == self.config.llm.max_tokens
        return OutputLimit(
            tokens,
            is_sent=is_users or model.needs_output_limit or tokens < model.max_output,
            can_halve=not is_users and tokens >= 2 * model.min_output,
        )

    async def _wait_for_output_limit(self, max_input: int) -> int:
        """Return as many output tokens as the budget covers.

        If that is too few for a reply, return the minimum, so that holding it raises `OverBudget`.
        """
        model = self.model
        accepted = self._lowered_output_limits.get(model.address, model.safe_output)
        ample = min(accepted, max(_AMPLE_OUTPUT_TOKENS, model.min_output))
        has_ceiling = model.needs_output_limit or model.address in self._lowered_output_limits
        most = accepted if has_ceiling else model.max_output
        while True:
            affordable = self._affordable_output(max_input)
            if affordable >= most:
                return most
            if affordable >= ample:
                # Half is left for the calls that run beside this one.
                return min(accepted, max(ample, int(affordable / 2)))
            if not Client._calls_in_flight:
                return max(model.min_output, int(affordable))
            # Calls in flight hold far more than they will use, so there will soon be more room.
            await asyncio.sleep(_BUDGET_POLL_SECONDS)

    def _affordable_output(self, max_input: int) -> float:
        """Return how many output tokens the budget has room for, after paying for the input."""
        tokens, dollars = self._meter.room()
        within_token_limit = tokens - max_input
        price = (self.model.price or Price(0, 0)).at(max_input)
        if not price.output:
            return within_token_limit
        within_cost_limit = (dollars - price.of(max_input, 0)) / price.output
        return min(within_token_limit, within_cost_limit - 1)  # less one, for rounding

    async def _send(self, messages: list[Message], tools: Tools, limit: OutputLimit) -> Reply:
        """Make one request, and charge the meter for it even if it is cut short."""
        model = self.model
        options = dict(model.options)
        if tools:
            options["tools"] = tools_for_the_wire(tools, model)
        if limit.is_sent:
            options[model.limit_option] = limit.tokens
        # With no tool but the finishing one, there will be no later request to use the cache.
        sent_messages = for_the_wire(messages, model, will_continue=len(tools) > 1)
        estimated_input = self.estimate_tokens(messages, tools)

        exchange = Exchange(model)
        Client._calls_in_flight += 1
        try:
            response = await exchange.send(sent_messages, options)
            reply = exchange.to_reply(response)
            usage = self._usage(response, estimated_input, reply)
        except asyncio.CancelledError:
            self._charge_unfinished(exchange, estimated_input, limit.tokens)
            raise
        except Exception as raised:  # noqa: BLE001 - an odd reply makes litellm raise anything
            error = classify(raised, self.redact, model, limit)
            if _is_billed(exchange, error):
                self._charge_unfinished(exchange, estimated_input, limit.tokens)
            if isinstance(error, NoReply):
                empty_message = {"role": "assistant", "content": "", "model": model.name}
                return Reply(empty_message, refusal=str(error))
            raise error from None
        finally:
            Client._calls_in_flight -= 1

        for _ in range(exchange.requests):
            self._meter.charge(model.name, usage)
        self._last_request_bytes = _text_bytes(messages, tools)
        self._last_request_pictures = count_pictures(messages)
        self._last_request_tokens = usage.input_tokens
        return reply

    def _charge_unfinished(self, exchange: Exchange, input_tokens: int, max_output: int) -> None:
        """Charge an estimate: a provider bills a call that ended before it reported its usage."""
        received_bytes = sum(_json_bytes(*delta.values()) for delta in exchange.deltas())
        hidden_tokens = int(exchange.seconds * _HIDDEN_TOKENS_PER_SECOND)
        output_tokens = min(max(received_bytes // _BYTES_PER_TOKEN, hidden_tokens), max_output)
        with suppress(StudyEnded):  # its journal is closed
            self._meter.charge(self.model.name, self._priced(input_tokens, output_tokens))

    def _usage(self, response: Any, estimated_input: int, reply: Reply) -> Usage:
        reported = getattr(response, "usage", None)
        if not reported or not reported.prompt_tokens:
            # A budget must also hold on servers that count nothing.
            return self._priced(estimated_input, _json_bytes(reply.message) // _BYTES_PER_TOKEN)
        output_tokens = reported.completion_tokens or 0
        cached_tokens = getattr(reported.prompt_tokens_details, "cached_tokens", None) or 0
        billed = None if self.model.own_price else response._hidden_params.get("response_cost")
        return self._priced(reported.prompt_tokens, output_tokens, cached_tokens, billed)

    def _priced(
        self,
        input_tokens: int,
        output_tokens: int,
        cached_tokens: int = 0,
        billed: float | None = None,
    ) -> Usage:
        """Return the usage, at the cost that litellm billed, or else at the model's price."""
        cost = None
        if billed:
            cost = billed
        elif self.model.price:
            cost = self.model.price.of(input_tokens, output_tokens)
        return Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cached_tokens=cached_tokens,
            cost=cost,
        )


def _json_bytes(*parts: Any) -> int:
    return len(json.dumps(parts, ensure_ascii=False).encode(errors="replace"))


def _text_bytes(messages: list[Message], tools: Tools) -> int:
    return _json_bytes(without_pictures(messages), tools)


def _is_billed(exchange: Exchange, error: ArborError) -> bool:
    """Return whether the model worked on a call that failed. One that is turned away is free."""
    if exchange.has_output or isinstance(error, NoReply):
        return True
    if not isinstance(error, ProviderError) or error.was_turned_away:
        return False
    return exchange.has_begun or error.is_timeout


def _last_error(state: RetryCallState) -> ProviderError:
    assert state.outcome
    error = state.outcome.exception()
    assert isinstance(error, ProviderError)
    return error
