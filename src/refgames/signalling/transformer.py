"""Agents that attend to the symbols of a message, in the place of a recurrent cell (Vaswani et al., 2017)."""

import torch
from torch import Tensor, nn

from refgames.runtime.errors import UserError
from refgames.signalling.channel import Channel
from refgames.signalling.settings import Agents


class _Layers(nn.Module):
    """Learnt positions, and layers in which each place of vectors[length, rounds, hidden] sees the earlier ones."""

    def __init__(self, agents: Agents, layers: int) -> None:
        super().__init__()
        if agents.hidden % agents.heads:
            raise UserError(f"{agents.heads} heads do not divide the hidden size {agents.hidden}: use a divisor")
        sizes = (agents.hidden, agents.heads, 2 * agents.hidden, agents.dropout)
        self.positions = nn.Parameter(0.1 * torch.randn(agents.message_length, 1, agents.hidden))
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(*sizes, norm_first=True) for _ in range(layers))
        self.norm = nn.LayerNorm(agents.hidden)

    def forward(self, vectors: Tensor) -> Tensor:
        places = torch.arange(len(vectors), device=vectors.device)
        states = vectors + self.positions[: len(vectors)]
        for layer in self.layers:
            states = layer(states, src_mask=places > places[:, None])
        return self.norm(states)


class TransformerSender(nn.Module):
    """A sender that attends to what it has said.

    `meaning` turns the targets into a first vector. Each symbol attends to that, and to the earlier ones.
    Like `TransformerReader`, it has the `heads` and the `dropout` of `agents`.
    """

    def __init__(self, agents: Agents, meaning: nn.Module, layers: int = 1) -> None:
        super().__init__()
        self.length, self.meaning = agents.message_length, meaning
        self.embedding = nn.Linear(agents.vocabulary, agents.hidden)
        self.layers = _Layers(agents, layers)
        self.output = nn.Linear(agents.hidden, agents.vocabulary)
        self.channel = Channel(agents)

    def forward(self, targets: Tensor) -> Tensor:
        read, symbols = [self.meaning(targets)], []
        for _ in range(self.length):
            symbols.append(self.channel(self.output(self.layers(torch.stack(read))[-1])))
            read.append(self.embedding(symbols[-1]))
        return torch.stack(symbols, 1)


class TransformerReader(nn.Module):
    """The `reader` of a `Receiver` or a `Reconstructor`. Like `nn.LSTM`, it returns its state after each symbol."""

    def __init__(self, agents: Agents, layers: int = 1) -> None:
        super().__init__()
        self.embedding = nn.Linear(agents.vocabulary, agents.hidden)
        self.layers = _Layers(agents, layers)

    def forward(self, symbols: Tensor) -> tuple[Tensor, None]:
        return self.layers(self.embedding(symbols)), None
