"""Puts stored messages in the shape in which a provider wants them back."""

from itertools import pairwise

from arbor.agents.llm.models import Model
from arbor.agents.llm.transcript import Message

_CHAT_KEYS = ("role", "content", "tool_calls", "tool_call_id")


def for_the_wire(messages: list[Message], model: Model, goes_on: bool) -> list[Message]:
    """Without our own notes, or thinking that another model signed."""
    sent = []
    for message in messages:
        if message.get("model") == model.name:
            sent += _as_it_was_given(message)
        else:
            sent.append({key: message[key] for key in _CHAT_KEYS if key in message})
    if model.is_claude:  # it caches a prefix only where it is marked
        for message in [sent[0], sent[-1]] if goes_on else [sent[0]]:
            message["cache_control"] = {"type": "ephemeral"}
    return sent


def _as_it_was_given(reply: Message) -> list[Message]:
    """Several messages in a row become one turn again, in their order."""
    message = {key: value for key, value in reply.items() if key not in ("model", "breaks")}
    if details := message.get("provider_specific_fields", {}).get("reasoning_details"):
        message["reasoning_details"] = details
    if "breaks" not in reply:
        return [message]
    parts, keys = [], ("thinking_blocks", "content", "tool_calls")
    for starts, ends in pairwise([[0, 0, 0], *reply["breaks"], [None, None, None]]):
        part = {
            key: message.get(key, [])[start:end]
            for key, start, end in zip(keys, starts, ends, strict=True)
        }
        parts.append({"role": "assistant"} | {key: value for key, value in part.items() if value})
    return parts
