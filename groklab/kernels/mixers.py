"""Attention and Gated DeltaNet as calls of C kernels: from the norm's output up to W_O."""

from collections.abc import Sequence

from torch import Tensor

from groklab.kernels.operations import gather
from groklab.kernels.passes import Part, Passes, gradient_of
from groklab.kernels.program import ABSENT, Array
from groklab.models.fast import Layout
from groklab.models.gdn import EPS, GatedDeltaNet
from groklab.models.mixer import Mixer


def mix(passes: Passes, mixer: Mixer, z: Array, layout: Layout) -> Part:
    width, is_gdn = z.columns, isinstance(mixer, GatedDeltaNet)
    W_Q, W_KV = passes.weight(mixer.W_QKV).split(width, 2 * width)
    # A position that is not read later needs no query.
    q, back_q = passes.linear(z.part(layout.skipped), W_Q)
    if isinstance(mixer, GatedDeltaNet):
        weights = [W_KV, passes.weight(mixer.W_alpha), passes.weight(mixer.W_beta)]
        memory, back_memory = _stacked_linear(passes, z, weights)
        read, back_read = _recall(passes, mixer, layout, q, memory)
    else:
        memory, back_memory = passes.linear(z, W_KV)
        tables = [q, *memory.split_columns(width, width), ABSENT]
        read, back_read = _read(passes, "attention", mixer, layout, tables)

    def backward(gradient: Array) -> Array:
        of_q, of_memory = passes.like(q), passes.like(memory)
        of_k, of_v, of_gates = of_memory.split_columns(width, width, 2 * mixer.n_heads)
        back_read(gradient, of_q, of_k, of_v, of_gates if is_gdn else ABSENT)
        of_z: Array = back_memory(of_memory)
        back_q(of_q, of_z.part(layout.skipped), begun=True)
        return of_z

    return read, backward


def _read(passes: Passes, kernel: str, mixer: Mixer, layout: Layout, qkvg: list[Array]) -> Part:
    out = passes.array(sum(layout.readers[layout.first :]), mixer.d_model)
    kept = passes.array(out.rows, 4 * mixer.n_heads) if kernel == "attention" else ABSENT
    given = mixer.n_heads, layout.first, *layout.sizes, *layout.readers, *layout.rows, *qkvg, kept
    passes.call(kernel, *given, out, *[ABSENT] * 4)
    return out, lambda *gradients: passes.call(f"{kernel}_backward", *given, *gradients)


def _stacked_linear(passes: Passes, z: Array, weights: Sequence[Array]) -> Part:
    """Several weights in one product."""
    sizes = [weight.rows for weight in weights]
    stack = passes.array(sum(sizes), z.columns)
    for part, weight in zip(stack.split(*sizes), weights, strict=True):
        gather(passes, part, weight)
    out, back = passes.linear(z, stack)

    def backward(gradient: Array) -> Array:
        of_z: Array = back(gradient, of_weight=(of_stack := passes.like(stack)))
        for part, weight in zip(of_stack.split(*sizes), weights, strict=True):
            gather(passes, gradient_of(weight), part)
        return of_z

    return out, backward


def _recall(passes: Passes, gdn: GatedDeltaNet, layout: Layout, q: Array, memory: Array) -> Part:
    k, v, gates = memory.split_columns(gdn.d_model, gdn.d_model, 2 * gdn.n_heads)
    passes.call("gate", gates, ABSENT)
    q, back_q = _head_norm(passes, gdn, q, gdn.q_gain)
    k, back_k = _head_norm(passes, gdn, k, gdn.k_gain)
    out, back = _read(passes, "gdn", gdn, layout, [q, k, v, gates])

    def backward(gradient: Array, of_q: Array, of_k: Array, of_v: Array, of_gates: Array) -> None:
        back(gradient, of_q, of_k, of_v, of_gates)
        back_k(of_k)
        back_q(of_q)
        passes.call("gate", gates, of_gates)

    return out, backward


def _head_norm(passes: Passes, gdn: GatedDeltaNet, x: Array, gain: Tensor | None) -> Part:
    """Its backward call turns the output's gradient into that of x, in place."""
    weight = None if gain is None else passes.weight(gain)
    given = x, passes.array(x.rows, gdn.n_heads), weight and weight.address, EPS
    passes.call("head_norm", out := passes.like(x), *given, None)
    of_gain = weight and gradient_of(weight).address
    return out, lambda gradient: passes.call("head_norm_backward", gradient, *given, of_gain)
