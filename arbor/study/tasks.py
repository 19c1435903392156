"""Keeps track of the coordinator's work under way."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from arbor.errors import StudyEnded
from arbor.study.steering import POLL_SECONDS

Work = Coroutine[Any, Any, None]


class Tasks:
    """Tasks by name. `in` and `len` see those that the study waits for."""

    def __init__(self) -> None:
        self._awaited: dict[str, asyncio.Task[None]] = {}
        self._background: dict[str, asyncio.Task[None]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._awaited

    def __len__(self) -> int:
        return len(self._awaited)

    def start(self, name: str, work: Work) -> None:
        self._awaited[name] = asyncio.create_task(work)

    def start_in_background(self, name: str, work: Work) -> None:
        """Start work that nothing waits for."""
        self._background[name] = asyncio.create_task(work)

    def was_started_in_background(self, name: str) -> bool:
        return name in self._background

    async def next_finished(self) -> None:
        """Wait until a task ends, and raise what it raised.

        Return after a moment in any case, since the user may have sent a command.
        """
        if not self._awaited:
            await asyncio.sleep(POLL_SECONDS)
            return
        await asyncio.wait(
            self._awaited.values(), timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        finished = [name for name, task in self._awaited.items() if task.done()]
        for name in finished:
            with suppress(StudyEnded):
                self._awaited.pop(name).result()

    async def cancel(self) -> None:
        """Cancel every task, and wait until all have ended."""
        tasks = [*self._awaited.values(), *self._background.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
