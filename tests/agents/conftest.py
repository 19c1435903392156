import asyncio

import pytest


@pytest.fixture
def waits(monkeypatch):
    """Skip every sleep, and list the seconds that were asked for."""
    asked = []
    sleep = asyncio.sleep

    async def skip(seconds):
        asked.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", skip)
    return asked
