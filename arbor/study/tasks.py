"""The coordinator's work under way, by name."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from arbor.errors import StudyEnded
from arbor.study.steering import POLL_SECONDS


class Tasks(dict[str, "asyncio.Task[None]"]):
    def __init__(self) -> None:
        self.aside: dict[
            str, asyncio.Task[None]
        ] = {}  # started once each, and nothing waits for them

    def start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        self[name] = asyncio.create_task(work)

    async def next_finished(self) -> None:
        """Raises what a task raised. Also returns after a moment, in case the user has sent a command."""
        if self:
            await asyncio.wait(
                self.values(), timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
        else:
            await asyncio.sleep(POLL_SECONDS)
        for name in [name for name, task in self.items() if task.done()]:
            with suppress(StudyEnded):
                self.pop(name).result()

    async def cancel(self) -> None:
        for task in (left := [*self.values(), *self.aside.values()]):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
