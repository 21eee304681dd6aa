"""The few operations that NumPy and torch spell differently, so the network is written once."""

from collections.abc import Callable
from contextvars import Context
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

Array = Any  # of NumPy or of torch
_P = ParamSpec("_P")
_R = TypeVar("_R")


class Operations(NamedTuple):
    xp: Any  # the library itself, for all that both call by one name
    one: Array  # NumPy would convert a Python number at every use
    floats: Callable[[Array], Array]  # from flags, contiguous
    contiguous: Callable[[Array], Array]
    permute: Callable[[Array, tuple[int, ...]], Array]
    take: Callable[[Array, Array], Array]  # rows, table
    lookup: Callable[[Array, Array], Array]  # rows, table; row 0 never learns
    dot: Callable[[Array, Array], Array]  # of two matrices
    affine: Callable[[Array, Array, Array], Array]  # bias + weight @ inputs
    lerp: Callable[[Array, Array, Array], Array]  # start, end, weight
    sigmoid: Callable[[Array], Array]
    relu: Callable[[Array], Array]  # may overwrite its argument


_ONE = np.ones((), np.float32)
_ZEROS = np.zeros(2**19, np.float32)  # never written, so they take no memory


def _take(rows: Array, table: Array) -> Array:
    return table.take(rows, axis=0)


def _affine(bias: Array, weight: Array, inputs: Array) -> Array:
    outputs = weight.dot(inputs)
    outputs += bias
    return outputs


def _relu(array: Array) -> Array:
    """`maximum` is vectorised only between arrays of one shape."""
    zeros = _ZEROS[: array.size].reshape(array.shape) if array.size <= len(_ZEROS) else 0
    return np.maximum(array, zeros, out=array)


NUMPY = Operations(
    np,
    _ONE,
    floats=lambda array: array.astype(np.float32, order="C"),
    contiguous=np.ascontiguousarray,
    permute=np.ndarray.transpose,
    take=_take,
    lookup=_take,
    dot=np.ndarray.dot,
    affine=_affine,
    lerp=lambda start, end, weight: start + weight * (end - start),
    sigmoid=lambda array: _ONE / (_ONE + np.exp(-array)),
    relu=_relu,
)


def keep_freed_memory() -> None:
    """Free a large block: glibc keeps free memory only up to twice the largest one so far.

    Otherwise every pass takes its arrays from the system anew, which can double its cost.
    """
    np.empty(16 * 2**20, np.uint8)


_SETTINGS = Context()  # NumPy keeps its settings in one, and to make them anew takes far longer
_SETTINGS.run(np.seterr, over="ignore")
_SETTINGS.run(np.setbufsize, 256)


def with_numpy_settings(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A sigmoid may overflow to no harm, and long rows are best not copied through a buffer."""

    @wraps(function)
    def within(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return _SETTINGS.copy().run(function, *args, **kwargs)

    return within
