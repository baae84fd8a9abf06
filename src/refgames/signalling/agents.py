"""A sender and a receiver in plain torch, the memories that they can be given, and the four built-in architectures.

A batch is consecutive rounds, and rounds come first in every tensor. A memory maps [rounds, inputs] to
[rounds, hidden], and may look at earlier rounds but never at later ones.

The message is the symbol with the largest value at each position. For the `temporal` loss, a receiver returns
`(scores, lag_logits[rounds, horizon + 1])`, whose second part scores how many rounds ago the target last appeared,
with 0 for "not within the horizon".

- `Sender(agents, meaning)`: A sender. The module `meaning` turns the targets into the first state of the recurrent cell
  that writes the message.
- `Receiver(game, agents, summary)`: A receiver. The module `summary`, if given, turns what it read into the vector that
  scores the candidates.
- `OneStepCell(agents, inputs)`, `SequentialCell(agents, inputs)`: An LSTM or GRU. The first reads each round alone, and
  the second reads all rounds in order.
- `CausalAttention(agents)`: Attention to this round and the earlier ones.
- `Product(first, second)`, `gated_by(layer)`: The first multiplies two layers' outputs. The second multiplies a layer's
  output by its input.
- `Channel(agents)`: Turns unnormalised scores, `logits[rounds, ..., vocabulary]`, into symbols, by the estimator that
  is set.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from refgames.signalling.channel import Channel, at_the_end
from refgames.signalling.settings import Agents, Game
from refgames.signalling.worlds import World


class Product(nn.Module):
    """The elementwise product of what two layers make of one input."""

    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, inputs: Tensor) -> Tensor:
        return self.first(inputs) * self.second(inputs)


def gated_by(layer: nn.Module) -> nn.Module:
    """x ⊙ layer(x)."""
    return Product(nn.Identity(), layer)


class Sender(nn.Module):
    """A recurrent sender.

    `meaning` turns the targets into the first state of a cell, which then writes a symbol at a time. It must return
    [rounds, agents.hidden].
    """

    def __init__(self, agents: Agents, meaning: nn.Module) -> None:
        super().__init__()
        self.length, self.meaning = agents.message_length, meaning
        self.start = nn.Parameter(torch.zeros(agents.hidden))
        self.embedding = nn.Linear(agents.vocabulary, agents.hidden)
        self.cell = {"lstm": nn.LSTMCell, "gru": nn.GRUCell}[agents.cell](agents.hidden, agents.hidden)
        self.output = nn.Linear(agents.hidden, agents.vocabulary)
        self.channel = Channel(agents)

    def forward(self, targets: Tensor) -> Tensor:
        """From targets[rounds, attributes] to symbols[rounds, length, vocabulary]."""
        h = self.meaning(targets)
        is_lstm = isinstance(self.cell, nn.LSTMCell)
        state: Any = (h, torch.zeros_like(h)) if is_lstm else h
        read, symbols = self._reading(), list[Tensor]()
        for _ in range(self.length):
            state = read(symbols[-1], state) if symbols else self.cell(self.start.expand_as(h), state)
            symbols.append(self.channel(self.output(state[0] if is_lstm else state)))
        return torch.stack(symbols, 1)

    def _reading(self) -> Callable[[Tensor, Any], Any]:
        """From the last symbols and a state to the next state. A small embedding is folded into the cell."""
        cell: Any = self.cell
        stock = {nn.LSTMCell: torch.lstm_cell, nn.GRUCell: torch.gru_cell}.get(type(cell))
        if not stock or type(self.embedding) is not nn.Linear or self.embedding.in_features >= cell.hidden_size:
            return lambda symbols, state: cell(self.embedding(symbols), state)
        weight = cell.weight_ih @ self.embedding.weight
        bias = cell.weight_ih @ self.embedding.bias + cell.bias_ih
        return lambda symbols, state: stock(symbols, state, weight, cell.weight_hh, bias, cell.bias_hh)  # type: ignore[operator]


class Receiver(nn.Module):
    """A recurrent receiver, which scores the candidates.

    A cell reads the message, and `summary` turns its last state into the vector that scores the candidates.

    A `reader` takes the place of that cell. `vision` takes that of the linear layer which embeds each candidate, and
    must return [rounds, agents.hidden]. With an end symbol, the receiver answers from its state at that symbol.
    """

    def __init__(
        self,
        game: Game | World,
        agents: Agents,
        summary: nn.Module | None = None,
        reader: nn.Module | None = None,
        vision: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.cell, self.end_symbol = reader or _recurrent(agents, agents.vocabulary), agents.end_symbol
        self.summary = nn.Identity() if summary is None else summary
        self.embedding = vision or nn.Linear(game.features, agents.hidden)
        self.lag = nn.Linear(agents.hidden, game.horizon + 1)

    def forward(self, symbols: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Scores of the candidates[rounds, candidates, attributes], and logits of how long ago the target appeared."""
        summary = self.summary(_read(self.cell, symbols, self.end_symbol))
        embedded = self.embedding(candidates.flatten(0, 1)).unflatten(0, candidates.shape[:2])
        return (embedded.relu() @ summary[:, :, None])[:, :, 0], self.lag(summary)


class Reconstructor(nn.Module):
    """A receiver that names the target. It gives logits for the values of each attribute, side by side."""

    def __init__(self, world: World, agents: Agents, reader: nn.Module | None = None) -> None:
        super().__init__()
        self.cell, self.end_symbol = reader or _recurrent(agents, agents.vocabulary), agents.end_symbol
        self.output = nn.Linear(agents.hidden, sum(world.objects.values))

    def forward(self, symbols: Tensor) -> Tensor:
        return self.output(_read(self.cell, symbols, self.end_symbol))


def _read(cell: nn.Module, symbols: Tensor, end_symbol: bool) -> Tensor:
    states = cell(symbols.transpose(0, 1))[0]
    return at_the_end(states.transpose(0, 1), symbols) if end_symbol else states[-1]


def _recurrent(agents: Agents, inputs: int) -> nn.Module:
    return {"lstm": nn.LSTM, "gru": nn.GRU}[agents.cell](inputs, agents.hidden)


class OneStepCell(nn.Module):
    """Reads each round alone, and so remembers nothing."""

    def __init__(self, agents: Agents, inputs: int) -> None:
        super().__init__()
        self.stock = _recurrent(agents, inputs)

    def forward(self, rounds: Tensor) -> Tensor:
        return self.stock(rounds[None])[0][0]


class SequentialCell(OneStepCell):
    """Reads a batch as one sequence of rounds."""

    def forward(self, rounds: Tensor) -> Tensor:
        return self.stock(rounds[:, None])[0][:, 0]


class CausalAttention(nn.Module):
    """A linear layer, sinusoidal positions, then attention to this round and the earlier ones.

    Unless it `sees_past`, each round is a sequence of its own.
    """

    def __init__(self, agents: Agents, sees_past: bool = True) -> None:
        super().__init__()
        self.sees_past = sees_past
        self.linear = nn.Linear(agents.hidden, agents.hidden)
        self.dropout = nn.Dropout(agents.dropout if agents.attention == "released" else 0)
        self.stock = nn.MultiheadAttention(agents.hidden, agents.heads, agents.dropout)

    def forward(self, rounds: Tensor) -> Tensor:
        sequences = rounds[:, None] if self.sees_past else rounds[None]  # [time, sequences, hidden]
        time = torch.arange(len(sequences), device=rounds.device)
        feature = torch.arange(rounds.shape[1], device=rounds.device)
        angles = time[:, None, None] / 10_000 ** (feature // 2 * 2 / len(feature))
        placed = self.dropout(self.linear(sequences) + torch.where(feature % 2 == 0, angles.sin(), angles.cos()))
        attended, _ = self.stock(placed, placed, placed, attn_mask=time > time[:, None], need_weights=False)
        return attended.flatten(0, 1)


def base(game: Game | World, agents: Agents) -> tuple[Sender, Receiver]:
    return Sender(agents, OneStepCell(agents, game.features)), Receiver(game, agents)


def temporal(game: Game | World, agents: Agents) -> tuple[Sender, Receiver]:
    summary = gated_by(SequentialCell(agents, agents.hidden))
    return Sender(agents, SequentialCell(agents, game.features)), Receiver(game, agents, summary)


def temporal_r(game: Game | World, agents: Agents) -> tuple[Sender, Receiver]:
    meaning = Product(OneStepCell(agents, game.features), SequentialCell(agents, game.features))
    return Sender(agents, meaning), Receiver(game, agents, gated_by(SequentialCell(agents, agents.hidden)))


def attention(game: Game | World, agents: Agents) -> tuple[Sender, Receiver]:
    meaning = nn.Sequential(OneStepCell(agents, game.features), gated_by(CausalAttention(agents)))
    summary = gated_by(CausalAttention(agents, sees_past=agents.attention == "causal"))
    return Sender(agents, meaning), Receiver(game, agents, summary)
