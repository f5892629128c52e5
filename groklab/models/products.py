"""Matrix products, each by the fastest route that this CPU has for its precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from groklab.machine import has_native_bf16

NATIVE_BF16 = has_native_bf16()
# PyTorch gives fp32 products to Intel's MKL, which runs at half of oneDNN's speed on AMD's AVX-512.
FP32_BY_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
)
PRODUCTS = (F.linear, torch.addmm, Tensor.matmul)


class Widening(TorchFunctionMode):
    """Compute bf16 products in fp32, and round the result.

    That is what bf16 hardware does, up to the order of the sum. PyTorch's own substitute for the
    hardware makes a training step many times slower.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in PRODUCTS and args[0].dtype == torch.bfloat16 and args[0].is_cpu:
            return func(*(a.float() for a in args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})


def bf16_products() -> AbstractContextManager[Any]:
    return nullcontext() if NATIVE_BF16 else Widening()


def linear(z: Tensor, *weights: Tensor) -> Tensor:
    """A weight and perhaps a bias, applied in the precision of z, which may have been lowered."""
    lowered = [weight.to(z.dtype) for weight in weights]
    with bf16_products():
        return F.linear(z, *lowered)


def project(z: Tensor, weight: Tensor) -> Tensor:
    """`linear` for the transformer's larger matrices."""
    if FP32_BY_ONEDNN and z.dtype == torch.float32 and z.is_cpu:
        return F.linear(z.to_mkldnn(), weight).to_dense()
    return linear(z, weight)
