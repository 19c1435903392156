"""Sends one request to a model, and puts its streamed reply together."""

from dataclasses import dataclass
from typing import Any, ClassVar

from arbor.agents.llm.catalog import load_litellm
from arbor.agents.llm.models import Model
from arbor.agents.llm.transcript import Message


@dataclass(frozen=True)
class Reply:
    message: Message  # whole, with its signed thinking and reasoning items
    cut_off: bool = False
    refusal: str = ""  # why the model or its provider would not answer


class Exchange:
    """If it is cut short, it tells what had arrived."""

    _never_stream: ClassVar[set[object]] = (
        set()
    )  # servers that answer in one piece whatever they are asked

    def __init__(self, model: Model) -> None:
        self._model = model
        self.has_begun = False
        self.chunks: list[Any] = []

    async def response(self, messages: list[Message], options: dict[str, Any]) -> Any:
        """The timeout is on each read, so it ends a silent reply and never a long one."""
        litellm, model = load_litellm(), self._model
        # litellm's own retries and fallbacks would pass by the budget, and can end in a bare Exception.
        options = options | {"max_retries": 0, "num_retries": 0}
        if model.address not in self._never_stream:
            streaming = {"stream": True, "stream_options": {"include_usage": True}}
            stream = await litellm.acompletion(model.route, messages, **options, **streaming)
            self.has_begun = True
            try:
                if not _is_in_one_piece(stream):
                    async for chunk in stream:
                        self.chunks.append(chunk)
                if stream.received_finish_reason or any(map(_says_something, self.deltas())):
                    return litellm.stream_chunk_builder(self.chunks)
                if whole := getattr(
                    stream.completion_stream, "response", None
                ):  # else it must be asked again
                    return await _read_whole(whole, model)
            finally:
                await stream.aclose()
        response = await litellm.acompletion(model.route, messages, **options)
        self._never_stream.add(model.address)
        return response

    def deltas(self) -> list[Message]:
        return [
            choice.delta.model_dump(exclude_none=True)
            for chunk in self.chunks
            for choice in chunk.choices
        ]

    def reply(self, response: Any) -> Reply:
        message: Message = {"role": "assistant", "content": "", "model": self._model.name}
        for choice in (
            response.choices
        ):  # litellm may split one reply of the Responses API into its text and its calls
            message |= {
                key: value
                for key, value in choice.message.model_dump(exclude_none=True).items()
                if value
            }
        own, deltas = message.get("provider_specific_fields", {}), self.deltas()
        learnt = {"reasoning_details": _reasoning_details(deltas), "breaks": _breaks(deltas)}
        message |= {key: value for key, value in learnt.items() if value}
        endings = {choice.finish_reason for choice in response.choices}
        refusal = (
            message.get("refusal")
            or own.get("refusal")
            or ("content_filter" in endings and "a content filter")
        )
        return Reply(message, "length" in endings, refusal or "")


def _is_in_one_piece(stream: Any) -> bool:
    return "application/json" in stream._hidden_params["additional_headers"].get(
        "llm_provider-content-type", ""
    )


async def _read_whole(whole: Any, model: Model) -> Any:
    litellm = load_litellm()
    try:
        await whole.aread()
        response = litellm.convert_to_model_response_object(whole.json(), litellm.ModelResponse())
    except Exception:  # noqa: BLE001 - litellm raises a bare one
        raise litellm.APIError(
            200, "the server's answer is no reply", model.provider, model.name
        ) from None
    return response


def _says_something(delta: Message) -> bool:
    return any(value for key, value in delta.items() if key != "role")


def _reasoning_details(deltas: list[Message]) -> list[Message]:
    """OpenRouter's signed reasoning, which litellm drops from a stream. The pieces of one text are joined."""
    details: list[Message] = []
    for piece in (piece for delta in deltas for piece in delta.get("reasoning_details", [])):
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        if (
            key
            and details
            and all(details[-1].get(name) == piece.get(name) for name in ("type", "index"))
        ):
            text = (details[-1].get(key) or "") + (piece.get(key) or "")
            details[-1] |= {name: value for name, value in piece.items() if value} | {key: text}
        else:
            details.append(dict(piece))
    return details


def _breaks(deltas: list[Message]) -> list[list[int]]:
    """litellm sends back thinking, text, then calls. Where Claude left that order: how many of each came before."""
    breaks, counts, last = [], [0, 0, 0], 0
    for delta in deltas:
        thoughts = [
            bool(block.get("signature") or block.get("data"))
            for block in delta.get("thinking_blocks", [])
        ]
        calls = [bool(call.get("id")) for call in delta.get("tool_calls", [])]
        for kind, added in enumerate([sum(thoughts), len(delta.get("content", "")), sum(calls)]):
            if added:
                breaks += [list(counts)] if kind < last else []
                counts[kind], last = counts[kind] + added, kind
    return breaks if counts[0] else []
