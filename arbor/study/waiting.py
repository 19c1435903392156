"""Waits out a subscription's usage limit, at no cost to the study."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from arbor.agents.usage_limits import UsageLimit, sleep_until
from arbor.tree import Ledger, events as ev

_SAME_RESET_SECONDS = 120
_LEAST_SLEEP_SECONDS = 0.05


async def wait_for_reset(ledger: Ledger, limit: UsageLimit) -> None:
    """Say until when the study waits, and stop its clock until then.

    Several episodes may meet the same limit, which is told once.
    """
    told = ledger.tree.waits_until if ledger.is_clock_stopped else 0
    if limit.resets_at > told + _SAME_RESET_SECONDS:
        ledger.add(ev.Noted(text=f"Waiting. {limit}", waits_until=limit.resets_at))
    with ledger.clock_stopped():
        await sleep_until(limit.resets_at)


@asynccontextmanager
async def time_limit(seconds_left: Callable[[], float]) -> AsyncIterator[None]:
    """Raise `TimeoutError` once no time is left by the study's clock, which waits can stop."""

    async def expire(scope: asyncio.Timeout) -> None:
        while seconds_left() > 0:
            await asyncio.sleep(max(seconds_left(), _LEAST_SLEEP_SECONDS))
        scope.reschedule(0)

    async with asyncio.timeout(None) as scope:
        watcher = asyncio.create_task(expire(scope))
        try:
            yield
        finally:
            watcher.cancel()
