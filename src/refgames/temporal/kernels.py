"""The inner loops of the agents, in torch for any device, and compiled for a CPU where there is a C compiler."""

from typing import Any

import torch
from torch import Tensor

from refgames.compiled import Library, library_for


class Kernels:
    """The LSTM's kernels work in place. Gates are in the order of `nn.LSTM`: input, forget, candidate, output."""

    def cell_forward(self, gates: Tensor, c_before: Tensor, c: Tensor, h: Tensor) -> None:
        """Activate gates[runs, 4 × hidden, ...], and write the new state, [runs, hidden, ...]."""
        i, f, g, o = gates.chunk(4, 1)
        torch.addcmul(f.sigmoid_() * c_before, i.sigmoid_(), g.tanh_(), out=c)
        torch.mul(o.sigmoid_(), c.tanh(), out=h)

    def cell_backward(self, gates: Tensor, c_before: Tensor, c: Tensor, dh: Tensor, dc: Tensor) -> None:
        """Replace the activated gates by the gradient of their inputs, and dc by the gradient of c_before."""
        i, f, g, o = gates.chunk(4, 1)
        shown = c.tanh()
        total = dc + dh * o * (1 - shown * shown)
        torch.mul(total, f, out=dc)
        slopes = gates * (1 - gates)
        slopes.chunk(4, 1)[2].copy_(1 - g * g)
        torch.mul(torch.cat([total * g, total * c_before, total * i, dh * shown], 1), slopes, out=gates)

    def scan_forward(self, gates: Tensor, weights: Tensor, c: Tensor, h: Tensor) -> None:
        """Run along gates[runs, steps, 4 × hidden], which hold the inputs' share.

        c and h are [runs, 1 + steps, hidden], and weights is [runs, 4 × hidden, hidden].
        """
        for t in range(gates.shape[1]):
            gates[:, t, None] += h[:, t, None] @ weights.mT
            self.cell_forward(gates[:, t], c[:, t], c[:, t + 1], h[:, t + 1])

    def scan_backward(self, gates: Tensor, weights: Tensor, c: Tensor, dh: Tensor, dc: Tensor) -> None:
        """Turn the gates into their gradients, given dh[runs, steps, hidden] of the outputs, which is used up."""
        for t in reversed(range(gates.shape[1])):
            self.cell_backward(gates[:, t], c[:, t], c[:, t + 1], dh[:, t], dc)
            if t:
                dh[:, t - 1, None] += gates[:, t, None] @ weights

    def match(self, weights: Tensor, biases: Tensor, candidates: Tensor, summary: Tensor) -> Tensor:
        """The dot product of summary[runs, hidden, rounds] with each candidate, embedded by a layer and a ReLU.

        The candidates are [runs, attributes, candidates, rounds]. This one can be differentiated.
        """
        embedded = torch.baddbmm(biases, weights, candidates.flatten(2)).relu_()
        return (embedded.unflatten(2, candidates.shape[2:]) * summary[:, :, None]).sum(1)


class _Compiled(Kernels):
    """A cell's h and dh may have gaps between runs, so the first run's is passed with the stride to the next."""

    def __init__(self, library: Library) -> None:
        self.library = library

    def cell_forward(self, gates: Tensor, c_before: Tensor, c: Tensor, h: Tensor) -> None:
        self.library.call("cell_forward", len(c), c[0].numel(), h.stride(0), gates, c_before, c, h[0])

    def cell_backward(self, gates: Tensor, c_before: Tensor, c: Tensor, dh: Tensor, dc: Tensor) -> None:
        self.library.call("cell_backward", len(c), c[0].numel(), dh.stride(0), gates, c_before, c, dh[0], dc)

    def scan_forward(self, gates: Tensor, weights: Tensor, c: Tensor, h: Tensor) -> None:
        self.library.call("scan_forward", *gates.shape[:2], h.shape[2], gates, weights.mT.contiguous(), c, h)

    def scan_backward(self, gates: Tensor, weights: Tensor, c: Tensor, dh: Tensor, dc: Tensor) -> None:
        self.library.call("scan_backward", *dh.shape, gates, weights, c, dh, dc)

    def match(self, weights: Tensor, biases: Tensor, candidates: Tensor, summary: Tensor) -> Tensor:
        return _CompiledMatch.apply(self.library, weights, biases, candidates.contiguous(), summary.contiguous())


class _CompiledMatch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, library: Library, *inputs: Tensor) -> Tensor:
        weights, _, candidates, summary = inputs
        scores, scratch = summary.new_zeros(len(summary), *candidates.shape[2:]), torch.empty_like(summary[0, 0])
        library.call("match_forward", *weights.shape, *candidates.shape[2:], *inputs, scores, scratch)
        ctx.library = library
        ctx.save_for_backward(*inputs)
        return scores

    @staticmethod
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor | None, ...]:
        weights, _, candidates, summary = ctx.saved_tensors
        values = torch.nn.functional.pad(candidates.flatten(2), (0, 0, 0, 1), value=1)  # the ones are for the bias
        d_affine, d_summary = values.new_empty(*values.shape[:2], weights.shape[1]), torch.zeros_like(summary)
        d_embedded = values.new_empty(weights.shape[1], values.shape[2])
        for run, own in enumerate(zip(*ctx.saved_tensors, d_scores.contiguous(), d_summary, strict=True)):
            ctx.library.call("match_backward", *weights.shape[1:], *candidates.shape[2:], *own, d_embedded)
            torch.mm(values[run], d_embedded.T, out=d_affine[run])
        return None, d_affine[:, :-1].mT, d_affine[:, -1:].mT, None, d_summary


def kernels_for(tensor: Tensor) -> Kernels:
    library = library_for(__file__, tensor)
    return _Compiled(library) if library else Kernels()
