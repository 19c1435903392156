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
from arbor.views.data.state import ending
from arbor.views.outgoing import Outgoing

_NEEDS_YOU = "needs you"
_MAX_REASON_LENGTH = 600


def _make_apprise(addresses: list[str]) -> Any:
    """Return an Apprise that sends to the addresses. No error quotes one, as it holds a token."""
    import apprise

    logging.getLogger("apprise").disabled = True
    services = apprise.Apprise()
    for position, address in enumerate(addresses, start=1):
        if not services.add(address):
            raise UsageError(
                f"notify: address {position} is none that Apprise knows. "
                "One looks like ntfy://my-topic."
            )
    return services


class Notifier:
    """Listens to a study's events, and sends its messages in the background, in order."""

    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._notifies_on_merge = config.ui.notify_on_merge
        self._ledger = ledger
        self._apprise = _make_apprise(config.notify)
        self._sender = ThreadPoolExecutor(max_workers=1)
        self._deliveries: list[Future[object]] = []  # a result is true if it was sent
        ledger.listeners.append(self._on_event)

    def _on_event(self, tree: Tree, event: ev.Event) -> None:
        news = self._news(tree, event)
        if not news:
            return
        title = f"Arbor: {tree.run} {news}"
        body = self._ledger.redact(plain(_details(Outgoing.of(self._ledger.session))))
        delivery = self._sender.submit(self._apprise.notify, body, title, body_format="text")
        self._deliveries.append(delivery)

    def _news(self, tree: Tree, event: ev.Event) -> str:
        """Return the news in a few words, or an empty text if the event calls for no message."""
        match event:
            case ev.Stopped() if tree.has_ended:
                return "has ended"
            case ev.Stopped() if event.reason != "interrupted":
                return _NEEDS_YOU
            case ev.Noted() if event.waits_until:
                return "waits for a usage limit"
            case ev.Asked():
                return _NEEDS_YOU
            case ev.Closed() if tree.nodes[event.node].concern:
                return _NEEDS_YOU
            case ev.Merged() | ev.PileMerged() if self._notifies_on_merge:
                return f"merged node {event.node}"
        return ""

    async def finish(self) -> None:
        """Wait for the messages to be sent. One that fails is noted, and stops nothing."""
        deliveries = [asyncio.wrap_future(delivery) for delivery in self._deliveries]
        results = await asyncio.gather(*deliveries, return_exceptions=True)
        self._sender.shutdown()
        failures = sum(isinstance(result, BaseException) or not result for result in results)
        if failures:
            amount = wording.count(failures, "notification")
            self._ledger.note(f"{amount} could not be sent. Check `notify`.")


def _details(study: Outgoing) -> str:
    """Return the message about the study's latest event."""
    reader = study.reader()
    *_, event = reader.read()
    tree = reader.tree
    match event:
        case ev.Stopped() if tree.has_ended:
            return f"{headline(tree, study).sentence}\n{ending(tree)}"
        case ev.Stopped():
            reason = one_line(ending(tree).partition("\n")[0], _MAX_REASON_LENGTH)
            return f"{reason}\nTo go on: {resume_command(tree)}"
        case ev.Merged() | ev.PileMerged():
            return f"{tree.trunk.title}\n{headline(tree, study).sentence}"
    return describe(tree, event) or ""
