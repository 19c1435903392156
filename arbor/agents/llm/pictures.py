"""Pictures in a tool's result: their limits, and how they are stored, counted and sent."""

import base64
from dataclasses import dataclass
from typing import Any

MAX_SIDE = 1024  # pixels
MAX_BYTES = 600_000
# A conversation with more is compacted. Bedrock takes 20 in a request, and Gemini 20 MB.
MAX_IN_CONTEXT = 16

# The most that one of this size costs: 32 by 32 patches, each of which OpenAI's smallest models
# count 2.46 times. Claude counts 1,400.
_TOKENS = 2600
_TOKENS_OF_GPT_4O_MINI = 25_501  # for its four tiles


@dataclass(frozen=True)
class Illustrated:
    """A tool's result with pictures, each a PNG or a JPEG. The text also serves without them."""

    text: str
    pictures: list[bytes]


def tokens_of_a_picture(model_name: str) -> int:
    return _TOKENS_OF_GPT_4O_MINI if "gpt-4o-mini" in model_name else _TOKENS


def format_of(picture: bytes) -> str:
    return "png" if picture.startswith(b"\x89PNG") else "jpeg"


def as_base64(picture: bytes) -> str:
    return base64.b64encode(picture).decode()


def data_url(picture: bytes) -> str:
    return f"data:image/{format_of(picture)};base64,{as_base64(picture)}"


def count_pictures(messages: list[dict[str, Any]]) -> int:
    return sum(len(message.get("pictures", [])) for message in messages)


def without_pictures(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the messages with a note in place of their pictures."""
    plain = []
    for message in messages:
        if "pictures" in message:
            message = {key: value for key, value in message.items() if key != "pictures"}
            message["content"] += "\n[The images are left out here.]"
        plain.append(message)
    return plain
