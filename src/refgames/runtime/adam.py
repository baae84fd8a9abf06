"""torch's fused Adam, without its class `Optimizer`, whose first use spends over a second on importing the compiler."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_PARTS = ("exp_avg", "exp_avg_sq", "step")
_USUAL: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False, "maximize": False}


class Adam:
    """It works on each number alone, and passes over a weight that has no gradient."""

    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        self.param_groups: list[Any] = [{"lr": lr}]
        self.state: dict[Tensor, dict[str, Tensor]] = {weight: {} for weight in weights}

    def descend(self, loss: Tensor) -> None:
        self.zero_grad()
        loss.backward()
        self.step()

    def zero_grad(self) -> None:
        for weight in self.state:
            weight.grad = None

    def step(self) -> None:
        weights = [weight for weight in self.state if weight.grad is not None]
        first, second, steps = ([self.past_of(weight)[name] for weight in weights] for name in _PARTS)
        gradients: Any = [weight.grad for weight in weights]
        with torch.no_grad():
            adam(weights, gradients, first, second, [], steps, fused=True, **self.param_groups[0], **_USUAL)

    def state_dict(self) -> dict[str, Any]:
        """Its state, in the form that torch's own Adam gives."""
        return {"state": {index: past for index, past in enumerate(self.state.values()) if past}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """In place, since a captured step holds on to the addresses of its tensors."""
        for index, (weight, past) in enumerate(self.state.items()):
            for tensor in past.values():
                tensor.zero_()
            for name, tensor in saved["state"].get(index, {}).items():
                self.past_of(weight)[name].copy_(tensor)

    def past_of(self, weight: Tensor) -> dict[str, Tensor]:
        """Made when it is first needed, since a weight may be frozen, or have no shape yet."""
        if not (past := self.state[weight]):
            step = torch.zeros((), dtype=torch.float32, device=weight.device)
            past.update(zip(_PARTS, (torch.zeros_like(weight), torch.zeros_like(weight), step), strict=True))
        return past
