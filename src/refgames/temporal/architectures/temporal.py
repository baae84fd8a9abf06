"""Both agents read a batch as one sequence."""

from torch import nn

from refgames.temporal.layers import Pack, SequentialLSTM, gated_by


def meaning(pack: Pack, attributes: int) -> nn.Module:
    return SequentialLSTM(pack, attributes)


def summary(pack: Pack) -> nn.Module:
    return gated_by(SequentialLSTM(pack, pack.hidden))
