"""What a user's optimizer sets takes effect. Each is held against a plain PyTorch loop."""

import warnings
from dataclasses import replace
from functools import partial

import pytest
import schedulefree
import torch
from lion_pytorch import Lion
from plugged import interrupt, results, resume, small_mlp
from torch.nn import functional as F

from groklab import InputError, list_snapshots, load_snapshot, make_split, train
from groklab.errors import GroklabWarning
from groklab.models import build_model

pytestmark = pytest.mark.filterwarnings("error::groklab.errors.GroklabWarning")
full_batch = partial(small_mlp, sampler="full", warmup=0, weight_decay=0.1, steps=6)


def by_hand(config, make, step=lambda optimizer, closure: optimizer.step(closure)):
    """The model after a plain loop, whose optimizer is `make(parameters)`."""
    model, (x, y, answer) = build_model(config, 10), make_split(config).train
    optimizer = make(list(model.parameters()))

    def closure():
        model.zero_grad()
        with torch.enable_grad():
            (loss := F.cross_entropy(model(x, y), answer)).backward()
        return loss

    getattr(optimizer, "train", list)()
    for _ in range(config.steps):
        step(optimizer, closure)
    getattr(optimizer, "eval", list)()
    return model


def assert_trains_to(model, config, folder):
    record = train(config, folder)
    ours = load_snapshot(list_snapshots(folder)[config.steps])
    torch.testing.assert_close(ours.state_dict(), model.state_dict(), rtol=1e-4, atol=1e-5)
    x, y, answer = make_split(config).train
    loss = F.cross_entropy(model(x, y), answer).item()
    assert record.loss("train")[-1] == pytest.approx(loss, rel=1e-3)


def two_rates(groups):
    (group,) = groups
    assert set(group) == {"params", "lr", "weight_decay"}
    matrices, vectors = ([p for p in group["params"] if p.ndim == n] for n in (2, 1))
    own = {"params": vectors, "lr": 0.3, "weight_decay": 2.0}
    return torch.optim.SGD([dict(group, params=matrices), own])


def test_its_own_rates_for_a_group_follow_the_warm_up_and_the_decay_window(tmp_path):
    config, steps = full_batch(optimizer=two_rates, warmup=4, decay_stop=5), iter(range(6))

    def step(optimizer, closure):
        t = next(steps)
        for group, lr, decay in zip(optimizer.param_groups, (0.02, 0.3), (0.1, 2), strict=True):
            group.update(lr=lr * min(1, (t + 1) / 4), weight_decay=decay * (t < 5))
        optimizer.step(closure)

    model = by_hand(config, lambda p: two_rates([{"params": p, "lr": 1, "weight_decay": 1}]), step)
    assert_trains_to(model, config, tmp_path)


class Scheduled(torch.optim.SGD):
    def __init__(self, groups):
        super().__init__(groups)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self, 0.5)

    def step(self):
        super().step()
        self.scheduler.step()


@pytest.mark.filterwarnings("ignore:Detected call of")
def test_its_own_scheduler_acts_or_the_run_is_refused(tmp_path):
    config, rates = full_batch(optimizer=Scheduled, lr=1.0), (0.5**t for t in range(6))

    def step(optimizer, closure):
        optimizer.param_groups[0]["lr"] = next(rates)
        optimizer.step(closure)

    assert_trains_to(
        by_hand(config, partial(torch.optim.SGD, weight_decay=0.1), step), config, tmp_path
    )
    with pytest.raises(InputError, match=r"changes its lr.*warmup=0"):
        train(replace(config, warmup=3))
    longer = replace(config, steps=8)
    assert results(train(longer, start_from=tmp_path)) == results(train(longer))
    with pytest.raises(InputError, match="lr cannot change in a branch"):
        train(replace(longer, lr=0.1), start_from=tmp_path)


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda g: torch.optim.AdamW(g, lr=1e-5),
        lambda g: torch.optim.AdamW(g, lr=1e-3),  # these two are also AdamW's own defaults
        lambda g: torch.optim.AdamW(g, weight_decay=0.01),
        lambda g: torch.optim.AdamW(g, weight_decay=0),  # which is also the gains' and biases'
        lambda g: torch.optim.SGD(g, weight_decay=0),  # which is also SGD's own default
        lambda g: torch.optim.Adam(g, weight_decay=0),
        lambda g: Wrapper(g, lr=1e-5),
    ],
)
def test_a_default_that_the_groups_would_override_is_refused(optimizer):
    with pytest.raises(InputError, match="would be overridden by the config's"):
        train(full_batch(optimizer=optimizer, decay_1d=False))


def test_a_default_that_a_group_takes_is_in_force():
    own = full_batch(optimizer=lambda g: torch.optim.SGD(g[0]["params"], lr=0.3), weight_decay=0)
    with warnings.catch_warnings(action="ignore"):  # that the config's lr is never read
        assert train(own)["curves"] == train(replace(own, optimizer="sgd", lr=0.3))["curves"]


def test_lion_gets_the_rate_by_which_it_divides_its_decay(tmp_path):
    lion = partial(Lion, decoupled_weight_decay=True)
    config = full_batch(optimizer=lion, lr=1e-3, weight_decay=0.01)
    assert_trains_to(by_hand(config, partial(lion, lr=1e-3, weight_decay=0.01)), config, tmp_path)


@pytest.mark.parametrize("kind", [schedulefree.AdamWScheduleFree, schedulefree.SGDScheduleFree])
def test_a_schedule_free_optimizer_is_scored_after_eval(kind, tmp_path):
    config = full_batch(optimizer=kind, lr=0.1, steps=12)
    model = by_hand(config, partial(kind, lr=0.1, weight_decay=0.1))
    assert_trains_to(model, config, tmp_path / "whole")
    train(replace(config, eval_every=12, probe_every=12), tmp_path / "unwatched")
    weights = [load_snapshot(list_snapshots(tmp_path / n)[12]).W_E for n in ("whole", "unwatched")]
    assert torch.equal(*weights)

    interrupt(config, tmp_path / "resumed")
    assert resume(config, tmp_path / "resumed") == (whole := train(config), 8)
    longer = replace(config, steps=14)
    assert results(train(longer, start_from=tmp_path / "whole")) == results(train(longer))
    branch = train(replace(longer, optimizer="sgd"), start_from=tmp_path / "whole")
    assert branch.loss("train")[-2] == whole.loss("train")[-1]


class SAM(torch.optim.Optimizer):
    """Steps by the gradient at a nearby point uphill. It needs the gradient before its closure."""

    def __init__(self, groups):
        super().__init__(groups, {})
        self.base = torch.optim.SGD(self.param_groups)
        self.defaults.update(self.base.defaults)

    @torch.no_grad()
    def step(self, closure=None):
        weights = self.param_groups[0]["params"]
        uphill = [5 * p.grad for p in weights]
        torch._foreach_add_(weights, uphill)
        closure()
        torch._foreach_sub_(weights, uphill)
        self.base.step()


def test_sam_gets_a_second_gradient(tmp_path):
    config = full_batch(optimizer=SAM, lr=0.5)
    model = by_hand(
        config,
        lambda p: SAM([{"params": p, "lr": 0.5, "weight_decay": 0.1}]),
        lambda optimizer, closure: (closure(), optimizer.step(closure)),
    )
    assert_trains_to(model, config, tmp_path)


def test_lbfgs_gets_a_closure(tmp_path):
    lbfgs = partial(torch.optim.LBFGS, max_iter=3)
    config = full_batch(optimizer=lbfgs, lr=0.2, weight_decay=0, steps=2)
    assert_trains_to(by_hand(config, partial(lbfgs, lr=0.2)), config, tmp_path)


@pytest.mark.usefixtures("pytorch_arithmetic")
def test_a_closure_does_not_filter_the_same_gradient_twice():
    common = {"gradient_filter": "grokfast_ema"}
    plugged = small_mlp(optimizer=partial(torch.optim.AdamW, betas=(0.9, 0.98)), **common)
    assert results(train(plugged)) == results(train(small_mlp(fused=False, **common)))


class Late(torch.optim.Optimizer):
    def __init__(self, groups):
        super().__init__(groups, {})
        self.calls = 0

    @torch.no_grad()
    def step(self):
        self.calls += 1
        for group in self.param_groups if self.calls > 4 else ():
            for p in group["params"]:
                p -= group["lr"] * (p.grad + group["weight_decay"] * p)


def copying(groups):
    return torch.optim.SGD([{key: value for key, value in group.items()} for group in groups])  # noqa: C416


def test_only_a_setting_that_is_never_read_is_said_to_have_no_effect(tmp_path):
    with warnings.catch_warnings(action="error"):
        train(full_batch(optimizer=Late)), train(full_batch(optimizer=copying))
    with pytest.warns(GroklabWarning, match="weight_decay has no effect: Rprop"):
        train(small_mlp(optimizer=torch.optim.Rprop), tmp_path)


class Wrapper(torch.optim.Optimizer):
    def __init__(self, groups, **defaults):
        super().__init__(groups, {})
        self.inner = [
            torch.optim.AdamW([dict(group) for group in groups], betas=(0.9, 0.98), **defaults)
        ]

    def step(self):
        self.inner[0].step()


@pytest.mark.usefixtures("pytorch_arithmetic")
def test_an_optimizer_inside_another_follows_the_schedule_and_a_branchs_rate(tmp_path):
    records = []
    for name, changes in {"wrapped": {"optimizer": Wrapper}, "built in": {"fused": False}}.items():
        train(first := small_mlp(steps=6, decay_start=3, **changes), tmp_path / name)
        branch = replace(first, steps=12, lr=0.1, decay_1d=False)
        records.append(results(train(branch, start_from=tmp_path / name)))
    assert records[0] == records[1]


def test_a_rate_that_is_taken_once_has_its_effect_but_no_warm_up():
    class Once(torch.optim.Optimizer):
        def __init__(self, groups, lr):
            super().__init__(groups, {})
            self.lr = lr

        def step(self):
            for p in self.param_groups[0]["params"]:
                p.data -= self.lr * p.grad

    config = full_batch(optimizer=Once, weight_decay=0)
    assert train(config)["curves"] == train(replace(config, optimizer="sgd"))["curves"]
    with pytest.warns(GroklabWarning, match="lr did not follow its schedule"):
        train(replace(config, warmup=3))
