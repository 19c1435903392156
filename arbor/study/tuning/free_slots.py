"""Spreads a node's jobs over the slots that nobody else wants."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass

from arbor.lab.compute.slots import Slots
from arbor.study.steering import POLL_SECONDS

Job = Callable[[], Awaitable[None]]


@dataclass(frozen=True)
class FreeSlots:
    slots: Slots
    most: int  # that may be borrowed at once
    are_wanted: Callable[[], bool]  # by a node that could begin

    async def run(self, jobs: Iterator[Job]) -> None:
        """Run each job, in the node's own slot or in one that is borrowed for that job alone.

        A job is taken from the iterator only when it can start.
        """
        is_exhausted = asyncio.Event()
        async with self.slots.hold():
            workers = [asyncio.create_task(_work(jobs, is_exhausted))]
            for _ in range(self.most):
                # In a new context, or it would take the node's slot for its own.
                work = self._work_in_borrowed_slots(jobs, is_exhausted)
                workers.append(asyncio.create_task(work, context=Context()))
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)

    async def _work_in_borrowed_slots(
        self, jobs: Iterator[Job], is_exhausted: asyncio.Event
    ) -> None:
        while not is_exhausted.is_set():
            if not self.slots.free or self.are_wanted():
                with suppress(TimeoutError):
                    await asyncio.wait_for(is_exhausted.wait(), POLL_SECONDS)
                continue
            async with self.slots.hold():
                job = next(jobs, None)
                if job is None:
                    return
                await job()


async def _work(jobs: Iterator[Job], is_exhausted: asyncio.Event) -> None:
    for job in jobs:
        await job()
    is_exhausted.set()
