"""Study B's network: an embedding for each operand, concatenated, then one hidden ReLU layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from groklab.models.products import linear
from groklab.models.taps import Tap, Tapped


class MLP(Tapped):
    def __init__(self, n_symbols: int, d_model: int, d_mlp: int) -> None:
        super().__init__()
        self.n_symbols = n_symbols
        # The order of construction decides which random numbers each layer gets.
        self.W_E = nn.Embedding(n_symbols, d_model).weight
        self.W_E_y = nn.Embedding(n_symbols, d_model).weight
        hidden, head = nn.Linear(2 * d_model, d_mlp), nn.Linear(d_mlp, n_symbols)
        self.W_in, self.b_in = hidden.weight, hidden.bias
        self.W_U, self.b_U = head.weight, head.bias
        self.embed, self.mlp_pre, self.mlp_post = Tap(), Tap(), Tap()

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """[batch], [batch] -> logits [batch, n_symbols]"""
        pair = self.embed(torch.cat([F.embedding(x, self.W_E), F.embedding(y, self.W_E_y)], dim=1))
        hidden = self.mlp_post(self.mlp_pre(F.linear(pair, self.W_in, self.b_in)).relu())
        return F.linear(hidden, self.W_U, self.b_U)

    def fast(self, x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
        """`forward` with no taps, and with matrix products in `dtype`."""
        pair = torch.cat([self.W_E.index_select(0, x), self.W_E_y.index_select(0, y)], dim=1)
        hidden = linear(pair.to(dtype), self.W_in, self.b_in).relu_()
        return linear(hidden, self.W_U, self.b_U).to(pair.dtype)
