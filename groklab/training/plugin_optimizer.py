"""A plug-in optimizer, under the config's schedule and with its own settings left in force."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from groklab.config.plugins import blame, rates_taken
from groklab.config.run_config import RunConfig
from groklab.errors import InputError, warn
from groklab.training.optim import decay_factor, lr_factor, parameter_groups

# The settings that a config gives each group, with the way to keep the config from scheduling it.
UNSCHEDULE = {
    "lr": "warmup=0 and schedule='constant'",
    "weight_decay": "decay_start=0 and decay_stop=None",
}


class _Group(dict[str, Any]):
    """A parameter group that notes which keys are read."""

    def __init__(self, group: dict[str, Any], read: set[str]) -> None:
        super().__init__(group)
        self.read = read

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def __iter__(self) -> Iterator[str]:  # as by `dict(group)` and `**group`
        self.read.update(UNSCHEDULE)
        return super().__iter__()

    def items(self) -> Any:
        self.read.update(UNSCHEDULE)
        return super().items()


class PluginOptimizer:
    """`inner` is what the plug-in built. `parts` are that and the optimizers which it wraps."""

    def __init__(self, config: RunConfig, model: nn.Module) -> None:
        self.config, self.parameters, self.updates = config, list(model.parameters()), 0
        self.just_read: set[str] = set()  # the groups add to this
        self.read_in_steps: set[str] = set()
        self.scheduled: set[str] = set()  # the settings that have had a factor other than 1
        (groups,) = parameter_groups(config, model).values()
        with blame("optimizer", config.optimizer):
            make = config.optimizer.load()
        with blame("optimizer", config.optimizer), _own_zero_defaults():
            rates = rates_taken(make, config.lr, config.weight_decay)
            self.inner = make([_Group(group, self.just_read) for group in groups], **rates)
            if not (hasattr(self.inner, "param_groups") and hasattr(self.inner, "step")):
                got = type(self.inner).__name__
                raise TypeError(f"it must return a torch.optim.Optimizer, not {got}")
            self.read_at_start = self.just_read | rates.keys()
            self.parts = [self.inner, *_wrapped_optimizers(self.inner, self.parameters)]
            self._refuse_overridden_defaults()
            self.has_modes = all(callable(getattr(self.inner, m, None)) for m in ("train", "eval"))
            if self.has_modes:
                self.inner.train()
        taken = inspect.signature(self.inner.step).parameters.values()
        self.takes_closure = any(p.name == "closure" or p.kind == p.VAR_KEYWORD for p in taken)

    def _refuse_overridden_defaults(self) -> None:
        """In `AdamW(groups, lr=0.5)` the 0.5 would do nothing, since each group has its own lr."""
        for part, name in itertools.product(self.parts, UNSCHEDULE):
            value = getattr(part, "defaults", {}).get(name)
            in_groups = [group.get(name) for each in self.parts for group in each.param_groups]
            # By identity: a 0.01 that the user wrote is not the object that is the class's default.
            sources = [None, *in_groups, *(_class_default(type(each), name) for each in self.parts)]
            agrees = value == getattr(self.config, name) or all(v == value for v in in_groups)
            if not agrees and not any(value is source for source in sources):
                raise InputError(
                    f"its {name} of {value} would be overridden by the config's. Set {name} in the "
                    "config, or change it in the parameter groups"
                )

    def update(self, step: int, loss: float, again: Callable[[], float]) -> None:
        """Apply the update from `step`. `again` works out the batch's loss and gradients afresh."""
        factors = {
            "lr": lr_factor(self.config, step),
            "weight_decay": decay_factor(self.config, step),
        }
        with blame("optimizer", self.config.optimizer), self._scaled(factors):
            self.just_read.clear()
            if self.takes_closure:
                self.inner.step(closure=self._closure(loss, again))
            else:
                self.inner.step()
            self.read_in_steps |= self.just_read
        self.scheduled |= {name for name, factor in factors.items() if factor != 1}
        self.updates += 1

    @contextmanager
    def _scaled(self, factors: dict[str, float]) -> Iterator[None]:
        """Multiply each group's own settings for one step, and then put them back."""
        groups = {id(group): group for part in self.parts for group in part.param_groups}
        scaled = [
            (group, name, group[name], group[name] * factor)
            for group in groups.values()
            for name, factor in factors.items()
            if name in group and factor != 1
        ]
        for group, name, _, value in scaled:
            group[name] = value
        yield
        if changed := [name for group, name, _, value in scaled if group[name] != value]:
            raise InputError(
                f"it changes its {changed[0]} while the config's schedule does too. To leave that "
                f"to the optimizer, set {UNSCHEDULE[changed[0]]}"
            )
        for group, name, own, _ in scaled:
            group[name] = own

    def _closure(self, loss: float, again: Callable[[], float]) -> Callable[[], Tensor]:
        """Most optimizers call it at once, for the gradients that have just been worked out."""
        known = [
            (p, p.detach().clone(), None if p.grad is None else p.grad.clone())
            for p in self.parameters
        ]

        def closure() -> Tensor:
            reusable = known and all(torch.equal(p, before) for p, before, _ in known)
            for p, _, gradient in known if reusable else ():
                p.grad = gradient
            known.clear()
            with torch.enable_grad():
                return torch.tensor(loss if reusable else again())

        return closure

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """The model holds the weights to score, which for a schedule-free optimizer are averages."""
        if not self.has_modes:
            yield
            return
        before = [p.detach().clone() for p in self.parameters]
        with blame("optimizer", self.config.optimizer):
            self.inner.eval()
        yield
        with blame("optimizer", self.config.optimizer):
            self.inner.train()
        for p, value in zip(self.parameters, before, strict=True):
            p.detach().copy_(value)  # there and back, they were rounded

    @contextmanager
    def keeping(self, names: list[str]) -> Iterator[None]:
        """Keep these settings of the groups, while the block loads another run's state over them."""
        lists = [part.param_groups for part in self.parts] if names else []
        ours = [[dict(g, params=list(g["params"])) for g in each if g["params"]] for each in lists]
        yield
        for groups, kept_groups in zip(lists, ours, strict=True):
            if "lr" in names and any("initial_lr" in group for group in groups):
                raise InputError("lr cannot change in a branch: the optimizer's scheduler sets it")
            loaded = {p: group for group in groups for p in group["params"]}
            groups.clear()
            for kept in kept_groups:
                group = loaded[kept["params"][0]]
                if any(group is other for other in groups):  # another decay mask has split it
                    group = _Group(group, self.just_read)
                group.update({name: kept[name] for name in ("params", *names) if name in kept})
                groups.append(group)

    def warn_of_unread_settings(self, last_step: int) -> None:
        """For the end of a run, since an optimizer may begin to read a setting at any step."""
        if self.updates < last_step:  # it may have read them before it was resumed
            return
        label = self.config.optimizer.label
        groups = [group for part in self.parts for group in part.param_groups]
        for name in UNSCHEDULE:
            if not getattr(self.config, name) or name in self.read_in_steps:
                continue
            if name not in self.read_at_start:
                warn(f'{name} has no effect: {label} never read group["{name}"]')
            elif name in self.scheduled and all(isinstance(group, _Group) for group in groups):
                warn(f"{name} did not follow its schedule: {label} read it only at the start")


def _wrapped_optimizers(optimizer: Any, parameters: list[nn.Parameter]) -> Iterator[Any]:
    """Those in its attributes that train the model. They may have their own copies of the groups."""
    trained = set(parameters)
    for value in vars(optimizer).values():
        for part in value if isinstance(value, list | tuple) else [value]:
            if isinstance(part, torch.optim.Optimizer) and any(
                p in trained for group in part.param_groups for p in group["params"]
            ):
                yield part


@contextmanager
def _own_zero_defaults() -> Iterator[None]:
    """Lend each optimizer class whose decay defaults to the whole number 0 a 0.0 of its own.

    Python has only one such 0, so `SGD(groups, weight_decay=0)` would look just like `SGD(groups)`.
    """
    kinds: list[Any] = [torch.optim.Optimizer]
    with ExitStack() as restore:
        for kind in kinds:
            kinds += kind.__subclasses__()
            if defaults := getattr(init := kind.__init__, "__defaults__", None):
                names = init.__code__.co_varnames[: init.__code__.co_argcount][-len(defaults) :]
                restore.callback(setattr, init, "__defaults__", defaults)
                init.__defaults__ = tuple(
                    float(value) if name == "weight_decay" and value == 0 else value
                    for name, value in zip(names, defaults, strict=True)
                )
        yield


def _class_default(kind: type, name: str) -> Any:
    """The value that an optimizer's constructor takes for `name` if it is given none."""
    signatures = (inspect.signature(base.__init__) for base in kind.__mro__)  # type: ignore[misc]
    return next((s.parameters[name].default for s in signatures if name in s.parameters), None)
