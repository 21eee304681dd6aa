"""Drive simulated customers through the whole loop: ask the API, show, react, publish."""

import time
from collections.abc import Iterator

import msgspec

from clickloop.errors import BadInput
from clickloop.events import Message
from clickloop.producers.api_client import ApiClient
from clickloop.producers.customers import Customers
from clickloop.producers.replay import Sink

WAVE = 40  # customers who ask at once, and whose events are published together


def simulate(
    customers: Customers, slot: str, api: ApiClient, sink: Sink, rate: float
) -> Iterator[None]:
    """Show `rate` impressions a second, or with 0 as many as can be. Yields after each wave."""
    api.edit_items(slot, customers.catalogue)
    started, shown = time.monotonic(), 0
    wave = min(WAVE, max(round(rate / 20), 1)) if rate else WAVE
    while users := customers.next_users(wave):
        events = customers.delayed() or []
        for decision in api.recommend(slot, users):
            if not decision.items:
                raise BadInput(f"the slot {slot!r} has no active item to show")
            events += customers.react(decision)
        _publish(sink, events)
        shown += len(users)
        if rate:
            time.sleep(max(started + shown / rate - time.monotonic(), 0))
        yield
    while (due := customers.delayed()) is not None:
        _publish(sink, due)
        time.sleep(0.05)


def _publish(sink: Sink, events: list[Message]) -> None:
    if events:
        sink.publish([(str(event.user), msgspec.json.encode(event)) for event in events])
