"""Shows how far a transfer has come: as a bar in a terminal, or else as a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.filesize import decimal

from arbor.cli.ask import say

Report = Callable[[int, int], None]  # gets the bytes done so far, and those of all

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def show_progress() -> Iterator[Callable[[str], Report]]:
    """Lend a function that returns the `Report` for a named step, which shows once it has work."""
    if not sys.stdout.isatty():
        yield _as_lines
        return
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(soft_wrap=True)) as bars:

        def as_bar(step: str) -> Report:
            task = bars.add_task(step, visible=False)
            return lambda done, total: bars.update(task, completed=done, total=total, visible=True)

        yield as_bar


def _as_lines(step: str) -> Report:
    said_at = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal said_at
        if total and (done == total or time.monotonic() - said_at > _SECONDS_BETWEEN_LINES):
            say(f"{step}: {decimal(done)} of {decimal(total)}")
            said_at = time.monotonic()

    return report
