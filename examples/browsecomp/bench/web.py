"""Searching and reading pages: on the real web, or in a local corpus."""

import html
import ipaddress
import json
import math
import os
import re
import socket
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import httpx
import settings
from bs4 import BeautifulSoup
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
MAX_PAGE_BYTES = 3_000_000
SECONDS = 30


class WebError(Exception):
    """A search or a visit failed. The message is fit for the model to read."""


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


def chosen_backend() -> str:
    name = settings.text("SEARCH")
    if name != "auto":
        return name
    if settings.text("DATA") == settings.STAND_IN:
        return "local"
    return "brave" if os.environ.get("BRAVE_API_KEY") else "ddgs"


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


class Corpus:
    """Pages as JSON lines with `url`, `title` and `text`.

    A search ranks them by the rare words that they share with the query.
    """

    def __init__(self, lines: str) -> None:
        pages = [json.loads(line) for line in lines.split("\n") if line.strip()]
        self.pages = {page["url"]: page for page in pages}
        # A word of the title counts twice.
        self._words = {
            page["url"]: [*words(page["title"]), *words(page["title"] + " " + page["text"])]
            for page in pages
        }
        counts = Counter(word for found in self._words.values() for word in set(found))
        self._weight = {word: math.log(1 + len(pages) / count) for word, count in counts.items()}

    def search(self, query: str) -> list[Hit]:
        asked = words(query)
        scores = {
            url: math.fsum(self._weight[word] for word in found if word in asked)
            for url, found in self._words.items()
        }
        ranked = sorted((url for url in scores if scores[url]), key=lambda url: -scores[url])
        return [Hit(self.pages[url]["title"], url, self.pages[url]["text"][:150]) for url in ranked]


def rate_limited(error: BaseException) -> bool:
    return isinstance(error, httpx.HTTPStatusError) and error.response.status_code == 429


class Web:
    def __init__(self) -> None:
        self.backend = chosen_backend()
        self.outcomes: list[str] = []  # of each search: found, empty or failed
        self._url = settings.text("SEARCH_URL")
        self._service = httpx.Client(timeout=SECONDS)
        self._browser = httpx.Client(
            timeout=SECONDS,
            follow_redirects=True,
            headers={"User-Agent": "Mozilla/5.0 (compatible; arbor-browsecomp)"},
            event_hooks={"request": [self._allow]},
        )
        corpus = settings.DATA / "corpus.jsonl"
        self._corpus = (
            Corpus(corpus.read_text(encoding="utf-8")) if self.backend == "local" else None
        )

    def search(self, query: str, count: int) -> list[Hit]:
        """At most `count` hits, and never more than 20."""
        # These are Brave's limits, kept for all so that back ends compare.
        query = " ".join(query.split()[:50])[:400]
        count = min(count, 20)
        if not query:
            return []
        try:
            hits = self._corpus.search(query) if self._corpus else self._ask(query, count)
        except WebError:
            self.outcomes.append("failed")
            raise
        self.outcomes.append("found" if hits else "empty")
        return hits[:count]

    def visit(self, url: str) -> str:
        """The text of an HTML, text or JSON page."""
        if self._corpus:
            if url not in self._corpus.pages:
                raise WebError("there is no such page")
            return str(self._corpus.pages[url]["text"])
        try:
            return self._read(url)
        except httpx.HTTPStatusError as error:
            raise WebError(f"the page answered {error.response.status_code}") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise WebError(f"the page could not be fetched: {error}") from None

    def _ask(self, query: str, count: int) -> list[Hit]:
        if self.backend == "ddgs":
            return search_ddgs(query, count)
        try:
            if self.backend == "brave":
                params = {"q": query, "count": str(count), "text_decorations": "false"}
                key = {"X-Subscription-Token": os.environ["BRAVE_API_KEY"].strip()}
                reply = self._json(self._url or BRAVE_URL, params, key).get("web") or {}
                snippet = "description"
            else:
                reply = self._json(self._url, {"q": query, "format": "json"}, {})
                snippet = "content"
            hits = [
                Hit(html.unescape(hit["title"]), hit["url"], html.unescape(hit.get(snippet) or ""))
                for hit in reply.get("results", [])
                if hit.get("url")
            ]
        except httpx.HTTPStatusError as error:
            raise WebError(f"{self.backend} answered {error.response.status_code}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise WebError(f"{self.backend} could not be reached: {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise WebError(f"the reply is not {self.backend}'s JSON") from None
        # SearXNG answers 200 when all of its engines fail.
        if not hits and reply.get("unresponsive_engines"):
            raise WebError(f"searxng's engines did not answer: {reply['unresponsive_engines']}")
        return hits

    @retry(
        retry=retry_if_exception(rate_limited),
        wait=wait_random_exponential(min=1, max=10),
        stop=stop_after_attempt(5),
        reraise=True,
    )
    def _json(self, url: str, params: dict[str, str], headers: dict[str, str]) -> Any:
        reply = self._service.get(
            url, params=params, headers=headers | {"Accept": "application/json"}
        )
        return reply.raise_for_status().json()

    def _read(self, url: str) -> str:
        body = bytearray()
        deadline = time.monotonic() + SECONDS
        with self._browser.stream("GET", url) as reply:
            kind = reply.raise_for_status().headers.get("content-type", "text/html")
            if not re.search(r"^text/|html|json|xml\b", kind):
                raise WebError(f"a page of type {kind} can't be read")
            for chunk in reply.iter_bytes():
                body += chunk
                if len(body) > MAX_PAGE_BYTES or time.monotonic() > deadline:
                    break
        if "html" not in kind:
            return body.decode(reply.encoding or "utf-8", errors="replace")
        page = BeautifulSoup(bytes(body), "lxml", from_encoding=reply.charset_encoding)
        return " ".join(page.get_text(" ").split())

    def _allow(self, request: httpx.Request) -> None:
        """A page may steer the model anywhere, so each request and redirect is checked."""
        url = request.url
        data = httpx.URL(settings.text("DATA"))
        if url.scheme not in ("http", "https") or not url.host:
            raise WebError("only http and https addresses can be visited")
        if (url.host, url.path) == (data.host, data.path):
            raise WebError("the benchmark's own data is off limits")
        # A search service of the user's may serve its own pages.
        if url.host == httpx.URL(self._url).host:
            return
        try:
            addresses = [found[4][0] for found in socket.getaddrinfo(url.host, None)]
        except socket.gaierror:
            return  # the request fails, unless a proxy knows the name
        if not all(ipaddress.ip_address(address).is_global for address in addresses):
            raise WebError("only public addresses can be visited")


def search_ddgs(query: str, count: int) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        found = DDGS(timeout=SECONDS).text(query, max_results=count)
    except DDGSException as error:
        if str(error) == "No results found.":  # also what it says when every engine turns it away
            return []
        raise WebError(f"ddgs failed: {error}") from None
    return [Hit(hit["title"], hit["href"], hit["body"]) for hit in found]
