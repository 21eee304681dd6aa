"""Training, publishing and serving models."""

import random
import threading

import pytest

from clickloop.api.views import Views
from clickloop.backends.store import Write
from clickloop.health import Health
from clickloop.models.deers.model import from_bytes
from clickloop.state.control import Reset
from clickloop.state.layout import model_shard
from clickloop.state.model_shelf import LEASE, ModelShelf
from clickloop.workers.trainer import SlotTrainer
from tests.support.events import click, impression
from tests.support.processes import FEED, clickloop, refusal


@pytest.fixture
def site(open_site, embedded):
    return open_site(**embedded)


def browse(site, batch, users=60):
    """Everyone clicks `good` most of the time, and nothing else."""
    rng, events = random.Random(batch), []
    for user in (f"u{batch}-{number}" for number in range(users)):
        for step in range(5):
            item = rng.choice(["good", "dull", "plain"])
            events.append(impression(item, 10 * step, user=user))
            if item == "good" and rng.random() < 0.8:
                events.append(click(item, 10 * step + 1, user=user))
    site.play(*events)


def trainer(site, name="one"):
    made = SlotTrainer(site.deployment, "feed", name, Health())
    made.hold_lease(LEASE)
    return made


def train(made):
    made.train(threading.Event())


def shelf(site):
    return ModelShelf(site.deployment, "feed")


def versions(site):
    return [each.version for each in shelf(site).models()]


def publish(site, rounds):
    made = trainer(site)
    for batch in range(rounds):
        browse(site, batch)
        train(made)
    return made


def served(views):
    views.refresh()
    return views["feed"].model and views["feed"].model.published.version


def overwrite(site, **changes):
    store, shard = site.deployment.store, model_shard("feed")
    revision, state = store.heads([shard])[0]
    store.commit(shard, revision, changes.pop("state", state), Write(**changes))


def test_a_restarted_trainer_rests_then_carries_on_from_its_weights(site):
    publish(site, rounds=1)
    restarted = trainer(site)
    train(restarted)
    assert versions(site) == [1]
    browse(site, "more", users=10)
    train(restarted)
    first, second = (from_bytes(shelf(site).weights(n)).header.updates for n in (1, 2))
    assert second > first


def test_only_the_holder_of_the_lease_publishes(site, pass_time):
    browse(site, 0)
    frozen, standby = trainer(site, "frozen"), trainer(site, "standby")
    assert (frozen.holds_lease, standby.holds_lease) == (True, False)
    pass_time(LEASE + 1)
    standby.hold_lease(LEASE)
    train(frozen)
    assert versions(site) == []
    train(standby)
    assert len(versions(site)) == 1


def test_a_version_is_not_reissued_after_the_store_loses_it(site):
    made = publish(site, rounds=2)
    overwrite(site, state=b"", drop=["weights"])
    made.hold_lease(LEASE)
    train(made)
    assert versions(site) == [3]


def test_a_damaged_model_is_neither_served_nor_trained_on(site):
    publish(site, rounds=2)
    damaged = bytearray(shelf(site).weights(2))
    damaged[-100] ^= 1
    overwrite(site, put={"weights": {b"2": bytes(damaged)}})
    views = Views(site.deployment, Health())
    assert served(views) == 1
    train(trainer(site))
    assert served(views) == 3


def test_a_reset_retires_the_models_of_the_slot(site):
    publish(site, rounds=1)
    views = Views(site.deployment, Health())
    assert served(views) == 1
    site.deployment.control.append([Reset("feed")])
    assert served(views) is None


def test_a_rolled_back_version_is_served_and_kept_until_unpinned(site, embedded, tmp_path):
    (tmp_path / "c.toml").write_text(FEED)
    settings = embedded | {"config": tmp_path / "c.toml"}
    made, views = publish(site, rounds=2), Views(site.deployment, Health())
    assert clickloop("models", "feed", "--rollback", **settings).stdout.endswith("pinned\n")
    for batch in range(2, 8):
        browse(site, batch, users=20)
        train(made)
    assert (served(views), versions(site)) == (1, [8, 7, 6, 5, 4, 1])
    assert "no version 2" in refusal("models", "feed", "--pin", 2, **settings)
    clickloop("models", "feed", "--unpin", **settings)
    site.deployment.control.refresh()
    assert served(views) == 8
