"""The study that `refgames check` runs. It is written as a user's is, with a loop of its own."""

from typing import Any

import torch
from torch import nn

from refgames import Section, Study, claim, mean, step


class Settings(Section):
    seeds: list[int] = [0]


def trained(device: str, checkpoints: Any) -> nn.Module:
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 1)).to(device)
    optimiser = torch.optim.Adam(model.parameters())
    for _ in checkpoints.loop(3, model, optimiser):
        optimiser.zero_grad()
        outputs = model(torch.rand(2, 3, 4, device=device))
        torch.bmm(outputs, outputs.mT).sum().backward()  # an outer product, which torch may send to Triton
        optimiser.step()
    return model


@step(over="seeds")
def on_the_cpu(checkpoints: Any) -> nn.Module:
    return trained("cpu", checkpoints)


@step(over="seeds")
def on_the_device(checkpoints: Any, device: str) -> nn.Module:
    return trained(device, checkpoints)


@step
def runs(on_the_cpu: nn.Module, on_the_device: nn.Module) -> dict[str, Any]:
    return {"gap": (on_the_cpu(torch.ones(4)) - on_the_device(torch.ones(4))).sum()}


@claim("C1", "Both models give a number.")
def are_finite(runs: Any) -> Any:
    """Their outputs differ by less than 100."""
    return mean(runs, "gap").within(-100, 100)


study = Study("trial", Settings, question="Does a study run on this machine?")
