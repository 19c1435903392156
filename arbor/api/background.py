"""Runs coroutines for synchronous callers."""

import asyncio
from collections.abc import Coroutine
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundLoop:
    """An event loop in a thread of its own.

    The thread lets the API work where a loop is already running, as in a notebook.
    """

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="arbor", daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine to its end. Ctrl-C cancels it, and is raised once it has cleaned up."""
        task = self._wait_for(_create_task(coroutine))
        try:
            self._wait_for(asyncio.wait([task]))
        finally:
            if not task.done():
                self._loop.call_soon_threadsafe(task.cancel)
                self._wait_for(asyncio.wait([task]))
        return task.result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait_for(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


async def _create_task(coroutine: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    return asyncio.create_task(coroutine)
