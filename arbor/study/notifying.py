"""Tells the user, through Apprise, that the study has ended or needs them."""

import asyncio
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from arbor.config import Config
from arbor.errors import UsageError
from arbor.text import one_line, plain
from arbor.tree import Ledger, Tree, events as ev
from arbor.views.data import describe, wording
from arbor.views.data.headline import headline
from arbor.views.data.next_steps import resume_command


def services(config: Config) -> Any:
    """No error quotes an address, which holds a token."""
    import apprise

    logging.getLogger("apprise").disabled = True
    found = apprise.Apprise()
    for place, address in enumerate(config.notify, 1):
        if not found.add(address):
            raise UsageError(
                f"notify: address {place} is none that Apprise knows. One looks like ntfy://my-topic."
            )
    return found


class Notifier:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._config, self._ledger = config, ledger
        self._services, self._sender = services(config), ThreadPoolExecutor(1)
        self._sent: list[Future[bool]] = []
        ledger.listeners.append(self._hear)

    def _hear(self, tree: Tree, event: ev.Event) -> None:
        if message := self._message(tree, event):
            title, body = f"Arbor: {tree.run} {message[0]}", self._ledger.redact(plain(message[1]))
            self._sent.append(
                self._sender.submit(self._services.notify, body, title, body_format="text")
            )

    def _message(self, tree: Tree, event: ev.Event) -> tuple[str, str] | None:
        match event:
            case ev.Stopped() if tree.has_ended:
                return (
                    "has ended",
                    f"{headline(tree, self._ledger.session).sentence}\n{wording.ending(tree)}",
                )
            case ev.Stopped() if event.reason != "interrupted":
                # An error's further lines may quote a held-out log.
                first_line = one_line(wording.ending(tree).partition("\n")[0], 600)
                return "needs you", f"{first_line}\nTo go on: {resume_command(tree)}"
            case ev.Asked():
                return "needs you", describe(tree, event) or ""
            case ev.Closed() if tree.nodes[event.node].concern:
                return "needs you", describe(tree, event) or ""
            case ev.Merged() | ev.PileMerged() if self._config.ui.notify_on_merge:
                return f"merged node {event.node}", f"{tree.trunk.title}\n{headline(tree).sentence}"
        return None

    async def finish(self) -> None:
        """A message that can't be sent stops nothing."""
        results = await asyncio.gather(
            *map(asyncio.wrap_future, self._sent), return_exceptions=True
        )
        self._sender.shutdown()
        if failed := sum(result is not True for result in results):
            self._ledger.note(
                f"{wording.count(failed, 'notification')} could not be sent. Check `notify`."
            )
