"""Sends one request to a model, and puts its streamed reply together."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, ClassVar

from arbor.agents.llm.catalog import load_litellm
from arbor.agents.llm.models import Address, Model
from arbor.agents.llm.slips import new_call_id
from arbor.agents.llm.transcript import Message
from arbor.agents.llm.wire import order_breaks, without_interleaving

# The key that holds the text, in each type of OpenRouter's reasoning details that has one.
_REASONING_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}
# Only its words tell litellm's error for a clean end from that for a broken connection.
_NO_FINISH_REASON = "ended before a finish_reason"


@dataclass(frozen=True)
class Reply:
    """A model's answer to one request."""

    message: Message  # whole, with its signed thinking and reasoning items
    cut_off: bool = False  # it reached the output limit
    refusal: str = ""  # why the model or its provider would not answer


class Exchange:
    """One request and its reply. If it is cut short, it still knows what had arrived."""

    # The servers that answer in one piece, even when they are asked to stream.
    _non_streaming: ClassVar[set[Address]] = set()

    def __init__(self, model: Model) -> None:
        self.has_begun = False  # the server has accepted the request
        self.requests = 1  # two if the first one's answer could not be read as a stream
        self._model = model
        self._chunks: list[Any] = []
        self._came_in_one_piece = False
        self._refusal = ""  # one that litellm passes on as plain text
        self._started_at = time.monotonic()

    @property
    def seconds(self) -> float:
        """How long it has taken so far."""
        return time.monotonic() - self._started_at

    @property
    def has_output(self) -> bool:
        """Whether any part of a reply has arrived."""
        return any(_has_content(delta) for delta in self.deltas())

    async def send(self, messages: list[Message], options: dict[str, Any]) -> Any:
        """Send the request, and return litellm's response.

        The reply is streamed so that the timeout applies to each piece. It then ends a silent
        reply, and never a long one.
        """
        # litellm's own retries and fallbacks would bypass the budget, and can end in a bare
        # Exception.
        options = options | {"max_retries": 0, "num_retries": 0}
        if self._model.address not in self._non_streaming:
            response = await self._stream(messages, options)
            if response is not None:
                return response
            self.requests += 1
        litellm = load_litellm()
        async with self._silence_limit():
            response = await litellm.acompletion(self._model.route, messages, **options)
        if self._came_in_one_piece:
            self._non_streaming.add(self._model.address)
        return response

    async def _stream(self, messages: list[Message], options: dict[str, Any]) -> Any:
        """Return the response, or None if the request must be made again without streaming."""
        litellm = load_litellm()
        options = options | {"stream": True, "stream_options": {"include_usage": True}}
        stream = await litellm.acompletion(self._model.route, messages, **options)
        source = stream.completion_stream
        self.has_begun = source is not None  # Gemini's request is sent only by the first read
        try:
            self._came_in_one_piece = _is_plain_json(stream)
            if self._came_in_one_piece:
                async with self._silence_limit():
                    return await _read_unstreamed(source, self._model)
            await self._read_to_its_end(stream)
            self._refusal = _responses_refusal(source)
            # A reply that is empty, blocked or malformed still has its usage.
            has_usage = any(_counts_a_prompt(chunk) for chunk in self._chunks)
            if stream.received_finish_reason or self.has_output or has_usage:
                _give_calls_ids(self._chunks)
                return litellm.stream_chunk_builder(self._chunks)
            return None
        finally:
            await stream.aclose()

    @asynccontextmanager
    async def _silence_limit(self) -> AsyncIterator[asyncio.Timeout]:
        """Bound a wait by `llm.timeout`. A server's keep-alives get past the limit on each read."""
        model = self._model
        seconds = model.options["timeout"]
        try:
            async with asyncio.timeout(seconds) as deadline:
                yield deadline
        except TimeoutError:
            message = f"no part of a reply came for {seconds:g} s"
            status = HTTPStatus.REQUEST_TIMEOUT.value
            raise load_litellm().APIError(status, message, model.provider, model.name) from None

    async def _read_to_its_end(self, stream: Any) -> None:
        """Read a stream. One without a finish reason is whole if it closes with its usage."""
        async with self._silence_limit() as deadline:
            try:
                await self._read(stream, deadline)
            except Exception as error:
                last_chunks = stream.chunks[-1:]
                if _NO_FINISH_REASON not in str(error) or not any(map(_is_usage, last_chunks)):
                    raise
                self._chunks += last_chunks

    async def _read(self, stream: Any, deadline: asyncio.Timeout) -> None:
        has_finished = False
        async for chunk in stream:
            self.has_begun = True
            self._chunks.append(chunk)
            deadline.reschedule(asyncio.get_running_loop().time() + self._model.options["timeout"])
            if has_finished and not chunk.choices and _counts_a_prompt(chunk):
                # This is litellm's closing chunk. Reading on would only start its logging, which
                # is a quarter of a call's CPU time and has no setting that turns it off.
                return
            has_finished = has_finished or any(choice.finish_reason for choice in chunk.choices)

    def deltas(self) -> list[Message]:
        """Return the pieces of the reply that have arrived."""
        deltas = []
        for chunk in self._chunks:
            for choice in chunk.choices:
                deltas.append(choice.delta.model_dump(exclude_none=True))
        return deltas

    def to_reply(self, response: Any) -> Reply:
        """Turn litellm's response into a reply, adding what litellm loses from a stream."""
        message: Message = {"role": "assistant", "content": "", "model": self._model.name}
        # litellm may split one reply of the Responses API into its text and its calls.
        for choice in response.choices:
            message |= _non_empty(choice.message.model_dump(exclude_none=True))
        for call in message.get("tool_calls", []):
            call["id"] = call.get("id") or new_call_id()

        deltas = self.deltas()
        reasoning_details = _reasoning_details(deltas)
        if reasoning_details:
            message["reasoning_details"] = reasoning_details
        breaks = order_breaks(deltas)
        if breaks:
            message["breaks"] = breaks
            if self._model.provider == "bedrock":
                message = without_interleaving(message)

        finish_reasons = {choice.finish_reason for choice in response.choices}
        provider_fields = message.get("provider_specific_fields", {})
        refusal = message.get("refusal") or provider_fields.get("refusal") or self._refusal
        # Of a refusal in a chat stream, litellm passes on only the empty first piece.
        if not refusal and not self.has_output and any("refusal" in delta for delta in deltas):
            refusal = "its reason did not come through"
        if not refusal and "content_filter" in finish_reasons:
            refusal = "a content filter"
        return Reply(message, cut_off="length" in finish_reasons, refusal=refusal)


def _is_plain_json(stream: Any) -> bool:
    headers = stream._hidden_params["additional_headers"]
    return "application/json" in headers.get("llm_provider-content-type", "")


def _counts_a_prompt(chunk: Any) -> bool:
    usage = getattr(chunk, "usage", None)
    return bool(usage and usage.prompt_tokens)


def _is_usage(chunk: Any) -> bool:
    """Return whether a chunk holds the usage and no output. Some servers count in every chunk."""
    deltas = [choice.delta.model_dump(exclude_none=True) for choice in chunk.choices]
    return _counts_a_prompt(chunk) and not any(map(_has_content, deltas))


def _give_calls_ids(chunks: list[Any]) -> None:
    """Give an id to each streamed call that has none, since litellm would drop it."""
    pieces: list[Any] = []
    for chunk in chunks:
        for choice in chunk.choices:
            pieces += choice.delta.tool_calls or []
    with_an_id = {piece.index for piece in pieces if piece.id}
    for piece in pieces:
        if piece.index not in with_an_id:
            piece.id = new_call_id()
            with_an_id.add(piece.index)


def _responses_refusal(source: Any) -> str:
    """Return the refusal in a finished stream of the Responses API, or "" for any other."""
    events = getattr(source, "streaming_response", None)
    last_event = getattr(events, "completed_response", None)
    response = getattr(last_event, "response", None)
    if response is None:
        return ""
    for item in response.model_dump(include={"output"}, warnings=False)["output"]:
        for part in item.get("content") or []:
            if part.get("type") == "refusal":
                return str(part.get("refusal"))
    return ""


async def _read_unstreamed(source: Any, model: Model) -> Any:
    """Read a stream that came in one piece. Return None if litellm doesn't give its body."""
    http_response = getattr(source, "response", None)
    if not http_response:
        return None
    litellm = load_litellm()
    try:
        await http_response.aread()
        body = http_response.json()
        return litellm.convert_to_model_response_object(body, litellm.ModelResponse())
    except Exception:  # noqa: BLE001 - litellm raises a bare one
        message = "the server's answer is no reply"
        raise litellm.APIError(HTTPStatus.OK.value, message, model.provider, model.name) from None


def _has_content(delta: Message) -> bool:
    return any(value for key, value in delta.items() if key != "role")


def _non_empty(fields: Message) -> Message:
    return {key: value for key, value in fields.items() if value}


def _reasoning_details(deltas: list[Message]) -> list[Message]:
    """Collect OpenRouter's signed reasoning, which litellm drops from a stream."""
    details: list[Message] = []
    for delta in deltas:
        for piece in delta.get("reasoning_details", []):
            text_key = _REASONING_TEXT_KEYS.get(piece.get("type"))
            if text_key and details and _is_same_detail(details[-1], piece):
                detail = details[-1]
                joined_text = (detail.get(text_key) or "") + (piece.get(text_key) or "")
                detail.update(_non_empty(piece))
                detail[text_key] = joined_text
            else:
                details.append(dict(piece))
    return details


def _is_same_detail(detail: Message, piece: Message) -> bool:
    return detail.get("type") == piece.get("type") and detail.get("index") == piece.get("index")
