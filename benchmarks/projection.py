"""What the `paper` grid should cost on an H100, from a step's launches and a cautious model of the card.

- `python benchmarks/launches.py` counts the launches, by running a step on tensors that have a shape and no data. It
  counts one for each Triton kernel and each of torch's operators, and two for an operator that copies or clears before
  it computes.
- `benchmarks/projection.py` gives each launch 2 µs, plus the time to move all its tensors at 1.5 TB/s, plus its matrix
  product at 20 TFLOP/s. A sequential cell gets 3 µs more for each round. These rates are assumptions, at half or less
  of the card's peak. Evaluation and each pack's set-up are left out.
- `benchmarks/registers.py` compiles the kernels for an A100 and an H100. It shows whether their numbers fit in
  registers, a GPU's fastest memory. The two for sequential cells take 128 registers a thread, and need up to 208 bytes
  more, which slows them. The others fit.
"""

import statistics

import torch
from launches import Launch, count_step
from measuring import one_pack_each, report
from torch.utils._pytree import tree_leaves

from refgames.studies.temporal.settings import Temporal

# Assumed, not measured. The rates are about half of the H100 SXM's 3.35 TB/s and a third of its 67 TFLOP/s in float32.
LAUNCH_SECONDS = 2e-6
BYTES_A_SECOND = 1.5e12
FLOPS = 20e12
SCANNED_ROUND_SECONDS = 3e-6


def seconds(launch: Launch, rounds: int) -> float:
    """Nothing overlaps, and nothing is found in a cache."""
    name = getattr(launch.program, "__name__", launch.program)
    tensors = [each for each in tree_leaves(launch.arguments) if isinstance(each, torch.Tensor)]
    total = LAUNCH_SECONDS + sum(tensor.nbytes for tensor in tensors) / BYTES_A_SECOND
    if "bmm" in name:
        left, right, _ = tensors[-3:]
        total += 2 * left.numel() * right.shape[2] / FLOPS
    return total + name.startswith("scan") * rounds * SCANNED_ROUND_SECONDS


if __name__ == "__main__":
    paper, steps = Temporal(), []
    for runs in one_pack_each(paper):
        counted = count_step(paper, runs)
        steps.append(sum(seconds(launch, paper.batch_size) for launch in counted.by_torch + counted.by_triton))
        report(f"  {runs[0].architecture}, a step of {len(runs)} runs, projected", steps[-1] * 1e3, " ms")
    count = len(paper.packs) * paper.epochs * -(-paper.train_rounds // paper.batch_size)
    report("The paper grid on an H100, projected", count * statistics.mean(steps) / 3600, " h")
