import sys

import pytest
import torch
from conftest import tiny

from groklab import InputError, to_transformer_lens
from groklab.models import build_model


@pytest.mark.parametrize("kind", ["transformer", "nanda"])
def test_transformer_lens_gives_the_same_logits_and_activations(kind):
    pytest.importorskip("transformer_lens")
    model = build_model(tiny(model=kind, d_model=12, d_mlp=20), 10)
    torch.manual_seed(0)
    for parameter in model.parameters():  # so that every gain and bias matters
        parameter.detach().add_(torch.randn_like(parameter), alpha=0.3)
    x, y = torch.cartesian_prod(torch.arange(10), torch.arange(10)).T
    n = torch.full_like(x, 10)
    tokens = torch.stack([x, y, n] if kind == "nanda" else [x, n, y, n + 1], dim=1)

    state = torch.get_rng_state()
    exported = to_transformer_lens(model)
    assert torch.equal(state, torch.get_rng_state())
    logits, cache = exported.run_with_cache(tokens)
    ours, block = model.activations(x, y), "" if kind == "nanda" else "blocks.0."
    torch.testing.assert_close(logits[:, -1], ours["logits"])
    torch.testing.assert_close(cache["pattern", 0], ours[f"{block}mixer.pattern"])
    torch.testing.assert_close(cache["post", 0], ours[f"{block}mlp_post"])

    for parameter in exported.parameters():
        parameter.detach().zero_()
    assert torch.equal(model(x, y), ours["logits"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"model": "mlp", "n_heads": 4}, "not MLP"), ({"layers": ("attention", "gdn")}, "GDN")],
)
def test_a_model_that_it_cannot_build_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        to_transformer_lens(build_model(tiny(**changes), 10))


def test_a_hook_is_not_silently_lost():
    model = build_model(tiny(), 10)
    model.blocks[0].mlp_post.register_forward_hook(lambda _, __, out: 0 * out)
    with pytest.raises(InputError, match="hook"):
        to_transformer_lens(model)


def test_without_the_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformer_lens", None)
    with pytest.raises(InputError, match="`lens` extra"):
        to_transformer_lens(build_model(tiny(), 10))
