"""The `mlp` model as a program of C kernels, in fp32."""

from typing import Any

import torch
from torch import Tensor

from groklab.kernels.operations import WIDTH_MULTIPLE, Ending, gather
from groklab.kernels.passes import Passes, Unmatched, X, Y, gradient_of
from groklab.kernels.program import Array
from groklab.models import products
from groklab.models.mlp import MLP


class MlpPasses(Passes):
    multiply = staticmethod(products.linear)

    def _write(self, model: MLP, batch: int) -> None:
        width = model.W_E.shape[1]
        if width % WIDTH_MULTIPLE or self.narrow:
            raise Unmatched
        W_in, b_in, W_U, b_U = map(self._weight, (model.W_in, model.b_in, model.W_U, model.b_U))
        operands = [(self._weight(model.W_E), X, 0), (self._weight(model.W_E_y), Y, width)]
        pair = self.array(batch, 2 * width)
        for table, index, column in operands:
            gather(self, table, pair, index, column=column)
        hidden, back_in = self._linear(pair, W_in, None, Ending.BIAS_RELU, b_in)
        logits = Array("logits", batch, W_U.rows)
        _, back_head = self._linear(hidden, W_U, logits, Ending.BIAS, b_U)
        if self.backward:
            self.next_stage()
            of_hidden = back_head(gradient_of(logits), None, Ending.WHERE_POSITIVE, hidden)
            self.call_back(_bias_gradients, of_hidden)
            of_pair = back_in(of_hidden)
            for table, index, column in operands:
                gather(self, gradient_of(table), of_pair, index, backward=True, column=column)


def _bias_gradients(tensors: dict[Any, Tensor], of_hidden: Tensor) -> None:
    torch.sum(of_hidden, 0, out=tensors["gradient", "b_in"])
    torch.sum(tensors["gradient", "logits"], 0, out=tensors["gradient", "b_U"])
