"""What agents are trained to do. An objective gives each round's loss, and says what the receiver chose."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from refgames.runtime.errors import UserError
from refgames.signalling.channel import gumbel_like
from refgames.signalling.worlds import Rounds, World, lags_of


class Batch(NamedTuple):
    """Rounds as agents see them, with each object as its features."""

    targets: Any
    candidates: Any = None
    position: Any = None
    lag: Any = None
    """How many rounds ago the target last came up, or 0 if not within the horizon."""
    past: Any = None
    objects: Any = None
    """The targets' values, from 1."""
    messages: Any = None
    step: int = 0
    clock: Callable[[], float] = float
    """Gives the `progress`, so that a training knows whether anything has asked for that."""
    temperature: Any = None
    """It takes the place of the channel's own, where the training anneals that."""
    pairs: Any = None
    """The senders and receivers that meet, if that has been decided."""

    @property
    def progress(self) -> float:
        """The share of the training that is done."""
        return self.clock()

    @classmethod
    def of(cls, rounds: Rounds, world: World, device: Any = "cpu") -> "Batch":
        return cls(None).holding(rounds, world, device)

    def holding(self, rounds: Rounds, world: World, device: Any) -> "Batch":
        """This batch, with these rounds in it."""
        candidates, position, past, messages = rounds
        objects = rounds.targets
        parts = {
            "targets": world.see(objects),
            "candidates": world.see(candidates),
            "position": position.astype(int),
            "objects": objects.astype(int),
        }
        if past is not None:
            parts |= {"past": world.see(past), "lag": lags_of(objects, past)}
        if messages is not None:
            parts["messages"] = messages.astype("float32" if messages.ndim > 2 else int)
        # A blocking copy would make the host wait until a card has finished the step before.
        tensors: Any = {name: torch.from_numpy(array).to(device, non_blocking=True) for name, array in parts.items()}
        return self._replace(**tensors)

    @property
    def distractors(self) -> Tensor:
        places = torch.arange(self.candidates.shape[1] - 1, device=self.position.device)
        rounds = torch.arange(len(self.position), device=self.position.device)
        return self.candidates[rounds[:, None], places + (places >= self.position[:, None])]


class Turn(NamedTuple):
    """A batch, as one sender and one receiver played it."""

    batch: Batch
    heard: Tensor
    """[rounds, length, vocabulary]."""
    said: Tensor
    """[rounds, length]: 1 in each place up to a message's end, and then 0. Soft symbols give values in between."""
    answer: Any
    """What the receiver returned."""
    aside: Any = None
    """In training, what the sender returned beside its symbols."""

    @property
    def scores(self) -> Tensor:
        """The answer, or its first part if the receiver also predicts the lag."""
        return in_two_parts(self.answer)[0]


class Objective(nn.Module):
    """The base class of what agents are trained to do. A subclass gives `losses` and `choice`.

    Both get a `Turn`. That has the `batch`, what was `heard`, which places of each message were `said`, and the
    receiver's `answer`.
    """

    def losses(self, turn: Turn) -> Tensor:
        """[rounds]. Under `reinforce`, their negative is the sender's reward."""
        raise NotImplementedError

    def choice(self, turn: Turn) -> Tensor:
        """For each round, the position of a candidate, or a row of values that names an object."""
        raise NotImplementedError


def is_right(choice: Any, position: Any, objects: Any) -> Any:
    return choice == position if choice.ndim == 1 else (choice == objects).all(1)


def in_two_parts(returned: Any) -> tuple[Tensor, Any]:
    """An agent returns its symbols or scores, and perhaps a second part, such as the logits of the lag."""
    return (returned, None) if isinstance(returned, Tensor) else returned


class Pick(Objective):
    """The receiver scores the candidates, and the loss is the cross-entropy.

    With `names_lag`, it must also say how many rounds ago the target came up, which is the temporal study's loss.
    """

    def __init__(self, names_lag: bool = False) -> None:
        super().__init__()
        self.names_lag = names_lag

    def losses(self, turn: Turn) -> Tensor:
        lag = in_two_parts(turn.answer)[1]
        losses = cross_entropy(self._scores(turn), turn.batch.position, reduction="none")
        if not self.names_lag:
            return losses
        assert lag is not None and turn.batch.lag is not None, "the receiver must predict a lag, in a world with a past"
        return losses + cross_entropy(lag, turn.batch.lag, reduction="none")

    def choice(self, turn: Turn) -> Tensor:
        return self._scores(turn).argmax(1)

    def _scores(self, turn: Turn) -> Tensor:
        if (shown := turn.batch.candidates) is not None and turn.scores.shape != shown.shape[:2]:
            mend = "return a score for each candidate, or give the pair the objective Reconstruct(world)"
            raise UserError(f"the receiver's answer has the shape {list(turn.scores.shape)}: {mend}")
        return turn.scores


class Guess(Pick):
    """The receiver samples a candidate, and learns by REINFORCE. The loss is 1 for a miss, and otherwise 0."""

    def __init__(self, entropy_bonus: float = 0) -> None:
        super().__init__()
        self.entropy_bonus = entropy_bonus

    def losses(self, turn: Turn) -> Tensor:
        log_probs = self._scores(turn).log_softmax(1).clamp(min=-1e4)  # a candidate may be masked with -inf
        picked = (log_probs.detach() + gumbel_like(log_probs)).argmax(1, keepdim=True)
        missed, entropy = (picked[:, 0] != turn.batch.position).float(), -(log_probs.exp() * log_probs).sum(1)
        baseline = missed.mean() if len(missed) > 1 else 0.5  # a single round cannot be compared with itself
        term = (missed - baseline) * log_probs.gather(1, picked)[:, 0] - self.entropy_bonus * entropy
        return missed + (term - term.detach())


class Reconstruct(Objective):
    """The receiver gives logits for each attribute's values, side by side, and the cross-entropies are added.

    A round is won if all values are right.
    """

    def __init__(self, world: World) -> None:
        super().__init__()
        self.values = list(world.objects.values)

    def losses(self, turn: Turn) -> Tensor:
        parts = zip(self._logits(turn), (turn.batch.objects - 1).T, strict=True)
        return torch.stack([cross_entropy(logits, value, reduction="none") for logits, value in parts]).sum(0)

    def choice(self, turn: Turn) -> Tensor:
        return torch.stack([logits.argmax(1) for logits in self._logits(turn)], 1) + 1

    def _logits(self, turn: Turn) -> Sequence[Tensor]:
        if turn.scores.shape[1:] != (sum(self.values),):
            mend = f"return [rounds, {sum(self.values)}], as Reconstructor does"
            raise UserError(f"the receiver's answer has the shape {list(turn.scores.shape)}: {mend}")
        return turn.scores.split(self.values, 1)
