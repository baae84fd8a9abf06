"""A study with a section, a dict, a file that it reads, both kinds of training and a step that gathers."""

from pathlib import Path
from typing import Literal

import seaborn
import torch
from torch import nn

from refgames import Section, Study, claim, difference, figure, step, table
from refgames.signalling import Agents, Attributes, Pair, Receiver, Sender, World, fit, play

WORLD = World(Attributes(3, 3), distractors=2)


class Training(Section):
    steps: int = 30
    rates: dict[str, float] = {"pair": 0.02, "probe": 0.1}


class Settings(Section):
    channels: list[Literal["clean", "noisy"]] = ["clean", "noisy"]
    seeds: list[int] = [0, 1, 2, 3, 4]
    training: Training = Training()
    hidden: int = 4


@step(over=["channels", "seeds"], longer="training.steps")
def train(channel, training, hidden, checkpoints):
    noise = float(Path("noise.txt").read_text()) if channel == "noisy" else 0
    agents = Agents(hidden=hidden, vocabulary=4, message_length=1, noise=noise)
    pair = Pair(Sender(agents, nn.Linear(WORLD.features, hidden)), Receiver(WORLD, agents), agents)
    fit(pair, WORLD, training.steps, learning_rate=training.rates["pair"], checkpoints=checkpoints)
    return pair


@step
def probe(training, checkpoints, pairs=[train]):
    model = nn.Linear(1, 1)
    optimiser = torch.optim.SGD(model.parameters(), training.rates["probe"])
    biases = torch.stack([pair.sender.output.bias.detach()[0] for pair in pairs.values()])
    for _ in checkpoints.loop(5, model, optimiser):
        optimiser.zero_grad()
        (biases - model.bias).square().mean().backward()
        optimiser.step()
    return {"bias": model.bias.item()}


@step
def runs(pair=train):
    return {"accuracy": play(pair, WORLD, 200, seed=0).correct.mean()}


@table
def means(runs, probe, hidden):
    """Mean accuracy."""
    return runs.groupby("channel")[["accuracy"]].mean().assign(hidden=hidden, bias=probe["bias"].item())


@figure
def accuracies(runs):
    """Accuracy of each run."""
    return seaborn.scatterplot(runs, x="channel", y="accuracy")


@claim("U1", "Noise makes a pair less accurate.")
def hurts(runs):
    """Mean accuracy is lower with noise."""
    return difference(runs, "accuracy", channel=("noisy", "clean")).below(0)


study = Study("naming", Settings, question="Does noise hurt?")
