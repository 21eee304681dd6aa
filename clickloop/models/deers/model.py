"""A published model, and its bytes: a checksum and a format version inside safetensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
import xxhash
from msgspec import Struct
from numpy.typing import NDArray
from safetensors import SafetensorError

from clickloop.errors import BadInput
from clickloop.models.deers.arrays import Floats
from clickloop.models.deers.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from clickloop.models.deers.network import Network

FORMAT = 1
_NETWORK = "network."

_Tensors = dict[str, NDArray[np.generic]]


class Header(Struct):
    hyperparameters: Hyperparameters
    item_rows: dict[str, int] = {}
    category_rows: dict[str, int] = {}
    items: list[str] = []  # those with counts
    categories: list[str] = []
    updates: int = 0  # over the model's life
    arrived: int | None = None  # the latest arrival trained on


class Counted(NamedTuple):
    """Indexed like the header's names, but from 1: row 0 is for an unknown name."""

    item_rates: Floats  # [items, RATES]
    category_rates: Floats  # [categories, RATES]
    click_doubt: Floats  # [items]
    shown: Floats  # [items]


class Model(NamedTuple):
    header: Header
    network: "Network"
    counted: Counted


def to_bytes(model: Model) -> bytes:
    tensors: _Tensors = {
        _NETWORK + name: weight.cpu().numpy() for name, weight in model.network.state_dict().items()
    }
    tensors |= {name: array.astype(np.float32) for name, array in model.counted._asdict().items()}
    tensors["header"] = np.frombuffer(msgspec.msgpack.encode(model.header), dtype=np.uint8)
    tensors["format"] = np.array([FORMAT])
    tensors["checksum"] = _checksum(tensors)
    return safetensors.numpy.save(tensors)


def from_bytes(weights: bytes) -> Model:
    """To train on. Raises BadInput like `unpack`."""
    import torch  # which serving does without

    from clickloop.models.deers.network import Network

    header, tensors, counted = unpack(weights)
    with refusing_damage():
        network = Network(header.hyperparameters)
        network.load_state_dict(
            {name: torch.tensor(tensors[name]) for name in network.state_dict()}
        )
    return Model(header, network, counted)


def unpack(weights: bytes) -> tuple[Header, _Tensors, Counted]:
    """Raises BadInput unless the model is whole, finite and in a format that this code reads."""
    with refusing_damage():
        tensors: _Tensors = safetensors.numpy.load(weights)
        if not np.array_equal(tensors.pop("checksum"), _checksum(tensors)):
            raise BadInput("the model is damaged: its checksum does not match")
        if (found := tensors["format"].item()) != FORMAT:
            raise BadInput(f"the model has format {found}, and this clickloop reads {FORMAT}")
        if not all(np.isfinite(array).all() for array in tensors.values()):
            raise BadInput("the model has weights that are not finite")
        header = msgspec.msgpack.decode(tensors["header"].tobytes(), type=Header)
        counted = Counted(*(tensors[name].astype(np.float32) for name in Counted._fields))
    network = {
        name.removeprefix(_NETWORK): array
        for name, array in tensors.items()
        if name.startswith(_NETWORK)
    }
    return header, network, counted


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (SafetensorError, msgspec.DecodeError, LookupError, ValueError, RuntimeError) as error:
        raise BadInput(f"the model is damaged: {error!r}") from error


def _checksum(tensors: _Tensors) -> NDArray[np.uint8]:
    digest = xxhash.xxh3_128()
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), dtype=np.uint8)
