"""What a causal token mixer provides: a textbook form, and two steps for the fast path."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from groklab.models.products import linear
from groklab.models.taps import Tap

INIT_STD = 0.02

Memory = tuple[Tensor, ...]
"""What one position offers to later ones: tensors [rows, head, *], key and value first."""


def matrix(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, columns) * INIT_STD)


class Mixer(nn.Module, ABC):
    def __init__(self, d_model: int, n_heads: int) -> None:
        super().__init__()
        self.d_model, self.n_heads, self.d_head = d_model, n_heads, d_model // n_heads
        self.W_QKV = matrix(3 * d_model, d_model)
        self.W_O = matrix(d_model, d_model)
        self.q, self.k, self.v = Tap(), Tap(), Tap()  # [batch, position, head, d_head]

    def heads(self, z: Tensor) -> Tensor:
        """[..., d_model] -> [..., head, d_head], back in the precision of the weights."""
        return z.to(self.W_O.dtype).unflatten(-1, (self.n_heads, self.d_head))

    def prepare(self, z: Tensor, asking: Tensor) -> tuple[Tensor, Memory]:
        """Queries for the rows of `asking`, and a memory for every row of `z`."""
        W_Q, W_K, W_V = self.W_QKV.to(z.dtype).chunk(3)
        q, k, v = (self.heads(linear(a, W)) for a, W in ((asking, W_Q), (z, W_K), (z, W_V)))
        return q, (k, v)

    @abstractmethod
    def forward(self, z: Tensor) -> Tensor:
        """The definition: [batch, position, d_model] -> the same shape."""

    @abstractmethod
    def read(self, q: Tensor, past: Sequence[Memory]) -> Tensor:
        """One position's output before W_O, [rows, head, d_head], from positions 0 to itself.

        Any argument may have a single row, which stands for all rows.
        """


def dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.sum(a * b, dim=-1, keepdim=True)
