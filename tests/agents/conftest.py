import asyncio

import pytest


@pytest.fixture
def waits(monkeypatch):
    """The seconds that were asked for, without waiting them."""
    asked, sleep = [], asyncio.sleep

    async def skip(seconds):
        asked.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", skip)
    return asked
