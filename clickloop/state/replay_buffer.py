"""Read one slot's replay buffer from every partition."""

from xxhash import xxh3_64_intdigest

from clickloop.models.trail import Trail
from clickloop.state import layout
from clickloop.state.checkpoint import read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.records import unpack_trail


class ReplayBuffer:
    def __init__(self, deployment: Deployment, slot: str) -> None:
        self._deployment = deployment
        self._slot = slot
        self._homes = range(deployment.control.homes)
        self._decoded: dict[tuple[bytes, int], Trail] = {}  # by user key and checksum

    def read(self) -> list[tuple[Trail, int]]:
        """Each trail with its partition's horizon. An unchanged trail is the same object."""
        store, control = self._deployment.store, self._deployment.control
        reset_at = control.resets.get(self._slot, 0)
        decoded, trails = {}, []
        for home, checkpoint in enumerate(read_checkpoints(store, "deers", len(self._homes))):
            if checkpoint is None or checkpoint.restarts.get(self._slot, 0) < reset_at:
                continue
            (table,) = store.read([(layout.worker_shard("deers", home), layout.replay(self._slot))])
            for key, packed in table.items():
                if control.erased_since(key, checkpoint.next_erasure):
                    continue
                identity = key, xxh3_64_intdigest(packed)
                decoded[identity] = self._decoded.get(identity) or unpack_trail(packed).trail
                trails.append((decoded[identity], checkpoint.horizon))
        self._decoded = decoded
        return trails

    def users(self) -> int:
        table = layout.replay(self._slot)
        shards = [layout.worker_shard("deers", home) for home in self._homes]
        return sum(self._deployment.store.sizes([(shard, table) for shard in shards]))

    def categories(self) -> dict[str, str]:
        """Those that events gave, and over them the catalogue's."""
        table, control = layout.categories(self._slot), self._deployment.control
        shards = [layout.worker_shard("bandit", home) for home in self._homes]
        parts = self._deployment.store.read([(shard, table) for shard in shards])
        seen = {item.decode(): name.decode() for part in parts for item, name in part.items()}
        with control.lock:
            return seen | control.catalogue.categories(self._slot)
