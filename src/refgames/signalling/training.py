"""The one loop in which all agents of signalling games train, and `fit`, which puts plain modules through it."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Protocol

import pandas as pd
import torch
from torch import Tensor, nn

from refgames.runtime.adam import Adam
from refgames.runtime.errors import UserError
from refgames.runtime.progress import with_bar
from refgames.runtime.seeds import seed_from
from refgames.signalling.objectives import Batch
from refgames.signalling.population import has_diverged, in_mode, set_mode
from refgames.signalling.worlds import Rounds, World
from refgames.storage.checkpoints import Checkpoints

log = logging.getLogger(__name__)

Seed = int | tuple[object, ...]
_ROUNDS_AT_ONCE = 8192
_CPU = torch.device("cpu")


class Learner(Protocol):
    kernels: str
    """What does its arithmetic, for the provenance."""

    def step(self, number: int) -> Tensor:
        """Returns numbers to add up for the learning curve, without waiting for the device."""

    def mean_loss(self, sums: Tensor, steps: int) -> float: ...

    def state(self) -> dict[str, Any]:
        """Tensors and plain values: what `restore` needs to go on from here."""

    def restore(self, state: dict[str, Any]) -> None: ...


def train(learner: Learner, steps: int, every: int, checkpoints: Checkpoints) -> dict[int, Tensor]:
    """The sums over each stretch of `every` steps, by its number."""
    sums: dict[int, Tensor] = {}

    def restore(state: dict[str, Any]) -> None:
        sums.update(state["sums"])
        learner.restore(state)

    def loss(step: int) -> float:
        return learner.mean_loss(sums[step // every], step % every + 1) if step // every in sums else float("nan")

    counting = checkpoints.count(steps, lambda: {**learner.state(), "sums": sums}, restore, learner.kernels, loss)
    for step in with_bar(counting, steps, loss):
        numbers, stretch = learner.step(step), step // every
        sums[stretch] = sums[stretch].to(numbers.device) + numbers if stretch in sums else numbers
    return {stretch: total.cpu() for stretch, total in sums.items()}


def fit(
    players: nn.Module,
    world: World,
    steps: int,
    *,
    batch_size: int = 128,
    learning_rate: float | Callable[[float], float] = 0.001,
    rounds: int | Rounds | None = None,
    between: Callable[[int], object] | None = None,
    watch: Callable[[], Mapping[str, Any]] | None = None,
    every: int = 100,
    seed: Seed | None = None,
    checkpoints: Checkpoints | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Train with Adam, and return the learning curve, which has a row for every so many steps.

    Each batch is new, consecutive rounds, unless it is sampled from `rounds`, which may be a number to draw once.
    `learning_rate` may be a function of the share of the steps that is done. `between` is called before each step with
    its number, and may replace agents. `watch` gives further columns of the curve.
    """
    if not isinstance(world, World):
        raise UserError(f"the second argument of `fit` is {type(world).__name__}: give a World, as World(objects, …)")
    if min(batch_size, every) < 1 or steps < 0:
        raise UserError("batch_size and every should be at least 1, and steps at least 0")
    coordinates = as_coordinates(seed)
    players = players.to(device) if device else players
    batches = _batches(world, rounds, batch_size, coordinates)
    checkpoints = checkpoints or Checkpoints()
    learner = PlainLearner(
        players, world, batches, coordinates, steps, learning_rate, between, watch, every, checkpoints
    )
    with seeded(0, learner.device), in_mode(players, training=True), _without_denormals():
        learner.check(0)
        sums = train(learner, steps, every, checkpoints)
    table = pd.DataFrame(
        [total.tolist() for total in sums.values()], [*sums], ["loss", "steps", "old", "right", "right_old"]
    )
    table.loc[table["loss"].isna(), ["right", "right_old"]] = float("nan")  # a choice among NaN wins by chance
    played = table["steps"] * batch_size
    curve = {
        "step": [min(steps, (stretch + 1) * every) for stretch in sums],
        "loss": table["loss"] / table["steps"],
        "accuracy": table["right"] / played,
        "accuracy_new": (table["right"] - table["right_old"]) / (played - table["old"]),
        "accuracy_repeats": table["right_old"] / table["old"],
    }
    shown = pd.DataFrame(curve, table.index).iloc[:, : None if world.horizon else -2]
    if has_diverged(players):
        log.warning("the training diverged: some weights are NaN or infinite, so these agents get no score")
    elif steps >= 50 and batch_size >= 32 and not between:  # or the two could differ by chance
        in_training, in_play = shown["accuracy"].iloc[-1], learner.accuracy_in_play()
        if in_play < in_training - 0.3:
            cause = "soft symbols may carry more than their likeliest one: try the estimator straight_through"
            log.warning(
                "the agents win %.2f of their rounds in training, but %.2f in play. Their %s",
                in_training,
                in_play,
                cause,
            )
    watched = pd.DataFrame.from_dict(learner.watched, "index").rename(
        columns={name: f"{name}_watched" for name in shown}
    )
    return shown.join(watched).reset_index(drop=True)


def _batches(world: World, rounds: int | Rounds | None, size: int, seed: tuple[object, ...]) -> Callable[[int], Rounds]:
    """The batch of each step. It depends on no earlier step, so a training can go on from any."""
    if rounds is not None:
        kept = rounds if isinstance(rounds, Rounds) else world.draw(rounds, seed_from(*seed, "training"))
        return lambda _: kept.take(torch.randint(len(kept.position), (size,)).numpy())
    together = max(1, _ROUNDS_AT_ONCE // size)
    drawn = lru_cache(1)(lambda part: world.draw(together * size, seed_from(*seed, "training", part)))
    return lambda step: drawn(step // together).take(slice(step % together * size, (step % together + 1) * size))


@dataclass
class PlainLearner:
    players: Any
    world: World
    batches: Callable[[int], Rounds]
    seed: tuple[object, ...]
    steps: int
    rate: float | Callable[[float], float]
    between: Callable[[int], object] | None
    watch: Callable[[], Mapping[str, Any]] | None
    every: int
    checkpoints: Checkpoints
    kernels: str = "plain modules"

    def __post_init__(self) -> None:
        weights = [*self.players.parameters()]
        if not any(weight.requires_grad for weight in weights):
            raise UserError("no weight can learn: give `fit` an agent that is not frozen")
        self.optimiser, self.device = Adam(weights, 0), weights[0].device
        self.watched: dict[int, dict[str, float]] = {}
        self._last_make_up: list[Any] = []

    def step(self, number: int) -> Tensor:
        """The loss, a count of 1, the repeats, the rounds won, and the repeats won."""
        _reseed(seed_from(*self.seed, "step", number), self.device)
        if self.between:
            before = self.players.members()
            self.between(number)
            if self._make_up() != self._last_make_up:
                self._take_in_newcomers(number, *before)
        batch = Batch.of(self.batches(number), self.world, self.device)
        loss, right = self.players(*batch._replace(step=number, clock=partial(self._share_done, number)))
        self.optimiser.rate = self.rate(self._share_done(number)) if callable(self.rate) else self.rate
        self.optimiser.descend(loss)
        if self.watch and ((number + 1) % self.every == 0 or number + 1 == self.steps):
            with torch.no_grad(), in_mode(self.players, training=False):
                self.watched[number // self.every] = {name: float(value) for name, value in self.watch().items()}
        old = torch.zeros_like(right) if batch.lag is None else (batch.lag > 0).float()
        return torch.stack([loss.detach(), loss.new_ones(()), old.sum(), right.sum(), right @ old]).double()

    def _make_up(self) -> list[Any]:
        """What `between` may change: the modules and their modes, and which of their weights learn."""
        modules = list(self.players.modules())
        learning = [
            weight.requires_grad for module in modules for weight in module._parameters.values() if weight is not None
        ]
        return [modules, [module.training for module in modules], learning]

    def _share_done(self, number: int) -> float:
        self.checkpoints.follows_a_schedule = True
        return number / self.steps

    def accuracy_in_play(self) -> float:
        with seeded(0, self.device), torch.no_grad(), in_mode(self.players, training=False):
            return float(self.players(*Batch.of(self.batches(0), self.world, self.device))[1].mean())

    def _take_in_newcomers(self, number: int, senders: list[nn.Module], receivers: list[nn.Module]) -> None:
        now = self.players.members()
        if [*map(len, now)] != [len(senders), len(receivers)]:
            raise UserError("`between` changed the size of the population: put each new agent in an old one's place")
        set_mode(self.players.to(self.device), training=True)
        self.optimiser.follow(self.players.parameters())
        self._last_make_up = self._make_up()
        if now[0] != senders:
            self.check(number)

    def check(self, number: int) -> None:
        """It leaves the random numbers as they were, so that it sways no result."""
        with seeded(0, self.device), torch.no_grad():
            rounds = self.batches(number)
            if not ((rounds.candidates >= 1) & (rounds.candidates <= self.world.objects.values)).all():
                raise UserError(
                    f"the world drew values outside its objects': count from 1 to {self.world.objects.values}"
                )
            self.players.check_senders(Batch.of(rounds, self.world, self.device))

    def mean_loss(self, sums: Tensor, steps: int) -> float:
        return float(sums[0] / sums[1])

    def state(self) -> dict[str, Any]:
        learning = [weight.requires_grad for weight in self.players.parameters()]
        parts = {"weights": self.players.state_dict(), "optimiser": self.optimiser.state_dict()}
        return {**parts, "learning": learning, "watched": self.watched}

    def restore(self, state: dict[str, Any]) -> None:
        self.players.load_state_dict(state["weights"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.watched = state["watched"]
        for weight, learns in zip(self.players.parameters(), state["learning"], strict=True):
            weight.requires_grad_(learns)
        set_mode(self.players, training=True)


def as_coordinates(seed: Seed | None) -> tuple[object, ...]:
    """Without a seed, torch's own decides."""
    return seed if isinstance(seed, tuple) else (int(torch.randint(2**62, ())) if seed is None else seed,)


def _reseed(seed: int, device: torch.device) -> None:
    """Not `torch.manual_seed`, which takes a stack trace for each kind of device that is not in use."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Afterwards, the caller's random numbers go on as if none had been drawn."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        _reseed(seed, device)
        yield


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Numbers so near zero are slow, and late in training there are many."""
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
