"""Classifies a provider's errors: retry, shorten the request, give up on this reply, or stop.

Providers give many different errors the same status, so their texts have to be matched too.
"""

import ast
import random
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from arbor.agents.llm.catalog import load_litellm
from arbor.agents.llm.models import Model
from arbor.agents.llm.tools import json_object
from arbor.errors import ArborError
from arbor.text import one_line

_MAX_WAIT_SECONDS = 3600  # a provider that asks for a longer wait counts as down
_MAX_BACKOFF_EXPONENT = 10
_MIN_JITTER = 0.8
_MESSAGE_WIDTH = 600

_ANTHROPIC_OVERLOADED = 529
_BUSY_STATUSES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
    _ANTHROPIC_OVERLOADED,
)
# Every server error is transient too.
_TRANSIENT_STATUSES = (
    HTTPStatus.OK,  # the body was not a reply
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.CONFLICT,
    HTTPStatus.TOO_MANY_REQUESTS,
)
_UNAVAILABLE_STATUSES = (HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.NOT_FOUND)
_INVALID_REQUEST_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

_OVERFLOW = re.compile(
    r"context.(length|window|size)|prompt is too long|request_too_large|maximum size", re.I
)
_MALFORMED_REPLY = re.compile(
    r"Unknown items in responses API response|tool_use_failed|error parsing tool call"
)
_FILTERED = re.compile(
    r"content.(filter|policy|management)|invalid_prompt|usage polic"
    r"|was (flagged|filtered)|moderation",
    re.I,
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|specified API usage limits|PerDay"
)
_OUTPUT_LIMIT = re.compile(r"max_(\w+_)?tokens|in the completion|maxOutputTokens", re.I)
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")  # Gemini gives it in the body
_LITELLM_WRAPPING = re.compile(
    r"^(litellm\.\w+: |\w+(Error|Exception) ?[-:] )+"
    r"|\. Handle with `litellm.*|\nTraceback.*| Original exception.*",
    re.S,
)
# The user, password and query of a URL, which can hold credentials.
_URL_CREDENTIALS = re.compile(r"(?<=//)[^/]*@|[?].*")


class Overflow(ArborError):
    """The request is larger than the model's context window."""


class NoReply(ArborError):
    """The provider works, but gave no reply to this request. A refusal has its reason as text."""


class ProviderError(ArborError):
    """Any other failure of a call, with what the client needs to know to go on."""

    def __init__(
        self, model: Model, text: str, status: int, retry_after: float | None = None
    ) -> None:
        super().__init__(_explain(model, _provider_message(text), status))
        delay = _RETRY_DELAY.search(text)
        self.retry_after = float(delay[1]) if delay else retry_after
        self.is_timeout = status == HTTPStatus.REQUEST_TIMEOUT
        is_invalid_request = status in _INVALID_REQUEST_STATUSES
        self.blames_output_limit = is_invalid_request and bool(_OUTPUT_LIMIT.search(text))
        self._is_busy = status in _BUSY_STATUSES or "overloaded" in text.lower()

        is_transient = status in _TRANSIENT_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR
        is_out_of_credit = _is_out_of_credit(text, self.retry_after)
        is_wait_too_long = (self.retry_after or 0) > _MAX_WAIT_SECONDS
        self.is_retryable = is_transient and not is_out_of_credit and not is_wait_too_long
        # In an outage a fallback model may take over. It must not hide a fault of the settings.
        self.is_outage = is_transient or is_out_of_credit or status in _UNAVAILABLE_STATUSES

    def backoff_seconds(self, attempt: int) -> float:
        """Return how long to wait after this attempt.

        With the default retries, that is a minute in all for an endpoint that is down, and four
        for one that is busy.
        """
        if self.retry_after is not None:
            return self.retry_after
        if self._is_busy:
            return _exponential_backoff(attempt, base=3, max_seconds=120)
        return _exponential_backoff(attempt, base=2, max_seconds=30)


def classify(error: Exception, text: str, model: Model, can_lower_limit: bool) -> ArborError:
    """Turn litellm's error into `NoReply`, `Overflow` or `ProviderError`.

    `text` is the error's text without secrets. `can_lower_limit` says that Arbor chose the output
    limit, and can try a lower one.
    """
    litellm = load_litellm()
    status = int(getattr(error, "status_code", None) or HTTPStatus.INTERNAL_SERVER_ERROR)
    cause = getattr(error, "original_exception", None) or error  # what broke a stream

    if _MALFORMED_REPLY.search(text):
        return NoReply()
    if (
        status == HTTPStatus.FAILED_DEPENDENCY  # Bedrock's status for a model's invalid output
        or isinstance(cause, litellm.ContentPolicyViolationError)
        or _FILTERED.search(text)
    ):
        return NoReply(_provider_message(text))

    provider_error = ProviderError(model, text, status, _retry_after(cause))
    if can_lower_limit and provider_error.blames_output_limit:
        return provider_error
    if (
        status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        or (status == HTTPStatus.BAD_REQUEST and _OVERFLOW.search(text))
        or isinstance(cause, litellm.ContextWindowExceededError)
    ):
        return Overflow(f"{model.name}: {_provider_message(text)}.")
    return provider_error


def _is_out_of_credit(text: str, retry_after: float | None) -> bool:
    if _NO_CREDIT.search(text):
        return True
    # Gemini uses these words for its rate limit too, but then it says when to retry.
    return "exceeded your current quota" in text and not retry_after


def _exponential_backoff(attempt: int, base: int, max_seconds: int) -> float:
    exponent = min(attempt - 1, _MAX_BACKOFF_EXPONENT)
    seconds: int = min(base**exponent, max_seconds)
    return seconds * random.uniform(_MIN_JITTER, 1)


def _explain(model: Model, message: str, status: int) -> str:
    """Return the error for the user: which model failed where, why, and what to do about it."""
    subject = model.name
    url = model.options.get("api_base")
    if url:
        subject += f" at {_URL_CREDENTIALS.sub('', url)}"

    blames_settings = status in _INVALID_REQUEST_STATUSES or status == HTTPStatus.NOT_FOUND
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        advice = "Check the key: `arbor setup` tries one."
    elif blames_settings and not _NO_CREDIT.search(message):
        advice = model.warning or "Check the model's name and the other llm settings."
    elif status == HTTPStatus.REQUEST_TIMEOUT:
        advice = "If the model may be silent for so long, raise llm.timeout."
    else:
        advice = "Check the endpoint and your account with it."
    return f"{subject} failed: {message}. {advice}"


def _provider_message(error_text: str) -> str:
    """Return the provider's own message, without litellm's prefixes and the JSON around it."""
    text = _LITELLM_WRAPPING.sub("", error_text)
    # A streamed request's error holds the body as b'...'.
    if text.startswith(("b'", 'b"')):
        with suppress(ValueError, SyntaxError, AttributeError):
            text = ast.literal_eval(text).decode(errors="replace")
    match json_object(text):
        case {"error": {"message": str(message)}}:
            text = message
        case {"error": str(message)} | {"message": str(message)}:
            text = message
    return one_line(text, _MESSAGE_WIDTH).rstrip(".")


def _retry_after(error: Exception) -> float | None:
    """Return the seconds that the Retry-After header asks for, as a number or as a date."""
    headers = getattr(error, "litellm_response_headers", None) or {}
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
