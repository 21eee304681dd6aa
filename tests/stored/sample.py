"""Write the stored sample of the current format: `python -m tests.stored.sample`.

Run it once for each new format version, and never change or remove the sample of an old one.
"""

import json
import tarfile
import tempfile
import threading
from contextlib import closing
from pathlib import Path

from clickloop.health import Health
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.state.control import Pin
from clickloop.state.edits import ItemEdit, edit_items, erase_user
from clickloop.state.layout import FORMAT
from clickloop.state.model_shelf import LEASE
from clickloop.workers.trainer import SlotTrainer
from tests.servers import KafkaCluster, RedisServer
from tests.support.site import Site, eventually
from tests.support.traffic import TRAFFIC_SLOTS, traffic

TINY = {"embedding_size": 4, "hidden_size": 4, "embedded_items": 32, "embedded_categories": 4}
SLOTS = TRAFFIC_SLOTS | {
    "feed": {"policy": "deers", "deers": TINY},
    "side": {"policy": "deers", "window": "1s", "order_window": "1s"},  # so that histories close
}
SETTINGS = {"name": "sample", "partitions": 1, "slots": SLOTS, "lateness": "1s"}


def fill(site, events):
    deployment = site.deployment
    site.play(*events)
    edit_items(deployment, EVERY_SLOT, [ItemEdit("item-0", "hats", active=False, value=3)])
    erase_user(deployment, events[0]["user"])
    site.work_until(lambda: deployment.store.sizes([("deers:0", "history:side")])[0])
    trainer = SlotTrainer(deployment, "feed", "sample", Health())
    trainer.hold_lease(LEASE)
    trainer.train(threading.Event())
    deployment.control.append([Pin("feed", 1)])
    eventually(lambda: site.status().slots["feed"].model)


def main():
    events = traffic(seed=1, size=300)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with closing(Site(**SETTINGS, data=str(folder / "embedded"))) as site:
            fill(site, events)
        with KafkaCluster(folder / "kafka") as kafka, RedisServer(folder / "redis") as redis:
            with closing(Site(**SETTINGS, kafka=kafka.bootstrap, redis=redis.url)) as site:
                fill(site, events)
                control = site.records(site.deployment.topics.control)
            redis.client().save()
        records = [[each.key.decode(), each.value.decode()] for each in control]
        (folder / "sample.json").write_text(json.dumps({"events": events, "control": records}))
        with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.xz"), "x:xz") as archive:
            for name in "embedded", "redis/dump.rdb", "sample.json":
                archive.add(folder / name, name)


if __name__ == "__main__":
    main()
