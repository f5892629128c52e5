"""Matrix products in a run's precision, where PyTorch works them out."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

PRODUCTS = (F.linear, torch.addmm, Tensor.matmul)


class Widening(TorchFunctionMode):
    """Compute a CPU's bf16 products in fp32, and round the result.

    That is what bf16 hardware does, up to the order of the sum. On a CPU without it, PyTorch's own
    substitute makes a training step many times slower.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in PRODUCTS and args[0].dtype == torch.bfloat16 and args[0].is_cpu:
            return func(*(a.float() for a in args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})


def linear(z: Tensor, *weights: Tensor) -> Tensor:
    """A weight and perhaps a bias, applied in the precision of z, which may have been lowered."""
    lowered = [weight.to(z.dtype) for weight in weights]
    with Widening() if z.dtype == torch.bfloat16 else nullcontext():
        return F.linear(z, *lowered)
