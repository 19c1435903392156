"""The literature scout, which searches for prior work near a hypothesis.

No sources means "unknown", and never "novel".
"""

import asyncio
import html
import os
import re
import time
from collections.abc import Mapping
from http import HTTPStatus
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from filelock import AsyncFileLock
from pydantic import AliasChoices, BaseModel, Field
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from arbor.config import Backend, ScoutSettings
from arbor.errors import UsageError
from arbor.text import one_line
from arbor.tree import Source

ARXIV_PAUSE = 3.0  # seconds between requests, from arXiv's terms of use
MAX_REPLY_BYTES = 2_000_000
_ATTEMPTS = 4  # at a service that is busy, as arXiv often is even within its rate limit
_BUSY_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_MAX_SCANNED_CHARS = 4000
_MAX_TITLE_CHARS = 200
_MAX_SUMMARY_CHARS = 500
_MAX_ERROR_CHARS = 200

# Thirteen words of at most 29 characters stay within the 400 characters that Brave takes.
_MAX_HYPOTHESIS_WORDS = 10
_MAX_GOAL_WORDS = 3
_WORD = re.compile(r"\b[^\W\d_][^\W_]{2,28}\b")  # a letter, and then letters or digits
_STOP_WORD = re.compile(
    r"about|add|after|all|also|and|any|are|because|before|better|but|can|claim|conflicts?|does"
    r"|each|for|from|has|have|higher|hypothesis|improves?|instead|into|its|less|lower|mechanism"
    r"|more|not|observed?|only|over|raises?|rather|scores?|should|than|that|the|their|them|then"
    r"|this|try|use|using|was|when|which|while|will|with|without"
)
_WEB_ADDRESS = re.compile(r"https?://\S{1,500}")
_ATOM = "{http://www.w3.org/2005/Atom}"


class Findings(NamedTuple):
    """What a search gave."""

    sources: list[Source]
    failures: list[str]  # a sentence for each back end that gave no answer


class _WebResult(BaseModel):
    url: str = ""
    title: str = ""
    text: str | None = Field(None, validation_alias=AliasChoices("description", "content"))

    def to_source(self) -> Source:
        summary = html.unescape(self.text or "")
        return Source(title=html.unescape(self.title), url=self.url, summary=summary)


class _WebResults(BaseModel):
    results: list[_WebResult] = []


class _BraveReply(BaseModel):
    web: _WebResults | None = None  # absent when nothing was found


def check(config: ScoutSettings) -> None:
    """Refuse, before a study starts, a back end that could never answer."""
    if config.enabled and "brave" in config.backends and not os.environ.get("BRAVE_API_KEY"):
        raise UsageError(
            "scout.backends names brave, but BRAVE_API_KEY is not set. Export it, or remove brave."
        )


async def find_sources(hypothesis: str, goal: str, config: ScoutSettings) -> Findings:
    """Return the best sources for a hypothesis, taken from each back end in turn.

    A back end that fails or runs out of time adds none.
    """
    words = _keywords(hypothesis)[:_MAX_HYPOTHESIS_WORDS]
    if not words:
        return Findings([], [])
    goal_words = [word for word in _keywords(goal) if word not in words]
    words += goal_words[:_MAX_GOAL_WORDS]

    searches = [_search(backend, words, config) for backend in dict.fromkeys(config.backends)]
    findings = await asyncio.gather(*searches)
    rankings = [found.sources for found in findings]
    failures = [failure for found in findings for failure in found.failures]
    by_url = {}
    for same_rank in zip_longest(*rankings):
        for source in same_rank:
            if source:
                by_url[source.url] = source
    return Findings(list(by_url.values())[: config.max_sources], failures)


def _keywords(text: str) -> list[str]:
    """Return the text's bare words, so that nothing in it can act as query syntax."""
    words = _WORD.findall(text[:_MAX_SCANNED_CHARS].lower())
    return [word for word in dict.fromkeys(words) if not _STOP_WORD.fullmatch(word)]


async def _search(backend: Backend, words: list[str], config: ScoutSettings) -> Findings:
    import httpx  # slow to import, and most studies have no scout

    searches = {"arxiv": _search_arxiv, "brave": _search_brave, "searxng": _search_searxng}
    retrying = AsyncRetrying(
        retry=retry_if_exception(_is_busy),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(multiplier=ARXIV_PAUSE),
        reraise=True,
    )
    try:
        async with asyncio.timeout(config.timeout):
            sources: list[Source] = await retrying(searches[backend], words, config)
    except (
        httpx.HTTPError,
        httpx.InvalidURL,
        ElementTree.ParseError,
        OSError,  # includes the time limit
        ValueError,  # a reply of another shape
        LookupError,  # an unknown XML encoding
    ) as error:
        cause = one_line(repr(error), _MAX_ERROR_CHARS)
        return Findings([], [f"the scout got nothing from {backend}: {cause}"])
    return Findings([_shorten(source) for source in sources if _is_usable(source)], [])


def _is_busy(error: BaseException) -> bool:
    import httpx

    return isinstance(error, httpx.HTTPStatusError) and error.response.status_code in _BUSY_STATUSES


def _is_usable(source: Source) -> bool:
    if not source.title or not source.url.isprintable():
        return False
    return _WEB_ADDRESS.fullmatch(source.url) is not None


def _shorten(source: Source) -> Source:
    return Source(
        title=one_line(source.title, _MAX_TITLE_CHARS),
        url=source.url,
        summary=one_line(source.summary, _MAX_SUMMARY_CHARS),
    )


async def _search_arxiv(words: list[str], config: ScoutSettings) -> list[Source]:
    params = {
        "search_query": " OR ".join(f"all:{word}" for word in words),
        "sortBy": "relevance",
        "max_results": str(config.max_sources),
    }
    # arXiv's rate limit is for all of a user's programs together, so studies share a file.
    last_request = Path.home() / ".arbor" / "arxiv-last-request"
    lock = last_request.with_suffix(".lock")
    async with AsyncFileLock(lock, timeout=config.timeout, run_in_executor=False):
        if last_request.exists():
            elapsed = time.time() - last_request.stat().st_mtime
            await asyncio.sleep(min(ARXIV_PAUSE, ARXIV_PAUSE - elapsed))
        try:
            feed = await _get(config.arxiv_url, params)
        finally:
            last_request.touch()
    return _parse_arxiv_feed(feed)


def _parse_arxiv_feed(feed: bytes) -> list[Source]:
    sources = []
    for entry in ElementTree.fromstring(feed).iter(f"{_ATOM}entry"):
        url = entry.findtext(f"{_ATOM}id", "").strip()
        # An error comes as a feed with one entry, whose id is not a paper's.
        if "/abs/" not in url:
            continue
        title = entry.findtext(f"{_ATOM}title", "").strip()
        summary = entry.findtext(f"{_ATOM}summary", "").strip()
        sources.append(Source(title=title, url=url, summary=summary))
    return sources


async def _search_brave(words: list[str], config: ScoutSettings) -> list[Source]:
    key = os.environ.get("BRAVE_API_KEY", "").strip()
    headers = {"Accept": "application/json", "X-Subscription-Token": key}
    params = {"q": " ".join(words), "count": str(config.max_sources), "text_decorations": "false"}
    body = await _get(config.brave_url, params, headers)
    reply = _BraveReply.model_validate_json(body)
    if not reply.web:
        return []
    return [result.to_source() for result in reply.web.results]


async def _search_searxng(words: list[str], config: ScoutSettings) -> list[Source]:
    params = {"q": " ".join(words), "format": "json"}
    body = await _get(config.searxng_url or "", params)
    reply = _WebResults.model_validate_json(body)
    return [result.to_source() for result in reply.results]


async def _get(
    url: str, params: Mapping[str, str], headers: Mapping[str, str] | None = None
) -> bytes:
    """Fetch a page. Raises `ValueError` if it is too long."""
    import httpx

    body = bytearray()
    # A redirect would carry a key in the headers to another host.
    client = httpx.AsyncClient(timeout=None, follow_redirects=not headers)
    async with client, client.stream("GET", url, params=params, headers=headers) as reply:
        reply.raise_for_status()
        async for chunk in reply.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise ValueError(f"the reply is longer than {MAX_REPLY_BYTES} bytes")
    return bytes(body)
