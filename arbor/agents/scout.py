"""The literature scout: prior work near a hypothesis. No sources means "unknown", never "novel"."""

import asyncio
import html
import logging
import os
import re
import time
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from xml.etree import ElementTree

from filelock import AsyncFileLock
from pydantic import AliasChoices, BaseModel, Field

from arbor.config import Backend, ScoutSettings
from arbor.errors import UsageError
from arbor.text import one_line
from arbor.tree import Source

ARXIV_PAUSE = 3.0  # seconds between requests, from arXiv's terms of use
MAX_REPLY_BYTES = 2_000_000
_ATOM = "{http://www.w3.org/2005/Atom}"
_FILLER = re.compile(
    r"about|add|after|all|also|and|any|are|because|before|better|but|can|claim|conflicts?|does|each|for|from|has|have"
    r"|higher|hypothesis|improves?|instead|into|its|less|lower|mechanism|more|not|observed?|only|over|raises?|rather"
    r"|scores?|should|than|that|the|their|them|then|this|try|use|using|was|when|which|while|will|with|without"
)

log = logging.getLogger(__name__)


class _Hit(BaseModel):
    url: str = ""
    title: str = ""
    text: str | None = Field(None, validation_alias=AliasChoices("description", "content"))


class _Hits(BaseModel):
    results: list[_Hit] = []


class _BraveReply(BaseModel):
    web: _Hits | None = None  # absent when nothing was found


def check(config: ScoutSettings) -> None:
    """Refuse, before a study starts, a back end that could never answer."""
    if config.enabled and "brave" in config.backends and not os.environ.get("BRAVE_API_KEY"):
        raise UsageError(
            "scout.backends names brave, but BRAVE_API_KEY is not set. Export it, or remove brave."
        )


async def look_up(hypothesis: str, goal: str, config: ScoutSettings) -> list[Source]:
    """The best sources of each back end in turn. A back end that fails or runs out of time adds none."""
    words = _keywords(hypothesis)[:10]
    if not words:
        return []
    words += [word for word in _keywords(goal) if word not in words][:3]
    found = await asyncio.gather(
        *(_search(backend, words, config) for backend in dict.fromkeys(config.backends))
    )
    sources = {source.url: source for rank in zip_longest(*found) for source in rank if source}
    return list(sources.values())[: config.max_sources]


def _keywords(text: str) -> list[str]:
    """Bare words, so that none is query syntax. Thirteen of them stay within Brave's 400 characters."""
    words = re.findall(r"\b[^\W\d_][^\W_]{2,28}\b", text[:4000].lower())
    return [word for word in dict.fromkeys(words) if not _FILLER.fullmatch(word)]


async def _search(backend: Backend, words: list[str], config: ScoutSettings) -> list[Source]:
    import httpx  # slow to import, and most studies have no scout

    ask = {"arxiv": _arxiv, "brave": _brave, "searxng": _searxng}[backend]
    try:
        async with asyncio.timeout(config.timeout):
            sources = await ask(words, config)
    # OSError covers the time limit, ValueError a reply of another shape, LookupError an unknown XML encoding.
    except (
        httpx.HTTPError,
        httpx.InvalidURL,
        ElementTree.ParseError,
        OSError,
        ValueError,
        LookupError,
    ) as error:
        log.info("The scout got nothing from %s: %s", backend, one_line(repr(error), 200))
        return []
    return [
        Source(
            title=one_line(source.title, 200), url=source.url, summary=one_line(source.summary, 500)
        )
        for source in sources
        if source.title
        and source.url.isprintable()
        and re.fullmatch(r"https?://\S{1,500}", source.url)
    ]


async def _get(
    url: str, params: Mapping[str, str | int], headers: Mapping[str, str] | None = None
) -> bytes:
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


async def _arxiv(words: list[str], config: ScoutSettings) -> list[Source]:
    query = " OR ".join(f"all:{word}" for word in words)
    # The limit is for all of a user's programs together, so studies take turns through a file.
    last = Path.home() / ".arbor" / "arxiv-last-request"
    async with AsyncFileLock(
        last.with_suffix(".lock"), timeout=config.timeout, run_in_executor=False
    ):
        if last.exists():
            await asyncio.sleep(min(ARXIV_PAUSE, last.stat().st_mtime + ARXIV_PAUSE - time.time()))
        try:
            feed = await _get(
                config.arxiv_url,
                {"search_query": query, "sortBy": "relevance", "max_results": config.max_sources},
            )
        finally:
            last.touch()
    entries = [
        [entry.findtext(_ATOM + tag, "").strip() for tag in ("title", "id", "summary")]
        for entry in ElementTree.fromstring(feed).iter(_ATOM + "entry")
    ]
    # An error comes as a feed with one entry, whose id is not a paper's.
    return [
        Source(title=title, url=url, summary=summary)
        for title, url, summary in entries
        if "/abs/" in url
    ]


async def _brave(words: list[str], config: ScoutSettings) -> list[Source]:
    headers = {
        "Accept": "application/json",
        "X-Subscription-Token": os.environ.get("BRAVE_API_KEY", "").strip(),
    }
    params = {"q": " ".join(words), "count": str(config.max_sources), "text_decorations": "false"}
    return _sources(
        _BraveReply.model_validate_json(await _get(config.brave_url, params, headers)).web
        or _Hits()
    )


async def _searxng(words: list[str], config: ScoutSettings) -> list[Source]:
    reply = await _get(config.searxng_url or "", {"q": " ".join(words), "format": "json"})
    return _sources(_Hits.model_validate_json(reply))


def _sources(hits: _Hits) -> list[Source]:
    return [
        Source(title=html.unescape(hit.title), url=hit.url, summary=html.unescape(hit.text or ""))
        for hit in hits.results
    ]
