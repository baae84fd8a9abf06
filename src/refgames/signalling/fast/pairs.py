"""The senders and receivers of a pack of runs, as one model."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from refgames.config.plugins import load_plug_in
from refgames.signalling import agents as plain
from refgames.signalling.channel import expected_length
from refgames.signalling.fast.c_kernels import kernels_for
from refgames.signalling.fast.gpu.trainers import Batches, tuned_trainer
from refgames.signalling.fast.kernels import Backend, Unroll
from refgames.signalling.fast.layers import Cell, Linear, PackParts
from refgames.signalling.fast.streams import CountedStreams, GeneratorStreams, Streams
from refgames.signalling.packs import Pack, Trainer
from refgames.signalling.settings import Agents, Game, Run


class Sender(nn.Module):
    def __init__(self, pack: PackParts, meaning: nn.Module) -> None:
        super().__init__()
        self.agents, self.noise = pack.agents, pack.noise
        self.meaning = meaning
        self.start = pack.parameter(pack.hidden, 1, bound=0)
        self.embedding = Linear(pack, pack.agents.vocabulary, pack.hidden)
        self.cell = Cell(pack, pack.hidden)
        self.output = Linear(pack, pack.hidden, pack.agents.vocabulary)

    def forward(self, targets: Tensor) -> Tensor:
        """From targets[runs, attributes, rounds] to symbols[length, runs, vocabulary, rounds]."""
        agents, cell, rounds = self.agents, self.cell, targets.shape[2]
        offsets = self.output.bias.expand(agents.message_length, -1, -1, rounds)
        if self.training:
            uniform = self.noise.uniform(agents.message_length, agents.vocabulary, rounds).clamp_(min=1e-12)
            offsets = offsets - uniform.log_().neg_().log_().transpose(0, 1)  # Gumbel noise
        # A symbol's shares sum to one, so its embedding and both biases fold into the cell's input weights.
        embedded = torch.cat([self.embedding.weight + self.embedding.bias, self.start], 2)
        weights = torch.cat([cell.state_weights, torch.baddbmm(cell.bias, cell.input_weights, embedded)], 2)
        out_weights: Tensor = self.output.weight
        if agents.temperature != 1 or not self.training:  # a training step saves four launches
            offsets, out_weights = offsets / agents.temperature, out_weights / agents.temperature
        return Unroll.apply(cell.kernels, not self.training, weights, offsets, self.meaning(targets), out_weights)


class Receiver(nn.Module):
    def __init__(self, pack: PackParts, summary: nn.Module, game: Game) -> None:
        super().__init__()
        self.cell = Cell(pack, pack.agents.vocabulary)
        self.summary = summary
        self.embedding = Linear(pack, game.attributes, pack.hidden)
        self.lag = Linear(pack, pack.hidden, game.horizon + 1)

    def forward(self, symbols: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the candidates[runs, attributes, candidates, rounds], and of the temporal label."""
        weights = torch.cat([self.cell.state_weights, self.cell.input_weights + self.cell.bias], 2)
        summary = self.summary(Unroll.apply(self.cell.kernels, False, weights, symbols, None, None))
        affine = torch.cat([self.embedding.weight, self.embedding.bias], 2)
        return self.cell.kernels.match(affine, candidates, summary), self.lag(summary)


class FastPack(Pack):
    predicts_lag: Tensor
    noise: Streams

    def __init__(
        self,
        architecture: str,
        runs: Sequence[Run],
        game: Game,
        agents: Agents,
        device: str = "cpu",
        backend: Backend = kernels_for,
    ) -> None:
        super().__init__()
        self.rebuilt = partial(FastPack, architecture, runs, game, agents, device)
        layers = load_plug_in(architecture)()
        seeds = [run.stream("noise") for run in runs]
        self.noise = GeneratorStreams(seeds) if device == "cpu" else CountedStreams(seeds, device, backend)
        pack = PackParts(agents, GeneratorStreams([run.stream("weights") for run in runs]), self.noise, backend)
        self.sender = Sender(pack, layers.meaning(pack, game.attributes))
        self.receiver = Receiver(pack, layers.summary(pack), game)
        self.register_buffer("predicts_lag", torch.tensor([run.predicts_lag for run in runs]))
        self.to(device)
        self.kernels = self.sender.cell.kernels.name

    def forward(self, targets: Tensor, candidates: Tensor, position: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        symbols = self.sender(targets)
        choice, lag = self.receiver(symbols, candidates)
        losses = cross_entropy(choice, position, reduction="none")
        losses = losses + self.predicts_lag[:, None] * cross_entropy(lag, label, reduction="none")
        if penalty := self.sender.agents.length_penalty:
            losses = losses / len(symbols) + penalty * expected_length(symbols[:, :, 0])
        return losses.mean(1), (choice.detach().max(1).indices == position).sum(1)

    def speak(self, targets: Tensor) -> Tensor:
        return self.sender(targets).max(2).indices.transpose(0, 1)

    def choose(self, messages: Tensor, candidates: Tensor) -> Tensor:
        symbols = one_hot(messages.long(), self.sender.agents.vocabulary).permute(1, 0, 3, 2).float()
        return self.receiver(symbols, candidates)[0].max(1).indices

    def diverged(self) -> list[bool]:
        finite = torch.stack([weight.flatten(1).isfinite().all(1) for weight in self.parameters()]).all(0)
        return (~finite).tolist()

    def trainer(self, learning_rate: float, batches: Batches) -> Trainer:
        if self.predicts_lag.is_cpu:
            return Trainer(self, learning_rate)
        return tuned_trainer(self.rebuilt, learning_rate, batches)


class RoundsFirst(nn.Module):
    """A layer for a pack of one, as a plain memory."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, rounds: Tensor) -> Tensor:
        return self.stock(rounds.T.contiguous()[None])[0].T


def as_plain(packed: str, game: Game, agents: Agents) -> tuple[plain.Sender, plain.Receiver]:
    """For an architecture that has no plain version of its own."""
    layers, pack = load_plug_in(packed)(), PackParts(agents, GeneratorStreams([0]), GeneratorStreams([1]))
    meaning, summary = RoundsFirst(layers.meaning(pack, game.attributes)), RoundsFirst(layers.summary(pack))
    return plain.Sender(agents, meaning), plain.Receiver(game, agents, summary)


def bare_name(name: str) -> str:
    """The name of a tensor, without the parts in which a pack's differs from a plain pair's."""
    return ".".join(part for part in name.removesuffix("_l0").split(".") if part != "stock")


def copy_run(packed: Mapping[str, Tensor], run: int, pair: nn.Module) -> None:
    """Copies one run's part of each of a pack's tensors to the plain pair's tensor that does its work."""
    twins = {bare_name(name): tensor for name, tensor in pair.state_dict().items()}
    for name in packed.keys() - {"predicts_lag"}:
        source, twin = packed[name], twins[bare_name(name)]
        shared = source.numel() == twin.numel()  # a buffer need have no axis of runs
        twin.copy_((source if shared else source[run]).view_as(twin))
