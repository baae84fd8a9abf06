"""The three recurrences of the agents, for a pack of runs, with hand-written backward passes.

Autograd would keep a dozen small tensors for each step. Here a step is one product and one kernel, in buffers that the
backward pass reuses, so each can be differentiated only once.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn.functional import one_hot

from refgames.temporal.kernels import kernels_for


class ReadSymbols(Function):
    """An LSTM over inputs[steps, runs, size, rounds], from a zero state. Returns the last state.

    weights[runs, 4 × hidden, hidden + size] acts on a state stacked on an input. A bias is folded into it.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor) -> Tensor:
        (steps, runs, size, rounds), hidden = inputs.shape, weights.shape[1] // 4
        kernels = kernels_for(inputs)
        stacked = inputs.new_empty(steps + 1, runs, hidden + size, rounds)
        stacked[:-1, :, hidden:] = inputs
        gates, c = inputs.new_empty(steps, runs, 4 * hidden, rounds), inputs.new_empty(steps + 1, runs, hidden, rounds)
        c[0] = 0
        for t in range(steps):
            used = slice(0 if t else hidden, None)  # the zero state is never multiplied
            torch.bmm(weights[:, :, used], stacked[t, :, used], out=gates[t])
            kernels.cell_forward(gates[t], c[t], c[t + 1], stacked[t + 1, :, :hidden])
        ctx.buffers = stacked, gates, c
        ctx.save_for_backward(weights)
        return stacked[steps, :, :hidden].contiguous()

    @staticmethod
    def backward(ctx: Any, dh: Tensor) -> tuple[Tensor, Tensor]:
        (weights,), (stacked, gates, c) = ctx.saved_tensors, ctx.buffers
        del ctx.buffers
        kernels, hidden = kernels_for(gates), c.shape[2]
        dh, dc, d_weights = dh.contiguous(), torch.zeros_like(c[0]), torch.zeros_like(weights)
        d_stacked = torch.empty_like(stacked[:-1])
        for t in reversed(range(len(gates))):
            kernels.cell_backward(gates[t], c[t], c[t + 1], dh, dc)
            if t:
                d_weights.baddbmm_(gates[t], stacked[t].mT)
                dh = torch.bmm(weights.mT, gates[t], out=d_stacked[t])[:, :hidden]
        d_weights[:, :, hidden:] += gates[0] @ stacked[0, :, hidden:].mT
        d_stacked[0, :, hidden:] = weights[:, :, hidden:].mT @ gates[0]
        return d_stacked[:, :, hidden:], d_weights


class WriteSymbols(Function):
    """An LSTM that starts from meaning[runs, hidden, rounds], and is fed its own symbols.

    `opening` [runs, 4 × hidden, 1] is the first input's share of the gates. `weights` acts on a state stacked on a
    symbol, as in `ReadSymbols`. Returns symbols[steps, runs, vocabulary, rounds]: soft samples if there is Gumbel noise
    of that shape, and otherwise the one-hot argmax, which has no gradient.
    """

    @staticmethod
    def forward(
        ctx: Any,
        meaning: Tensor,
        opening: Tensor,
        weights: Tensor,
        out_weights: Tensor,
        out_bias: Tensor,
        noise: Tensor | None,
        steps: int,
        temperature: float,
    ) -> Tensor:
        (runs, hidden, rounds), vocabulary = meaning.shape, out_weights.shape[1]
        kernels = kernels_for(meaning)
        stacked = meaning.new_empty(steps + 1, runs, hidden + vocabulary, rounds)
        h, symbols = stacked[:, :, :hidden], stacked[1:, :, hidden:]
        gates = meaning.new_empty(steps, runs, 4 * hidden, rounds)
        c = meaning.new_empty(steps + 1, runs, hidden, rounds)
        h[0], c[0] = meaning, 0
        offsets = out_bias.expand(steps, -1, -1, -1) if noise is None else noise + out_bias
        for t in range(steps):
            if t:
                torch.bmm(weights, stacked[t], out=gates[t])
            else:
                torch.baddbmm(opening, weights[:, :, :hidden], h[0], out=gates[0])
            kernels.cell_forward(gates[t], c[t], c[t + 1], h[t + 1])
            logits = torch.baddbmm(offsets[t], out_weights, h[t + 1], beta=1 / temperature, alpha=1 / temperature)
            symbols[t] = one_hot(logits.max(1).indices, vocabulary).mT if noise is None else logits.softmax(1)
        ctx.buffers, ctx.temperature = (stacked, gates, c), temperature
        ctx.save_for_backward(weights, out_weights)
        return symbols.clone()

    @staticmethod
    def backward(ctx: Any, d_symbols: Tensor) -> tuple[Tensor | None, ...]:
        (weights, out_weights), (stacked, gates, c) = ctx.saved_tensors, ctx.buffers
        del ctx.buffers
        kernels, hidden = kernels_for(gates), c.shape[2]
        h, symbols = stacked[:, :, :hidden], stacked[1:, :, hidden:]
        d_weights, d_out_weights = torch.zeros_like(weights), torch.zeros_like(out_weights)
        d_stacked, dc, d_logits = torch.zeros_like(stacked[0]), torch.zeros_like(c[0]), symbols.new_empty(symbols.shape)
        for t in reversed(range(len(gates))):
            weighted = (d_symbols[t] + d_stacked[:, hidden:]).mul_(symbols[t]).div_(ctx.temperature)
            torch.addcmul(weighted, symbols[t], weighted.sum(1, keepdim=True), value=-1, out=d_logits[t])
            d_out_weights.baddbmm_(d_logits[t], h[t + 1].mT)
            dh = torch.baddbmm(d_stacked[:, :hidden], out_weights.mT, d_logits[t])
            kernels.cell_backward(gates[t], c[t], c[t + 1], dh, dc)
            if t:
                d_weights.baddbmm_(gates[t], stacked[t].mT)
                torch.bmm(weights.mT, gates[t], out=d_stacked)
        d_weights[:, :, :hidden] += gates[0] @ h[0].mT
        d_meaning, d_opening = weights[:, :, :hidden].mT @ gates[0], gates[0].sum(2, keepdim=True)
        return d_meaning, d_opening, d_weights, d_out_weights, d_logits.sum(0).sum(2, keepdim=True), None, None, None


class ReadRounds(Function):
    """An LSTM along the rounds of a batch, from a zero state. Returns every state, [runs, hidden, rounds]."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, input_weights: Tensor, state_weights: Tensor, bias: Tensor) -> Tensor:
        gates = torch.baddbmm(bias.mT, inputs.mT, input_weights.mT)
        c, h = gates.new_zeros(2, len(gates), gates.shape[1] + 1, state_weights.shape[2])
        kernels_for(gates).scan_forward(gates, state_weights, c, h)
        ctx.buffers = gates, c, h
        ctx.save_for_backward(inputs, input_weights, state_weights)
        return h[:, 1:].mT.contiguous()

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, input_weights, state_weights), (gates, c, h) = ctx.saved_tensors, ctx.buffers
        del ctx.buffers
        dh = d_states.mT.clone(memory_format=torch.contiguous_format)
        kernels_for(gates).scan_backward(gates, state_weights, c, dh, torch.zeros_like(c[:, 0]))
        d_inputs = input_weights.mT @ gates.mT if ctx.needs_input_grad[0] else None
        return d_inputs, gates.mT @ inputs.mT, gates.mT @ h[:, :-1], gates.sum(1)[..., None]


class ReadOnce(Function):
    """The state after one LSTM step from zero, given its gates[runs, 4 × hidden, rounds], which are used up."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor) -> Tensor:
        c_before, c, h = (gates.new_zeros(len(gates), gates.shape[1] // 4, gates.shape[2]) for _ in range(3))
        kernels_for(gates).cell_forward(gates.data, c_before, c, h)
        ctx.buffers = gates.data, c_before, c
        return h

    @staticmethod
    def backward(ctx: Any, dh: Tensor) -> Tensor:
        gates, c_before, c = ctx.buffers
        del ctx.buffers
        kernels_for(gates).cell_backward(gates, c_before, c, dh.contiguous(), torch.zeros_like(c))
        return gates
