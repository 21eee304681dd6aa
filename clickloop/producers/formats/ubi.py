"""OpenSearch's User Behavior Insights, also as a bulk file or as search hits."""

from clickloop.producers.cells import Record
from clickloop.producers.finder import find
from clickloop.producers.formats.tracker import Listing, Tracker, part

BULK_ACTIONS = {"index", "create"}
OBJECT = Listing(
    entries=(),
    item=("object.object_id", "event_attributes.object.object_id"),
    position=("position.ordinal", "event_attributes.position.ordinal"),
)
_source = part("_source")


def _tidy(record: Record) -> Record:
    """Gives a name to the records that travel with events but are none."""
    record = _source(record)
    if len(record) == 1 and record.keys() <= BULK_ACTIONS:
        return {"action_name": "bulk header"}
    if find(record, ("action_name",)) is None and find(record, ("user_query", "query_id")):
        return {"action_name": "query"}
    return record


FORMAT = Tracker(
    events={
        "impression": ("impression", OBJECT),
        "click": ("click", OBJECT),
        "purchase": ("order", OBJECT),
    },
    details=part("event_attributes"),
    name=("action_name",),
    user=("client_id", "user_id"),
    ts=("timestamp",),
    decision=("query_id",),
    tidy=_tidy,
).format()
