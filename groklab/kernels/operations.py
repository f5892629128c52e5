"""The kernels, as calls that are added to a program."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from groklab.kernels.program import Array, Program
from groklab.models.fast import Layout

WIDTH_MULTIPLE = 32  # of a norm's rows, a gather's and a head's: they have no loop for a remainder
# With other numbers of heads PyTorch sums a few gradients in another order: too few for a trial.
HEADS = 4


class Ending(IntEnum):
    """What becomes of a product, once it is rounded to the run's precision."""

    PLAIN = 0
    ADD = 1  # add `other`
    ADD_ROUNDED = 2  # and round again
    GELU = 3  # in bf16; `other`, if given, receives the GELU's input
    TIMES_SLOPE = 4  # in bf16: times the GELU's slope at `other`
    BIAS = 5  # add the one row `other`
    BIAS_RELU = 6  # and take the ReLU
    WHERE_POSITIVE = 7  # zero wherever `other`, a ReLU's output, is zero


class Form(IntEnum):
    """The three products of a linear layer."""

    OUTPUT = 0  # a bᵀ
    INPUT_GRADIENT = 1  # a b
    WEIGHT_GRADIENT = 2  # aᵀ b


@cache
def _gelu_tables() -> dict[Ending, Tensor]:
    """PyTorch's GELU and its slope at all 65,536 bf16 numbers."""
    every = torch.arange(1 << 16).to(torch.int16).view(torch.bfloat16)
    slopes = torch.ops.aten.gelu_backward(torch.ones(len(every)), every.float())
    return {Ending.GELU: F.gelu(every).float(), Ending.TIMES_SLOPE: slopes}


def product(
    program: Program,
    form: Form,
    block: int,
    a: Array,
    b: Array,
    out: Array,
    ending: Ending = Ending.PLAIN,
    other: Array | None = None,
) -> Array:
    """Summed `block` terms at a time. If it is negative, the last two blocks are evened out."""
    a_along, b_along = form != Form.WEIGHT_GRADIENT, form == Form.OUTPUT
    terms = a.columns if a_along else a.rows
    program.call(
        "product",
        *(a, a.narrow, b, b.narrow, out, out.narrow, other, other and other.narrow),
        *(a_along, b_along, out.rows, out.columns, terms, block, ending),
        _gelu_tables()[ending].data_ptr() if ending in (Ending.GELU, Ending.TIMES_SLOPE) else None,
        program.array(out.columns + 128, terms + 32),
    )
    return out


def gather(
    program: Program,
    table: Array,
    out: Array,
    index: Array | None = None,
    plus: Array | None = None,
    backward: bool = False,
    column: int = 0,
) -> None:
    """out = table[index] + plus, where one row stands for all. Backward, the table's gradient.

    If `out` is wider than the table, this is of its part from `column` on.
    """
    kernel = "gather_backward" if backward else "gather"
    part = out._replace(offset=out.offset + 4 * column)
    program.call(kernel, table, part, index, plus, table.rows, out.rows, table.columns, out.columns)


class Norm:
    def __init__(self, program: Program, x: Array, gain: Array, bias: Array, eps: float) -> None:
        self.program = program
        self.given = x, gain, bias, program.array(x.rows, 2), x.rows, x.columns, float(eps)

    def forward(self, out: Array) -> Array:
        self.program.call("norm", out, out.narrow, *self.given, *[None] * 5)
        return out

    def backward(
        self, gradient: Array, of_x: Array, of_gain: Array, of_bias: Array, plus: Array | None
    ) -> Array:
        """`plus` is added to the last rows of `of_x`."""
        rest = gradient, plus, plus and of_x.rows - plus.rows, of_gain, of_bias
        self.program.call("norm_backward", of_x, False, *self.given, *rest)
        return of_x


class Attend:
    """Attention at every position. The softmax is left to PyTorch, so that it rounds the same."""

    def __init__(self, program: Program, heads: int, layout: Layout, qkv: Sequence[Array]) -> None:
        self.program, self.heads, self.layout, self.qkv = program, heads, layout, qkv
        self.patterns = self._weights()

    def _weights(self) -> list[Array]:
        readers, reads = self.layout.readers, range(self.layout.first or 1, 4)
        return [self.program.array(t + 1, readers[t] * self.heads) for t in reads]

    def _call(self, kernel: str, out: Array, scores: list[Array], *gradients: Array) -> None:
        layout, d_head = self.layout, out.columns // self.heads
        unread = [None] * (4 - len(scores))
        self.program.call(
            kernel,
            *(self.heads, d_head, layout.first, layout.batch, *layout.sizes, d_head**-0.5),
            *(*layout.rows, *self.qkv, out, *unread, *self.patterns, *unread, *scores, *gradients),
        )

    def forward(self, out: Array) -> Array:
        self._call("attention_scores", out, scores := self._weights())
        for pair in zip(scores, self.patterns, strict=True):
            self.program.call_back(_softmax, *pair)
        self._call("attention_output", out, scores)
        return out

    def backward(self, gradient: Array, of_qkv: Sequence[Array]) -> None:
        self._call("pattern_gradients", gradient, of_patterns := self._weights())
        for three in zip(of_patterns, self.patterns, of_scores := self._weights(), strict=True):
            self.program.call_back(_softmax_backward, *three)
        self._call("input_gradients", gradient, of_scores, *of_qkv)


def _softmax(_: object, scores: Tensor, pattern: Tensor) -> None:
    torch._softmax(scores, 0, False, out=pattern)


def _softmax_backward(_: object, gradient: Tensor, pattern: Tensor, out: Tensor) -> None:
    torch._softmax_backward_data(gradient, pattern, 0, torch.float32, grad_input=out)
