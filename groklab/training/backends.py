"""What works out logits and gradients: autograd or the C kernels. Both give the same bits."""

from torch import Tensor

from groklab.config.run_config import RunConfig
from groklab.kernels.compiled import Compiled
from groklab.kernels.library import library_for
from groklab.models import Model, logits_of
from groklab.training.evaluation import DTYPES, measured_logits
from groklab.training.losses import BatchLoss

# Less work than this would not repay the time that the kernels take to build and try.
WORTH_COMPILING = 5e8  # equations trained on × d_model²


def choose_backend(config: RunConfig, model: Model) -> "PyTorch":
    """The kernels, where they serve the model and repay their cost."""
    # Scoring an equation is a third of the work of training on it. Ablations score the table 7 times.
    scored = (config.steps // config.eval_every + 8) * config.n_train / config.fraction
    work = (config.steps * config.batch + scored / 3) * config.d_model**2
    is_served = config.model in ("transformer", "mlp") and config.device == "cpu"
    if is_served and work >= WORTH_COMPILING:
        dtype = DTYPES[config.precision]
        if library := library_for(dtype):
            return Kernels(config, model, Compiled(library, model, dtype))
    return PyTorch(config, model)


class PyTorch:
    """Autograd, which serves any model."""

    def __init__(self, config: RunConfig, model: Model) -> None:
        self.model, self.dtype = model, DTYPES[config.precision]
        self.keep_graph = config.penalty is not None  # a penalty may use the model's activations

    def logits(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """For scoring the run's model, or an edited copy of it."""
        return measured_logits(model, x, y, self.dtype)

    def backward(self, x: Tensor, y: Tensor, loss_of: BatchLoss) -> Tensor:
        """The batch's loss, having set every parameter's gradient."""
        loss = loss_of(logits_of(self.model, x, y, self.dtype))
        loss.backward(retain_graph=self.keep_graph)
        return loss


class Kernels(PyTorch):
    """Leaves to PyTorch each call that the kernels cannot serve."""

    def __init__(self, config: RunConfig, model: Model, compiled: Compiled) -> None:
        super().__init__(config, model)
        self.compiled = compiled
        # A user's part may keep a gradient, or hook, freeze or replace a parameter, at any step.
        self.rechecks = config.has_own("loss", "penalty", "gradient_filter", "optimizer", "edits")

    def logits(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        logits = self.compiled.logits(model, x, y) if self.compiled.fits(model) else None
        return super().logits(model, x, y) if logits is None else logits

    def backward(self, x: Tensor, y: Tensor, loss_of: BatchLoss) -> Tensor:
        if self.rechecks:
            if not self.compiled.fits(self.model):
                return super().backward(x, y, loss_of)
            self.compiled.forget_tensors()
        loss = self.compiled.backward(self.model, x, y, loss_of.with_gradient)
        return super().backward(x, y, loss_of) if loss is None else loss
