from torch import nn

from refgames.signalling.agents import Channel


class Receiver(nn.Module):
    def __init__(self, game, agents):
        super().__init__()
        self.read = nn.Linear(agents.message_length * agents.vocabulary, game.attributes)

    def forward(self, symbols, candidates):
        return (candidates * self.read(symbols.flatten(1))[:, None]).sum(2)


def linear_agents(game, agents):
    shape = (agents.message_length, agents.vocabulary)
    sender = nn.Sequential(nn.Linear(game.attributes, shape[0] * shape[1]), nn.Unflatten(1, shape), Channel(agents))
    return sender, Receiver(game, agents)


def low_values(rounds, game, repeat_chance, rng):
    return rng.integers(1, 3, (rounds, game.attributes))
