"""A pack, and the plain pair that is the twin of one of its runs."""

import pkgutil
from copy import deepcopy

from refgames.signalling.fast.pairs import FastPack, bare_name, copy_run
from refgames.signalling.packs import TemporalLoss, own_share
from refgames.signalling.population import Pair
from refgames.signalling.settings import BUILT_IN, Agents


def code_of(runs, estimator="gumbel"):
    return BUILT_IN[runs[0].architecture].code(Agents(estimator=estimator))


def packed(runs, *arguments):
    return FastPack(BUILT_IN[runs[0].architecture].packed, runs, *arguments)


def plain(run, game, agents):
    return Pair(
        *pkgutil.resolve_name(BUILT_IN[run.architecture].plain)(game, agents),
        agents,
        TemporalLoss(agents, run.predicts_lag),
    )


def twin_of(pairs, index, run, game, noise=None):
    """With that run's weights, and its part of `noise` for the next message."""
    pair = plain(run, game, pairs.sender.agents)
    copy_run({name: weight.cpu() for name, weight in pairs.state_dict().items()}, index, pair)
    if noise is not None:
        pair.sender.channel.noise = lambda _, places=list(noise[index]): places.pop(0)
    return pair


def twin_weights(pairs, pair):
    twins = {bare_name(name): weight for name, weight in pair.named_parameters()}
    return [(name, weight, twins[bare_name(name)]) for name, weight in pairs.named_parameters()]


def own_batch(batch, index):
    targets, candidates, position, label = own_share(batch, index)
    return targets.float(), candidates.float(), position, label


def next_noise(pairs, rounds):
    """The Gumbel noise that the packed senders will draw next, [runs, length, rounds, vocabulary]."""
    agents, before = pairs.sender.agents, deepcopy(pairs.noise.state())
    uniform = pairs.noise.uniform(agents.message_length, agents.vocabulary, rounds)
    pairs.noise.restore(before)
    return -(-uniform.cpu().log()).log().mT
