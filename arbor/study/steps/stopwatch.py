"""How long a node has worked. Time in a cluster's queue doesn't count."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from arbor.tree import events as ev
from arbor.tree.ledger import Ledger
from arbor.tree.node import Node

_JOURNAL_EVERY = 30  # seconds of waiting, which is the most that a resume can forget


class Stopwatch:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._unjournalled: dict[str, float] = defaultdict(float)
        self._deadlines: dict[str, asyncio.Timeout] = {}

    def worked(self, node: Node) -> float:
        return self._ledger.clock - (node.began or 0) - node.queued - self._unjournalled[node.id]

    @asynccontextmanager
    async def limit(self, node: Node, seconds: float) -> AsyncIterator[None]:
        """Raises `TimeoutError` after this much more work."""
        async with asyncio.timeout(seconds) as self._deadlines[node.id]:
            try:
                yield
            finally:
                del self._deadlines[node.id]

    def forgive(self, node: Node, seconds: float) -> None:
        if (deadline := self._deadlines.get(node.id)) and (when := deadline.when()) and not deadline.expired():
            deadline.reschedule(when + seconds)
        self._unjournalled[node.id] += seconds
        if self._unjournalled[node.id] >= _JOURNAL_EVERY:
            self._ledger.add(ev.Queued(node=node.id, seconds=self._unjournalled.pop(node.id)))
