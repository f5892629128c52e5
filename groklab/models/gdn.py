"""Gated DeltaNet, with no convolution and no output gate."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from groklab.models.mixer import Memory, Mixer, dot, matrix
from groklab.models.products import linear
from groklab.models.taps import Tap

EPS = 1e-6


class GatedDeltaNet(Mixer):
    """Per head, S_t = α_t S_{t−1} (I − β_t k_t k_tᵀ) + β_t v_t k_tᵀ, read as S_t q_t / √d_head.

    `key_norm="rms"` is Study A's form: an RMSNorm with gain, so ‖k‖² starts at d_head and the
    erase step can expand the state. `"l2"` is the published norm, under which it cannot.
    """

    def __init__(self, d_model: int, n_heads: int, key_norm: str) -> None:
        super().__init__(d_model, n_heads)
        self.W_alpha = matrix(n_heads, d_model)
        self.W_beta = matrix(n_heads, d_model)
        rms = key_norm == "rms"
        self.q_gain = nn.Parameter(torch.ones(self.d_head)) if rms else None
        self.k_gain = nn.Parameter(torch.ones(self.d_head)) if rms else None
        self.alpha, self.beta = Tap(), Tap()  # [batch, position, head]

    def normalise(self, a: Tensor, gain: Tensor | None) -> Tensor:
        if gain is None:
            return a * (dot(a, a) + EPS).rsqrt()
        return a * (dot(a, a) / self.d_head + EPS).rsqrt() * gain

    def forward(self, z: Tensor) -> Tensor:
        q, k, v = (self.heads(part) for part in F.linear(z, self.W_QKV).chunk(3, -1))
        q, k = self.normalise(q, self.q_gain), self.normalise(k, self.k_gain)
        q, k, v = self.q(q), self.k(k), self.v(v)
        alpha = self.alpha(F.linear(z, self.W_alpha).sigmoid())[..., None, None]
        beta = self.beta(F.linear(z, self.W_beta).sigmoid())[..., None, None]
        state = z.new_zeros(len(z), self.n_heads, self.d_head, self.d_head)
        outputs = []
        for t in range(z.shape[1]):
            key, value = k[:, t, :, :, None], v[:, t, :, :, None]
            kept = state - beta[:, t] * (state @ key) * key.mT
            state = alpha[:, t] * kept + beta[:, t] * value * key.mT
            outputs.append(state @ q[:, t, :, :, None] / self.d_head**0.5)
        return F.linear(torch.stack(outputs, dim=1).flatten(2), self.W_O)

    def prepare(self, z: Tensor, asking: Tensor) -> tuple[Tensor, Memory]:
        q, (k, v) = super().prepare(z, asking)
        gates = linear(z, torch.cat([self.W_alpha, self.W_beta])).to(q.dtype).sigmoid()
        alpha, beta = gates[..., None].chunk(2, dim=1)
        return self.normalise(q, self.q_gain), (self.normalise(k, self.k_gain), v, alpha, beta)

    def read(self, q: Tensor, past: Sequence[Memory]) -> Tensor:
        """Carry the query backwards through the erase steps, so that no state matrix is formed.

        The residual query is `scale * r`: keeping the gates' product apart saves a pass over r.
        """
        r, scale, out = q, q.new_full((), self.d_head**-0.5), None
        for j, (k, v, alpha, beta) in reversed(list(enumerate(past))):
            c = beta * dot(r, k)
            out = (scale * c) * v if out is None else torch.addcmul(out, scale * c, v)
            if j:
                r, scale = torch.addcmul(r, -c, k), scale * alpha
        assert out is not None
        return out
