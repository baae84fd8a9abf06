"""The senders and receivers of a pack of runs, as one model."""

from collections.abc import Sequence
from importlib import import_module

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from refgames.temporal.grid import Run
from refgames.temporal.kernels import kernels_for
from refgames.temporal.layers import Linear, LSTMWeights, Pack, Streams
from refgames.temporal.recurrences import ReadSymbols, WriteSymbols
from refgames.temporal.settings import Agents, Game


class Sender(nn.Module):
    def __init__(self, pack: Pack, meaning: nn.Module) -> None:
        super().__init__()
        self.agents, self.noise = pack.agents, pack.noise
        self.meaning = meaning
        self.start = pack.parameter(pack.hidden, 1, bound=0)
        self.embedding = Linear(pack, pack.agents.vocabulary, pack.hidden)
        self.lstm = LSTMWeights(pack, pack.hidden)
        self.output = Linear(pack, pack.hidden, pack.agents.vocabulary)

    def forward(self, targets: Tensor) -> Tensor:
        """From targets[runs, attributes, rounds] to symbols[length, runs, vocabulary, rounds]."""
        length, noise = self.agents.message_length, None
        if self.training:
            uniform = self.noise.uniform(length, self.agents.vocabulary, targets.shape[2]).clamp_(min=1e-12)
            noise = uniform.log_().neg_().log_().neg_().transpose(0, 1)
        # A symbol's shares sum to one, so its embedding and both biases fold into the LSTM's input weights.
        embedded = torch.cat([self.start, self.embedding.weight + self.embedding.bias], 2)
        opening, fed_back = torch.baddbmm(self.lstm.bias, self.lstm.weight_ih, embedded).tensor_split([1], 2)
        weights = torch.cat([self.lstm.weight_hh, fed_back], 2)
        output = self.output.weight, self.output.bias
        return WriteSymbols.apply(
            self.meaning(targets), opening, weights, *output, noise, length, self.agents.temperature
        )


class Receiver(nn.Module):
    def __init__(self, pack: Pack, summary: nn.Module, game: Game) -> None:
        super().__init__()
        self.lstm = LSTMWeights(pack, pack.agents.vocabulary)
        self.summary = summary
        self.embedding = Linear(pack, game.attributes, pack.hidden)
        self.lag = Linear(pack, pack.hidden, game.horizon + 1)

    def forward(self, symbols: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the candidates[runs, attributes, candidates, rounds], and of the temporal label."""
        weights = torch.cat([self.lstm.weight_hh, self.lstm.weight_ih + self.lstm.bias], 2)
        summary = self.summary(ReadSymbols.apply(symbols, weights))
        scores = kernels_for(summary).match(self.embedding.weight, self.embedding.bias, candidates, summary)
        return scores, self.lag(summary)


class Pairs(nn.Module):
    """No number crosses from one run to another, so a run that diverges leaves its packmates alone."""

    predicts_lag: Tensor

    def __init__(self, runs: Sequence[Run], game: Game, agents: Agents, device: str = "cpu") -> None:
        super().__init__()
        architecture = import_module(f"refgames.temporal.architectures.{runs[0].architecture}")
        self.noise = Streams([run.stream("noise") for run in runs], device)
        pack = Pack(agents, Streams([run.stream("weights") for run in runs]), self.noise)
        self.sender = Sender(pack, architecture.meaning(pack, game.attributes))
        self.receiver = Receiver(pack, architecture.summary(pack), game)
        self.register_buffer("predicts_lag", torch.tensor([run.loss == "temporal" for run in runs]))
        self.to(device)

    def forward(self, targets: Tensor, candidates: Tensor, position: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """Each run's mean loss on a batch, and its number of right choices."""
        choice, lag = self.receiver(self.sender(targets), candidates)
        losses = cross_entropy(choice, position, reduction="none")
        losses = losses + self.predicts_lag[:, None] * cross_entropy(lag, label, reduction="none")
        return losses.mean(1), (choice.detach().max(1).indices == position).sum(1)

    def diverged(self) -> list[bool]:
        finite = torch.stack([weight.flatten(1).isfinite().all(1) for weight in self.parameters()]).all(0)
        return (~finite).tolist()
