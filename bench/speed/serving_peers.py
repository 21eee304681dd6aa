"""What users would build instead: FastAPI on uvicorn, reading Redis for every request.

    python -m bench.speed.serving_peers bandit|plain|once --port N

In their favour, they log no decision, work out no propensity and keep no metrics. Of the ways to
call Redis, `redis.asyncio` is as quick as blocking the loop, and quicker than FastAPI's threads.
"""

import argparse
import json
import os
from collections.abc import Awaitable, Callable
from functools import cache, partial

import numpy as np
import redis.asyncio
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

store = redis.asyncio.from_url(os.environ["CLICKLOOP_REDIS"])
read_once = redis.from_url(os.environ["CLICKLOOP_REDIS"]).get
rng = np.random.default_rng()


class Ask(BaseModel):
    slot: str
    user: str
    k: int = 1
    candidates: list[str] | None = None
    exclude: list[str] = []


class Scored(BaseModel):
    item: str
    score: float


class Answer(BaseModel):
    items: list[Scored]


Scorer = Callable[[Ask, list[str]], Awaitable[np.ndarray]]


@cache
def catalogue(slot: str) -> dict[str, str | None]:
    """Each item's category."""
    return json.loads(read_once(f"peer:items:{slot}"))


def thompson() -> Scorer:
    @cache
    def fields(slot: str) -> dict[str, tuple[bytes, bytes]]:
        return {item: (f"s:{item}".encode(), f"f:{item}".encode()) for item in catalogue(slot)}

    async def score(ask: Ask, items: list[str]) -> np.ndarray:
        key, named = f"peer:counts:{ask.slot}", fields(ask.slot)
        wanted = [field for item in items for field in named[item]]
        if ask.candidates:
            stored = await store.hmget(key, wanted)
        else:
            stored = map((await store.hgetall(key)).__getitem__, wanted)
        counts = np.fromiter(map(int, stored), float, len(wanted)) + 1
        return rng.beta(counts[::2], counts[1::2])

    return score


def deers(encodes_once: bool) -> Scorer:
    """clickloop's network and weights on torch. The plain pass takes a batch of (state, item)
    pairs; the other encodes the state once a request, and the catalogue once."""
    import torch

    from bench.speed.torch_grus import run_torch_grus
    from clickloop.models.deers.model import from_bytes
    from clickloop.models.deers.q_function import Items
    from clickloop.models.deers.rates import CLICKS

    torch.set_num_threads(1)

    @cache
    def load(slot: str) -> tuple:
        header, network, counted = from_bytes(read_once(f"peer:model:{slot}"))
        network.derived = cache(network.derived)  # the weights never change
        network.run_grus = partial(run_torch_grus, network)
        categories = catalogue(slot)
        index, kinds = numbered(categories), numbered(set(categories.values()))
        counted_items, counted_kinds = numbered(header.items), numbered(header.categories)
        rows, rates = [(0, 0, 0, 0)], [counted.item_rates[0]]
        for item, kind in categories.items():
            item_row, kind_row = header.item_rows.get(item, 0), header.category_rows.get(kind, 0)
            rows.append((index[item], kinds[kind], item_row, kind_row))
            number = counted_items.get(item, 0)
            of_kind = counted.category_rates[counted_kinds.get(kind, 0)]
            rates.append((counted.item_rates[number] if number else of_kind).copy())
            rates[-1][CLICKS] += header.hyperparameters.optimism * counted.click_doubt[number]
        table, rates = torch.tensor(rows).T, torch.from_numpy(np.array(rates))
        encoded = network.encode_candidates(Items(*table[:, None, 1:]), rates[None, 1:])
        return network, index, table, rates, encoded

    async def score(ask: Ask, items: list[str]) -> np.ndarray:
        return q(ask, items, json.loads(await store.get(f"peer:history:{ask.user}") or "[[], []]"))

    @torch.inference_mode()
    def q(ask: Ask, items: list[str], sequences: list[list[str]]) -> np.ndarray:
        network, index, table, rates, encoded = load(ask.slot)
        length = network.hyperparameters.history_length
        padded = [[0] * (length - len(each)) + [index[item] for item in each] for each in sequences]
        history = table[:, torch.tensor([padded])]
        if encodes_once and ask.candidates is None and not ask.exclude:
            return network.score(network.encode_states(Items(*history)), encoded).numpy().ravel()
        at = torch.from_numpy(np.array([index[item] for item in items]))
        if encodes_once:
            at = at[None]
        else:
            at, history = at[:, None], history.expand(-1, len(items), -1, -1)
        candidates = network.encode_candidates(Items(*table[:, at]), rates[at])
        return network.score(network.encode_states(Items(*history)), candidates).numpy().ravel()

    return score


def numbered(names) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, start=1)}


def make_app(score: Scorer) -> FastAPI:
    app = FastAPI()

    @app.post("/v1/recommend")
    async def recommend(ask: Ask) -> Answer:
        items = ask.candidates or list(catalogue(ask.slot))
        if excluded := set(ask.exclude):
            items = [item for item in items if item not in excluded]
        scores = await score(ask, items)
        best = np.argsort(-scores)[: ask.k].tolist()
        return Answer(items=[Scored(item=items[i], score=scores.item(i)) for i in best])

    @app.get("/readyz")
    async def ready() -> bool:
        return True

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["bandit", "plain", "once"])
    parser.add_argument("--port", type=int)
    arguments = parser.parse_args()
    app = make_app(thompson() if arguments.kind == "bandit" else deers(arguments.kind == "once"))
    uvicorn.run(
        app,
        port=arguments.port,
        loop="uvloop",
        http="httptools",
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=75,
    )
