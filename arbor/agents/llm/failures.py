"""What a provider's error means: wait and try again, shorten the request, give this reply up, or stop."""

import ast
import random
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from arbor.agents.llm.catalog import load_litellm
from arbor.agents.llm.models import Model
from arbor.agents.llm.tools import json_object
from arbor.errors import ArborError
from arbor.text import one_line

_LONGEST_WAIT = 3600  # seconds; a provider that asks for more counts as down
_OVERFLOW = re.compile(
    r"context.(length|window|size)|prompt is too long|request_too_large|maximum size", re.I
)
_NO_REPLY = re.compile(
    r"Unknown items in responses API response|tool_use_failed|error parsing tool call"
)
_FILTERED = re.compile(
    r"content.(filter|policy|management)|invalid_prompt|usage polic|was (flagged|filtered)|moderation",
    re.I,
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|specified API usage limits|PerDay"
)
_OUTPUT_LIMIT = re.compile(r"max_(\w+_)?tokens|in the completion|maxOutputTokens", re.I)
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")  # Gemini's is in the body
_WRAPPING = re.compile(
    r"^(litellm\.\w+: |\w+(Error|Exception) ?[-:] )+|\. Handle with `litellm.*|\nTraceback.*| Original exception.*",
    re.S,
)


class Overflow(ArborError):
    """The request is larger than the model's context window."""


class Withheld(ArborError):
    """The provider works, but gives no reply to this request. The message is its reason, if it refused."""


class Failure(ArborError):
    def __init__(
        self, model: Model, whole: str, status: int, retry_after: float | None = None
    ) -> None:
        super().__init__(_explained(model, _own_words(whole), status))
        self.retry_after = float(found[1]) if (found := _RETRY_DELAY.search(whole)) else retry_after
        self.is_timeout = status == 408
        self.blames_output_limit = status in (400, 422) and bool(_OUTPUT_LIMIT.search(whole))
        self._is_busy = status in (429, 502, 503, 504, 529) or "overloaded" in whole.lower()
        is_spent = _NO_CREDIT.search(whole) or (
            "exceeded your current quota" in whole and not self.retry_after
        )
        passes = status in (200, 408, 409, 429) or status >= 500  # 200: the body was not a reply
        self.may_pass = passes and not is_spent and (self.retry_after or 0) <= _LONGEST_WAIT
        self.is_outage = bool(
            passes or is_spent or status in (402, 404)
        )  # and not a fault of the settings

    def wait(self, attempt: int) -> float:
        """By default, a minute in all for an endpoint that is down, and four for one that is busy."""
        if self.retry_after is not None:
            return self.retry_after
        base, longest = (3, 120) if self._is_busy else (2, 30)
        return float(min(base ** min(attempt - 1, 10), longest) * random.uniform(0.8, 1))


def meaning(error: Exception, whole: str, model: Model, sent_limit: bool) -> ArborError:
    """`whole` is the error's text without secrets. `sent_limit`: Arbor chose an output limit, and can lower it."""
    litellm, status = load_litellm(), int(getattr(error, "status_code", None) or 500)
    error = getattr(error, "original_exception", None) or error  # what broke a stream
    if _NO_REPLY.search(whole):
        return Withheld()
    if (
        status == 424
        or isinstance(error, litellm.ContentPolicyViolationError)
        or _FILTERED.search(whole)
    ):
        return Withheld(_own_words(whole))
    failure = Failure(model, whole, status, _retry_after(error))
    too_large = status == 413 or (status == 400 and _OVERFLOW.search(whole))
    if (too_large or isinstance(error, litellm.ContextWindowExceededError)) and not (
        sent_limit and failure.blames_output_limit
    ):
        return Overflow(f"{model.name}: {_own_words(whole)}.")
    return failure


def _explained(model: Model, words: str, status: int) -> str:
    url = model.options.get("api_base")
    where = (
        f" at {re.sub(r'(?<=//)[^/]*@|[?].*', '', url)}" if url else ""
    )  # a URL can hold credentials
    if status in (401, 403):
        cure = "Check the key: `arbor setup` tries one."
    elif status in (400, 404, 422) and not _NO_CREDIT.search(words):
        cure = model.warning or "Check the model's name and the other llm settings."
    elif status == 408:
        cure = "If the model may be silent for so long, raise llm.timeout."
    else:
        cure = "Check the endpoint and your account with it."
    return f"{model.name}{where} failed: {words}. {cure}"


def _own_words(error: str) -> str:
    """The provider's message, without litellm's prefixes and the JSON around it."""
    text = _WRAPPING.sub("", error)
    with suppress(
        ValueError, SyntaxError, AttributeError
    ):  # a streamed request's error holds the body as b'...'
        text = (
            ast.literal_eval(text).decode(errors="replace")
            if text.startswith(("b'", 'b"'))
            else text
        )
    match json_object(text):
        case (
            {"error": {"message": str(message)}}
            | {"error": str(message)}
            | {"message": str(message)}
        ):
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
