"""What the programs of all models share: names for tensors, trials, and the linear layer.

Each part adds its forward calls, and returns its output with a function that adds its backward
calls. Those follow autograd's order of summing, on which the bits depend.
"""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from groklab.kernels import trials
from groklab.kernels.operations import Form, product
from groklab.kernels.program import Array, Program
from groklab.models import Model, products

Part = tuple[Array, Callable[..., Any]]
X, Y = Array("x", 0, 0), Array("y", 0, 0)


class Unmatched(Exception):
    """A kernel that this model needs does not give PyTorch's bits here."""


def gradient_of(array: Array) -> Array:
    """Where the caller gives the gradient of a tensor that it names, or takes it from."""
    return array._replace(base=("gradient", array.base))


class Passes(Program, ABC):
    """Runs on "x", "y", "logits", the parameters by name, and ("gradient", name) for the latter."""

    multiply: Callable[[Tensor, Tensor], Tensor]  # how the model's fast path applies a weight

    def __init__(
        self, library: ctypes.CDLL, model: Model, batch: int, dtype: torch.dtype, backward: bool
    ) -> None:
        super().__init__(library)
        self.dtype, self.narrow, self.backward = dtype, dtype == torch.bfloat16, backward
        self.names = {parameter: name for name, parameter in model.named_parameters()}
        self._write(model, batch)

    @abstractmethod
    def _write(self, model: Model, batch: int) -> None:
        """Add the forward calls and, if `self.backward`, a stage of backward calls."""

    def _tried(self, trial: Callable[[], Any], *key: Any) -> Any:
        routes = products.NATIVE_BF16, products.FP32_BY_ONEDNN
        return trials.verdict(self.library, trial, *routes, *key)

    def _need(self, trial: Callable[[], Any], *key: Any) -> Any:
        if not (verdict := self._tried(trial, *key)):
            raise Unmatched
        return verdict

    def _weight(self, parameter: Tensor) -> Array:
        rows, columns = torch.atleast_2d(parameter).shape
        return Array(self.names[cast(nn.Parameter, parameter)], rows, columns)

    def _like(self, array: Array) -> Array:
        return self.array(array.rows, array.columns)

    def _linear(self, z: Array, weight: Array, out: Array | None = None, *ending: Any) -> Part:
        def project(z: Tensor, weight: Tensor) -> Tensor:
            return self.multiply(z.to(self.dtype), weight).float()

        case = (z.rows, weight.rows, weight.columns), self.backward
        blocks = self._need(
            partial(trials.block_lengths, self.library, project, *case), type(self), *case
        )

        def backward(gradient: Array, of_z: Array | None = None, *ending: Any) -> Array:
            product(self, Form.WEIGHT_GRADIENT, blocks[2], gradient, z, gradient_of(weight))
            of_z = of_z or self._like(z)
            return product(self, Form.INPUT_GRADIENT, blocks[1], gradient, weight, of_z, *ending)

        out = out or self.array(z.rows, weight.rows)
        return product(self, Form.OUTPUT, blocks[0], z, weight, out, *ending), backward
