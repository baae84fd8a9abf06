"""Does a speaker who must teach one new listener after another come to speak a more regular language?

After Li and Bowling (2019). The defaults are the paper's, but for the number of seeds.

A speaker names one of 8 colours and 4 shapes with two symbols from eight, and both agents learn by REINFORCE. Under
`no_reset`, one listener plays throughout. Under `reset`, it is replaced at the end of each life. Under `population`,
several listeners play, and are replaced one at a time. Afterwards new listeners, the pupils, learn the language.
"""

from functools import partial
from typing import Literal

import seaborn
from torch import nn

from refgames import Section, Study, claim, difference, figure, step, table
from refgames.report import Undecidable
from refgames.signalling import (
    Agents,
    Attributes,
    Guess,
    Population,
    Sender,
    World,
    fit,
    frozen,
    play,
    replacing,
    scores,
)

WORLD = World(Attributes(8, 4), distractors=4)  # colours and shapes
BATCH = 100


class Networks(Section):
    hidden: int = 100
    learning_rate: float = 0.001
    bonus: float = 0.2  # for a symbol's entropy, where the paper's 0.1 is for that of both symbols
    listener_bonus: float = 0.05


class Settings(Section):
    regimes: list[Literal["no_reset", "reset", "population"]] = ["no_reset", "reset", "population"]
    seeds: list[int] = list(range(20))
    networks: Networks = Networks()
    steps: int = 300_000
    lifetime: int = 6000  # of a listener, in steps
    population: int = 10  # listeners, who are replaced one at a time
    pupils: int = 30  # new listeners, who each learn the finished language
    lessons: int = 1000  # the steps that a pupil gets


class Listener(nn.Module):
    """An LSTM reads the message into a vector, whose product with each candidate's embedding is that one's score."""

    def __init__(self, agents):
        super().__init__()
        self.cell = nn.LSTM(agents.vocabulary, agents.hidden, batch_first=True)
        self.output = nn.Linear(agents.hidden, agents.hidden)
        self.embedding = nn.Linear(WORLD.features, agents.hidden, bias=False)

    def forward(self, symbols, candidates):
        read = self.output(self.cell(symbols)[0][:, -1])
        return (candidates @ (read @ self.embedding.weight)[:, :, None])[:, :, 0]


def language(players):
    """The topographic similarity of what the speaker says about each of the 32 objects."""
    return {"topsim": scores(play(players, WORLD, WORLD.each_once(), controls={}))["topsim"]}


def new_players(regime, networks, population):
    learning = {"estimator": "reinforce", "entropy_bonus": networks.bonus, "baseline": "batch"}
    agents = Agents(hidden=networks.hidden, vocabulary=8, message_length=2, **learning)
    speaker = Sender(agents, nn.Linear(WORLD.features, agents.hidden))
    nn.init.normal_(speaker.meaning.weight)  # so that objects start with different messages
    listeners = [Listener(agents) for _ in range(population if regime == "population" else 1)]
    return Population([speaker], listeners, agents, Guess(entropy_bonus=networks.listener_bonus))


@step(over=["regimes", "seeds"], together="seeds", block=10, longer="steps", minutes=lambda steps: steps / 1000)
def train(regime, seeds, networks, steps, lifetime, population, checkpoints, device):
    pack = [new_players(regime, networks, population) for _ in seeds]
    life = 0 if regime == "no_reset" else lifetime
    curves = fit(
        pack,
        WORLD,
        steps,
        batch_size=BATCH,
        learning_rate=networks.learning_rate,
        between=[replacing(players.receivers, partial(Listener, players.agents), life) for players in pack],
        watch=[partial(language, players) for players in pack],
        every=lifetime,
        checkpoints=checkpoints,
        device=device,
    )
    return [(players.cpu(), curve) for players, curve in zip(pack, curves, strict=True)]


@step
def curves(trained=train):
    return trained[1]


@step(minutes=lambda pupils, lessons: pupils * lessons / 30_000)
def runs(networks, pupils, lessons, trained=train):
    players, _ = trained
    agents, objective = players.agents, players.objective
    # The speaker learns nothing, so pupils who share its lessons do not sway each other.
    school = Population([frozen(players.senders[0])], [Listener(agents) for _ in range(pupils)], agents, objective)
    taught = fit(school, WORLD, lessons, batch_size=BATCH, learning_rate=networks.learning_rate, every=lessons)
    return {
        "ease": taught["accuracy"].item(),
        **language(players),
        "accuracy": play(players, WORLD, controls={}, seed=0).correct.mean(),
    }


@table
def means(runs):
    """Means over seeds. Ease is the pupils' share of right guesses over all their lessons. Accuracy is that of the
    speaker with its own first listener."""
    return runs.groupby("regime", sort=False)[["ease", "topsim", "accuracy"]].mean()


@figure
def topsim_over_training(curves):
    """Topographic similarity during training. The bands span a standard error either side of the mean."""
    axes = seaborn.lineplot(curves, x="step", y="topsim", hue="regime", errorbar="se", marker="o")
    axes.set(xlabel="Step", ylabel="Topographic similarity")
    return axes


@figure
def ease_by_topsim(runs):
    """Ease of teaching against topographic similarity. Each point is a run."""
    return seaborn.scatterplot(runs, x="topsim", y="ease", hue="regime")


def between(runs, column, *regimes):
    """The difference between two regimes. It says nothing of a language unless the players can play."""
    if (lowest := runs.groupby("regime")["accuracy"].mean().reindex(regimes).min()) < 0.95:
        raise Undecidable(f"the players of one regime win {lowest:.1%} of their rounds, and must win 95%")
    return difference(runs, column, regime=regimes)


@claim("L1", "Resetting the listener makes the language easier to teach.", "Easier, on average", "means ease_by_topsim")
def easier(runs):
    """Pupils guess rightly more often, over their lessons, if the speaker's listener was reset."""
    return between(runs, "ease", "reset", "no_reset").above(0)


@claim("L2", "It raises topographic similarity.", "0.59 against 0.51", "means topsim_over_training")
def more_regular(runs):
    """Topographic similarity is higher at the end, if the listener was reset."""
    return between(runs, "topsim", "reset", "no_reset").above(0)


@claim(
    "L3",
    "A population of listeners, replaced one at a time, gains less than one listener that is reset.",
    "Less easy to teach, and a similarity of 0.57 with two listeners and 0.56 with ten, against 0.59",
    "means",
)
def abrupt_is_better(runs):
    """Ease of teaching and topographic similarity are both lower with a population than with one listener."""
    compared = ("population", "reset")
    return between(runs, "ease", *compared).below(0) & between(runs, "topsim", *compared).below(0)


study = Study(
    "teaching",
    Settings,
    question="Does teaching one new listener after another make a language more regular?",
    game="A speaker names one of 32 coloured shapes with two symbols, and a listener must pick it from five.",
    source="Li and Bowling (2019). Ease-of-Teaching and Language Structure from Emergent Communication. NeurIPS.",
    link="https://arxiv.org/abs/1906.02403",
)
