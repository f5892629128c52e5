"""The built-in transformers as models of TransformerLens, which is an optional dependency."""

from typing import Any

import torch
from torch import Tensor

from groklab.errors import InputError
from groklab.models import Model, is_unmodified
from groklab.models.attention import Attention
from groklab.models.nanda import NandaTransformer
from groklab.models.transformer import Transformer


def to_transformer_lens(model: Model) -> Any:
    """A copy of the transformer, or of Nanda's, as a `TransformerBridge` on the CPU.

    It takes the tokens [x, n, y, n + 1], or for Nanda's model [x, y, n], where n is the number of
    symbols. Its logits at the last position are the model's. No norm is folded, and nothing centred.

    Example:
        logits, cache = to_transformer_lens(model).run_with_cache(torch.tensor([[5, 96, 12, 97]]))
    """
    if type(model) not in (Transformer, NandaTransformer):
        raise InputError(
            "only the built-in transformer and Nanda's can go to TransformerLens, and not "
            f"{type(model).__name__}"
        )
    is_nanda = type(model) is NandaTransformer
    blocks = [model] if is_nanda else model.blocks
    if not all(isinstance(block.mixer, Attention) for block in blocks):
        raise InputError("this model has a GDN layer, which TransformerLens cannot build")
    if not is_unmodified(model):
        raise InputError("this model has a hook or a replaced part, which an export would lose")
    try:
        from transformer_lens import TransformerBridge
    except ModuleNotFoundError:
        raise InputError("this needs TransformerLens: install groklab's `lens` extra") from None

    weights, mixer = _weights(model, blocks), blocks[0].mixer
    bridge = TransformerBridge.boot_native({
        "n_layers": len(blocks), "d_model": mixer.d_model, "n_heads": mixer.n_heads,
        "d_head": mixer.d_head, "d_mlp": len(blocks[0].W_in), "n_ctx": len(model.W_pos),
        "d_vocab": len(weights["embed.weight"]), "d_vocab_out": len(model.W_U),
        "act_fn": "relu" if is_nanda else "gelu", "normalization_type": None if is_nanda else "LN",
        "device": "cpu", "seed": 0,  # with a seed, it leaves the caller's random state alone
    })  # fmt: skip
    # It has a bias in every layer. Those that the model lacks are zero.
    biases = {k: torch.zeros_like(v) for k, v in bridge.state_dict().items() if k.endswith("bias")}
    bridge.load_state_dict(biases | weights)
    return bridge


def _weights(model: Model, blocks: list[Model]) -> dict[str, Tensor]:
    """By the names that TransformerLens gives them."""
    weights = {"pos_embed.weight": model.W_pos, "unembed.weight": model.W_U}
    for i, block in enumerate(blocks):
        matrices = (*block.mixer.W_QKV.chunk(3), block.mixer.W_O, block.W_in, block.W_out)
        names = "attn.q", "attn.k", "attn.v", "attn.o", "mlp.in", "mlp.out"
        weights |= {f"blocks.{i}.{n}.weight": W for n, W in zip(names, matrices, strict=True)}
    if type(model) is NandaTransformer:
        weights |= {"blocks.0.mlp.in.bias": model.b_in, "blocks.0.mlp.out.bias": model.b_out}
        return weights | {"embed.weight": torch.cat([model.W_E, model.W_equals])}
    norms = {name: value for name, value in model.state_dict().items() if "ln" in name}
    return weights | norms | {"embed.weight": model.W_E}
