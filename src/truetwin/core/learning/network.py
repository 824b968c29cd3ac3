"""A multilayer perceptron that runs on NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from truetwin.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Network:
    """Layers `x @ weight + bias`, with a ReLU after each but the last."""

    weights: tuple[Floats, ...]  # each (inputs, outputs), float32
    biases: tuple[Floats, ...]  # each (outputs,)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        """Reverse `to_arrays`. The caller has checked the names and shapes."""
        layers = range(1, len(arrays) // 2 + 1)
        return cls(tuple(arrays[f"w{k}"] for k in layers), tuple(arrays[f"b{k}"] for k in layers))

    def to_arrays(self) -> dict[str, Floats]:
        """Name the parameters w1, b1, w2, b2 and so on."""
        return {
            f"{letter}{k}": values
            for k, layer in enumerate(zip(self.weights, self.biases, strict=True), start=1)
            for letter, values in zip("wb", layer, strict=True)
        }

    def __call__(self, inputs: Floats) -> Floats:
        """Map (..., inputs) to (..., outputs), in float32."""
        values: Floats = np.asarray(inputs, np.float32) @ self.weights[0] + self.biases[0]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            values = np.maximum(values, 0) @ weight + bias
        return values
