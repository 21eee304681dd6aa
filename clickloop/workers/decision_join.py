"""Join a slot's logged decisions to what came of them, as the workers would attribute it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import msgspec
import numpy as np

from clickloop.backends.log import Record
from clickloop.decisions import Decision
from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE, Event
from clickloop.models.attribution import attribute, remember_keys
from clickloop.models.history import Showing
from clickloop.models.ledger import Ledger
from clickloop.models.off_policy import Logged
from clickloop.models.rulebook import meaning
from clickloop.models.tally import success_time
from clickloop.state.checkpoint import Checkpoint
from clickloop.state.deployment import Deployment
from clickloop.state.layout import user_key
from clickloop.workers.routing import Router

_BATCH = 10_000
_decode_decision = msgspec.json.Decoder(Decision).decode

Places = dict[tuple[str, str], tuple[int, float]]  # by decision and item: position, propensity


def join_decisions(deployment: Deployment, slot: str) -> tuple[Logged, int]:
    """The slot's impressions that name a logged decision, and how many others it had.

    Reads all that the two topics retain, but for erased events and for impressions that the slot's
    counts do not hold: those before its reset, or under another meaning of success. A success has
    a reward of 1.
    """
    places, rulebook = _places(deployment, slot), deployment.control.rulebook
    reset_at, success = rulebook.resets.get(slot, 0), deployment.series(slot).meaning
    rows, others = [], 0
    for showing in _showings(deployment, slot):
        rules = rulebook.rules(slot, showing.edition)
        if showing.arrived <= reset_at or meaning(rules) != success:
            continue
        for index, item in enumerate(showing.items):
            place = places.get((showing.decision or "", item))
            if place is None:
                others += 1
                continue
            feedback = showing.feedback.get(index)
            succeeded = feedback is not None and success_time(feedback, rules) is not None
            rows.append((item, place[0], float(succeeded), place[1]))
    if not (rows or others):
        since = " since its reset" if reset_at else ""
        raise BadInput(f"the events topic holds no impression of slot {slot!r} that counts{since}")
    if not rows:
        raise BadInput(
            f"none of the {others:,} impressions of slot {slot!r} names a logged decision:"
            " copy `decision` from the API's answer into the impression"
        )
    return Logged._make(map(np.array, zip(*rows, strict=True))), others


def _places(deployment: Deployment, slot: str) -> Places:
    places: Places = {}
    for records in _partitions(deployment, deployment.topics.decisions):
        for record in records:
            with suppress(*UNDECODABLE):
                decision = _decode_decision(record.value)
                if decision.slot == slot:
                    for position, each in enumerate(decision.items):
                        places[decision.decision, each.item] = position, each.propensity
    return places


def _showings(deployment: Deployment, slot: str) -> Iterator[Showing]:
    """With their final feedback. All of a user's events meet in one partition."""
    topic = deployment.topics.events
    topic_id = deployment.log.identify(topic).id
    for partition, records in enumerate(_partitions(deployment, topic)):
        checkpoint = Checkpoint(topic_id, 0, partition)
        by_user: defaultdict[str, list[Event]] = defaultdict(list)
        while batch := list(islice(records, _BATCH)):
            router = Router(deployment, checkpoint)
            router.sort(batch)
            for event in router.events:
                by_user[event.user].append(event)
        for user, events in by_user.items():
            added = _attributed(deployment, user, events)
            yield from (showing for showing in added if showing.shown and showing.slot == slot)


def _attributed(deployment: Deployment, user: str, events: list[Event]) -> list[Showing]:
    """Without what the user has had erased, even if it is sent again."""
    ledger, rulebook = Ledger(), deployment.control.rulebook
    if erasure := deployment.control.erased.get(user_key(user)):
        remember_keys(ledger, (each for each in events if each.arrived <= erasure.until), rulebook)
        events = [each for each in events if each.arrived > erasure.until]
    return attribute(ledger, events, rulebook, deployment.settings.limits).added


def _partitions(deployment: Deployment, topic: str) -> Iterator[Iterator[Record]]:
    log = deployment.log
    count = log.identify(topic).partitions
    spans = zip(log.starts(topic, count), log.ends(topic, count), strict=True)
    for partition, (start, end) in enumerate(spans):
        yield log.read(topic, partition, start, end)
