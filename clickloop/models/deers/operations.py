"""The few operations that NumPy and torch spell differently, so the network is written once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

Array = Any  # of NumPy or of torch


class Operations(NamedTuple):
    xp: Any  # the library itself, for all that both call by one name
    floats: Callable[[Array], Array]
    lookup: Callable[[Array, Array], Array]  # rows, table; row 0 never learns
    affine: Callable[[Array, Array, Array], Array]  # bias + weight @ inputs, in batches
    split: Callable[[Array, int], tuple[Array, Array]]  # the second axis, at that index
    lerp: Callable[[Array, Array, Array], Array]  # start, end, weight
    sigmoid: Callable[[Array], Array]
    relu: Callable[[Array], Array]  # may overwrite its argument


_ONE = np.ones((), np.float32)  # a Python number would be converted at every use

NUMPY = Operations(
    np,
    floats=lambda array: array.astype(np.float32, order="C"),
    lookup=lambda rows, table: table.take(rows, axis=0),
    affine=lambda bias, weight, inputs: weight @ inputs + bias,
    split=lambda array, at: (array[:, :at], array[:, at:]),
    lerp=lambda start, end, weight: start + weight * (end - start),
    sigmoid=lambda array: _ONE / (_ONE + np.exp(-array)),
    relu=lambda array: array.clip(0, np.inf, out=array),  # `maximum` with 0 is not vectorised
)


@contextmanager
def numpy_settings() -> Iterator[None]:
    """A sigmoid may overflow to no harm, and long rows are best not copied through a buffer."""
    with np.errstate(over="ignore"):  # it restores the buffer's size too
        np.setbufsize(256)
        yield
