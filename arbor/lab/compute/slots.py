"""Compute slots: how many nodes work at once, and on which GPUs."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from arbor.errors import UsageError
from arbor.lab.compute.gpus import Gpus

_held: ContextVar[int | None] = ContextVar("slot", default=None)


class Slots:
    def __init__(self, count: int, visible: Gpus, gpus_per_slot: int | None = None) -> None:
        self._visible, gpus = visible, visible.names
        if gpus_per_slot and gpus_per_slot * count > len(gpus):
            raise UsageError(
                f"{count} slots of {gpus_per_slot} GPUs need {count * gpus_per_slot}, and {len(gpus)} are visible. "
                "Lower coordinator.parallel or compute.gpus_per_slot."
            )
        self.share_gpus = 0 < len(gpus) < count or visible.is_shared
        self._gpus, self._each = gpus, gpus_per_slot or max(1, len(gpus) // count)
        self.free = deque(range(count))
        self._waiting: deque[asyncio.Future[int]] = deque()
        self._commands = 0
        self._alone = asyncio.Lock()
        self._quiet = asyncio.Event()

    def take(self) -> int:
        """Reserves a free slot for a task that will `hold` it."""
        return self.free.popleft()

    def _release(self, slot: int) -> None:
        """Work under way, such as the gate, gets the slot before any new node."""
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                return waiter.set_result(slot)
        return self.free.append(slot)

    @asynccontextmanager
    async def hold(self, slot: int | None = None) -> AsyncIterator[None]:
        """Waits for a slot, unless this task has one or brings one."""
        if _held.get() is not None:
            yield
            return
        if slot is None and not self.free:
            self._waiting.append(waiter := asyncio.get_running_loop().create_future())
            slot = await waiter
        token = _held.set(slot := self.take() if slot is None else slot)
        try:
            yield
        finally:
            _held.reset(token)
            self._release(slot)

    def env(self) -> dict[str, str]:
        if not self._gpus:
            return {}
        first = (_held.get() or 0) * self._each % len(self._gpus)
        return self._visible.showing(self._gpus[first : first + self._each])

    @asynccontextmanager
    async def command(self, alone: bool = False) -> AsyncIterator[None]:
        """A command that runs alone waits for the others to end, and holds new ones back."""
        async with self._alone:
            while alone and self._commands:
                self._quiet.clear()
                await self._quiet.wait()
            if alone:
                yield
                return
            self._commands += 1
        try:
            yield
        finally:
            self._commands -= 1
            self._quiet.set()
