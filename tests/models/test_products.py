"""PyTorch's bf16 products on a CPU, against exact arithmetic and the kernels."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from groklab import RunConfig
from groklab.models import products
from groklab.training.trainer import Trainer

ULP = 2**-7  # the largest relative gap between neighbouring bf16 numbers


class ProductTypes(TorchDispatchMode):
    """Collects the types that reach PyTorch's matrix kernels, forward and backward."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.bmm):
            self.seen.add(args[0].dtype)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("seed", range(3))
def test_a_widened_product_is_the_exact_one_rounded_and_so_are_its_gradients(seed):
    torch.manual_seed(seed)
    z, upstream = torch.randn(40, 64).bfloat16().requires_grad_(), torch.randn(40, 24).bfloat16()
    weight = torch.randn(24, 64, requires_grad=True)
    out = products.linear(z, weight)
    out.backward(upstream)
    z64, w64, up64 = z.double(), weight.bfloat16().double(), upstream.double()
    for ours, exact in ((out, z64 @ w64.T), (z.grad, up64 @ w64), (weight.grad, up64.T @ z64)):
        assert (ours == exact.bfloat16()).float().mean() > 0.99
        torch.testing.assert_close(ours.double(), exact, rtol=ULP, atol=1e-5)


@pytest.mark.parametrize(
    "fields",
    [
        {"precision": "bf16", "layers": ("gdn", "attention")},
        {"precision": "bf16", "model": "mlp"},
        {"precision": "fp32", "optimizer": "muon"},
    ],
)
def test_with_no_compiler_no_bf16_kernel_runs_and_training_agrees(monkeypatch, fields):
    config = RunConfig(task="dihedral:4", d_model=16, d_mlp=32, warmup=0, lr=0.01, **fields)
    with_kernels = Trainer(config)
    monkeypatch.setenv("CC", "")
    trainer = Trainer(config)
    with ProductTypes() as types:
        losses = [trainer.advance() for _ in range(5)]
    assert types.seen == {torch.float32}
    assert losses == pytest.approx([with_kernels.advance() for _ in range(5)], rel=ULP)
