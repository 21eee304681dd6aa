"""The HTTP routes. Each docstring is that route's summary in the OpenAPI document."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from clickloop import limits, metrics
from clickloop.api import schemas
from clickloop.api.batcher import Batcher
from clickloop.api.decision_log import DecisionLog
from clickloop.api.gauges import StoredGauges
from clickloop.api.guard import Refused
from clickloop.api.http import Request, Response, Route, json
from clickloop.api.intake import Intake, Published, Reading, Receipt, Taken, is_light, keep_rejects
from clickloop.api.openapi import openapi
from clickloop.api.recommender import Recommender
from clickloop.api.views import Views
from clickloop.decisions import Decision
from clickloop.errors import Unavailable
from clickloop.events import Message
from clickloop.health import Health
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.state.deployment import Deployment
from clickloop.state.edits import edit_items, erase_user
from clickloop.state.histories import read_histories
from clickloop.state.replays import ReplayProgress, read_replay_progress
from clickloop.state.status import Status, read_status

_decode_edits = msgspec.json.Decoder(schemas.ItemEdits).decode
_PAGE = (files(__package__) / "page.html").read_bytes()


class Page(Struct):
    limit: Annotated[int, Meta(ge=0)] = 1_000
    offset: Annotated[int, Meta(ge=0)] = 0


class Adding(Struct):
    add: bool = True


class Routes:
    def __init__(
        self,
        deployment: Deployment,
        views: Views,
        recommender: Recommender,
        decisions: DecisionLog,
        health: Health,
    ) -> None:
        self._deployment = deployment
        self._views = views
        self._decisions = decisions
        self._health = health
        self._recommender = recommender
        self._intake = Intake(deployment.settings)
        self._gauges = StoredGauges(deployment, views)
        self._publisher = Batcher(self._publish, batch=2**21, backlog=4 * limits.BODY_BYTES)

    def table(self) -> list[Route]:
        events, edits, updated = Message | list[Message], schemas.ItemEdits, schemas.Updated
        slot, user = "/v1/slots/{slot}", "users/{user}"
        return [
            Route("POST", "/v1/recommend", "client", self.recommend, Decision, schemas.Ask),
            Route("POST", "/v1/events", "client", self.events, Receipt, events, Reading, 202),
            Route("POST", "/v1/batch", "client", self.batch, Receipt),
            Route("PUT", f"{slot}/items", "admin", self.slot_items, updated, edits, Adding),
            Route("PUT", "/v1/items", "admin", self.items, updated, edits, Adding),
            Route("GET", slot, "monitor", self.slot, schemas.SlotCounts, query=Page),
            Route("GET", f"{slot}/{user}", "admin", self.history, schemas.UserHistory),
            Route("DELETE", f"/v1/{user}", "admin", self.erase, schemas.Erased),
            Route("GET", "/v1/replays/{name}", "client", self.replay, ReplayProgress),
            Route("GET", "/v1/status", "monitor", self.status, Status),
            Route("GET", "/metrics", "monitor", self.metrics),
            Route("GET", "/healthz", "anyone", self.healthz),
            Route("GET", "/readyz", "anyone", self.readyz),
            Route("GET", "/openapi.json", "anyone", self.openapi),
            Route("GET", "/", "anyone", self.page),
        ]

    def recommend(self, request: Request) -> Response | Awaitable[Response]:
        """Choose items for a user. Asking is not an impression."""
        ask = request.json(schemas.decode_ask)
        decision = self._recommender.decide_at_once(ask)
        return self._logged(decision) if decision else self._recommend_later(ask)

    async def events(self, request: Request) -> Response:
        """Take one event or an array of them. The answer comes once the log has them."""
        format_name = request.query(Reading).format if request.query_string else ""
        return json((await self._take(request.body, format_name)).receipt(), 202)

    async def batch(self, request: Request) -> Response:
        """Take a batch from one of Segment's or RudderStack's own clients."""
        taken = await self._take(request.body, "segment")
        if taken.rejected:
            await asyncio.to_thread(keep_rejects, self._deployment, taken, "/v1/batch", "segment")
        return json(taken.receipt())

    async def slot_items(self, request: Request) -> Response:
        """Add or update items in one slot."""
        return await asyncio.to_thread(self._edit_items, request.path["slot"], request)

    async def items(self, request: Request) -> Response:
        """Add or update items in every slot."""
        return await asyncio.to_thread(self._edit_items, EVERY_SLOT, request)

    async def slot(self, request: Request) -> Response:
        """A slot's exact counts, read afresh."""
        return await asyncio.to_thread(self._counts, request.path["slot"], request.query(Page))

    async def history(self, request: Request) -> Response:
        """A user's clicked and skipped items in a DEERS slot, read afresh."""
        return await asyncio.to_thread(self._history, request.path["slot"], request.path["user"])

    async def erase(self, request: Request) -> Response:
        """Erase a user's history and visits. Totals and model weights stay."""
        await asyncio.to_thread(erase_user, self._deployment, request.path["user"])
        await asyncio.sleep(0.002)  # an erasure covers its whole millisecond
        return json(schemas.Erased(request.path["user"]))

    async def replay(self, request: Request) -> Response:
        """For `clickloop replay --url`: how far a file has come, and whether to wait."""
        name = request.path["name"]
        return json(await asyncio.to_thread(read_replay_progress, self._deployment, name))

    async def status(self, _: Request) -> Response:
        """Lag, events by fate, slots and models, read afresh."""
        return await asyncio.to_thread(self._status)

    async def metrics(self, _: Request) -> Response:
        """Prometheus metrics."""
        text = await asyncio.to_thread(lambda: metrics.exposition() + generate_latest(self._gauges))
        return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4.encode())

    async def healthz(self, _: Request) -> Response:
        """Liveness: the event loop and the background refresh both come round."""
        if not self._health.alive:
            raise Unavailable("the background refresh has stalled")
        return json({"status": "ok"})

    async def readyz(self, _: Request) -> Response:
        """Readiness: the API can answer, if only from what it last knew."""
        return json({"status": "degraded" if self._views.degraded else "ok"})

    async def openapi(self, _: Request) -> Response:
        """This document."""
        return json(openapi(self.table()))

    async def page(self, _: Request) -> Response:
        """The status page."""
        return Response(_PAGE, content_type=b"text/html; charset=utf-8")

    async def _recommend_later(self, ask: schemas.Ask) -> Response:
        return self._logged(await self._recommender.decide(ask))

    def _logged(self, decision: Decision) -> Response:
        response = json(decision)
        self._decisions.add(decision.user, response.body)
        slot = decision.slot if decision.slot in self._views else ""
        _decision_counter(slot, decision.source, decision.degraded, decision.known_user)()
        return response

    async def _take(self, body: bytes, format_name: str) -> Taken:
        if is_light(body):
            taken = self._intake.take(body, format_name)
        else:
            taken = await asyncio.to_thread(self._intake.take, body, format_name)
        if taken.edits:
            await asyncio.to_thread(edit_items, self._deployment, EVERY_SLOT, taken.edits, False)
        if taken.events:
            await self._publisher.submit(taken.events, sum(len(each) for _, each in taken.events))
        metrics.RECEIVED.labels("accepted").inc(len(taken.events))
        metrics.RECEIVED.labels("rejected").inc(len(taken.rejected))
        if taken.ignored:
            metrics.RECEIVED.labels("ignored").inc(taken.ignored)
        return taken

    def _publish(self, requests: list[Published]) -> list[None]:
        self._deployment.publish(chain.from_iterable(requests))
        return [None] * len(requests)

    def _edit_items(self, slot: str, request: Request) -> Response:
        edits = request.json(_decode_edits)
        edit_items(self._deployment, slot, edits, request.query(Adding).add)
        self._views.follow_catalogue()
        return json(schemas.Updated(len(edits)))

    def _counts(self, slot: str, page: Page) -> Response:
        self._follow_control()
        self._views.refresh([slot])
        view = self._views[slot]
        successes, failures = view.evidence.successes, view.evidence.failures
        is_active, p_best = np.zeros(view.size, bool), np.zeros(view.size)
        is_active[view.active] = True
        p_best[view.active] = view.posterior.p_best(view.active, np.random.default_rng())
        shown = (successes + failures).tolist()
        order = sorted(
            np.flatnonzero(view.present).tolist(), key=lambda i: (-shown[i], view.items[i])
        )
        items = [
            schemas.ItemCounts(
                view.items[i],
                view.categories.get(view.items[i]),
                bool(is_active[i]),
                int(successes[i]),
                int(failures[i]),
                float(p_best[i]),
            )
            for i in order[page.offset :][: page.limit]
        ]
        policy = self._deployment.settings.slot(slot).policy
        totals = int(successes.sum()), int(failures.sum())
        return json(schemas.SlotCounts(policy, len(order), *totals, items))

    def _history(self, slot: str, user: str) -> Response:
        if slot not in self._deployment.settings.deers_slots:
            raise Refused(404, f'the slot {slot!r} keeps no histories: its policy is not "deers"')
        self._follow_control()
        (history,) = read_histories(self._deployment, [(slot, user)])
        return json(schemas.UserHistory(history.clicked_items, history.skipped_items))

    def _status(self) -> Response:
        status = read_status(self._deployment)
        # Whoever has seen a lag or a version here gets answers that are at least as new.
        self._views.refresh(None if status.lag == 0 else self._deployment.settings.deers_slots)
        for name, slot in status.slots.items():
            if served := self._views[name].model:
                slot.model = served.published.version
                slot.model_age_seconds = served.published.age_seconds
            else:
                slot.model = slot.model_age_seconds = None
        return json(status)

    def _follow_control(self) -> None:
        """Take in edits made through other replicas. The store can be read without the log."""
        if not self._views.log_pulse.down:
            self._deployment.control.refresh()


@cache
def _decision_counter(slot: str, source: str, degraded: bool, known: bool) -> Callable[[], None]:
    return metrics.DECISIONS.labels(slot, source, str(degraded).lower(), str(known).lower()).inc
