"""`arbor web`: serves a study's live page."""

import threading
from contextlib import suppress
from pathlib import Path

import typer

from arbor.cli.finding import find_study
from arbor.views.web.server import serve


def serve_page(cwd: Path, run: str | None, port: int, *, open_browser: bool) -> None:
    """Serve the page until Ctrl-C."""
    session = find_study(cwd, run)
    with serve(session, port) as url, suppress(KeyboardInterrupt):
        print(f"{url}\nCtrl-C stops the page, not the study.", flush=True)
        if open_browser:
            typer.launch(url)
        threading.Event().wait()
