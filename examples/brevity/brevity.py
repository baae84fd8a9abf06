"""Do agents give their frequent meanings short words, as people do?

After Chaabouni et al. (2019) and Rita et al. (2020). The game's defaults are the papers'.

Under `plain`, symbols are free. Under `cost`, each adds to the loss, but only as accuracy nears 100%. Under `lazimpa`,
they cost the same, and the receiver also guesses after every symbol. The sender learns by REINFORCE.
"""

from typing import Literal

import numpy as np
import pandas as pd
import seaborn
from scipy.stats import spearmanr
from torch import nn
from torch.nn.functional import cross_entropy

from refgames import Section, Study, claim, difference, figure, mean, step, table
from refgames.report import Undecidable
from refgames.signalling import Agents, Attributes, Objective, Pair, Sender, World, at_the_end, fit, play


class Game(Section):
    inputs: int = 1000
    vocabulary: int = 40
    longest: int = 30


class Training(Section):
    steps: int = 100_000
    batch_size: int = 512
    sender: int = 250  # hidden units
    receiver: int = 600
    learning_rate: float = 0.001
    entropy_bonus: float = 2.0
    cost: float = 0.1  # of a symbol, once every round is won
    cost_power: float = 45  # until then, it is scaled by the accuracy to this power


class Settings(Section):
    regimes: list[Literal["plain", "cost", "lazimpa"]] = ["plain", "cost", "lazimpa"]
    seeds: list[int] = list(range(20))
    game: Game = Game()
    training: Training = Training()


class Receiver(nn.Module):
    """It names the input after every symbol."""

    def __init__(self, game, hidden):
        super().__init__()
        self.cell = nn.LSTM(game.vocabulary, hidden, batch_first=True)
        self.output = nn.Linear(hidden, game.inputs)

    def forward(self, symbols):
        return self.output(self.cell(symbols)[0])  # [rounds, length, inputs]


class Lazy(Objective):
    """The error of the last guess, or if impatient that of all, and a cost that sets in as the pair succeeds."""

    def __init__(self, cost, power, is_impatient):
        super().__init__()
        self.cost, self.power, self.is_impatient = cost, power, is_impatient

    def losses(self, turn):
        inputs, lengths = turn.batch.objects, turn.said.sum(1)
        if self.is_impatient:
            errors = cross_entropy(turn.answer.mT, (inputs - 1).expand_as(turn.said), reduction="none")
            error = (errors * turn.said).sum(1) / lengths
        else:
            error = cross_entropy(at_the_end(turn.answer, turn.heard), inputs[:, 0] - 1, reduction="none")
        accuracy = (self.choice(turn) == inputs).float().mean()
        return error + self.cost * accuracy**self.power * lengths

    def choice(self, turn):
        return at_the_end(turn.answer, turn.heard).argmax(1, keepdim=True) + 1


def world_of(game):
    return World(Attributes(game.inputs, power=1))


def optimal_lengths(game):
    """By rank, with the end symbol. The shortest message is the end symbol alone."""
    messages_so_far = np.cumsum(float(game.vocabulary - 1) ** np.arange(game.longest))
    return np.minimum(1 + messages_so_far.searchsorted(np.arange(1, game.inputs + 1)), game.longest)


def new_pair(regime, game, training):
    world = world_of(game)
    channel = {"vocabulary": game.vocabulary, "message_length": game.longest, "end_symbol": True}
    learning = {"estimator": "reinforce", "entropy_bonus": training.entropy_bonus, "baseline": "batch"}
    agents = Agents(hidden=training.sender, **channel, **learning)
    sender = Sender(agents, nn.Linear(world.features, agents.hidden))
    nn.init.normal_(sender.meaning.weight)  # so that inputs start with different messages
    cost = 0 if regime == "plain" else training.cost
    objective = Lazy(cost, training.cost_power, is_impatient=regime == "lazimpa")
    return Pair(sender, Receiver(game, training.receiver), agents, objective)


@step(over=["regimes", "seeds"], together="seeds", block=10, longer="training.steps", minutes=240)
def train(regime, seeds, game, training, checkpoints, device):
    pairs = [new_pair(regime, game, training) for _ in seeds]
    options = {"batch_size": training.batch_size, "learning_rate": training.learning_rate}
    fit(pairs, world_of(game), training.steps, **options, checkpoints=checkpoints, device=device)
    return [pair.cpu() for pair in pairs]


@step
def words(game, pair=train):
    log = play(pair, world_of(game), world_of(game).each_once(), controls={})
    return {"rank": log.target[:, 0], "length": log.lengths, "correct": log.correct, "optimal": optimal_lengths(game)}


def by_run(words):
    """Each input weighs as much as it is frequent. A language whose messages are all one length has no correlation."""

    def scores(own):
        means = {name: np.average(own[name], weights=1 / own["rank"]) for name in ("correct", "length", "optimal")}
        tied = spearmanr(own["rank"], own["length"]).statistic if own["length"].nunique() > 1 else 0
        return pd.Series({"accuracy": means.pop("correct"), **means, "inputs_won": own["correct"].mean(), "zipf": tied})

    return words.groupby(["regime", "seed"], sort=False).apply(scores).reset_index()


def of_regime(words, regime):
    """Its runs that win 95% of their rounds. The lengths of the others say nothing of a language."""
    runs = by_run(words).query("regime == @regime")
    learnt = runs[runs["accuracy"] >= 0.95]
    if len(learnt) <= len(runs) / 2:
        raise Undecidable(f"under {regime}, {len(learnt)} of {len(runs)} pairs win 95% of their rounds, and most must")
    return learnt


@table
def means(words):
    """Means over seeds. Accuracy and length are for each round played, and `optimal` is the length of the best code.
    `zipf` is Spearman's correlation of rank and length, which is positive if frequent inputs are short. `learnt` is
    the share of pairs that win 95% of their rounds. The claims about length count only those."""
    runs = by_run(words).drop(columns="seed")
    return runs.assign(learnt=runs["accuracy"] >= 0.95).groupby("regime", sort=False).mean()


@figure
def length_by_rank(words):
    """Message length against frequency rank. Lines are means over seeds, and the dotted one is the optimal code."""
    axes = seaborn.lineplot(words, x="rank", y="length", hue="regime", errorbar=None)
    seaborn.lineplot(words, x="rank", y="optimal", color="black", linestyle=":", errorbar=None, ax=axes)
    axes.set(xlabel="Rank of the input, from the most frequent", ylabel="Symbols", xscale="log", ylim=(0, None))
    return axes


@claim(
    "B1",
    "Without a cost, frequent inputs do not get shorter messages, and messages are near the longest allowed.",
    "The most frequent inputs get the longest messages, and lengths lean towards the limit",
    "means length_by_rank",
)
def wasteful(words, game):
    """Without a cost, `zipf` is below 0.1, and length is over 80% of the limit."""
    runs = of_regime(words, "plain")
    return mean(runs, "zipf").below(0.1) & mean(runs, "length").above(0.8 * game.longest)


@claim("B2", "With a length cost, frequent inputs get shorter messages.", "They do", "means length_by_rank")
def thrifty(words):
    """With a cost, `zipf`, the correlation of rank and length, is above 0."""
    return mean(of_regime(words, "cost"), "zipf").above(0)


@claim(
    "B3",
    "The lazy sender with the impatient receiver comes close to the optimal code, at no lower accuracy.",
    "Near-optimal messages",
    "means length_by_rank",
)
def near_optimal(words):
    """Its messages are under twice the optimal length, and `zipf` is above 0. Over all pairs, its accuracy is not 2
    points or more below that of plain agents."""
    runs = of_regime(words, "lazimpa")
    is_short = mean(runs, "length / optimal").below(2) & mean(runs, "zipf").above(0)
    return is_short & difference(by_run(words), "accuracy", regime=("lazimpa", "plain")).above(-0.02)


study = Study(
    "brevity",
    Settings,
    question="Do agents give their frequent meanings short words?",
    game="A sender sees one of many inputs, of which a few are frequent, and a receiver must say which it was.",
    source="Chaabouni et al. (2019). Anti-efficient encoding in emergent communication. NeurIPS. "
    "Rita, Chaabouni and Dupoux (2020). “LazImpa”: Lazy and Impatient neural agents learn to communicate efficiently.",
    link="https://arxiv.org/abs/1905.12561",
)
