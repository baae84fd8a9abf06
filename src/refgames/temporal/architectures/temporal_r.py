"""The meanings of Base and Temporal, multiplied, with Temporal's receiver."""

from torch import nn

from refgames.temporal.architectures import base, temporal
from refgames.temporal.layers import Pack, Product


def meaning(pack: Pack, attributes: int) -> nn.Module:
    return Product(base.meaning(pack, attributes), temporal.meaning(pack, attributes))


summary = temporal.summary
