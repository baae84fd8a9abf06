"""Senders and receivers that play together: who meets whom, and who is replaced when."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import groupby, product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.nn.modules.module import register_module_forward_pre_hook

from refgames.config.plugins import expect_shape
from refgames.runtime.errors import UserError
from refgames.runtime.seeds import random_states, restore_random_states
from refgames.signalling.channel import (
    ANNEALED,
    Channel,
    are_shares,
    channels_of,
    hardened,
    straight_through,
    take_draws,
    transmit,
)
from refgames.signalling.objectives import Batch, Objective, Pick, Turn, in_two_parts, is_right
from refgames.signalling.settings import END, Agents

Pairing = Callable[[int, int, int], Iterable[tuple[int, int]]]
"""From a step and the numbers of senders and receivers, to the pairs that play its batch."""
# From its distractors, a receiver could tell the target.
_ON_REQUEST = {"sender": ("past", "distractors", "messages"), "receiver": ("past",)}


def everyone(step: int, senders: int, receivers: int) -> Iterable[tuple[int, int]]:
    return product(range(senders), range(receivers))


def at_random(step: int, senders: int, receivers: int) -> Iterable[tuple[int, int]]:
    """A pairing that draws one sender and one receiver for each batch."""
    return [divmod(int(torch.randint(senders * receivers, ())), receivers)] if senders * receivers > 1 else [(0, 0)]


class Caller:
    """Calls an agent. It gets the usual arguments in order, and any of `_ON_REQUEST` that its `forward` names."""

    _returns_chances: bool | None = None

    def __init__(self, agent: nn.Module, role: str) -> None:
        if not isinstance(agent, nn.Module):
            raise UserError(f"an agent is a {type(agent).__name__}: give an nn.Module")
        parameters = list(inspect.signature(agent.forward).parameters.values())
        self.agent, self.channels = agent, channels_of(agent)
        self.asks = [parameter.name for parameter in parameters[1:] if parameter.name in _ON_REQUEST[role]]
        takes_any = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
        self.count = None if takes_any else len(parameters) - len(self.asks)

    def __call__(self, batch: Batch, *usual: Tensor) -> Any:
        return self.agent(*usual[: self.count], **{name: getattr(batch, name) for name in self.asks})

    def speak(self, batch: Batch) -> tuple[Tensor, Any]:
        """A sender's symbols, and whatever it returns beside them."""
        return in_two_parts(self(batch, batch.targets))

    def returns_chances(self, batch: Batch, symbols: Tensor) -> bool:
        """Whether a sender's symbols are soft and not drawn. Through those a receiver would hear more than in play."""
        if self._returns_chances is None:
            is_soft = are_shares(symbols) and symbols.amax(2).min() < 1 - 1e-6
            self._returns_chances = bool(is_soft) and not self._draws(batch)
        return self._returns_chances

    @torch.no_grad()
    def _draws(self, batch: Batch) -> bool:
        """Whether two calls differ by more than dropout. They leave its statistics and the random numbers alone."""
        states, modes = random_states(), {module: module.training for module in self.agent.modules()}
        for module in modes:
            module.training &= not type(module).__module__.startswith("torch.nn")
        first, second = (self.speak(batch)[0] for _ in range(2))
        for module, mode in modes.items():
            module.training = mode
        restore_random_states(states)
        return not torch.allclose(first, second)


class Players(nn.Module):
    """What `fit` trains, and `play` evaluates. `agents` holds the settings of the channel."""

    baseline: Tensor
    """For each sender, its mean loss so far."""
    batches: Tensor

    def __init__(self, senders: int, agents: Agents, objective: Objective | None, pairing: Pairing) -> None:
        super().__init__()
        if not isinstance(objective, Objective | None):
            raise UserError(f"{objective!r} is no objective: give one such as Pick(), with its brackets")
        self.agents, self.objective, self.pairing = agents, objective or Pick(), pairing
        self._callers: dict[tuple[str, int], Caller] = {}
        for name in ("baseline", "batches"):
            self.register_buffer(name, torch.zeros(senders).squeeze(0))

    def members(self) -> tuple[list[nn.Module], list[nn.Module]]:
        """The senders and the receivers. Any may have been put in another's place."""
        raise NotImplementedError

    def meetings(self, step: int) -> list[tuple[int, int]]:
        """The senders and receivers that play the batch of this step, by their places."""
        senders, receivers = map(len, self.members())
        pairs = sorted(self.pairing(step, senders, receivers))
        if not pairs or not all(_is_among(pair, senders, receivers) for pair in pairs):
            raise UserError(f"the pairing gave {pairs}: return a list of (sender, receiver), each counted from 0")
        return pairs

    def forward(self, *parts: Any) -> tuple[Tensor, Tensor]:
        """From the fields of a `Batch` to its mean loss, and for each round the share of the pairs that won it."""
        batch = Batch(*parts)
        pairs = batch.pairs or self.meetings(batch.step)
        losses, wins = [], []
        before = ANNEALED.set(batch.temperature)
        try:
            for sender, meetings in groupby(pairs, lambda pair: pair[0]):
                loss, won = self._play(batch, sender, [receiver for _, receiver in meetings])
                losses.append(loss)
                wins += won
        finally:
            ANNEALED.reset(before)
        return _mean(losses), _mean(wins)

    def speak(self, batch: Batch, sender: int = 0) -> Tensor:
        """The messages, [rounds, length]. Continuous ones have a third axis."""
        symbols, _ = self._caller("sender", sender).speak(batch)
        if self.agents.is_continuous:
            return symbols
        messages = symbols.argmax(2)
        return messages * (messages != END).long().cumprod(1) if self.agents.end_symbol else messages

    def choose(self, messages: Tensor, batch: Batch, receiver: int = 0) -> Tensor:
        symbols = messages if self.agents.is_continuous else one_hot(messages.long(), self.agents.vocabulary).float()
        heard, said = transmit(symbols, self.agents)
        answer = self._caller("receiver", receiver)(batch, heard, batch.candidates)
        return self._choice(Turn(batch, heard, said, answer))

    def check_senders(self, batch: Batch) -> None:
        """Before training, and whenever one has been replaced. Otherwise a fault could pass for a perfect score."""
        agents = self.agents
        if agents.length_penalty:
            raise UserError("length_penalty is the temporal study's alone: set end_symbol and symbol_cost instead")
        axes = {"rounds": len(batch.targets), "length": agents.message_length, "vocabulary": agents.vocabulary}
        for index in range(len(self.members()[0])):
            speaker, called = self._caller("sender", index), list[nn.Module]()
            with register_module_forward_pre_hook(lambda module, _, called=called: called.append(module)):
                symbols, _ = speaker.speak(batch)
            if any(isinstance(module, Channel) and module not in speaker.channels for module in called):
                raise UserError("the sender calls a Channel that it does not hold: build it once, as self.channel")
            take_draws(speaker.channels)
            expect_shape("the sender's symbols", symbols, **axes)
            if not agents.is_continuous and not are_shares(symbols):
                raise UserError("the sender's symbols are not shares that sum to 1: pass its logits through a Channel")
            settings = {(channel.estimator, channel.temperature) for channel in speaker.channels if channel.training}
            if settings - {(agents.estimator, agents.temperature)}:
                raise UserError("the sender's Channel has another estimator or temperature: build it with these Agents")

    def _choice(self, turn: Turn) -> Tensor:
        choice, shown = self.objective.choice(turn), turn.batch.candidates
        if choice.dim() == 1 and shown is not None and shown.shape[1] == 1:
            mend = "give the world distractors, or have the objective name the object, as Reconstruct(world) does"
            raise UserError(f"the receiver picks from a single candidate, and cannot lose: {mend}")
        return choice

    def _caller(self, role: str, index: int) -> Caller:
        agent = self.members()[role == "receiver"][index]
        known = self._callers.get((role, index))
        if known and known.agent is agent:
            return known
        if known and role == "sender":  # a new one has no losses so far
            self.baseline.view(-1)[index] = self.batches.view(-1)[index] = 0
        caller = self._callers[role, index] = Caller(agent, role)
        return caller

    def _play(self, batch: Batch, sender: int, receivers: list[int]) -> tuple[Tensor, list[Tensor]]:
        """All its receivers hear the same message, and the sender gets the mean of their losses."""
        symbols, aside, drawn = self._sample(batch, sender)
        heard, said = transmit(symbols, self.agents)
        answers = (self._caller("receiver", receiver)(batch, heard, batch.candidates) for receiver in receivers)
        turns = [Turn(batch, heard, said, answer, aside) for answer in answers]
        losses = _mean([self.objective.losses(turn) for turn in turns])
        if losses.shape != said.shape[:1]:
            raise UserError(f"the objective's losses have the shape {list(losses.shape)}: return one for each round")
        if self.agents.symbol_cost:
            losses = losses + self.agents.symbol_cost * said.sum(1)
        loss = losses.mean()
        if drawn:
            loss = loss + self._reinforcement(sender, losses.detach(), said, *drawn)
        return loss, [is_right(self._choice(turn), batch.position, batch.objects).float() for turn in turns]

    def _sample(self, batch: Batch, sender: int) -> tuple[Tensor, Any, list[Tensor]]:
        """A sender without a `Channel` returns shares, to which the estimator is applied here."""
        speaker, estimator = self._caller("sender", sender), self.agents.estimator
        take_draws(channels := speaker.channels)  # of a call from outside
        symbols, aside = speaker.speak(batch)
        if channels or self.agents.is_continuous:
            pass
        elif not speaker.agent.training:
            symbols = hardened(symbols)
        elif estimator == "straight_through":
            symbols = straight_through(symbols)
        elif estimator == "reinforce" or speaker.returns_chances(batch, symbols):
            channels = [Channel(self.agents)]
            symbols = channels[0](symbols.clamp(min=1e-12).log())
        return symbols, aside, take_draws(channels)

    def _reinforcement(self, sender: int, losses: Tensor, said: Tensor, log_probs: Tensor, entropies: Tensor) -> Tensor:
        """Zero, but with the sender's gradient: toward messages that did better than the baseline."""
        if self.agents.end_symbol:
            log_probs, entropies = log_probs * said, (entropies * said).sum(1) / said.sum(1)
        baseline, batches = self.baseline.view(-1)[sender], self.batches.view(-1)[sender]
        is_of_the_batch = self.agents.baseline == "batch" and len(losses) > 1  # one round cannot be its own baseline
        advantages = losses - (losses.mean() if is_of_the_batch else baseline)
        term = (advantages * log_probs.sum(1)).mean() - self.agents.entropy_bonus * entropies.mean()
        batches += 1
        baseline += (losses.mean() - baseline) / batches
        return term - term.detach()


class Pair(Players):
    """A sender and a receiver, with the settings of their channel and their objective."""

    def __init__(
        self, sender: nn.Module, receiver: nn.Module, agents: Agents, objective: Objective | None = None
    ) -> None:
        super().__init__(1, agents, objective, everyone)
        self.sender, self.receiver = sender, receiver

    def members(self) -> tuple[list[nn.Module], list[nn.Module]]:
        return [self.sender], [self.receiver]


class Population(Players):
    """Several senders and receivers, and the `pairing` that says who plays whom.

    By default every sender plays each batch with every receiver, and the loss is the mean over the pairs. A pairing of
    your own takes the step and the numbers of senders and receivers, and returns pairs, such as `[(0, 1), (1, 0)]`.
    """

    def __init__(
        self,
        senders: Sequence[nn.Module],
        receivers: Sequence[nn.Module],
        agents: Agents,
        objective: Objective | None = None,
        pairing: Pairing = everyone,
    ) -> None:
        for kind, members in (("senders", senders), ("receivers", receivers)):
            if not isinstance(members, list | tuple | nn.ModuleList) or not 0 < len(set(members)) == len(members):
                raise UserError(f"a population's {kind} should be a list of different modules: build each one anew")
        super().__init__(len(senders), agents, objective, pairing)
        self.senders, self.receivers = nn.ModuleList(senders), nn.ModuleList(receivers)

    def members(self) -> tuple[list[nn.Module], list[nn.Module]]:
        return [*self.senders], [*self.receivers]


def _is_among(pair: tuple[int, int], senders: int, receivers: int) -> bool:
    """Whether a user's pairing has given a sender and a receiver that exist."""
    match pair:
        case sender, receiver:
            return 0 <= sender < senders and 0 <= receiver < receivers
    return False


def _mean(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.stack(tensors).mean(0)


def replacing(
    agents: nn.ModuleList, new: Callable[[], nn.Module], lifetime: int, together: bool = False
) -> Callable[[int], None]:
    """A `between` for `fit`, by which each agent gives way after `lifetime` steps to one that `new` builds.

    They do so in turn, at even gaps, unless it is `together`. With a lifetime of 0, none ever does.

    With `together=True`, `replacing` replaces all its agents at once. It counts the steps of one `fit`. A function of
    your own may also assign a new agent to `population.senders[0]` or `pair.receiver`. A newcomer starts with a fresh
    optimiser, and a new sender with a fresh baseline.
    """
    if not isinstance(agents, nn.ModuleList):
        raise UserError("`replacing` changes a population: give it `population.senders` or `population.receivers`")

    def between(step: int) -> None:
        for place in range(len(agents)) if lifetime and step else ():
            if (step + (0 if together else place * lifetime // len(agents))) % lifetime == 0:
                agents[place] = new()

    return between


def frozen(agent: nn.Module) -> nn.Module:
    """A copy that `fit` leaves as it is. A frozen sender always says its likeliest symbols.

    A part of an agent can be frozen too, such as a pretrained encoder. It then keeps its batch statistics, and has no
    dropout.
    """
    take_draws(channels_of(agent))  # which cannot be copied
    copy: Any = deepcopy(agent).requires_grad_(False)
    copy.is_frozen = True  # for one that has no weights to tell by
    return copy


def set_mode(players: Any, training: bool) -> None:
    """A frozen agent, or part of one, is always as in evaluation, so that its statistics stay and nothing drops out."""
    players.train(training)
    for agent in (agent for role in players.members() for agent in role) if training else ():
        for module in (module for part in agent.modules() if _is_frozen(part) for module in part.modules()):
            # The gradient must still pass through a learning sender's channel, and through cuDNN's recurrent cells.
            is_on_a_card = isinstance(module, nn.RNNBase) and not next(module.parameters()).is_cpu
            module.training = is_on_a_card or (isinstance(module, Channel) and not _is_frozen(agent))


def has_diverged(module: nn.Module) -> bool:
    """Whether some weight of a module is NaN or infinite."""
    return not all(weight.isfinite().all() for weight in module.parameters() if not nn.parameter.is_lazy(weight))


def lacks_gradient(sender: nn.Module) -> bool:
    """Whether it has weights that learn, and the backward pass has reached none of them."""
    learning = [weight for weight in sender.parameters() if weight.requires_grad]
    return bool(learning) and all(weight.grad is None for weight in learning)


def _is_frozen(module: nn.Module) -> bool:
    if weights := list(module.parameters()):
        return not any(weight.requires_grad for weight in weights)
    return getattr(module, "is_frozen", False)


@contextmanager
def in_mode(players: nn.Module, training: bool) -> Iterator[None]:
    before = {module: module.training for module in players.modules()}
    set_mode(players, training)
    try:
        yield
    finally:
        for module, mode in before.items():
            module.training = mode
