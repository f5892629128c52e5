"""The transformer's fast path as a program of C kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from groklab.kernels import trials
from groklab.kernels.operations import (
    HEADS,
    WIDTH_MULTIPLE,
    Attend,
    Ending,
    Norm,
    gather,
)
from groklab.kernels.passes import Part, Passes, Unmatched, X, Y, gradient_of
from groklab.kernels.program import Array
from groklab.models import products
from groklab.models.attention import Attention
from groklab.models.fast import Layout, mix, read_positions
from groklab.models.mixer import Mixer
from groklab.models.transformer import Block, Transformer


class TransformerPasses(Passes):
    multiply = staticmethod(products.project)

    def _write(self, model: Transformer, batch: int) -> None:
        n, self.width = model.n_symbols, model.W_E.shape[1]
        if self.width % WIDTH_MULTIPLE or not 2 <= n <= batch:
            raise Unmatched
        layout = Layout([n, 1, n, 1], [X, None, Y, None], 0, batch)
        stream, back = self._embed(model)
        backs = [back]
        for depth, module in enumerate(model.blocks):
            block = cast(Block, module)
            layout = layout._replace(first=3 if depth == len(model.blocks) - 1 else 0)
            stream, back_mixer = self._mixer_half(block, stream, layout, spread=depth == 0)
            stream, back_mlp = self._mlp_half(block, stream)
            backs += [back_mixer, back_mlp]
            layout = Layout(layout.readers, [X, X, None, None], 0, batch)
        z, back_norm = self._norm(model.ln_final, stream, self.narrow)
        head = self._weight(model.W_U)
        logits, back_head = self._linear(z, head, Array("logits", batch, head.rows))
        if self.backward:
            self.next_stage()
            gradient = gradient_of(logits)
            for back in reversed([*backs, back_norm, back_head]):
                gradient = back(gradient)

    def _embed(self, model: Transformer) -> Part:
        n, table, places = model.n_symbols, self._weight(model.W_E), self._weight(model.W_pos)
        stream, sizes = self.array(2 * n + 2, self.width), [n, 1, n, 1]
        tokens = [table.part(0, n), table.part(n, 1), table.part(0, n), table.part(n + 1, 1)]
        for t, at_t in enumerate(_split(stream, sizes)):
            gather(self, tokens[t], at_t, plus=places.part(t, 1))

        def backward(gradient: Array) -> None:
            parts = _split(gradient, sizes)
            for t, at_t in enumerate(parts):
                gather(self, gradient_of(places.part(t, 1)), at_t, backward=True)
                if t:  # x and y share their table
                    plus = parts[0] if t == 2 else None
                    gather(self, gradient_of(tokens[t]), at_t, plus=plus, backward=True)

        return stream, backward

    def _norm(self, layer: nn.LayerNorm, x: Array, narrow: bool) -> Part:
        self._need(
            partial(trials.norm_matches, self.library, self.width, layer.eps), self.width, layer.eps
        )
        gain, bias = self._weight(layer.weight), self._weight(layer.bias)
        norm = Norm(self, x, gain, bias, layer.eps)

        def backward(gradient: Array, plus: Array | None = None) -> Array:
            return norm.backward(
                gradient, self._like(x), gradient_of(gain), gradient_of(bias), plus
            )

        return norm.forward(self.array(x.rows, x.columns, narrow)), backward

    def _mlp_half(self, block: Block, stream: Array) -> Part:
        z, back_norm = self._norm(block.ln2, stream, self.narrow)
        W_in, W_out = self._weight(block.W_in), self._weight(block.W_out)
        before, hidden, of_before = (self.array(z.rows, W_in.rows, self.narrow) for _ in range(3))
        if self.narrow:  # the GELU is a table look-up at the end of a product
            self._need(partial(trials.gelu_matches, self.library), "gelu")
            _, back_in = self._linear(
                z, W_in, hidden, Ending.GELU, before if self.backward else None
            )
        else:
            _, back_in = self._linear(z, W_in, before)
            self.call_back(_gelu, before, hidden, in_halves=True)
        out, back_out = self._linear(hidden, W_out, None, Ending.ADD, stream)

        def backward(gradient: Array) -> Array:
            if self.narrow:
                back_out(gradient, of_before, Ending.TIMES_SLOPE, before)
            else:
                self.call_back(
                    _gelu_backward, back_out(gradient), before, of_before, in_halves=True
                )
            return cast(Array, back_norm(back_in(of_before), gradient))

        return out, backward

    def _mixer_half(self, block: Block, stream: Array, layout: Layout, spread: bool) -> Part:
        """With `spread`, each position comes to have as many rows as its output."""
        own = self._can_attend(block.mixer, layout)
        z, back_norm = self._norm(block.ln1, stream, self.narrow and own)
        mixed = self.array(sum(layout.readers[layout.first :]), self.width)
        back_mix = (self._attend if own else self._mix_by_pytorch)(block.mixer, z, layout, mixed)

        def spreading(table: Array, out: Array, backward: bool) -> None:
            first = layout.first
            parts = _split(table, layout.sizes[first:]), _split(out, layout.readers[first:])
            for t, (before, after) in enumerate(zip(*parts, strict=True), start=first):
                gather(self, before, after, Y if t == 2 else None, backward=backward)

        kept = residual = stream.part(layout.skipped)
        if spread:
            spreading(kept, residual := self._like(mixed), backward=False)
        out, back_out = self._linear(
            mixed, self._weight(block.mixer.W_O), None, Ending.ADD, residual
        )

        def backward(gradient: Array) -> Array:
            of_z, of_kept = back_mix(back_out(gradient)), gradient
            if spread:
                spreading(of_kept := self._like(kept), gradient, backward=True)
            return cast(Array, back_norm(of_z, of_kept))

        return out, backward

    def _can_attend(self, mixer: Mixer, layout: Layout) -> bool:
        if type(mixer) is not Attention or mixer.n_heads != HEADS or mixer.d_head % WIDTH_MULTIPLE:
            return False

        def read(layout: Layout, qkv: Sequence[Tensor]) -> Tensor:
            q, k, v = map(mixer.heads, qkv)
            return read_positions(mixer, layout, q, (k, v))

        case = mixer.n_heads, self.width, layout, self.backward
        trial = partial(trials.attention_matches, self.library, read, *case)
        return bool(self._tried(trial, repr(case)))

    def _attend(
        self, mixer: Mixer, z: Array, layout: Layout, out: Array
    ) -> Callable[[Array], Array]:
        weights = _split(self._weight(mixer.W_QKV), [self.width] * 3)
        starts = layout.skipped, 0, 0  # a position that is not read later needs no query
        qkv, backs = zip(*map(self._linear, map(z.part, starts), weights), strict=True)
        attend = Attend(self, mixer.n_heads, layout, qkv)
        attend.forward(out)

        def backward(gradient: Array) -> Array:
            attend.backward(gradient, of_qkv := [self._like(part) for part in qkv])
            of_z = backs[2](of_qkv[2])
            for i in (1, 0):
                backs[i](of_qkv[i], rows := of_z.part(starts[i]), Ending.ADD_ROUNDED, rows)
            return cast(Array, of_z)

        return backward

    def _mix_by_pytorch(
        self, mixer: Mixer, z: Array, layout: Layout, out: Array
    ) -> Callable[[Array], Array]:
        """Any other mixer, with a graph of its own."""
        path = self.names[mixer.W_O].removesuffix(".W_O")
        dtype, training = self.dtype, self.backward
        names = [self.names[p] for p in mixer.parameters() if p is not mixer.W_O]

        def forward(tensors: dict[Any, Any], z: Tensor, out: Tensor) -> None:
            rows = [index and tensors[index.base] for index in layout.rows]
            with torch.set_grad_enabled(training):
                z = z.clone().requires_grad_(training)
                mixed = mix(
                    tensors["model"].get_submodule(path), z, layout._replace(rows=rows), dtype
                )
            out.copy_(mixed.detach())
            tensors[path] = z, mixed

        def backward(tensors: dict[Any, Any], gradient: Tensor, of_z: Tensor) -> None:
            z, mixed = tensors.pop(path)
            found = torch.autograd.grad(mixed, [z, *(tensors[name] for name in names)], gradient)
            for to, value in zip(
                [of_z, *(tensors["gradient", name] for name in names)], found, strict=True
            ):
                to.copy_(value)

        def add_backward(gradient: Array) -> Array:
            self.call_back(backward, gradient, of_z := self._like(z))
            return of_z

        self.call_back(forward, z, out)
        return add_backward


def _split(array: Array, sizes: Sequence[int]) -> list[Array]:
    return [array.part(sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def _gelu(_: object, z: Tensor, out: Tensor) -> None:
    torch.ops.aten.gelu.out(z, out=out)


def _gelu_backward(_: object, gradient: Tensor, z: Tensor, out: Tensor) -> None:
    torch.ops.aten.gelu_backward.grad_input(gradient, z, grad_input=out)
