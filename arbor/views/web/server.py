"""Serves the live page, read-only, on loopback."""

import asyncio
import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from arbor.errors import ArborError, UsageError
from arbor.tree import Node, Session
from arbor.views.data.files import node_files
from arbor.views.data.plots import node_plots
from arbor.views.report.chart import chart
from arbor.views.web.export import page
from arbor.views.web.replay import Replay

_HEADERS = [
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]
_UPDATE_SECONDS = 1.0  # between a page's updates
_OPEN_PAGE_SECONDS = 10.0  # a page that asked for an update this recently counts as open
_SHUTDOWN_SECONDS = 5


@contextmanager
def serve(session: Session, port: int = 0) -> Iterator[str]:
    """Serve the page in a thread, and yield its URL.

    The URL holds a secret, since agents can reach loopback and the page shows held-out scores.
    """
    token = secrets.token_urlsafe(16)
    handlers = _Handlers(session)
    config = uvicorn.Config(
        _app(handlers, token),
        log_config=None,
        access_log=False,
        headers=_HEADERS,
        lifespan="off",
        ws="none",
    )
    server = uvicorn.Server(config)
    with _listen(port) as listener:
        thread = threading.Thread(
            target=server.run, args=([listener],), name="arbor-web", daemon=True
        )
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        finally:
            if handlers.is_page_open():
                time.sleep(2 * _UPDATE_SECONDS)  # so that the page gets the study's last events
            server.should_exit = True
            thread.join(timeout=_SHUTDOWN_SECONDS)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(
            f"Can't serve on port {port}: {cause}. Choose another, or 0 for any free one."
        ) from None


class _Handlers:
    """The server's routes. They share the replay, so they are coroutines, which take turns."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._replay = Replay(session)
        self._last_poll = -math.inf

    def is_page_open(self) -> bool:
        return time.monotonic() - self._last_poll < _OPEN_PAGE_SECONDS

    async def home(self, request: Request) -> Response:
        return HTMLResponse(page(self._replay))

    async def news(self, request: Request) -> Response:
        """Answer a script at once, and add the report's chart."""
        update = self._replay.since(request.path_params["seen"])
        if update["frames"]:
            update["chart"] = chart(self._replay.tree)
        return JSONResponse(update)

    async def next_update(self, request: Request) -> Response:
        """Answer the page. The server waits, since a browser slows the timers of a hidden tab."""
        self._last_poll = time.monotonic()
        await asyncio.sleep(_UPDATE_SECONDS)
        return JSONResponse(self._replay.since(request.path_params["seen"]))

    async def files(self, request: Request) -> Response:
        return JSONResponse(node_files(self._session, self._node(request).id))

    async def plots(self, request: Request) -> Response:
        node = self._node(request)
        return JSONResponse(node_plots(self._session, node, self._replay.tree.root))

    def _node(self, request: Request) -> Node:
        node = self._replay.catch_up().nodes.get(request.path_params["id"])
        if node is None:
            raise HTTPException(404, "No such node.")
        return node


async def _report_error(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 500)


def _app(handlers: _Handlers, token: str) -> Starlette:
    return Starlette(
        routes=[
            Route(f"/{token}/", handlers.home),
            Route(f"/{token}/news/{{seen:int}}", handlers.news),
            Route(f"/{token}/next/{{seen:int}}", handlers.next_update),
            Route(f"/{token}/files/{{id}}", handlers.files),
            Route(f"/{token}/plots/{{id}}", handlers.plots),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
        exception_handlers={ArborError: _report_error, OSError: _report_error},
    )
