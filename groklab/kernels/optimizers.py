"""The built-in optimizers as C kernels. Their state has the names that `torch.optim` gives it.

Parameters, gradients and state must be contiguous fp32 tensors on the CPU.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from groklab.kernels.library import Library
from groklab.kernels.operations import Ending, gather, product
from groklab.kernels.program import Array, Program

UPDATE = struct.Struct("6q4dq")  # the `Update` of c/optimizers.h
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5


class KernelOptimizer:
    """`kernel` updates one parameter. `slots` name its mean, square and count of steps, if it has them."""

    kernel: str
    slots: tuple[str | None, str | None, str | None]

    def __init__(
        self,
        library: Library,
        groups: list[dict[str, Any]],
        betas: tuple[float, float],
        variant: bool = False,
    ) -> None:
        self.library, self.param_groups, self.betas, self.variant = library, groups, betas, variant
        self.state: dict[Tensor, dict[str, Tensor]] = defaultdict(dict)

    def step(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self.update(parameter, self._addresses(parameter), group)

    def update(self, parameter: Tensor, addresses: list[int], group: dict[str, Any]) -> None:
        self._call(self.kernel, addresses, group, self.betas)

    def _call(self, kernel: str, addresses: list[int], group: dict[str, Any], betas: Any) -> None:
        fields = UPDATE.pack(*addresses, group["lr"], group["weight_decay"], *betas, self.variant)
        getattr(self.library.c, kernel)(fields)

    def _addresses(self, parameter: Any) -> list[int]:
        """The length, and where the weights, the gradient and each slot are."""
        if not (state := self.state[parameter]):
            for name in filter(None, self.slots):
                state[name] = torch.zeros(() if name == "step" else parameter.shape)
        slots = [state[name].data_ptr() if name else 0 for name in self.slots]
        return [parameter.numel(), parameter.data_ptr(), parameter.grad.data_ptr(), *slots]


class Adam(KernelOptimizer):
    """Its variant is AdamW."""

    kernel, slots = "adam", ("exp_avg", "exp_avg_sq", "step")


class RMSprop(KernelOptimizer):
    kernel, slots = "rmsprop", (None, "square_avg", "step")


class SGD(KernelOptimizer):
    kernel, slots = "sgd", (None, None, None)


class Momentum(KernelOptimizer):
    """Its variant is Nesterov's."""

    kernel, slots = "sgd", ("momentum_buffer", None, None)


class Muon(KernelOptimizer):
    """As `torch.optim.Muon`, which scales a tall matrix's step by √(rows / columns)."""

    slots = ("momentum_buffer", None, None)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.by_shape: dict[torch.Size, tuple[Tensor, Callable[[], None]]] = {}

    def update(self, parameter: Tensor, addresses: list[int], group: dict[str, Any]) -> None:
        rows, columns = shape = parameter.shape
        if shape not in self.by_shape:
            program, direction = _newton_schulz(self.library, rows, columns), torch.empty(shape)
            run = program.bound(0, torch.empty(program.memory), {"direction": direction})
            self.by_shape[shape] = direction, run
        direction, orthogonalise = self.by_shape[shape]
        addresses[4] = direction.data_ptr()
        settings = self.betas[0], math.sqrt(max(1, rows / columns))
        self._call("muon_direction", addresses, group, settings)
        orthogonalise()
        self._call("muon_step", addresses, group, settings)


def _newton_schulz(library: Library, rows: int, columns: int) -> Program:
    """X ← a X + (b G + c G²) X in bf16, where G = X Xᵀ; or the same on the transpose of a tall X."""
    program, (a, b, c) = Program(library), NEWTON_SCHULZ
    x = direction = Array.named("direction", rows, columns)
    for _ in range(NEWTON_SCHULZ_STEPS):
        wide = x.T if rows > columns else x
        gram = product(program, wide, wide.T, True, symmetric=True)
        mixer = product(
            program, gram, gram, True, None, Ending.BLEND, gram, symmetric=True, blend=(c, b)
        )
        left, right = (x, mixer) if rows > columns else (mixer, x)
        x = product(program, left, right, True, None, Ending.BLEND, x, blend=(1.0, a))
    gather(program, direction, x)
    return program
