"""A slot's published models, and the lease that lets one trainer at a time add to them."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from clickloop import clock
from clickloop.backends.store import Superseded, Write
from clickloop.state.control import Version
from clickloop.state.deployment import Deployment
from clickloop.state.layout import FORMAT, decode_versioned, model_shard

LEASE = 10 * clock.SECOND
KEPT = 5  # versions, and the pinned one
_WEIGHTS = "weights"  # version -> safetensors


class Figures(Struct):
    loss: float
    q_min: float
    q_max: float
    transitions: int


class Published(Struct):
    version: int
    at: int
    reset_at: int  # the slot's last reset when it was trained; a later one retires it
    figures: Figures

    @property
    def age_seconds(self) -> float:
        return round((clock.now() - self.at) / clock.SECOND, 1)


class Index(Struct):
    format: int = FORMAT
    models: list[Published] = []  # oldest first
    holder: str = ""
    held_until: int = 0


class ModelShelf:
    def __init__(self, deployment: Deployment, slot: str) -> None:
        self._store = deployment.store
        self._control = deployment.control
        self._slot = slot
        self._shard = model_shard(slot)

    def models(self) -> list[Published]:
        """Newest first."""
        reset_at = self._control.resets.get(self._slot, 0)
        return [each for each in reversed(self._read()[1].models) if each.reset_at >= reset_at]

    def to_serve(self) -> Sequence[Published]:
        """In order of preference: the pinned version, then the newest."""
        pin = self._control.pins.get(self._slot)
        return sorted(self.models(), key=lambda each: each.version != pin)

    def weights(self, version: int) -> bytes:
        """Empty if they are gone."""
        return self._store.get(self._shard, {_WEIGHTS: [b"%d" % version]})[_WEIGHTS][0] or b""

    def hold(self, trainer: str, span: int = LEASE) -> bool:
        """Take or extend the lease, unless another trainer has it. A span of 0 gives it up."""

        def extend(index: Index, _: Write) -> bool:
            if index.holder != trainer and index.held_until > clock.now():
                return False
            index.holder, index.held_until = trainer, clock.now() + span
            return True

        return self._change(extend)

    def publish(self, trainer: str, weights: bytes, figures: Figures, reset_at: int) -> int | None:
        """The new version, or None if the lease has passed to another trainer."""
        self._control.refresh()
        stored = [each.version for each in self._read()[1].models]
        version = max([self._control.versions.get(self._slot, 0), *stored]) + 1
        self._control.append([Version(self._slot, version)])
        pin = self._control.pins.get(self._slot)

        def add(index: Index, write: Write) -> bool:
            if index.holder != trainer or any(each.version >= version for each in index.models):
                return False
            index.models.append(Published(version, clock.now(), reset_at, figures))
            write.put[_WEIGHTS][b"%d" % version] = weights
            for old in [each for each in index.models[:-KEPT] if each.version != pin]:
                index.models.remove(old)
                write.delete[_WEIGHTS].append(b"%d" % old.version)
            return True

        return version if self._change(add) else None

    def _read(self) -> tuple[bytes, Index]:
        revision, state = self._store.heads([self._shard])[0]
        return revision, decode_versioned(state, Index, "the list of models") if state else Index()

    def _change(self, edit: Callable[[Index, Write], bool]) -> bool:
        while True:
            (revision, index), write = self._read(), Write()
            if not edit(index, write):
                return False
            try:
                self._store.commit(self._shard, revision, msgspec.json.encode(index), write)
            except Superseded:
                continue
            return True
