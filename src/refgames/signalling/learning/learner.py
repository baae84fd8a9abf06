"""One pair's or population's part of a training: its rounds, its optimisers, its curve and its best weights."""

import logging
import math
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache, partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from refgames.runtime.adam import Adam
from refgames.runtime.errors import UserError
from refgames.runtime.seeds import seed_from
from refgames.signalling.agents import Reconstructor
from refgames.signalling.channel import channels_of
from refgames.signalling.learning.optimisers import Optimisers
from refgames.signalling.objectives import Batch, Guess, Pick
from refgames.signalling.population import has_diverged, in_mode, lacks_gradient, set_mode
from refgames.signalling.seeding import reseed, seeded
from refgames.signalling.worlds import Rounds

log = logging.getLogger(__name__)

_ROUNDS_AT_ONCE = 8192


def tally(loss: Tensor, right: Tensor, lag: Tensor | None) -> Tensor:
    """What a step adds to the curve: its loss, a count of 1, its repeats, the rounds won, and the repeats won."""
    repeats = torch.zeros_like(right) if lag is None else (lag > 0).float()
    return torch.stack([loss.detach(), loss.new_ones(()), repeats.sum(), right.sum(), (right * repeats).sum()]).double()


class Learner:
    """`options` are the arguments of `fit`, as they are for these players."""

    rounds: Rounds
    """Those of the step at hand."""
    begun: Batch
    """All else that its batch will hold."""

    def __init__(self, players: Any, options: Any) -> None:
        self.players, self.options = players, options
        learning = [weight for weight in players.parameters() if weight.requires_grad]
        if not learning:
            raise UserError("no weight can learn: give `fit` an agent that is not frozen")
        _check_options(players, options)
        self.device = learning[0].device
        self.optimisers = Optimisers(players, options.optimiser or Adam, options.learning_rate)
        self.rounds_of = _rounds_by_step(options)
        # Both go by the number of each stretch of `every` steps.
        self.sums: dict[int, Tensor] = {}
        self.measured: dict[int, dict[str, float]] = {}
        self.best: dict[str, Any] = {}
        self.has_stopped = False
        self._last_make_up: list[Any] = []

    def reseed(self, *purpose: object) -> None:
        """Starts this run's stream of random numbers for that purpose."""
        reseed(seed_from(*self.options.seed, *purpose), self.device)

    def begin(self, number: int) -> None:
        """Starts a step: calls `between`, and draws the rounds and who meets whom."""
        options = self.options
        self.reseed("step", number)
        if options.between:
            before = self.players.members()
            options.between(number)
            if self._make_up() != self._last_make_up:
                self._take_in_newcomers(number, *before)
        clock = partial(self._share_done, number)
        temperature = options.temperature(clock()) if options.temperature else None
        if temperature is not None and not temperature > 0:
            raise UserError(f"the temperature is {temperature} at step {number}: keep it above 0")
        self.rounds = self.rounds_of(number)
        self.begun = Batch(None, step=number, clock=clock, temperature=temperature, pairs=self.players.meetings(number))

    def batch(self) -> Batch:
        """The whole batch of the step at hand."""
        return self.begun.holding(self.rounds, self.options.world, self.device)

    def learn(self) -> None:
        """The rest of a step, with the plain modules."""
        batch = self.batch()
        loss, right = self.players(*batch)
        for optimiser in self.optimisers.by_part.values():
            optimiser.zero_grad()
        loss.backward()
        self.finish(tally(loss, right, batch.lag))

    def finish(self, tallied: Tensor) -> None:
        """Ends a step whose gradients are in place."""
        options, begun = self.options, self.begun
        if not begun.step:  # a receiver alone can learn enough for a pair to look trained
            for place, _ in begun.pairs:
                sender = self.players.members()[0][place]
                if lacks_gradient(sender) and not channels_of(sender):
                    raise UserError(
                        "the sender gets no gradient: pass its logits through a Channel, or make it `frozen`"
                    )
        self.optimisers.step(begun.clock)
        stretch, place = divmod(begun.step, options.every)
        self.sums[stretch] = self.sums.get(stretch, 0) + tallied
        is_whole = place + 1 == options.every
        if is_whole or begun.step + 1 == options.steps:
            self._measure(stretch)
        if is_whole and options.patience:  # so that a longer training chooses among the same weights
            self._keep_if_best(stretch)

    def _measure(self, stretch: int) -> None:
        options, measured = self.options, dict[str, float]()
        if options.validation:
            measured["validation_loss"], measured["validation_accuracy"] = self._in_play(options.validation)
        if options.watch:
            self.reseed("watch", stretch)
            with torch.no_grad(), in_mode(self.players, training=False):
                watched = options.watch()
            taken = [*self._row(stretch), *measured]
            measured |= {f"{name}_watched" if name in taken else name: float(value) for name, value in watched.items()}
        self.measured[stretch] = measured
        if options.writer:
            row = self._row(stretch) | measured
            step = row.pop("step")
            for name, value in row.items():
                options.writer.add_scalar(name, value, step)
            options.writer.flush()

    def _keep_if_best(self, stretch: int) -> None:
        measured = self.measured[stretch]
        merit = measured["validation_accuracy"], -measured["validation_loss"]
        if math.isfinite(merit[1]) and (not self.best or merit > self.best["merit"]):
            self.best = {"merit": merit, "stretch": stretch, "weights": deepcopy(self.players.state_dict())}
        self.has_stopped = stretch - self.best.get("stretch", -1) >= self.options.patience

    def _in_play(self, rounds: Rounds) -> tuple[float, float]:
        """The loss and the accuracy with the agents' likeliest symbols."""
        losses = wins = 0
        with seeded(0, self.device), torch.no_grad(), in_mode(self.players, training=False):
            for part in rounds.batches(self.options.batch_size):
                loss, right = self.players(*Batch.of(part, self.options.world, self.device))
                losses += loss * len(right)
                wins += right.sum()
        mean_loss = float(losses) / len(rounds.position)
        return mean_loss, math.nan if math.isnan(mean_loss) else float(wins) / len(rounds.position)

    def _row(self, stretch: int) -> dict[str, float]:
        options = self.options
        loss, steps, repeats, right, right_repeats = self.sums.get(stretch, torch.zeros(5))
        if loss.isnan():  # a choice among NaN wins by chance
            right = right_repeats = loss
        played = steps * options.batch_size
        row = {"loss": loss / steps, "accuracy": right / played}
        if options.world.horizon:
            row["accuracy_new"] = (right - right_repeats) / (played - repeats)
            row["accuracy_repeats"] = right_repeats / repeats
        step = min(options.steps, (stretch + 1) * options.every)
        return {"step": step} | {name: float(value) for name, value in row.items()}

    def latest(self) -> dict[str, float]:
        """The loss of the present stretch, and what was last measured."""
        return {"loss": self._row(max(self.sums, default=0))["loss"]} | self.measured.get(
            max(self.measured, default=0), {}
        )

    def end(self) -> pd.DataFrame:
        """Puts the best weights back, warns of what is amiss, and returns the curve."""
        options, rows = self.options, [self._row(stretch) | self.measured.get(stretch, {}) for stretch in self.sums]
        curve = pd.DataFrame(rows or None, columns=None if rows else [*self._row(0)])
        kept = self.best.get("stretch", max(self.sums, default=0))
        if options.patience:
            curve["is_kept"] = [stretch == kept for stretch in self.sums]
        if self.best:
            self.players.load_state_dict(self.best["weights"])
        if has_diverged(self.players):
            log.warning("the training diverged: some weights are NaN or infinite, so these agents get no score")
        elif options.steps >= 50 and options.batch_size >= 32 and not options.between:  # or they could differ by chance
            with seeded(0, self.device):
                in_play = self._in_play(self.rounds_of(0))[1]
            if in_play < (in_training := self._row(kept)["accuracy"]) - 0.3:
                log.warning(
                    f"the agents win {in_training:.2f} of their rounds in training, but {in_play:.2f} in play. Their "
                    "soft symbols may carry more than their likeliest one: try the estimator straight_through"
                )
        return curve

    def _share_done(self, number: int) -> float:
        self.options.checkpoints.follows_a_schedule = True
        return number / self.options.steps

    def _make_up(self) -> list[Any]:
        """What `between` may change: the modules and their modes, and which of their weights learn."""
        modules = list(self.players.modules())
        weights = (weight for module in modules for weight in module._parameters.values() if weight is not None)
        return [modules, [module.training for module in modules], [weight.requires_grad for weight in weights]]

    def _take_in_newcomers(self, number: int, senders: list[nn.Module], receivers: list[nn.Module]) -> None:
        now = self.players.members()
        if [*map(len, now)] != [len(senders), len(receivers)]:
            raise UserError("`between` changed the size of the population: put each new agent in an old one's place")
        set_mode(self.players.to(self.device), training=True)
        self.optimisers.follow()
        self._last_make_up = self._make_up()
        if now[0] != senders:
            self.check(number)

    def check(self, number: int) -> None:
        """Tries the world and the senders. It leaves the random numbers as they were, so that it sways no result."""
        world = self.options.world
        with seeded(0, self.device), torch.no_grad():
            rounds = self.rounds_of(number)
            if not ((rounds.candidates >= 1) & (rounds.candidates <= world.objects.values)).all():
                raise UserError(f"the world drew values outside its objects': count from 1 to {world.objects.values}")
            self.players.check_senders(Batch.of(rounds, world, self.device))

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.players.state_dict(),
            "learning": [weight.requires_grad for weight in self.players.parameters()],
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers.by_part.values()],
            "notes": [self.sums, self.measured, self.best, self.has_stopped],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.players.load_state_dict(state["weights"])
        for weight, learns in zip(self.players.parameters(), state["learning"], strict=True):
            weight.requires_grad_(learns)
        set_mode(self.players, training=True)
        for optimiser, saved in zip(self.optimisers.by_part.values(), state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        sums, self.measured, self.best, self.has_stopped = state["notes"]
        self.sums = {stretch: total.to(self.device) for stretch, total in sums.items()}


def _check_options(players: Any, options: Any) -> None:
    if min(options.batch_size, options.every) < 1 or options.steps < 0:
        raise UserError("batch_size and every should be at least 1, and steps at least 0")
    if not isinstance(options.validation, Rounds | None):
        raise UserError('`validation` should be rounds, such as world.draw(500, seed=0, held_out="validation")')
    if options.patience is not None and (options.patience < 1 or not options.validation):
        raise UserError("patience counts rows of the curve without a better score: give at least 1, and `validation`")
    if options.temperature is not None and not callable(options.temperature):
        raise UserError("`temperature` should be a function of the share done: set a fixed one in Agents")
    if options.temperature and players.agents.estimator not in ("gumbel", "straight_through"):
        raise UserError(f"the estimator {players.agents.estimator} has no temperature: leave that option out")
    if any(type(agent) is Reconstructor for agent in players.members()[1]) and type(players.objective) in (Pick, Guess):
        raise UserError("a Reconstructor names the target: give the pair the objective Reconstruct(world)")


def _rounds_by_step(options: Any) -> Callable[[int], Rounds]:
    """The rounds of each step. They depend on no earlier step, so a training can go on from any."""
    world, given, size, seed = options.world, options.rounds, options.batch_size, options.seed
    if given is not None:
        kept = given if isinstance(given, Rounds) else world.draw(given, seed_from(*seed, "training"))
        return lambda _: kept.take(torch.randint(len(kept.position), (size,)).numpy())
    together = max(1, _ROUNDS_AT_ONCE // size)
    drawn = lru_cache(1)(lambda part: world.draw(together * size, seed_from(*seed, "training", part)).batches(size))
    return lambda step: drawn(step // together)[step % together]
