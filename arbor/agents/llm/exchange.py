"""Sends one request to a model, and puts its streamed reply together."""

import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, ClassVar

from arbor.agents.llm.catalog import load_litellm
from arbor.agents.llm.models import Address, Model
from arbor.agents.llm.transcript import Message
from arbor.agents.llm.wire import order_breaks

# The key that holds the text, in each type of OpenRouter's reasoning details that has one.
_REASONING_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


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
        self._model = model
        self._chunks: list[Any] = []
        self._started_at = time.monotonic()

    @property
    def seconds(self) -> float:
        """How long it has taken so far."""
        return time.monotonic() - self._started_at

    async def send(self, messages: list[Message], options: dict[str, Any]) -> Any:
        """Send the request, and return litellm's response.

        The reply is streamed so that the timeout applies to each read. It then ends a silent
        reply, and never a long one.
        """
        # litellm's own retries and fallbacks would bypass the budget, and can end in a bare
        # Exception.
        options = options | {"max_retries": 0, "num_retries": 0}
        if self._model.address not in self._non_streaming:
            response = await self._stream(messages, options)
            if response is not None:
                return response
        response = await load_litellm().acompletion(self._model.route, messages, **options)
        self._non_streaming.add(self._model.address)
        return response

    async def _stream(self, messages: list[Message], options: dict[str, Any]) -> Any:
        """Return the response, or None if the request must be made again without streaming."""
        litellm = load_litellm()
        options = options | {"stream": True, "stream_options": {"include_usage": True}}
        stream = await litellm.acompletion(self._model.route, messages, **options)
        self.has_begun = True
        try:
            if not _is_plain_json(stream):
                async for chunk in stream:
                    self._chunks.append(chunk)
            has_content = any(_has_content(delta) for delta in self.deltas())
            if stream.received_finish_reason or has_content:
                return litellm.stream_chunk_builder(self._chunks)
            http_response = getattr(stream.completion_stream, "response", None)
            if http_response:
                return await _read_unstreamed(http_response, self._model)
            return None
        finally:
            await stream.aclose()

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

        deltas = self.deltas()
        reasoning_details = _reasoning_details(deltas)
        if reasoning_details:
            message["reasoning_details"] = reasoning_details
        breaks = order_breaks(deltas)
        if breaks:
            message["breaks"] = breaks

        finish_reasons = {choice.finish_reason for choice in response.choices}
        provider_fields = message.get("provider_specific_fields", {})
        refusal = message.get("refusal") or provider_fields.get("refusal") or ""
        if not refusal and "content_filter" in finish_reasons:
            refusal = "a content filter"
        return Reply(message, cut_off="length" in finish_reasons, refusal=refusal)


def _is_plain_json(stream: Any) -> bool:
    headers = stream._hidden_params["additional_headers"]
    return "application/json" in headers.get("llm_provider-content-type", "")


async def _read_unstreamed(http_response: Any, model: Model) -> Any:
    """Read the body of a server that was asked to stream, and answered in one piece."""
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
