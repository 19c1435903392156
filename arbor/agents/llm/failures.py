"""Classifies a provider's errors: retry, shorten the request, give up on this reply, or stop.

Providers give many different errors the same status, so their texts have to be matched too.
"""

import ast
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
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
_RETRIES_OF_THE_UNFORESEEN = 2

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
_WRONG_KEY_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_UNAVAILABLE_STATUSES = (HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.NOT_FOUND)
_INVALID_REQUEST_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

_OVERFLOW = re.compile(
    r"context.(length|window|size)|prompt is too long|request_too_large|maximum size", re.I
)
_MALFORMED_REPLY = re.compile(
    r"Unknown items in responses API response|tool_use_failed|error parsing tool call"
    r"|XML syntax error|expected element type|Failed to call a function"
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
_PICTURES = re.compile(r"image|\bvision|multi.?modal", re.I)
_REFUSED_SETTING = re.compile(
    r"not supported|unsupported|(unknown|unrecognized) (request )?(parameter|argument|field)"
    r"|invalid model|not a valid model|API.key",
    re.I,
)
# OpenAI's answer to a request that is larger than a whole minute's allowance. No wait helps.
_MINUTE_CAP = re.compile(r"Request too large .*?tokens per min.*?Limit (\d+)", re.S)
# OpenRouter sets credit aside for the longest reply that a request allows.
_TOO_LITTLE_CREDIT_FOR_LIMIT = "fewer max_tokens"
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")  # Gemini gives it in the body
_LITELLM_WRAPPING = re.compile(
    r"^(litellm\.\w+: |\w+(Error|Exception) ?[-:] )+"
    r"|\. Handle with `litellm.*|\nTraceback.*| Original exception.*",
    re.S,
)
# The user, password and query of a URL, which can hold credentials.
_URL_CREDENTIALS = re.compile(r"(?<=//)[^/]*@|[?].*")


class Overflow(ArborError):
    """The request is larger than the model's context window, or than the account allows."""


class NoReply(ArborError):
    """The provider works, but gave no reply to this request. A refusal has its reason as text."""


class ProviderError(ArborError):
    """Any other failure of a call, with what the client needs to know to go on."""

    def __init__(
        self,
        model: Model,
        text: str,
        status: int,
        retry_after: float | None = None,
        wants_lower_limit: bool = False,
    ) -> None:
        super().__init__(_explain(model, _provider_message(text), status))
        delay = _RETRY_DELAY.search(text)
        self.retry_after = float(delay[1]) if delay else retry_after
        self.wants_lower_limit = wants_lower_limit
        self.is_timeout = status == HTTPStatus.REQUEST_TIMEOUT
        is_overloaded = "overloaded" in text.lower()
        self._is_busy = status in _BUSY_STATUSES or is_overloaded
        self.blames_pictures = bool(_PICTURES.search(text)) and not self._is_busy
        is_client_error = HTTPStatus.BAD_REQUEST <= status < HTTPStatus.INTERNAL_SERVER_ERROR
        # The provider says so itself, even if it does that inside a stream.
        self.was_turned_away = is_overloaded or (is_client_error and not self.is_timeout)

        # A fallback model may take over after any other error. It must not hide this one.
        self.blames_settings = _blames_settings(text, status)
        # With a time to wait, a 402 says that other requests hold the credit for now.
        is_credit_held = status == HTTPStatus.PAYMENT_REQUIRED and self.retry_after is not None
        self._is_transient = (
            status in _TRANSIENT_STATUSES
            or status >= HTTPStatus.INTERNAL_SERVER_ERROR
            or is_credit_held
        )
        self._is_lasting = (
            self.blames_settings
            or _is_out_of_credit(text, self.retry_after)
            or (status in _UNAVAILABLE_STATUSES and not is_credit_held)
            or (self.retry_after or 0) > _MAX_WAIT_SECONDS
        )

    def retries(self, at_most: int) -> int:
        """Return how many retries it is worth. An error of no known kind is worth a few."""
        if self._is_lasting:
            return 0
        if self._is_transient:
            return at_most
        return min(at_most, _RETRIES_OF_THE_UNFORESEEN)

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


@dataclass(frozen=True)
class OutputLimit:
    """The longest reply that a request allows."""

    tokens: int
    is_sent: bool  # otherwise it is the model's own
    can_halve: bool  # it is not the user's, and half of it is enough for a reply


def classify(
    raised: Exception, redact: Callable[[str], str], model: Model, limit: OutputLimit
) -> ArborError:
    """Turn whatever a call raised into `NoReply`, `Overflow` or `ProviderError`."""
    litellm = load_litellm()
    error = _providers_error(raised)
    text = redact(str(error) or repr(error))
    status = _status_of(error)
    cause = getattr(error, "original_exception", None) or error  # what broke a stream

    if _MALFORMED_REPLY.search(text):
        return NoReply()
    if (
        status == HTTPStatus.FAILED_DEPENDENCY  # Bedrock's status for a model's invalid output
        or isinstance(cause, litellm.ContentPolicyViolationError)
        or _FILTERED.search(text)
    ):
        return NoReply(_provider_message(text))

    if limit.can_halve and _blames_output_limit(text, status, limit):
        return ProviderError(model, text, status, wants_lower_limit=True)
    if (
        status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        or (status == HTTPStatus.BAD_REQUEST and _OVERFLOW.search(text))
        or isinstance(cause, litellm.ContextWindowExceededError)
        or _MINUTE_CAP.search(text)
    ):
        return Overflow(f"{model.name}: {_provider_message(text)}.")
    return ProviderError(model, text, status, _retry_after(cause))


def _providers_error(raised: Exception) -> BaseException:
    """Return the error that litellm was handling when it failed itself, or else this one.

    It does fail on a stream's error whose code is a word.
    """
    error: BaseException | None = raised
    while error:
        if hasattr(error, "status_code"):
            return error
        error = error.__context__
    return raised


def _status_of(error: BaseException) -> int:
    """Return the HTTP status. An error that has none counts as the server's."""
    status = str(getattr(error, "status_code", ""))
    return int(status) if status.isdecimal() else HTTPStatus.INTERNAL_SERVER_ERROR


def _blames_output_limit(text: str, status: int, limit: OutputLimit) -> bool:
    if status == HTTPStatus.PAYMENT_REQUIRED:
        return _TOO_LITTLE_CREDIT_FOR_LIMIT in text
    if not limit.is_sent:
        return False
    minute_cap = _MINUTE_CAP.search(text)
    if minute_cap:  # the limit counts against the cap
        return limit.tokens > int(minute_cap[1]) / 2
    return status in _INVALID_REQUEST_STATUSES and bool(_OUTPUT_LIMIT.search(text))


def _blames_settings(text: str, status: int) -> bool:
    if status in _WRONG_KEY_STATUSES:
        return True
    if status not in _INVALID_REQUEST_STATUSES or _NO_CREDIT.search(text):
        return False
    return bool(_REFUSED_SETTING.search(text) or _OUTPUT_LIMIT.search(text))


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

    may_be_settings = status in _INVALID_REQUEST_STATUSES or status == HTTPStatus.NOT_FOUND
    if status in _WRONG_KEY_STATUSES:
        advice = "Check the key: `arbor setup` tries one."
    elif may_be_settings and not _NO_CREDIT.search(message):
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


def _retry_after(error: BaseException) -> float | None:
    """Return the seconds that the Retry-After header asks for, as a number or as a date."""
    headers = getattr(error, "litellm_response_headers", None) or {}
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
