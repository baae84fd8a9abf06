"""The inner loops of the agents, in torch for any device, and compiled for a CPU where there is a C compiler."""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger(__name__)

# How many sizes, and then how many tensors, each compiled function takes.
_SIGNATURES = {
    "cell_forward": (3, 4),
    "cell_backward": (3, 5),
    "scan_forward": (3, 4),
    "scan_backward": (3, 5),
    "match_forward": (5, 6),
    "match_backward": (4, 7),
}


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
    """For float32 on a CPU. Tensors are contiguous, except that a cell's h and dh may have gaps between runs."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        for name, (sizes, tensors) in _SIGNATURES.items():
            getattr(library, name).argtypes = [ctypes.c_long] * sizes + [ctypes.c_void_p] * tensors

    def cell_forward(self, gates: Tensor, c_before: Tensor, c: Tensor, h: Tensor) -> None:
        self.library.cell_forward(len(c), c.stride(0), h.stride(0), *_addresses(gates, c_before, c), h.data_ptr())

    def cell_backward(self, gates: Tensor, c_before: Tensor, c: Tensor, dh: Tensor, dc: Tensor) -> None:
        addresses = [*_addresses(gates, c_before, c), dh.data_ptr(), *_addresses(dc)]
        self.library.cell_backward(len(c), c.stride(0), dh.stride(0), *addresses)

    def scan_forward(self, gates: Tensor, weights: Tensor, c: Tensor, h: Tensor) -> None:
        transposed = weights.mT.contiguous()
        self.library.scan_forward(*gates.shape[:2], h.shape[2], *_addresses(gates, transposed, c, h))

    def scan_backward(self, gates: Tensor, weights: Tensor, c: Tensor, dh: Tensor, dc: Tensor) -> None:
        self.library.scan_backward(*dh.shape, *_addresses(gates, weights, c, dh, dc))

    def match(self, weights: Tensor, biases: Tensor, candidates: Tensor, summary: Tensor) -> Tensor:
        return _CompiledMatch.apply(self.library, weights, biases, candidates.contiguous(), summary.contiguous())


class _CompiledMatch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, library: ctypes.CDLL, *inputs: Tensor) -> Tensor:
        weights, _, candidates, summary = inputs
        scores, scratch = summary.new_zeros(len(summary), *candidates.shape[2:]), torch.empty_like(summary[0, 0])
        library.match_forward(*weights.shape, *candidates.shape[2:], *_addresses(*inputs, scores, scratch))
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
            ctx.library.match_backward(*weights.shape[1:], *candidates.shape[2:], *_addresses(*own, d_embedded))
            torch.mm(values[run], d_embedded.T, out=d_affine[run])
        return None, d_affine[:, :-1].mT, d_affine[:, -1:].mT, None, d_summary


def _addresses(*tensors: Tensor) -> list[int]:
    if not all(tensor.is_contiguous() for tensor in tensors):
        raise ValueError("the compiled kernels need contiguous tensors")
    return [tensor.data_ptr() for tensor in tensors]


def kernels_for(tensor: Tensor) -> Kernels:
    return _compile() if tensor.is_cpu and tensor.dtype == torch.float32 else Kernels()


@cache
def _compile() -> Kernels:
    """Built anew by each process, in about a second, since the nodes of a cluster can differ in their processors."""
    flags = ["-O3", "-march=native", "-fno-trapping-math", "-fopenmp-simd", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "kernels.so"), Path(__file__).with_suffix(".c")
        try:
            compiler = shlex.split(os.environ.get("CC") or "cc")
            subprocess.run([*compiler, *flags, "-o", library, source], check=True, capture_output=True, text=True)
            return _Compiled(ctypes.CDLL(str(library)))
        except (OSError, subprocess.CalledProcessError) as error:
            log.warning("running without the compiled kernels, which is slower: %s", getattr(error, "stderr", error))
            return Kernels()
