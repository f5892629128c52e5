"""The one-layer transformer of Nanda et al. (2023) on [x, y, =]: ReLU, and no LayerNorm."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from groklab.models.attention import Attention
from groklab.models.mixer import dot
from groklab.models.products import linear
from groklab.models.taps import Tap, Tapped


class NandaTransformer(Tapped):
    def __init__(self, n_symbols: int, d_model: int, n_heads: int, d_mlp: int) -> None:
        super().__init__()
        self.n_symbols = n_symbols

        def normal(rows: int, columns: int, fan: int = d_model) -> nn.Parameter:
            return nn.Parameter(torch.randn(rows, columns) / fan**0.5)

        self.mixer = Attention(d_model, n_heads)
        self.mixer.W_QKV, self.mixer.W_O = normal(3 * d_model, d_model), normal(d_model, d_model)
        self.W_E, self.W_equals = normal(n_symbols, d_model), normal(1, d_model)
        self.W_pos = normal(3, d_model)
        self.W_in, self.b_in = normal(d_mlp, d_model), nn.Parameter(torch.zeros(d_mlp))
        self.W_out, self.b_out = normal(d_model, d_mlp), nn.Parameter(torch.zeros(d_model))
        self.W_U = normal(n_symbols, d_model, fan=n_symbols + 1)
        self.resid_pre, self.resid_mid, self.resid_post = Tap(), Tap(), Tap()
        self.mlp_pre, self.mlp_post = Tap(), Tap()

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """[batch], [batch] -> logits at the last position, [batch, n_symbols]"""
        tokens = torch.stack([x, y, torch.full_like(x, self.n_symbols)], dim=1)
        stream = F.embedding(tokens, torch.cat([self.W_E, self.W_equals])) + self.W_pos
        stream = self.resid_pre(stream)
        stream = self.resid_mid(stream + self.mixer(stream))
        hidden = self.mlp_post(self.mlp_pre(F.linear(stream, self.W_in, self.b_in)).relu())
        stream = self.resid_post(stream + F.linear(hidden, self.W_out, self.b_out))
        return F.linear(stream[:, -1], self.W_U)

    def fast(self, x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
        """`forward` at the last position alone, with matrix products in `dtype`.

        The only query is that of "=", so scores and values are tables over (position, token).
        With no norm in the way, each head's values are carried to the neurons and the logits
        before they meet the batch, and an equation then only mixes two rows a head.
        """
        n, mixer = self.n_symbols, self.mixer
        at_x, at_y, at_equals = self.W_pos.unbind()
        equals = self.W_equals + at_equals
        table = torch.cat([self.W_E + at_x, self.W_E + at_y, equals])
        q, (k, v) = mixer.prepare(table.to(dtype), equals.to(dtype))
        scores = dot(q, k)[..., 0] / mixer.d_head**0.5  # [row of the table, head]
        rows = torch.stack([x, y + n, torch.full_like(x, 2 * n)])
        pattern = scores.index_select(0, rows.flatten()).unflatten(0, rows.shape).softmax(0)

        # The pattern sums to 1, so the value of "=" is a constant, and the others are offsets.
        constant = equals[0] + mixer.W_O @ v[-1].flatten()
        offsets = (v - v[-1]).transpose(0, 1)  # [head, row, d_head]
        starts = torch.arange(mixer.n_heads, device=x.device) * len(table)
        bags = (rows[:2, :, None] + starts).transpose(0, 1).flatten(1)  # [batch, 2 * head]
        weights = pattern[:2].transpose(0, 1).flatten(1)

        def read(W: Tensor) -> Tensor:
            """W applied to what attention adds to the constant."""
            values = offsets @ (W @ mixer.W_O).T.unflatten(0, (mixer.n_heads, -1))
            return F.embedding_bag(
                bags, values.flatten(0, 1), per_sample_weights=weights, mode="sum"
            )

        hidden = read(self.W_in).add_(self.W_in @ constant + self.b_in).relu_()
        logits = linear(hidden.to(dtype), self.W_U @ self.W_out)
        return read(self.W_U).add_(logits).add_(self.W_U @ (constant + self.b_out))
