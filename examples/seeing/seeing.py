"""Do agents that talk about photographs see in them what we see?

After Bouchacourt and Baroni (2018), with the agents of Lazaridou, Peysakhovich and Baroni (2017).

The sender says one symbol from 100, and both agents learn by REINFORCE. Each turns an image's features into a vector of
50 numbers. To say how far two such spaces agree, we take the cosine between each two of 300 held-out images in both
spaces, and correlate the two lists. The features have the mean 0 and the standard deviation 1, as the noise of S1 has.
"""

from functools import partial

import numpy as np
import seaborn
import torch
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from torch import nn

from refgames import Section, Study, claim, figure, mean, step, table
from refgames.captioning.photographs import Photographs
from refgames.report import Undecidable
from refgames.signalling import Agents, Channel, Guess, Pair, Vectors, World, fit, play

AGENTS = Agents(
    hidden=50, vocabulary=100, message_length=1, estimator="reinforce", entropy_bonus=0.01, baseline="batch"
)
FILTERS = 20
COMPARED = 300  # held-out images, whose similarities are correlated
PAIRINGS = ["sender_receiver", "sender_input", "receiver_input"]


class Settings(Section):
    photographs: Photographs = Photographs()
    seeds: list[int] = list(range(20))
    steps: int = 50_000
    batch_size: int = 32
    learning_rate: float = 0.001
    every: int = 2000  # steps between two measures of similarity


class InformedSender(nn.Module):
    """It embeds both images, and compares them one dimension at a time."""

    def __init__(self, features):
        super().__init__()
        self.embedding = nn.Linear(features, AGENTS.hidden)
        self.compare = nn.Sequential(nn.Linear(2, FILTERS), nn.Sigmoid(), nn.Linear(FILTERS, 1), nn.Flatten())
        self.output, self.channel = nn.Linear(AGENTS.hidden, AGENTS.vocabulary), Channel(AGENTS)

    def forward(self, targets, distractors):
        both = self.embedding(torch.cat([targets[:, None], distractors], 1))
        return self.channel(self.output(self.compare(both.mT)))[:, None]


class Receiver(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.embedding = nn.Linear(features, AGENTS.hidden)
        self.symbol = nn.Linear(AGENTS.vocabulary, AGENTS.hidden, bias=False)

    def forward(self, symbols, candidates):
        return (self.embedding(candidates) @ self.symbol(symbols).mT)[:, :, 0]


def similarities(pair, photographs):
    """How far two spaces agree on which images are alike: Spearman's correlation of their cosines, over all pairs."""
    objects = photographs.every()
    seen = photographs.see(objects[photographs.is_held_out(objects)][:COMPARED])
    given = torch.tensor(seen, device=pair.sender.embedding.weight.device)
    spaces = {name: getattr(pair, name).embedding(given).detach().cpu() for name in ("sender", "receiver")}
    cosines = {name: pdist(space, "cosine") for name, space in {**spaces, "input": seen}.items()}
    return {name: spearmanr(*(cosines[side] for side in name.split("_"))).statistic for name in PAIRINGS}


@step(over="seeds", together="seeds", block=10, longer="steps", minutes=30)
def train(seeds, photographs, steps, batch_size, learning_rate, every, checkpoints, device):
    pairs = [Pair(InformedSender(photographs.features), Receiver(photographs.features), AGENTS, Guess()) for _ in seeds]
    untrained = [{"step": 0, **similarities(pair, photographs)} for pair in pairs]
    curves = fit(
        pairs,
        World(photographs, distractors=1),
        steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        watch=[partial(similarities, pair, photographs) for pair in pairs],
        every=every,
        checkpoints=checkpoints,
        device=device,
    )
    runs = zip(pairs, untrained, curves, strict=True)
    return [(pair.cpu(), [first, *curve.to_dict("records")]) for pair, first, curve in runs]


@step
def curves(trained=train):
    return trained[1]


@step
def runs(photographs, trained=train):
    pair, (first, *_, last) = trained
    # Like the images' features, these have the mean 0 and the deviation 1.
    noise = Vectors(np.random.standard_normal((2000, photographs.features)))
    return {
        "on_images": play(pair, World(photographs, distractors=1), held_out=True, seed=0).correct.mean(),
        "on_noise": play(pair, World(noise, distractors=1), seed=0).correct.mean(),
        **{name: last[name] for name in PAIRINGS},
        **{f"{name}_change": last[name] - first[name] for name in PAIRINGS},
    }


@table
def means(runs):
    """Means over seeds. The first two are accuracies, where chance is 0.5. The others say how far two spaces agree at
    the end, and how that has changed since before training."""
    return runs.drop(columns="seed").mean().rename_axis("measure").to_frame("mean")


@figure
def similarity_over_training(curves):
    """How far the similarity spaces agree during training. The bands span all runs."""
    long = curves.melt(["seed", "step"], PAIRINGS, "spaces", "correlation")
    return seaborn.lineplot(long, x="step", y="correlation", hue="spaces", errorbar=("pi", 100))


def learnt(runs):
    """The runs say nothing of a language unless the pairs can play."""
    if (accuracy := runs["on_images"].mean()) < 0.95:
        raise Undecidable(f"the pairs win {accuracy:.1%} of their rounds on images, and must win 95%")
    return runs


@claim(
    "S1",
    "Agents trained on images also succeed on Gaussian noise in the place of features, far above chance.",
    "They do",
    "means",
)
def noise_will_do(runs):
    """Accuracy on noise is above 0.75, which is halfway from chance to perfection."""
    return mean(learnt(runs), "on_noise").above(0.75)


@claim(
    "S2",
    "Over training, the two agents' similarity spaces end far nearer to each other than to the input's.",
    "They align almost perfectly with each other, and not with the input",
    "means similarity_over_training",
)
def private_view(runs):
    """The agents' agreement with each other rises, and ends more than 0.1 above that of either with the input."""
    leads = [mean(learnt(runs), f"sender_receiver - {agent}_input").above(0.1) for agent in ("sender", "receiver")]
    return mean(runs, "sender_receiver_change").above(0) & leads[0] & leads[1]


study = Study(
    "seeing",
    Settings,
    question="Do agents that talk about photographs see in them what we see?",
    game="A sender sees two images and says one symbol. A receiver must then pick the one that is the target.",
    source="Bouchacourt and Baroni (2018). How agents see things: On visual representations in an emergent language "
    "game. EMNLP.",
    link="https://arxiv.org/abs/1808.10696",
)
