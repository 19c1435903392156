"""Serves the live page, read-only, on loopback."""

import asyncio
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from arbor.errors import ArborError, UsageError
from arbor.tree import Session
from arbor.views.data.files import node_files, node_plots
from arbor.views.report.chart import chart
from arbor.views.web.export import page
from arbor.views.web.replay import Replay

HEADERS = [
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]
PACE = 1.0  # seconds between a page's updates


def _app(session: Session, token: str) -> Starlette:
    replay = Replay(session)

    # The handlers are coroutines so that they run one at a time: they share the replay.
    async def home(request: Request) -> Response:
        return HTMLResponse(page(replay))

    async def news(request: Request) -> Response:
        """For scripts: at once, and with the report's chart."""
        update = replay.since(request.path_params["seen"])
        return JSONResponse(update | {"chart": chart(replay.tree)} if update["frames"] else update)

    async def upcoming(request: Request) -> Response:
        """For the page. The wait is ours, since a browser slows the timers of a hidden tab."""
        request.app.state.asked = time.monotonic()
        await asyncio.sleep(PACE)
        return JSONResponse(replay.since(request.path_params["seen"]))

    async def files(request: Request) -> Response:
        if (id := request.path_params["id"]) not in (tree := replay.catch_up()).nodes:
            return PlainTextResponse("No such node.", 404)
        return JSONResponse(
            node_files(session, id) | node_plots(session, tree.nodes[id], tree.root)
        )

    async def unreadable(request: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error), 500)

    return Starlette(
        routes=[
            Route(f"/{token}/", home),
            Route(f"/{token}/news/{{seen:int}}", news),
            Route(f"/{token}/next/{{seen:int}}", upcoming),
            Route(f"/{token}/files/{{id}}", files),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
        exception_handlers={ArborError: unreadable, OSError: unreadable},
    )


@contextmanager
def serve(session: Session, port: int = 0) -> Iterator[str]:
    """Gives the page's URL. It holds a secret, since agents can reach loopback and the page shows held-out scores."""
    token = secrets.token_urlsafe(16)
    app = _app(session, token)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, headers=HEADERS, lifespan="off", ws="none"
    )
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(
            f"Can't serve on port {port}: {cause}. Choose another, or 0 for any free one."
        ) from None
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="arbor-web", daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        finally:
            if time.monotonic() - getattr(app.state, "asked", float("-inf")) < 10 * PACE:
                time.sleep(2 * PACE)  # an open page is to get the study's last word
            server.should_exit = True
            thread.join(timeout=5)
