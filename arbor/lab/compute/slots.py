"""Compute slots: how many nodes work at once, and on which GPUs."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

from arbor.errors import UsageError
from arbor.lab.compute.gpus import Gpus

# The slot of the running task, if it has one.
_held: ContextVar[int | None] = ContextVar("slot", default=None)
# The variables that show it the GPUs that a cluster has granted it, in place of a slot's.
_granted: ContextVar[dict[str, str] | None] = ContextVar("granted", default=None)


class Slots:
    """A fixed number of places to work in, each with its share of the GPUs."""

    def __init__(self, count: int, visible: Gpus, gpus_per_slot: int | None = None) -> None:
        gpu_count = len(visible.names)
        if gpus_per_slot and gpus_per_slot * count > gpu_count:
            raise UsageError(
                f"{count} slots of {gpus_per_slot} GPUs need {count * gpus_per_slot}, and "
                f"{gpu_count} are visible. Lower coordinator.parallel or compute.gpus_per_slot."
            )
        self._gpus = visible
        self._gpus_per_slot = gpus_per_slot or max(1, gpu_count // count)
        self.share_gpus = 0 < gpu_count < count or visible.is_shared
        self.free = deque(range(count))
        self._waiting: deque[asyncio.Future[int]] = deque()
        self._running_commands = 0
        self._admission = asyncio.Lock()  # a command that runs alone holds it to its end
        self._command_ended = asyncio.Event()

    def take(self) -> int:
        """Reserve a free slot for a task that will `hold` it."""
        return self.free.popleft()

    @asynccontextmanager
    async def hold(self, slot: int | None = None) -> AsyncIterator[None]:
        """Wait for a slot, unless this task has one or brings one, and keep it meanwhile."""
        if _held.get() is not None or _granted.get() is not None:
            yield
            return
        if slot is None:
            slot = await self._wait_for_slot()
        token = _held.set(slot)
        try:
            yield
        finally:
            _held.reset(token)
            self._release(slot)

    @contextmanager
    def granted(self, variables: dict[str, str]) -> Iterator[None]:
        """Let this task work without a slot, on what a cluster has given it."""
        token = _granted.set(variables)
        try:
            yield
        finally:
            _granted.reset(token)

    async def _wait_for_slot(self) -> int:
        if self.free:
            return self.take()
        waiter: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        return await waiter

    def _release(self, slot: int) -> None:
        """Hand the slot on. Work under way, such as the gate, gets it before any new node."""
        while self._waiting:
            waiter = self._waiting.popleft()
            if not waiter.done():
                waiter.set_result(slot)
                return
        self.free.append(slot)

    def env(self) -> dict[str, str]:
        """Return the variables that show a command the GPUs of this task's slot."""
        granted = _granted.get()
        if granted is not None:
            return granted
        names = self._gpus.names
        if not names:
            return {}
        slot = _held.get() or 0
        first = slot * self._gpus_per_slot % len(names)
        return self._gpus.showing(names[first : first + self._gpus_per_slot])

    @asynccontextmanager
    async def command(self, alone: bool = False) -> AsyncIterator[None]:
        """Admit a command. One that runs alone waits for the others, and holds new ones back."""
        async with self._admission:
            while alone and self._running_commands:
                self._command_ended.clear()
                await self._command_ended.wait()
            if alone:
                yield
                return
            self._running_commands += 1
        try:
            yield
        finally:
            self._running_commands -= 1
            self._command_ended.set()
