"""A model's forward and backward pass by the C kernels, with no autograd."""

import copy
import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from groklab.determinism import own_defaults
from groklab.kernels import trials
from groklab.kernels.library import new_team
from groklab.kernels.mlp import MlpPasses
from groklab.kernels.passes import Unmatched
from groklab.kernels.program import Linked
from groklab.kernels.transformer import TransformerPasses
from groklab.models import MLP, Model, is_unmodified, products

LossOf = Callable[[Tensor, Tensor], Tensor]  # (logits, out) -> loss; writes its gradient to `out`


class Compiled:
    """For one run's model and copies of it, on the CPU and under `run_settings`.

    A method returns None if the kernels do not give PyTorch's bits at that size of batch.
    """

    def __init__(self, library: ctypes.CDLL, model: Model, dtype: torch.dtype) -> None:
        self.library, self.dtype, self.team = library, dtype, new_team()
        self.blank = copy.deepcopy(model)  # for trials, which must not depend on trained weights
        self.shapes = _shapes(model)
        self.programs: dict[tuple[int, bool], Linked | None] = {}
        self.memory = torch.empty(0)  # the programs' working memory
        self.forget_tensors()

    def fits(self, model: Model) -> bool:
        """Whether `model` is still as the kernels assume. They check nothing themselves."""
        plain = all(map(_is_plain, model.parameters()))
        return is_unmodified(model) and _shapes(model) == self.shapes and plain

    def forget_tensors(self) -> None:
        """Have the next `backward` look up the parameters again, and write to new tensors."""
        self.gradients = {name: torch.empty_like(p) for name, p in self.blank.named_parameters()}
        self.bound: dict[int, _BoundPasses] = {}

    def logits(self, model: Model, x: Tensor, y: Tensor) -> Tensor | None:
        program = self._program(len(x), backward=False)
        return program and self._logits(program, model, x, y)

    def backward(self, model: Model, x: Tensor, y: Tensor, loss_of: LossOf) -> Tensor | None:
        """The loss, having set every `.grad`. Until `forget_tensors`, the same tensors are used."""
        if (program := self._program(len(x), backward=True)) is None:
            return None
        if len(x) not in self.bound:
            self.bound[len(x)] = _BoundPasses(self, program, model, len(x))
        return self.bound[len(x)](x, y, loss_of)

    def _logits(self, program: Linked, model: Model, x: Tensor, y: Tensor) -> Tensor:
        logits = torch.empty(len(x), len(model.W_U))
        tensors: dict[Any, Any] = dict(model.named_parameters(), model=model, logits=logits)
        with torch.no_grad():
            operands = {"x": x.contiguous(), "y": y.contiguous()}
            program.run(0, self.team, self.memory, tensors | operands)
        return logits

    def _program(self, batch: int, backward: bool) -> Linked | None:
        if (batch, backward) not in self.programs:
            with own_defaults():
                self.programs[batch, backward] = self._new_program(batch, backward)
        return self.programs[batch, backward]

    def _new_program(self, batch: int, backward: bool) -> Linked | None:
        passes = MlpPasses if isinstance(self.blank, MLP) else TransformerPasses
        try:
            program = passes(self.library, self.blank, batch, self.dtype, backward).linked()
        except Unmatched:
            return None
        if program.bytes > 4 * len(self.memory):
            self.memory = torch.empty(program.bytes // 4)
            self.bound.clear()
        heads = [getattr(part, "n_heads", None) for part in self.blank.modules()]
        routes = products.NATIVE_BF16, products.FP32_BY_ONEDNN
        case = "passes", self.shapes, heads, self.dtype, batch, backward, routes
        trial = partial(self._matches_pytorch, program, batch, backward)
        return program if trials.verdict(self.library, trial, *case) else None

    def _matches_pytorch(self, program: Linked, batch: int, backward: bool) -> bool:
        """Each kernel has passed its own trial. This one is of how they are put together."""
        model, generator = self.blank, torch.Generator().manual_seed(0)
        x, y = torch.randint(model.n_symbols, (2, batch), generator=generator)
        with torch.set_grad_enabled(backward):
            theirs = [model.fast(x, y, self.dtype)]
        if backward:
            gradient = torch.randn(batch, len(model.W_U), generator=generator)
            theirs += torch.autograd.grad(theirs[0], list(model.parameters()), gradient)
            passes = _BoundPasses(self, program, model, batch)
            passes(x, y, lambda _logits, out: out.copy_(gradient))
            ours = [passes.logits, *self.gradients.values()]
        else:
            ours = [self._logits(program, model, x, y)]
        return all(map(torch.equal, ours, theirs))


class _BoundPasses:
    """Both passes for one size of batch, with every address worked out once."""

    def __init__(self, compiled: Compiled, program: Linked, model: Model, batch: int) -> None:
        self.x, self.y = (torch.empty(batch, dtype=torch.int64) for _ in range(2))
        self.logits, self.of_logits = (torch.empty(batch, len(model.W_U)) for _ in range(2))
        self.gradients = [(p, compiled.gradients[name]) for name, p in model.named_parameters()]
        tensors: dict[Any, Any] = dict(model.named_parameters())
        tensors |= {"model": model, "x": self.x, "y": self.y, "logits": self.logits}
        for name, gradient in (compiled.gradients | {"logits": self.of_logits}).items():
            tensors["gradient", name] = gradient
        self.forward, self.backward = (
            program.bound(stage, compiled.team, compiled.memory, tensors) for stage in (0, 1)
        )

    def __call__(self, x: Tensor, y: Tensor, loss_of: LossOf) -> Tensor:
        self.x.copy_(x)
        self.y.copy_(y)
        with torch.no_grad():
            self.forward()
        loss = loss_of(self.logits, self.of_logits)
        with torch.no_grad():
            self.backward()
        for parameter, gradient in self.gradients:
            parameter.grad = gradient
        return loss


def _shapes(model: Model) -> list[tuple[str, torch.Size]]:
    return [(name, parameter.shape) for name, parameter in model.named_parameters()]


def _is_plain(parameter: Tensor) -> bool:
    aligned = parameter.is_contiguous() and parameter.data_ptr() % 64 == 0
    hooked = parameter._backward_hooks or parameter._post_accumulate_grad_hooks
    trained = parameter.requires_grad and not hooked
    return aligned and trained and parameter.dtype == torch.float32 and parameter.is_cpu
