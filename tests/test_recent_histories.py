"""Requests share reads of their histories, but none waits for another's."""

import asyncio

from clickloop.api import recent_histories
from clickloop.api.recent_histories import READS_AT_ONCE, RecentHistories
from clickloop.api.views import Pulse
from tests.support.events import impression


def test_a_read_starts_while_others_are_under_way_up_to_a_limit(open_site, embedded, monkeypatch):
    monkeypatch.setattr(recent_histories, "PATIENCE_SECONDS", 60)
    site, users = open_site(**embedded), [f"u{n}" for n in range(READS_AT_ONCE + 2)]
    site.play(*(impression(f"for-{user}", user=user) for user in users))
    store, sizes, replying = site.deployment.store, [], asyncio.Event()

    async def distant(asks):
        sizes.append(sum(len(wanted["open"]) for _, wanted in asks))
        await replying.wait()
        return store.get_each(asks)

    async def one_after_another():
        histories, requests = RecentHistories(site.deployment, Pulse()), []
        for user in users:
            requests.append(asyncio.create_task(histories.get(("feed", user))))
            await asyncio.sleep(0.001)
        assert sizes == [1] * READS_AT_ONCE
        replying.set()
        return await asyncio.gather(*requests)

    monkeypatch.setattr(store, "get_each_async", distant)
    assert asyncio.run(one_after_another()) == [(([], [f"for-{user}"]), True) for user in users]
    assert sizes == [*[1] * READS_AT_ONCE, 2]
