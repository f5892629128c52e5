"""The `mlp` model as a program of C kernels.

Its first layer is linear in each operand's embedding, so it is applied once to each symbol.
"""

from groklab.kernels.operations import Ending, gather, scatter
from groklab.kernels.passes import Passes, X, Y, gradient_of
from groklab.kernels.program import Array
from groklab.models.mlp import MLP


class MlpPasses(Passes):
    def write(self, model: MLP, batch: int) -> None:
        W_x, W_y, W_in, W_U = map(self.weight, (model.W_E, model.W_E_y, model.W_in, model.W_U))
        b_in, b_U = (self.weight(bias).for_all() for bias in (model.b_in, model.b_U))
        from_x, from_y = W_in.split_columns(W_x.columns, W_y.columns)
        by_x, back_x = self.linear(W_x, from_x, None, Ending.ADD, b_in)
        by_y, back_y = self.linear(W_y, from_y)
        hidden = gather(self, self.array(batch, W_in.rows), by_x, X, by_y, Y, relu=True)
        logits = Array.named("out", batch, W_U.rows)
        _, back_head = self.linear(hidden, W_U, logits, Ending.ADD, b_U)
        if self.wanted == "gradients":
            self.next_stage()
            scatter(self, gradient_of(b_U), gradient_of(logits))
            of_hidden = back_head(gradient_of(logits), None, Ending.WHERE_POSITIVE, hidden)
            back_x(of_by_x := scatter(self, self.like(by_x), of_hidden, X), gradient_of(W_x))
            back_y(scatter(self, self.like(by_y), of_hidden, Y), gradient_of(W_y))
            scatter(self, gradient_of(b_in), of_by_x)
