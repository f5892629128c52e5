"""Matrix products, each by the fastest route that this CPU has for its precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import numpy as np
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
    with bf16_products() if z.dtype == torch.bfloat16 else nullcontext():
        return F.linear(z, *lowered)


def project(z: Tensor, weight: Tensor) -> Tensor:
    """`linear` for the transformer's larger matrices."""
    if FP32_BY_ONEDNN and z.dtype == torch.float32 and z.is_cpu:
        return F.linear(z.to_mkldnn(), weight).to_dense()
    return linear(z, weight)


def project_many(z: Tensor, weight: Tensor) -> Tensor:
    """`project` for thousands of rows, at which copying to oneDNN's layout costs as much again."""
    if FP32_BY_ONEDNN and z.dtype == torch.float32 and z.is_cpu:
        return cast(Tensor, _InPlainLayout.apply(z, weight))
    return linear(z, weight)


class _InPlainLayout(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, z: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(z, weight)
        return _onednn_linear(z, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        z, weight = context.saved_tensors
        return _onednn_linear(gradient, weight.T), _onednn_linear(gradient.T, z.T)


def _onednn_linear(z: Tensor, weight: Tensor) -> Tensor:
    return cast(Tensor, torch.ops.mkldnn._linear_pointwise(z, weight, None, "none", [], ""))


def mix_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """out[i] = Σ_j weights[i, j] · table[rows[i, j]]: a sparse matrix times the table."""
    if not table.is_cpu:
        return F.embedding_bag(rows, table, per_sample_weights=weights, mode="sum")
    mixed = F.embedding_bag(rows, table.detach(), per_sample_weights=weights, mode="sum")
    return cast(Tensor, _TableGradient.apply(mixed, table, rows, weights.detach()))


class _TableGradient(torch.autograd.Function):
    """The transposed product by the forward kernel, which is six times as fast as the backward."""

    @staticmethod
    def forward(
        context: Any, mixed: Tensor, table: Tensor, rows: Tensor, weights: Tensor
    ) -> Tensor:
        context.mark_dirty(mixed)  # so that the caller may go on in place
        context.save_for_backward(rows, weights)
        context.length = len(table)
        return mixed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        rows, weights = context.saved_tensors
        keys = rows.flatten().numpy().astype(np.min_scalar_type(context.length))  # radix sort
        order = torch.from_numpy(keys.argsort(kind="stable"))
        counts = torch.bincount(rows.flatten(), minlength=context.length)
        summed = F.embedding_bag(
            order // rows.shape[1],
            gradient,
            offsets=counts.cumsum(0) - counts,
            per_sample_weights=weights.flatten()[order],
            mode="sum",
        )
        return gradient, summed, None, None
