"""Puts stored messages in the shape in which a provider wants them back."""

from itertools import pairwise
from typing import Any

from arbor.agents.llm.models import Model
from arbor.agents.llm.pictures import data_url
from arbor.agents.llm.transcript import Message

_CHAT_KEYS = ("role", "content", "tool_calls", "tool_call_id")
# The parts of a reply, in the order in which litellm sends them back.
_PARTS = ("thinking_blocks", "content", "tool_calls")


def for_the_wire(messages: list[Message], model: Model, will_continue: bool) -> list[Message]:
    """Return the messages without Arbor's own keys, and without thinking that another model signed.

    `will_continue` says that a later request is likely to extend this one.
    """
    sent = []
    # The chat format has no images in a tool's result, so they follow a reply's last result.
    has_images_in_results = model.provider == "anthropic" or "/responses/" in model.route
    waiting: list[Message] = []
    for message, following in pairwise([*messages, {"role": None}]):
        if message.get("model") == model.name:
            sent += _as_received(message)
            continue
        sent.append({key: message[key] for key in _CHAT_KEYS if key in message})
        images = [_image_part(picture) for picture in message.get("pictures", [])]
        if images and has_images_in_results:
            sent[-1]["content"] = [_text_part(message["content"]), *images]
        elif images:
            waiting += [_text_part(f"The images of call {message['tool_call_id']}:"), *images]
        if waiting and following["role"] != "tool":
            sent.append({"role": "user", "content": waiting})
            waiting = []
    # Claude caches a prefix only where it is marked.
    if model.is_claude:
        sent[0]["cache_control"] = {"type": "ephemeral"}
        if will_continue:
            sent[-1]["cache_control"] = {"type": "ephemeral"}
    return sent


def _text_part(text: str) -> Message:
    return {"type": "text", "text": text}


def _image_part(picture: bytes) -> Message:
    return {"type": "image_url", "image_url": {"url": data_url(picture)}}


def tools_for_the_wire(tools: list[dict[str, Any]], model: Model) -> list[dict[str, Any]]:
    """Return the tools' specs. Unless told not to, the Responses API requires every argument."""
    if "/responses/" not in model.route:
        return tools
    return [tool | {"function": tool["function"] | {"strict": False}} for tool in tools]


def order_breaks(deltas: list[Message]) -> list[list[int]]:
    """Return the places where a streamed reply left the order of thinking, text and then calls.

    Claude wants interleaved thinking back in its order, which litellm's message doesn't keep. Each
    place is given as the number of thinking blocks, characters and calls that came before it.
    """
    breaks = []
    totals = [0, 0, 0]
    last_part = 0
    for delta in deltas:
        for part, size in enumerate(_part_sizes(delta)):
            if not size:
                continue
            if part < last_part:
                breaks.append(list(totals))
            totals[part] += size
            last_part = part
    has_thinking = totals[0] > 0
    return breaks if has_thinking else []


def without_interleaving(reply: Message) -> Message:
    """Return the reply up to its first break that follows a call.

    For Bedrock, litellm sorts a turn's calls behind all its thinking, and Claude refuses a turn
    that has changed its order. The model makes the later calls again once it has these results.
    """
    for index, sizes in enumerate(reply["breaks"]):
        if sizes[_PARTS.index("tool_calls")]:
            parts = {key: reply[key][:size] for key, size in zip(_PARTS, sizes, strict=True)}
            return reply | parts | {"breaks": reply["breaks"][:index]}
    return reply


def _part_sizes(delta: Message) -> tuple[int, int, int]:
    """Count the thinking blocks that a delta ends, its characters, and the calls that it starts."""
    blocks = delta.get("thinking_blocks", [])
    ended_blocks = [block for block in blocks if block.get("signature") or block.get("data")]
    new_calls = [call for call in delta.get("tool_calls", []) if call.get("id")]
    return len(ended_blocks), len(delta.get("content", "")), len(new_calls)


def _as_received(reply: Message) -> list[Message]:
    """Return a reply as its model gave it.

    A reply with breaks becomes several messages, which litellm joins into one turn in their order.
    """
    message = {key: value for key, value in reply.items() if key not in ("model", "breaks")}
    reasoning_details = message.get("provider_specific_fields", {}).get("reasoning_details")
    if reasoning_details:
        message["reasoning_details"] = reasoning_details
    if "breaks" not in reply:
        return [message]

    segments = []
    boundaries = [[0, 0, 0], *reply["breaks"], [None, None, None]]
    for starts, ends in pairwise(boundaries):
        segment: Message = {"role": "assistant"}
        for key, start, end in zip(_PARTS, starts, ends, strict=True):
            part = message.get(key, [])[start:end]
            if part:
                segment[key] = part
        segments.append(segment)
    return segments
