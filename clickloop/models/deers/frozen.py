"""The Q network on NumPy, with weights that seldom or never change."""

from collections.abc import Callable, Mapping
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

    def refresh(self) -> None:
        """Call this after changing the weights in place."""
        self._derived.clear()

    def run_grus(self, inputs: Array) -> Array:
        return self.derived(_twin_gru).run(inputs)


def _twin_gru(network: Weighted) -> TwinGru:
    return TwinGru(GruWeights(*(network.weight(f"grus.{name}") for name in GruWeights._fields)))
