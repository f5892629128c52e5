"""Cross-entropy in fp32, by its kernel. Logits are contiguous, and answers are among their classes."""

import ctypes

from torch import Tensor

from groklab.kernels.library import Library, matrix


def cross_entropy(
    library: Library, logits: Tensor, answers: Tensor, weights: Tensor | None, out: Tensor
) -> float:
    """The weighted sum of the losses, or else their mean, having written its gradient to `out`."""
    return _totals(library, logits, out, answers, weights, 1 / logits.shape[0])[0]


def right_and_loss(library: Library, logits: Tensor, answers: Tensor) -> tuple[int, float]:
    """How many answers have the first of the largest logits, and the sum of the losses."""
    loss, right = _totals(library, logits, None, answers, None, 1.0)
    return int(right), loss


def _totals(
    library: Library,
    logits: Tensor,
    out: Tensor | None,
    answers: Tensor,
    weights: Tensor | None,
    weight: float,
) -> list[float]:
    totals, answers = (ctypes.c_double * 2)(), answers.contiguous()
    fields = *matrix(logits), *matrix(out), answers, weights, weight, ctypes.addressof(totals)
    library.call("cross_entropy", *fields)
    return list(totals)
