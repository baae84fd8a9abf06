"""The optimisers of a pair or a population: one for each part that has a learning rate of its own."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from torch import Tensor, nn

from refgames.runtime.errors import UserError

Schedule = float | Callable[[float], float]
"""A number, or a function of the share of the steps that is done."""
_AS_A_CLASS = "give the optimiser as its class, such as torch.optim.SGD, and its rate as `learning_rate`"


class Optimisers:
    """`rates` may go by the names of parts, as "sender" or "receivers.0.cell". The longest name that fits counts."""

    def __init__(self, players: nn.Module, kind: Any, rates: Schedule | Mapping[str, Schedule]) -> None:
        if not callable(kind) or "lr" in getattr(kind, "keywords", ()):
            raise UserError(_AS_A_CLASS)
        self.players, self.kind = players, kind
        self.rates = rates if isinstance(rates, Mapping) else {"": rates}
        self.by_part: dict[str, Any] = {}
        self.follow()
        for part in self.rates.keys() - self.by_part.keys():
            raise UserError(f"learning_rate names {part!r}, which holds no weights of these players")

    def follow(self) -> None:
        """Takes in the players' present weights. Those that are new have no past."""
        weights: dict[str, list[Tensor]] = {}
        for name, weight in self.players.named_parameters():
            if parts := [part for part in self.rates if not part or f"{name}.".startswith(f"{part}.")]:
                weights.setdefault(max(parts, key=len), []).append(weight)
            elif weight.requires_grad:
                raise UserError(f"learning_rate has no rate for {name}: add {name.partition('.')[0]!r}")
        pasts = {weight: past for earlier in self.by_part.values() for weight, past in earlier.state.items()}
        self.by_part = {part: self.kind(group, lr=1.0) for part, group in weights.items()}
        for part, optimiser in self.by_part.items():
            if optimiser.param_groups[0].get("lr", 1) != 1:  # it has a rate of its own, which we would overrule
                raise UserError(_AS_A_CLASS)
            optimiser.state.update({weight: pasts[weight] for weight in weights[part] if weight in pasts})

    def step(self, share_done: Callable[[], float]) -> None:
        for part, optimiser in self.by_part.items():
            rate = self.rates[part]
            now = rate(share_done()) if callable(rate) else rate
            if not isinstance(now, Real | Tensor) or now < -1e-12:  # a schedule may end at 0 but for rounding
                raise UserError(f"the learning rate is {now!r}: give a number from 0")
            optimiser.param_groups[0]["lr"] = now
            optimiser.step()
