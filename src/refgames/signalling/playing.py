"""The one evaluation: agents play rounds, then play them again under each control, and all is recorded."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator

from refgames.runtime.errors import UserError
from refgames.runtime.seeds import seed_from
from refgames.signalling.channel import channels_of, gumbel_like
from refgames.signalling.objectives import Batch, is_right
from refgames.signalling.population import Players, has_diverged, in_mode
from refgames.signalling.records import Log
from refgames.signalling.seeding import Seed, as_coordinates, seeded
from refgames.signalling.settings import Agents
from refgames.signalling.worlds import Rounds, Side, World, past_of

logger = logging.getLogger(__name__)


class Team(Protocol):
    """One pair or several, each with rounds of its own. It is given a batch at a time."""

    def speak(self, rounds: Sequence[Rounds]) -> np.ndarray:
        """[pairs, rounds, length]."""

    def choose(self, rounds: Sequence[Rounds]) -> np.ndarray:
        """[pairs, rounds, ...], on hearing the rounds' `messages`."""


class Replay(NamedTuple):
    rounds: Rounds
    order: np.ndarray | slice = slice(None)
    """Of the original rounds, in which they are played."""


Control = Callable[[Rounds, Generator], Rounds | Replay]
"""From rounds with their messages, to what the receiver is given in their place."""


def _shuffled(rounds: Rounds, rng: Generator) -> Replay:
    """The same rounds in a random order, each with its own message and candidates."""
    mixed = rounds.take(order := rng.permutation(len(rounds.position)))
    return Replay(
        mixed._replace(past=None if mixed.past is None else past_of(mixed.targets, mixed.past.shape[1])), order
    )


def _other_history(rounds: Rounds, _: Generator) -> Rounds:
    assert rounds.past is not None
    return rounds._replace(past=np.roll(rounds.past, len(rounds.past) // 2, 0))


def _scrambled(rounds: Rounds, rng: Generator) -> Rounds:
    assert rounds.past is not None
    lags = rng.permuted(np.indices(rounds.past.shape[:2])[1], axis=1)
    return rounds._replace(past=np.take_along_axis(rounds.past, lags[..., None], 1))


def _deaf(rounds: Rounds, rng: Generator) -> Rounds:
    assert rounds.messages is not None
    return rounds._replace(messages=rng.permutation(rounds.messages))


CONTROLS: dict[str, Control] = {
    "shuffled": _shuffled,
    "other_history": _other_history,
    "scrambled": _scrambled,
    "deaf": _deaf,
}


def evaluate(
    team: Team,
    agents: Agents,
    rounds: Sequence[Rounds],
    batch_size: int,
    controls: Mapping[str, Control],
    seeds: Sequence[int],
) -> Iterator[Log]:
    """A log for each pair of the team. Each has its seed, for the controls."""

    def in_batches(work: Callable[[Sequence[Rounds]], np.ndarray], played: Sequence[Rounds]) -> np.ndarray:
        batches = zip(*(stream.batches(batch_size) for stream in played), strict=True)
        return np.concatenate([*map(work, batches)], 1)

    kind = np.float32 if agents.is_continuous else np.min_scalar_type(agents.vocabulary - 1)
    messages = in_batches(team.speak, rounds).astype(kind)
    rounds = [stream._replace(messages=said) for stream, said in zip(rounds, messages, strict=True)]
    choices, rngs = in_batches(team.choose, rounds), [*map(np.random.default_rng, seeds)]
    under: list[dict[str, np.ndarray]] = [{} for _ in rounds]
    for name, control in controls.items():
        changed = map(control, map(deepcopy, rounds), rngs)
        replays = [change if isinstance(change, Replay) else Replay(change) for change in changed]
        chosen = in_batches(team.choose, [replay.rounds for replay in replays])
        for outcomes, (stream, order), choice in zip(under, replays, chosen, strict=True):
            outcomes[name] = np.empty(choices.shape[1], bool)
            outcomes[name][order] = is_right(choice, stream.position, stream.targets)
    for stream, said, choice, outcomes in zip(rounds, messages, choices, under, strict=True):
        played = (stream.targets, said, is_right(choice, stream.position, stream.targets))
        shown = (stream.candidates, stream.position, choice)
        yield Log(
            None, "", True, *played, outcomes.pop("shuffled", None), outcomes, *shown, end_symbol=agents.end_symbol
        )


class OnePair(NamedTuple):
    """A sender and a receiver of some players, as a team."""

    players: Players
    world: World
    sender: int = 0
    receiver: int = 0

    @torch.no_grad()
    def speak(self, rounds: Sequence[Rounds]) -> np.ndarray:
        return self.players.speak(self._batch(*rounds), self.sender).cpu().numpy()[None]

    @torch.no_grad()
    def choose(self, rounds: Sequence[Rounds]) -> np.ndarray:
        batch = self._batch(*rounds)
        return self.players.choose(batch.messages, batch, self.receiver).cpu().numpy()[None]

    @property
    def device(self) -> torch.device:
        return next(self.players.parameters(), self.players.baseline).device

    def _batch(self, rounds: Rounds) -> Batch:
        return Batch.of(rounds, self.world, self.device)


def play(
    players: Players,
    world: World,
    rounds: int | Rounds = 2000,
    *,
    held_out: Side = False,
    sampled: str | None = None,
    sender: int = 0,
    receiver: int = 0,
    controls: Mapping[str, Control] | None = None,
    batch_size: int = 128,
    seed: Seed | None = None,
) -> Log:
    """The record of so many new rounds, or of those that are given. Agents take their likeliest choices,
    unless they are `sampled`, which may be "sender", "receiver" or "both".

    Unless `controls` names others, the receiver plays them again under each of `CONTROLS` that the world allows:

    - `shuffled` puts the rounds in a random order.
    - `deaf` gives each round another's message.
    - `other_history` gives each round another's past, and `scrambled` mixes its own. These two need a horizon.

    For the control "untrained", call `play` before `fit`.

    If a weight or a score is NaN, the agents have made no choices, and each round's outcome is NaN.

    Give it a `seed` to have several pairs play the same rounds.

    `controls={"name": function}` runs your controls in the place of ours. Such a function takes the `Rounds`, with
    their `messages`, and a numpy generator, and returns changed rounds.
    """
    name = held_out if isinstance(held_out, str) else "unseen" if held_out else "usual"
    coordinates = as_coordinates(seed)
    if sampled not in (None, "receiver") + (() if players.agents.is_continuous else ("sender", "both")):
        raise UserError(f'sampled is {sampled!r}: use "receiver" or, for messages of symbols, "sender" or "both"')
    for role, index, members in zip(("sender", "receiver"), (sender, receiver), players.members(), strict=True):
        if not 0 <= index < len(members):
            raise UserError(f"there is no {role} {index}: use a number from 0 to {len(members) - 1}")
    if isinstance(rounds, Rounds):
        if held_out and not world.objects.are_on(held_out, rounds.targets).all():
            raise UserError("these rounds' targets are not held out: draw them as world.each_once(held_out=True) does")
    elif rounds < 1:
        raise UserError(f"rounds is {rounds}: play at least one")
    else:
        rounds = world.draw(rounds, seed_from(*coordinates, "test", name), held_out)
    if controls is None:
        controls = {name: CONTROLS[name] for name in ("shuffled", "deaf")} if rounds.past is None else CONTROLS
    team = OnePair(players, world, sender, receiver)
    speaker, listener = players.members()[0][sender], players.members()[1][receiver]
    faults = [has_diverged(speaker), has_diverged(listener)]

    def watch(*passed: Any, is_sampled: bool, are_chances: bool = False) -> Any:
        """A hook that notes any NaN in what it is passed last. Of several parts, the first are the scores.

        If they are sampled, it adds noise under which the largest is a draw from their softmax.
        """
        has_parts = isinstance(passed[-1], tuple | list)
        scores, *others = passed[-1] if has_parts else passed[-1:]
        faults.append(bool(scores.isnan().any()))
        if not is_sampled:
            return None
        shaken = (scores.log() if are_chances else scores) + gumbel_like(scores)
        return (shaken, *others) if has_parts else shaken

    channels = channels_of(speaker)
    draws_symbols = sampled in ("sender", "both")
    with seeded(seed_from(*coordinates, "noise", name), team.device), in_mode(players, False), ExitStack() as hooks:
        for channel in channels:  # whose argmax would hide a NaN
            hooks.enter_context(channel.register_forward_pre_hook(partial(watch, is_sampled=draws_symbols)))
        # A sender without a channel returns its chances.
        hooks.enter_context(
            speaker.register_forward_hook(partial(watch, is_sampled=draws_symbols and not channels, are_chances=True))
        )
        hooks.enter_context(listener.register_forward_hook(partial(watch, is_sampled=sampled in ("receiver", "both"))))
        (log,) = evaluate(
            team, players.agents, [rounds], batch_size, controls, [seed_from(*coordinates, "controls", name)]
        )
    if any(faults):
        logger.warning("the agents' weights or scores are NaN, as after a training that diverged, so no round counts")
        log = log.without_outcomes()
    return log._replace(eval_env=name, sender=sender, receiver=receiver)
