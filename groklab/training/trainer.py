"""A run in memory, and the one step that advances it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from groklab.algebra.tasks import make_task
from groklab.config.plugins import Plugin, blame
from groklab.config.run_config import RunConfig
from groklab.determinism import seed_everything
from groklab.models import build_model, symbol_matrix
from groklab.training import leads
from groklab.training.arithmetic import Arithmetic
from groklab.training.backends import choose_backend
from groklab.training.data import make_split
from groklab.training.evaluation import DTYPES, measured_logits
from groklab.training.interventions import editable
from groklab.training.logbook import Logbook
from groklab.training.losses import BatchLoss, loss_of
from groklab.training.optim import Optimizer
from groklab.training.plugin_optimizer import PluginOptimizer
from groklab.training.samplers import built_in_sampler, checked_rows, merge_repeats


class Trainer:
    """A run's model, optimizer, sampler and logbook. Make it and use it under `run_settings`."""

    def __init__(self, config: RunConfig) -> None:
        self.config = config = config.thawed()
        self.task, self.step = make_task(config.task), 0
        self.split = make_split(config).to(config.device)
        self.has_plugins, self.has_own_edits = bool(config.plugins), config.has_own("edits")
        self.arithmetic = Arithmetic(config)
        self.general = self.arithmetic.general
        with self.arithmetic.unless(config.has_own("model")):
            self.model = build_model(config, self.task.n).to(config.device)
        self.backend = choose_backend(config, self.model, self.arithmetic)
        if isinstance(config.model, Plugin):
            self._try_model()

        self.generator = torch.Generator().manual_seed(config.order_seed)
        if isinstance(config.sampler, Plugin):
            self.draw = self._build_from_data("sampler", config.sampler)
        else:
            self.draw = built_in_sampler(config, self.split.train)
        # A user's model or loss may mix rows, as batch normalisation does, so it sees them as drawn.
        mixes_rows = isinstance(config.model, Plugin) or config.has_own("loss")
        may_repeat = config.sampler == "replacement" or isinstance(config.sampler, Plugin)
        self.merges_repeats = may_repeat and not mixes_rows

        self.edits = [("flatten", leads.flattening(config))] if config.flatten else []
        search = None
        for place, plugin in enumerate(config.edits):
            with self.general:
                self.edits.append((plugin, edit := self._build_from_data("edit", plugin, place)))
            if plugin.shipped:
                search = vars(edit).pop("search", search)
        self.edit()
        self.parameters = list(self.model.parameters())

        self._reseed("build")
        self.optimizer: Optimizer | PluginOptimizer
        if isinstance(config.optimizer, Plugin):
            self.optimizer = PluginOptimizer(config, self.model)
        else:
            self.optimizer = Optimizer(config, self.model, self.arithmetic.library)
        self.loss = loss_of(config.loss)
        self.penalty: Any = config.penalty and config.penalty.load()
        self.filter: Any = config.gradient_filter and self._build_filter(config.gradient_filter)
        embedded = symbol_matrix(self.model, "W_E", self.task.n) is not None
        self.logbook = Logbook(config, self.split, self.backend, embedded, search)

    def advance(self) -> float:
        """Take one step, and return its batch's loss."""
        if self.config.scale_irreps and self.step == self.config.scale_step:
            with self.general:
                leads.scale(self.config, self.model)
        self._reseed("step")
        gradients = partial(self._gradients, *self._draw())
        loss = gradients()
        self.optimizer.update(self.step, loss, gradients)  # SAM calls `gradients` again
        self._clear_gradients()
        self.step += 1
        self.edit()
        return loss

    def _draw(self) -> tuple[Tensor, Tensor, BatchLoss]:
        """A batch's x and y, and its loss as a function of their logits."""
        with blame("sampler", self.config.sampler):
            rows, weights = self.draw(self.step, self.generator), None
            if isinstance(self.config.sampler, Plugin):
                rows = checked_rows(rows, self.split.train.shape[1])
        if self.merges_repeats:
            rows, weights = merge_repeats(rows)
        x, y, answer = self.split.train.index_select(1, rows.to(self.config.device))
        return x, y, BatchLoss(self.loss, answer, weights)

    def _gradients(self, x: Tensor, y: Tensor, batch_loss: BatchLoss) -> float:
        """Set each parameter's gradient: by the loss, then the penalty, then the filter."""
        self._clear_gradients()
        with blame("loss", self.config.loss), blame("model", self.config.model):
            loss = self.backend.backward(x, y, batch_loss)
        if self.penalty:
            loss = loss + self._add_penalty()
        if self.filter is not None:
            self._apply_filter()
        return loss

    def _clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def _add_penalty(self) -> float:
        with blame("penalty", self.config.penalty), self.general:
            penalty = torch.as_tensor(self.penalty(self.model, self.step))
            if penalty.ndim or (penalty and not penalty.requires_grad):
                raise TypeError(f"it must return 0, or one number with a gradient, not {penalty}")
            if penalty.requires_grad:
                penalty.backward()
        return penalty.item()

    def _apply_filter(self) -> None:
        for parameter in self.parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()
        with blame("gradient_filter", self.config.gradient_filter), torch.no_grad(), self.general:
            if self.filter(self.model) is not None:
                raise TypeError("it must change each parameter's .grad, and return nothing")

    def edit(self, done: tuple[Plugin, ...] = ()) -> None:
        """Apply this step's edits, except those that are `done`."""
        if self.edits:
            self._reseed("edit")
        for name, edit in self.edits:
            if not any(plugin.does_the_same(name) for plugin in done):
                with blame("edit", name), torch.no_grad(), self.general:
                    edit(self.model, self.step)
                    if self.step and self.has_own_edits and not self._trains_every_parameter():
                        raise TypeError(
                            "after step 0 it must change weights in place, since the optimizer "
                            "would not train a new parameter"
                        )

    def _trains_every_parameter(self) -> bool:
        return set(self.model.parameters()) <= set(self.parameters)

    def observe(self) -> bool:
        """Log what is due at this step. False if the model is no longer finite."""
        if not self.logbook.is_due(self.step):
            return True
        self._reseed("observe")
        with self.optimizer.scoring(), blame("model", self.config.model):
            return self.logbook.observe(self.step, self.model)

    def _try_model(self) -> None:
        config, n = self.config, self.task.n
        self._reseed("build")
        with blame("model", config.model):
            x, y, _ = self.split.train[:, :3]
            if (
                classes := measured_logits(self.model, x, y, DTYPES[config.precision]).shape[1]
            ) < n:
                raise TypeError(f"it must give a logit for each of {n} answers, not {classes}")
            if config.scale_irreps or config.ablate_irreps or config.trace_ablations:
                editable(self.task, self.model, "W_E")

    def _build_filter(self, plugin: Plugin) -> nn.Module:
        with blame("gradient_filter", plugin):
            if not isinstance(built := plugin.load()(), nn.Module):
                raise TypeError(f"it must return an nn.Module, not {type(built).__name__}")
        return built.to(self.config.device)

    def _build_from_data(self, role: str, plugin: Plugin, place: int = 0) -> Callable[..., Any]:
        """Call a sampler's or an edit's factory, with the global generators seeded for it."""
        _seed_from(self.config.seeds.init, place, role)
        with blame(role, plugin):
            built: Callable[..., Any] = plugin.load()(self.task.n, self.split.train.cpu().clone())
            if not callable(built):
                raise TypeError(f"it must return a function, not {type(built).__name__}")
        return built

    def _reseed(self, purpose: str) -> None:
        """Plug-ins may use the global generators. Seeded from the step, those need no checkpoint."""
        if self.has_plugins:
            _seed_from(self.config.order_seed, self.step, purpose)


def _seed_from(seed: int, number: int, purpose: str) -> None:
    entropy = np.random.SeedSequence([seed, number, *purpose.encode()])
    seed_everything(int(entropy.generate_state(1, np.uint64)[0]))
