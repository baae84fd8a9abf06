"""Agents that are given the last few targets, and the memories with which they can use them.

A past is [rounds, horizon, features], the latest first. A sender's memory adds to its meaning, and a receiver's to the
candidates' scores. Neither is told of any repeat.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize, one_hot, pad

from refgames.runtime.errors import UserError, nearest
from refgames.signalling.channel import Channel
from refgames.signalling.objectives import Objective, Turn
from refgames.signalling.population import Pair
from refgames.signalling.settings import END, Agents, RememberingAgents
from refgames.signalling.worlds import World

_KEY_SIZE = 32
# The cosine from which two objects count as alike, and how sharply.
_THRESHOLD, _SHARPNESS = 0.7, 10


class Likeness(nn.Module):
    """One key for present and past, so that an object matches itself before any training."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.key = nn.Linear(features, _KEY_SIZE, bias=False)

    def forward(self, past: Tensor, present: Tensor) -> Tensor:
        """Logits [rounds, horizon, objects], for present[rounds, objects, features]."""
        return _SHARPNESS * (normalize(self.key(past), dim=2) @ normalize(self.key(present), dim=2).mT - _THRESHOLD)


class LearntLikeness(nn.Module):
    """Ordinary attention. Queries and keys start unrelated, so it must learn to match an object with itself."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.key, self.query = nn.Linear(features, _KEY_SIZE), nn.Linear(features, _KEY_SIZE)

    def forward(self, past: Tensor, present: Tensor) -> Tensor:
        return self.key(past) @ self.query(present).mT / _KEY_SIZE**0.5


class EpisodicRecall(nn.Module):
    """Attends from the target to each lag or to none, and reads a learnt vector for each lag."""

    def __init__(self, world: World, agents: RememberingAgents, likeness: type[nn.Module] = Likeness) -> None:
        super().__init__()
        self.likeness, self.gain = likeness(world.features), agents.memory_gain
        self.lags = nn.Parameter(torch.randn(world.horizon, agents.hidden))

    def forward(self, past: Tensor, target: Tensor) -> Tensor:
        attention = pad(self.likeness(past, target[:, None])[..., 0], (0, 1)).softmax(1)
        return self.gain * attention[:, :-1] @ self.lags


class EpisodicPointing(nn.Module):
    """Points at lags, and so at the candidates that are like what stood there."""

    def __init__(self, world: World, agents: RememberingAgents, likeness: type[nn.Module] = Likeness) -> None:
        super().__init__()
        self.likeness, self.gain = likeness(world.features), agents.memory_gain
        self.pointer = nn.Linear(agents.hidden, world.horizon)

    def forward(self, past: Tensor, read: Tensor, candidates: Tensor) -> Tensor:
        """From read[rounds, prefixes, hidden] to scores[rounds, prefixes, candidates]."""
        return self.gain * self.pointer(read) @ self.likeness(past, candidates).sigmoid()


class RecurrentRecall(nn.Module):
    """A GRU's state after the past targets and this one."""

    def __init__(self, world: World, agents: RememberingAgents) -> None:
        super().__init__()
        self.cell, self.gain = nn.GRU(world.features, agents.hidden, batch_first=True), agents.memory_gain
        self.output = nn.Linear(agents.hidden, agents.hidden)

    def forward(self, past: Tensor, target: Tensor) -> Tensor:
        return self.gain * self.output(self.cell(torch.cat([past.flip(1), target[:, None]], 1))[1][0])


class RecurrentPointing(nn.Module):
    """Joins what it has read with a GRU's state after the past targets, into a description."""

    def __init__(self, world: World, agents: RememberingAgents) -> None:
        super().__init__()
        self.cell, self.gain = nn.GRU(world.features, agents.hidden, batch_first=True), agents.memory_gain
        self.from_past, self.from_message = (nn.Linear(agents.hidden, agents.hidden) for _ in range(2))
        self.output = nn.Linear(agents.hidden, world.features)

    def forward(self, past: Tensor, read: Tensor, candidates: Tensor) -> Tensor:
        joined = self.from_past(self.cell(past.flip(1))[1][0])[:, None] + self.from_message(read)
        return self.gain * self.output(joined.relu()) @ candidates.mT


Memory = Callable[[World, RememberingAgents], tuple[nn.Module | None, nn.Module | None]]
"""Builds the sender's, and the receiver's."""
MEMORIES: dict[str, Memory] = {
    "none": lambda *_: (None, None),
    "recurrent": lambda *given: (RecurrentRecall(*given), RecurrentPointing(*given)),
    "attention": lambda world, agents: (
        EpisodicRecall(world, agents, LearntLikeness),
        EpisodicPointing(world, agents, LearntLikeness),
    ),
    "episodic": lambda *given: (EpisodicRecall(*given), EpisodicPointing(*given)),
}


class Sender(nn.Module):
    """Before each symbol, it decides whether to end instead."""

    def __init__(self, world: World, agents: Agents, memory: nn.Module | None) -> None:
        super().__init__()
        self.length, self.memory, self.channel = agents.message_length, memory, Channel(agents)
        self.meaning = nn.Linear(world.features, agents.hidden)
        self.cell = nn.GRUCell(agents.vocabulary - 1, agents.hidden)
        self.output = nn.Linear(agents.hidden, agents.vocabulary)
        nn.init.normal_(self.meaning.weight, std=world.objects.square_length**-0.5)
        nn.init.constant_(self.output.bias[:1], -2)  # messages start long, so that every place is learnt

    def forward(self, targets: Tensor, past: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """In training it never ends, and also returns the logit of ending in each place, [rounds, length]."""
        h = (self.meaning(targets) + (0 if self.memory is None else self.memory(past, targets))).tanh()
        words, logits_of_ending = [h.new_zeros(len(h), self.cell.input_size)], []
        for _ in range(self.length):
            h = self.cell(words[-1], h)
            logits = self.output(h)
            logits_of_ending.append(logits[:, 0])
            words.append(self.channel(logits[:, 1:]))
        symbols, ends = pad(torch.stack(words[1:], 1), (1, 0)), torch.stack(logits_of_ending, 1)
        return (symbols, ends) if self.training else one_hot(symbols.argmax(2) * (ends < 0), symbols.shape[2]).float()


class Receiver(nn.Module):
    def __init__(self, world: World, agents: Agents, memory: nn.Module | None, feedback: bool) -> None:
        super().__init__()
        self.memory, self.feedback = memory, feedback
        self.embedding = nn.Linear(agents.vocabulary - 1, agents.hidden, bias=False)
        self.cell = nn.GRU(agents.hidden, agents.hidden, batch_first=True)
        self.description = nn.Linear(agents.hidden, world.features)
        nn.init.normal_(self.embedding.weight)

    def forward(self, symbols: Tensor, candidates: Tensor, past: Tensor) -> Tensor:
        """Scores[rounds, length + 1, candidates], had the message ended after 0, 1, ... symbols."""
        read = pad(self.cell(self.embedding(symbols[..., 1:].contiguous()))[0], (0, 0, 1, 0))
        described = self.description(read) @ candidates.mT
        return described if self.memory is None else described + self.memory(past * self.feedback, read, candidates)


class PickAtAnyEnd(Objective):
    """Weighs every place to end by its chance, so the length needs no estimator and can carry no hidden signal.

    A symbol's cost rises from zero after the share `cost_starts` of the steps, over a further fifth of them.
    `exploration` rewards each nat of doubt about the length, and falls to nothing at 80% of the steps.
    """

    def __init__(self, symbol_cost: float, cost_starts: float, exploration: float) -> None:
        super().__init__()
        self.symbol_cost, self.cost_starts, self.exploration = symbol_cost, cost_starts, exploration

    def losses(self, turn: Turn) -> Tensor:
        position, done, longest = turn.batch.position, turn.batch.progress, turn.heard.shape[1]
        cost = self.symbol_cost * ramp(done, self.cost_starts, self.cost_starts + 0.2)
        exploration = self.exploration * (1 - ramp(done, 0, 0.8))
        errors = -turn.answer.log_softmax(2)[torch.arange(len(position)), :, position]
        log_chances = self._log_chances(turn)
        lengths = torch.arange(1, longest + 2, device=position.device).clamp(max=longest)  # an end symbol counts
        return (log_chances.exp() * (errors + cost * lengths + exploration * log_chances)).sum(1)

    def choice(self, turn: Turn) -> Tensor:
        return turn.answer[torch.arange(len(turn.answer)), self._log_chances(turn).argmax(1)].argmax(1)

    def _log_chances(self, turn: Turn) -> Tensor:
        """[rounds, length + 1]: of ending after 0, 1, ... symbols. A message of the full length needs no end."""
        ends = 1e4 * (2 * turn.heard[..., END] - 1) if turn.aside is None else turn.aside
        return pad(logsigmoid(-ends).cumsum(1), (1, 0)) + pad(logsigmoid(ends), (0, 1))


def ramp(done: float, start: float, end: float) -> float:
    """Rises evenly from 0 at `start` to 1 at `end`. In a compiled pack, `done` is a tensor."""
    share: Any = (done - start) / (end - start)
    return share.clamp(0, 1) if isinstance(share, Tensor) else min(1, max(0, share))  # type: ignore[return-value]


def remembering_pair(
    world: World,
    memory: str | Memory = "episodic",
    message_length: int = 5,
    symbol_cost: float = 0.05,
    agents: RememberingAgents | None = None,
    feedback: bool = True,
    cost_starts: float = 0.3,
    exploration: float = 0.05,
) -> Pair:
    """Builds a pair of the recall study. Without `feedback`, only the sender has a past.

    `memory` is a name, or a function of the world and the agents' sizes. That returns a module for the sender and one
    for the receiver, or `None` for an agent that has no memory. Both get `past[rounds, horizon, features]`, with the
    latest target first.

    - The sender's takes `(past, targets)`. Its result, [rounds, hidden], adds to the first state of the cell that
      writes the message.
    - The receiver's takes `(past, read, candidates)`, where `read[rounds, prefixes, hidden]` is what it has understood
      before the first symbol and after each one. Its result, [rounds, prefixes, candidates], adds to the scores.
    """
    if not world.horizon:
        raise UserError("these agents need a past: give the world a horizon, such as 8")
    if isinstance(memory, str) and memory not in MEMORIES:
        raise UserError(f"{memory!r} is no memory: {nearest(memory, MEMORIES, 'use one of ' + ', '.join(MEMORIES))}")
    sizes = agents or RememberingAgents()
    shared = Agents(**sizes.model_dump(exclude={"memory_gain"}), message_length=message_length, end_symbol=True)
    build = MEMORIES[memory] if isinstance(memory, str) else memory
    match build(world, sizes):
        case (nn.Module() | None) as recall, (nn.Module() | None) as pointing:
            sender, receiver = Sender(world, shared, recall), Receiver(world, shared, pointing, feedback)
            return Pair(sender, receiver, shared, PickAtAnyEnd(symbol_cost, cost_starts, exploration))
    raise UserError("a memory should return two nn.Modules, one for the sender and one for the receiver")
