"""The step of a fused `torch.optim.AdamW` as a program, on that optimizer's own state."""

import ctypes
from collections.abc import Hashable
from functools import cache

import torch
from torch import Tensor

from groklab.kernels.library import new_team
from groklab.kernels.program import Array, Program

LENGTH_MULTIPLE = 16  # PyTorch takes what is left over by other instructions
STATE = ("exp_avg", "exp_avg_sq", "step")


class Step:
    """For an optimizer that has taken a step, and whose gradients will stay in these tensors."""

    def __init__(
        self, library: ctypes.CDLL, team: object, optimizer: torch.optim.Optimizer
    ) -> None:
        self.groups, program = optimizer.param_groups, Program(library)
        settings = torch.empty(len(self.groups), 5, dtype=torch.float64)
        tensors: dict[Hashable, Tensor] = {}
        for group, row in zip(self.groups, settings, strict=True):
            for p in group["params"]:
                given = p, p.grad, *(optimizer.state[p][key] for key in STATE), row
                named = {str(len(tensors) + i): tensor for i, tensor in enumerate(given)}
                program.call("adamw", *(Array(name, 0, 0) for name in named), p.numel())
                tensors.update(named.items())
        self.settings = settings.numpy()
        self.run = program.linked().bound(0, team, torch.empty(0), tensors)

    def __call__(self) -> None:
        self.settings[:] = [
            (g["lr"], g["weight_decay"], *g["betas"], g["eps"]) for g in self.groups
        ]
        self.run()


def serves(library: ctypes.CDLL, optimizer: torch.optim.Optimizer) -> bool:
    members = (p for group in optimizer.param_groups for p in group["params"])
    plain = all(p in optimizer.state and p.numel() % LENGTH_MULTIPLE == 0 for p in members)
    return plain and _matches(library, optimizer.defaults["betas"])


@cache
def _matches(library: ctypes.CDLL, betas: tuple[float, float]) -> bool:
    """At many rates and steps, since a factor that is worked out otherwise often rounds the same."""
    generator = torch.Generator().manual_seed(0)
    ours, gradient = torch.randn(2, 1024, generator=generator)
    theirs = ours.clone()
    ours.grad = theirs.grad = gradient
    both = [torch.optim.AdamW([p], betas=betas, fused=True) for p in (ours, theirs)]
    for optimizer in both:
        optimizer.step()
    step = Step(library, new_team(), both[0])
    for lr, decay in torch.rand(50, 2, generator=generator, dtype=torch.float64).tolist():
        for optimizer in both:
            optimizer.param_groups[0].update(lr=lr, weight_decay=decay)
        gradient.normal_(generator=generator)
        step()
        both[1].step()
        if not torch.equal(ours, theirs):
            return False
    return True
