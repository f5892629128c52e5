"""The C kernels: against the textbook model, against PyTorch's bits, and on a second thread."""

import copy
import itertools
import os
import shutil
import signal
import sys
import threading

import pytest
import torch
from conftest import tiny, wait_for
from plugged import with_shipped
from torch.nn import functional as F

from groklab import train
from groklab.config.shipped import SHIPPED
from groklab.determinism import run_settings
from groklab.kernels import helper, passes, transformer, trials
from groklab.kernels.compiled import Compiled
from groklab.kernels.library import library_for, new_team
from groklab.kernels.operations import Form, product
from groklab.kernels.program import Array, Program
from groklab.models import build_model, products
from groklab.store.records import RECORD
from groklab.training import backends, loop
from groklab.training.trainer import Trainer

CPU = torch.cpu.get_capabilities()
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not CPU.get("avx2") or not shutil.which(os.environ.get("CC", "cc")),
    reason="the kernels need Linux, AVX2 and a C compiler",
)
# Where the libraries are known to sum as the kernels do: AMD, and Intel from before native bf16.
AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
MATCHED = "AMD" in CPU.get("cpu_name", "") or (AVX512 and not CPU.get("avx512_bf16"))
DTYPES = {"fp32": torch.float32}
if AVX512 and not CPU.get("amx_bf16"):
    DTYPES["bf16"] = torch.bfloat16
SHAPE = {"task": "dihedral:7", "d_model": 128, "n_heads": 4, "d_mlp": 72, "steps": 8}
MODELS = [
    {},
    {"layers": ("attention",), "d_model": 384},
    {"layers": ("attention",) * 3, "sampler": "epochs", "batch_size": 50, "decay_1d": False},
    {"layers": ("gdn", "attention"), "optimizer": "muon"},
    {"gradient_filter": "grokfast_ma(window=3)", "scale_irreps": ("rho_1",), "scale_factor": 2.0},
]
MLP = {"model": "mlp", "n_heads": 4, "d_model": 32, "d_mlp": 64}
MLP_RUNS = {
    "Study B": {
        "task": "mod_add:97", "fraction": 0.7, "sampler": "epochs", "batch_size": 512,
        "steps": 14, "eval_every": 13,
    },
    "repeated rows": {"optimizer": "momentum", "d_model": 64, "d_mlp": 72},
    "a batch of one": {"sampler": "epochs", "batch_size": 1},
    "another loss and a filter": {"loss": "stablemax", "gradient_filter": "grokfast_ema"},
    "diverging": {"sampler": "full", "optimizer": "sgd", "lr": 1e3, "eval_every": 12},
}  # fmt: skip


@pytest.fixture
def made(monkeypatch):
    """Every run uses the kernels, however short. Holds the `Compiled` of each."""
    made = []
    monkeypatch.setattr(backends, "WORTH_COMPILING", 0)
    monkeypatch.setattr(backends, "Compiled", lambda *a: made.append(Compiled(*a)) or made[-1])
    return made


@pytest.fixture
def helpers(monkeypatch):
    """Every run has a helper that never rests. Holds each."""
    helpers = []
    monkeypatch.setattr(loop, "_may_use_two_cores", lambda: True)
    monkeypatch.setattr(helper, "rest_after", lambda *_: 0)
    monkeypatch.setattr(loop, "Helper", lambda *a: helpers.append(helper.Helper(*a)) or helpers[-1])
    return helpers


def outcome(config, folder, **options):
    train(config, folder, **options)
    return {path.name: path.read_bytes() for path in [folder / RECORD, *folder.glob("snapshots/*")]}


def by_pytorch(config, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "")
        return outcome(config, folder / "pytorch")


@pytest.mark.parametrize(
    ("fields", "precision"), [*itertools.product(MODELS, DTYPES), (MLP | {"d_mlp": 72}, "fp32")]
)
def test_logits_and_every_gradient_are_the_textbooks(monkeypatch, fields, precision):
    """With the trials waived, so that a fault cannot hide behind the fall-back to PyTorch."""
    monkeypatch.setattr(passes.Passes, "_tried", lambda *_: [16, 16, 16])
    dtype, model = DTYPES[precision], build_model(tiny(**SHAPE | fields), 14)
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    exact, (x, y, answer) = copy.deepcopy(model).double(), torch.randint(14, (3, 301))
    compiled = Compiled(library_for(dtype), model, dtype)
    monkeypatch.setattr(trials, "verdict", lambda *_: True)
    results = []

    def loss_of(logits, out):
        results.append(logits := logits.clone().requires_grad_())
        return out.copy_(torch.autograd.grad(F.cross_entropy(logits, answer), logits)[0])

    with run_settings():
        compiled.backward(model, x, y, loss_of)
        F.cross_entropy(expected := exact(x, y), answer).backward()
    results = [
        [logits, *(p.grad for p in m.parameters())]
        for m, logits in ((model, *results), (exact, expected))
    ]
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).norm() < {"fp32": 1e-5, "bf16": 3e-2}[precision] * theirs.norm()


@pytest.mark.parametrize("precision", DTYPES)
def test_products_of_any_shape_are_exact_on_small_integers_and_stay_in_bounds(precision):
    library, generator = library_for(DTYPES[precision]), torch.Generator().manual_seed(0)
    for case in range(60):
        m, n, k, block = torch.randint(1, 140, [4], generator=generator).tolist()
        a, b = (torch.randint(-1, 2, s, generator=generator).float() for s in ((m, k), (k, n)))
        block *= (-1) ** case
        form, program, out = Form(case % 3), Program(library), torch.full([m + 1, n], 7.0)
        given = {"a": a.T if form == Form.WEIGHT_GRADIENT else a, "b": b if form else b.T}
        given = {name: tensor.contiguous() for name, tensor in given.items()}
        operands = (Array(name, *tensor.shape) for name, tensor in given.items())
        product(program, form, block, *operands, Array("out", m, n))
        linked = program.linked()
        memory = torch.full([linked.bytes // 4 + 4096], torch.nan)
        linked.run(0, new_team(), memory, given | {"out": out})
        assert torch.equal(out[:m], a @ b), (m, n, k, block)
        assert (out[m] == 7).all() and memory[-4096:].isnan().all()


@pytest.mark.parametrize("precision", DTYPES)
def test_a_trial_tells_one_order_of_summing_from_another(precision):
    library = library_for(DTYPES[precision])

    def summing(block):
        def project(z, weight):
            program, out = Program(library), torch.empty(len(z), len(weight))
            given = {"z": z, "weight": weight, "out": out}
            product(program, Form.OUTPUT, block, *(Array(k, *v.shape) for k, v in given.items()))
            program.linked().run(0, new_team(), torch.empty(1 << 18), given)
            return out

        return trials.block_lengths(library, project, (8, 8, 900), backward=False)

    known = 512, 192, -384, 384, 900
    assert [summing(block) for block in (*known, 510)] == [*([block] for block in known), None]


@pytest.mark.skipif("bf16" not in DTYPES, reason="no bf16 kernels on this CPU")
def test_operands_are_rounded_as_pytorch_rounds_ties_infinities_and_nans():
    low = torch.tensor([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    given = (torch.arange(1 << 16)[:, None] << 16 | low).int().view(torch.float32).view(-1, 1)
    given = given[~(given.abs() < 2**-126)][:, None]  # hardware flushes what is smaller
    program, out = Program(library_for(torch.bfloat16)), torch.empty_like(given)
    tensors = {"a": given, "b": torch.ones(1, 1), "out": out}
    product(program, Form.OUTPUT, 1, *(Array(name, *t.shape) for name, t in tensors.items()))
    program.linked().run(0, new_team(), torch.empty(1 << 18), tensors)
    torch.testing.assert_close(out, given.bfloat16().float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize("fields", MODELS)
def test_a_run_has_the_same_bytes_with_kernels_and_a_helper(
    made, helpers, tmp_path, fields, precision
):
    config = tiny(**SHAPE | fields, precision=precision)
    assert outcome(config, tmp_path / "ours") == by_pytorch(config, tmp_path)
    assert len(made) == len(helpers) == 1
    if MATCHED and len(config.layers) > 1:  # one layer has a product of one row, summed otherwise
        assert all(p for (batch, _), p in made[0].programs.items() if batch >= 14)


@pytest.mark.parametrize("case", MLP_RUNS)
def test_the_mlp_has_the_same_bytes_with_kernels_and_a_helper(made, helpers, tmp_path, case):
    config = tiny(**MLP | MLP_RUNS[case])
    ours = outcome(config, tmp_path / "ours")
    assert ours == by_pytorch(config, tmp_path) and len(made) == len(helpers) == 1
    assert (b"diverged" in ours[RECORD]) == (case == "diverging")
    if MATCHED and case == "Study B":
        assert len(made[0].programs) > 2 and all(made[0].programs.values())


@pytest.mark.skipif(not MATCHED, reason="another build of PyTorch may round otherwise")
@pytest.mark.parametrize("width", [32, 160, 384, 640])
def test_the_norm_has_pytorchs_bits_at_other_widths(width):
    with run_settings():
        assert trials.norm_matches(library_for(torch.float32), width, 1e-5)


@pytest.mark.parametrize("fault", ["a kernel", "their order"])
def test_kernels_that_do_not_match_are_not_used(made, monkeypatch, tmp_path, fault):
    config = tiny(**SHAPE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # so that no other test gets its verdicts
    if fault == "a kernel":
        monkeypatch.setattr(trials, "norm_matches", lambda *_: False)
    else:
        monkeypatch.setattr(transformer, "Y", passes.X)
    assert outcome(config, tmp_path / "ours") == by_pytorch(config, tmp_path)
    assert set(made[0].programs.values()) == {None}


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "true", "'"])
def test_a_compiler_is_never_required(made, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    assert train(tiny()).summary["status"] == "finished" and not made


@pytest.mark.skipif(not MATCHED, reason="it interrupts a program of kernels")
def test_ctrl_c_ends_the_helper_and_the_run_resumes_either_way(
    made, helpers, monkeypatch, tmp_path
):
    config, threads, gelu = tiny(**SHAPE), torch.get_num_threads(), transformer._gelu
    expected, seen = by_pytorch(config, tmp_path), []

    def interrupted(*arguments):
        if seen[-1:] == [4] and threading.current_thread() is threading.main_thread():
            seen.append(None)
            signal.raise_signal(signal.SIGINT)
        gelu(*arguments)

    monkeypatch.setattr(transformer, "_gelu", interrupted)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "a", progress=lambda at: seen.append(at.step))
    assert not helpers[0].thread.is_alive() and torch.get_num_threads() == threads
    shutil.copytree(tmp_path / "a", tmp_path / "b" / "pytorch")
    assert outcome(config, tmp_path / "a") == by_pytorch(config, tmp_path / "b") == expected


def curvature(task, model, split):
    x, y, answer = split.train
    loss = F.cross_entropy(model.fast(x, y, torch.float32), answer)
    (gradient,) = torch.autograd.grad(loss, model.W_U, create_graph=True)
    return {"curvature": torch.autograd.grad(gradient.square().sum(), model.W_E)[0].norm()}


class Meddler(torch.nn.Module):
    """Keeps the gradients that it is shown, and later leaves a matrix in another layout."""

    def __init__(self):
        super().__init__()
        self.kept = []

    def forward(self, model):
        self.kept.append(model.W_U.grad)
        model.W_U.grad = sum(self.kept)
        if len(self.kept) == 4:
            model.W_E.data = model.W_E.data.T.contiguous().T


def test_plug_ins_see_what_they_would_without_kernels(made, monkeypatch, tmp_path):
    monkeypatch.setattr(products, "FP32_BY_ONEDNN", False)  # which has no second derivative
    config = tiny(**SHAPE, probes=(curvature,), gradient_filter=Meddler, fused=False)
    assert outcome(config, tmp_path / "ours") == by_pytorch(config, tmp_path)


def late_changes(_n_symbols, _train):
    def edit(model, step):
        if step == 2:
            model.W_U.data = model.W_U.data * 2
        if step == 4:
            model.W_pos.register_hook(torch.zeros_like)
        if step == 6:
            model.blocks[0].mlp_post.register_forward_hook(lambda _, __, out: 2 * out)

    return edit


def test_a_users_edit_may_replace_a_tensor_or_add_a_hook_at_any_step(made, tmp_path):
    config = tiny(**SHAPE, edits=(late_changes,), lr=0.01)
    assert outcome(config, tmp_path / "ours") == by_pytorch(config, tmp_path)


@pytest.mark.filterwarnings("ignore::groklab.errors.GroklabWarning")
@pytest.mark.parametrize("name", [name for name in SHIPPED if "model" not in with_shipped(name)])
def test_a_shipped_part_keeps_the_fastest_backend_and_pytorchs_bytes(made, tmp_path, name):
    config = tiny(**SHAPE | {"steps": 4, "d_mlp": 32, "eval_every": 4}, **with_shipped(name))
    assert outcome(config, tmp_path / "ours") == by_pytorch(config, tmp_path)
    with run_settings():
        backend = Trainer(config).backend
    assert isinstance(backend, backends.Kernels) and not backend.rechecks


def test_the_helper_takes_work_and_passes_on_an_error():
    library, team, begun = library_for(torch.float32), new_team(), []

    def failing():
        begun.append(threading.current_thread())
        raise ValueError("from the helper")

    with helper.Helper(library, team) as second, pytest.raises(ValueError, match="the helper"):
        helper.side_by_side(library, team, lambda: wait_for(lambda: begun), failing)
    assert begun == [second.thread] and second.cpu_seconds > 0


def test_the_helper_stays_away_from_a_busy_machine_and_comes_back():
    rests = [0.0]
    for _ in range(12):
        rests.append(helper.rest_after(rests[-1], cores=1.3, pieces=100))
    assert rests == sorted(rests) and rests[1] < 0.1 and rests[-1] == helper.LONGEST_REST
    assert helper.rest_after(rests[-1], cores=1.95, pieces=100) == 0
    assert helper.rest_after(0, cores=2.0, pieces=0) > 0


def test_a_caller_who_allows_one_thread_gets_no_helper(made, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(loop, "Helper", lambda *_: pytest.fail("it made a helper"))
    assert train(tiny()) and made
