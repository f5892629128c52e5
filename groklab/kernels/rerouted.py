"""PyTorch's operations whose bits vary, spelt out in primitives and in steps that round once.

Each method has the name and the arguments of one of `torch.ops.aten`, without underscores at the ends.
It serves the calls that groklab's own parts make, and no others.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from groklab.kernels import primitives
from groklab.kernels.library import Library
from groklab.kernels.primitives import Written

Dims = Sequence[int] | None


class Rerouted:
    def __init__(self, library: Library) -> None:
        self.library = library

    def _each(self, function: str, x: Tensor) -> Tensor:
        return primitives.each(self.library, function, x)

    def _total(self, x: Tensor, dims: Dims) -> Tensor:
        return primitives.total(self.library, x, dims)

    def _mean(self, x: Tensor, dims: Dims) -> Tensor:
        total = self._total(x, dims)
        return total / (x.numel() // max(1, total.numel()))

    # Steps that a compiler may or may not fuse.

    def add(self, a: Tensor, b: Any, alpha: float = 1) -> Tensor:
        return a + b * alpha

    def sub(self, a: Tensor, b: Any, alpha: float = 1) -> Tensor:
        return a - b * alpha

    def lerp(self, a: Tensor, b: Tensor, weight: Any) -> Tensor:
        return a + (b - a) * weight

    def addcmul(self, a: Tensor, b: Tensor, c: Tensor, value: float = 1) -> Tensor:
        return a + (b * c if value == 1 else b * c * value)

    # Functions.

    def pow(self, x: Tensor, exponent: float) -> Tensor:
        assert exponent in (1, 2, 3)
        return x.clone() if exponent == 1 else x * x if exponent == 2 else x * x * x

    def sqrt(self, x: Tensor) -> Tensor:
        return self._each("sqrt", x).to(x.dtype)

    def rsqrt(self, x: Tensor) -> Tensor:
        return self._each("sqrt", x).reciprocal_().to(x.dtype)

    def log1p(self, x: Tensor) -> Tensor:
        more = 1 + x.double()  # the second term below is what its rounding lost
        return (self._each("log", more) + (x - (more - 1)) / more).to(x.dtype)

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._each("exp", -x).add_(1).reciprocal_().to(x.dtype)

    def sigmoid_backward(self, gradient: Tensor, out: Tensor) -> Tensor:
        return gradient * (1 - out) * out

    def gelu(self, x: Tensor) -> Tensor:
        return primitives.gelu(self.library, x)[0].to(x.dtype)

    def gelu_backward(self, gradient: Tensor, x: Tensor) -> Tensor:
        return (gradient * primitives.gelu(self.library, x)[1]).to(x.dtype)

    # Sums.

    def sum(self, x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
        return _shaped(self._total(x, dim), dim, keepdim).to(dtype or x.dtype)

    def mean(self, x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
        return _shaped(self._mean(x, dim), dim, keepdim).to(dtype or x.dtype)

    def std(self, x: Tensor) -> Tensor:
        centred = x - self._mean(x, None)
        return self.sqrt(self.sum(centred * centred) / (x.numel() - 1)).to(x.dtype)

    def linalg_vector_norm(self, x: Tensor) -> Tensor:
        return self.sqrt(self.sum(x.double() * x)).to(x.dtype)

    def index_add(self, x: Tensor, dim: int, index: Tensor, terms: Tensor) -> Tensor:
        assert dim == 0 and terms.shape == (len(index), *x.shape[1:])
        return primitives.add_rows(self.library, x, index, terms).to(x.dtype)

    def embedding_dense_backward(
        self, gradient: Tensor, index: Tensor, rows: int, *_: Any
    ) -> Tensor:
        table = gradient.new_zeros(rows, gradient.shape[-1])
        return self.index_add(table, 0, index.flatten(), gradient.flatten(0, -2))

    # Products.

    def bmm(self, a: Tensor, b: Tensor) -> Tensor:
        return primitives.products(self.library, a, b).to(a.dtype)

    def mm(self, a: Tensor, b: Tensor) -> Tensor:
        return self.bmm(a[None], b[None])[0]

    def mv(self, a: Tensor, b: Tensor) -> Tensor:
        return self.sum(a.double() * b, [1]).to(a.dtype)

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return self.sum(a.double() * b).to(a.dtype)

    def addmm(
        self, plus: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        out = primitives.products(self.library, a[None], b[None])[0]
        return out.mul_(alpha).add_(plus * beta).to(a.dtype)

    def linalg_eigh(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return primitives.eigen(self.library, x)

    # Weighted sums of a table's rows, with as many rows in each bag.

    def embedding_bag(self, table: Tensor, index: Tensor, offsets: Tensor, *rest: Any) -> Any:
        out, weights = table.new_zeros(len(offsets), table.shape[1]), rest[3].view(len(offsets), -1)
        out = primitives.bags(self.library, index, Written.OUT, out, table, weights)
        return out, *(index.new_empty(0) for _ in range(3))  # for PyTorch's own backward pass

    embedding_bag_forward_only = embedding_bag

    def embedding_bag_backward(self, gradient: Tensor, index: Tensor, *rest: Any) -> Tensor:
        table, weights = (
            gradient.new_zeros(rest[4], gradient.shape[1]),
            rest[8].view(len(gradient), -1),
        )
        return primitives.bags(self.library, index, Written.OF_TABLE, gradient, table, weights)

    def embedding_bag_per_sample_weights_backward(
        self, gradient: Tensor, table: Tensor, index: Tensor, *_: Any
    ) -> Tensor:
        out = gradient.new_zeros(index.shape).view(len(gradient), -1)
        return primitives.bags(
            self.library, index, Written.OF_WEIGHTS, gradient, table, out
        ).flatten()

    # Layers.

    def softmax(self, x: Tensor, dim: int, _to_float: bool) -> Tensor:
        odds = self._each("exp", x - x.amax(dim, keepdim=True))
        return odds.div_(self._total(odds, [dim])).to(x.dtype)

    def softmax_backward_data(self, gradient: Tensor, out: Tensor, dim: int, _: Any) -> Tensor:
        return out * (gradient - self.sum(gradient * out, [dim], keepdim=True))

    def log_softmax(self, x: Tensor, dim: int, _to_float: bool) -> Tensor:
        """The sum is rounded to x's type, so that in fp32 a sure answer's loss is 0, as in PyTorch."""
        behind = x - x.amax(dim, keepdim=True)
        total = self._total(self._each("exp", behind), [dim]).to(x.dtype)
        return behind.sub_(self._each("log", total).to(x.dtype))

    def log_softmax_backward_data(self, gradient: Tensor, out: Tensor, dim: int, _: Any) -> Tensor:
        shares = self._each("exp", out).to(out.dtype)
        return gradient - shares.mul_(self.sum(gradient, [dim], keepdim=True))

    def native_layer_norm(
        self, x: Tensor, _: Any, gain: Tensor, bias: Tensor, epsilon: float
    ) -> Any:
        centred = x - (mean := self.mean(x, [-1], keepdim=True))
        scale = self.rsqrt(self.mean(centred * centred, [-1], keepdim=True) + epsilon)
        return centred.mul_(scale).mul_(gain).add_(bias), mean, scale

    def native_layer_norm_backward(
        self,
        gradient: Tensor,
        x: Tensor,
        shape: Any,
        mean: Tensor,
        scale: Tensor,
        gain: Tensor,
        *_: Any,
    ) -> Any:
        z, of_z = (x - mean).mul_(scale), gradient * gain
        shift, slope = (self.mean(each, [-1], keepdim=True) for each in (of_z, of_z * z))
        of_gain, of_bias = (self.sum(g.reshape(-1, *shape), [0]) for g in (gradient * z, gradient))
        return of_z.sub_(shift).sub_(z.mul_(slope)).mul_(scale), of_gain, of_bias

    def fused_adamw(
        self, *lists: list[Tensor], lr: float, weight_decay: float, **more: Any
    ) -> None:
        """As `training/fused_adam.py` calls it. The kernel counts a step that the caller has counted."""
        settings = float(lr), float(weight_decay), more["beta1"], more["beta2"], True
        for *tensors, steps in zip(*lists[:4], lists[5], strict=True):
            assert all(tensor.is_contiguous() for tensor in tensors)
            self.library.call("adam", tensors[0].numel(), *tensors, steps - 1, *settings)

    # Draws.

    def uniform(self, x: Tensor, low: float = 0, high: float = 1, generator: Any = None) -> Tensor:
        return torch.rand(x.shape, generator=generator, dtype=x.dtype) * (high - low) + low

    def normal(self, x: Tensor, mean: float = 0, std: float = 1, generator: Any = None) -> Tensor:
        return self.randn(x.shape, generator) * std + mean

    def randn(self, shape: Sequence[int], generator: Any = None, **_: Any) -> Tensor:
        """PyTorch's own pairing of uniform draws, so a seed gives the weights that it does there."""
        if (count := math.prod(shape)) < 16:  # PyTorch works these few out in float64
            return torch.randn(shape, generator=generator)
        out = torch.rand(count, generator=generator)
        whole = count // 16 * 16
        out[:whole] = self._box_muller(out[:whole])
        if whole < count:
            out[-16:] = self._box_muller(torch.rand(16, generator=generator))
        return out.view(shape)

    def _box_muller(self, uniform: Tensor) -> Tensor:
        first, turns = uniform.double().view(-1, 2, 8).unbind(1)
        radius = self._each("sqrt", -2 * self._each("log", 1 - first))
        cosine, sine = (self._each("cos_turns", turns - lag) for lag in (0, 0.25))
        return torch.stack([radius * cosine, radius * sine], dim=1).flatten()


def _shaped(kept: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    return kept if keepdim else kept.squeeze(tuple(dims)) if dims else kept.reshape(())
