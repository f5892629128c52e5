"""What the programs of all models share: names for tensors, and the linear layer.

Each part adds its forward calls, and returns its output with a function that adds its backward calls.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

from groklab.kernels.library import Library
from groklab.kernels.operations import product
from groklab.kernels.program import Address, Array, Program
from groklab.models import Model

Part = tuple[Array, Callable[..., Any]]
Wanted = Literal["logits", "gradients", "streams"]
X, Y = Address("x"), Address("y")


def gradient_of(array: Array) -> Array:
    """Where the caller gives the gradient of a tensor that it names, or takes it from."""
    assert array.address
    return array._replace(address=Address(("gradient", array.address.base), array.address.offset))


class Passes(Program, ABC):
    """Runs on "x", "y", "out", the parameters by name, and ("gradient", name) for the latter."""

    def __init__(
        self, library: Library, model: Model, batch: int, dtype: torch.dtype, wanted: Wanted
    ) -> None:
        super().__init__(library)
        self.bf16, self.wanted = dtype == torch.bfloat16, wanted
        self.names = {parameter: name for name, parameter in model.named_parameters()}
        self.write(model, batch)

    @abstractmethod
    def write(self, model: Model, batch: int) -> None:
        """Add the forward calls and, if gradients are wanted, a stage of backward calls."""

    def weight(self, parameter: Tensor) -> Array:
        rows, columns = torch.atleast_2d(parameter).shape
        return Array.named(self.names[cast(nn.Parameter, parameter)], rows, columns)

    def linear(self, z: Array, weight: Array, out: Array | None = None, *ending: Any) -> Part:
        def backward(
            gradient: Array,
            of_z: Array | None = None,
            *ending: Any,
            begun: bool = False,
            of_weight: Array | None = None,
        ) -> Array:
            product(self, gradient.T, z, self.bf16, of_weight or gradient_of(weight))
            return product(self, gradient, weight, self.bf16, of_z, *ending, begun=begun)

        return product(self, z, weight.T, self.bf16, out, *ending), backward
