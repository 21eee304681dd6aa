"""The Q network on NumPy, with weights that do not change."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from clickloop.models.deers.gru import GruWeights, TwinGru
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.layers import Weighted, fixed_weights
from clickloop.models.deers.operations import NUMPY, Array
from clickloop.models.deers.q_function import Derived, QFunction


class FrozenNetwork(QFunction):
    """Run it `with_numpy_settings`."""

    ops = NUMPY

    def __init__(self, hyperparameters: Hyperparameters, weights: Mapping[str, Array]) -> None:
        super().__init__(hyperparameters)
        self._weights = {**weights, **fixed_weights(hyperparameters)}
        self._weights["list_size"] = weights["list_size"].reshape(())  # quicker than to broadcast
        self._derived: dict[object, Any] = {}

    def weight(self, name: str) -> Array:
        return self._weights[name]

    def derived(self, of_weights: Callable[[Weighted], Derived]) -> Derived:
        if of_weights not in self._derived:
            self._derived[of_weights] = of_weights(self)
        found: Derived = self._derived[of_weights]
        return found

    def run_grus(self, inputs: Array) -> Array:
        return self._grus.run(inputs)

    @cached_property
    def _grus(self) -> TwinGru:
        return TwinGru(GruWeights(*(self.weight(f"grus.{name}") for name in GruWeights._fields)))
