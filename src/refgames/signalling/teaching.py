"""A new agent learns from the record of another's rounds.

`teach_sender` and `teach_receiver` take the options of `fit`, and `teach_receiver` also takes an `objective`. A sender
must choose its end like any other symbol, which those of `remembering_pair` do not. Both sample rounds from the log, so
they do not suit agents whose memory is the earlier rounds of a batch.
"""

from typing import Any

import pandas as pd
from torch import Tensor, nn
from torch.nn.functional import one_hot

from refgames.runtime.errors import UserError
from refgames.signalling import remembering
from refgames.signalling.channel import take_draws, transmit
from refgames.signalling.learning.fitting import fit
from refgames.signalling.objectives import Batch, Objective
from refgames.signalling.population import Pair
from refgames.signalling.records import Log
from refgames.signalling.settings import Agents
from refgames.signalling.worlds import World


def teach_sender(sender: nn.Module, agents: Agents, log: Log, world: World, steps: int, **options: Any) -> pd.DataFrame:
    """Trains a sender on a log.

    It learns to say the log's messages. The curve's accuracy is the chance that it says a whole message rightly.
    """
    return fit(_Imitation(sender, agents), world, steps, rounds=log.of_symbols.rounds(world.horizon), **options)


def teach_receiver(
    receiver: nn.Module,
    agents: Agents,
    log: Log,
    world: World,
    steps: int,
    objective: Objective | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Trains a receiver on a log. It plays the log's rounds, and hears the log's messages."""
    pair = Pair(_Quoting(agents.vocabulary), receiver, agents.model_copy(update={"estimator": "gumbel"}), objective)
    return fit(pair, world, steps, rounds=log.of_symbols.rounds(world.horizon), **options)


class _Quoting(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def forward(self, targets: Tensor, messages: Tensor) -> Tensor:
        return one_hot(messages, self.vocabulary).float()


class _Imitation(Pair):
    """The sender's channel is made to say each recorded symbol, so that the next is learnt after the right ones."""

    def __init__(self, sender: nn.Module, agents: Agents) -> None:
        super().__init__(sender, nn.Identity(), agents)  # the receiver is never called
        self.speaker = self._caller("sender", 0)
        if len(self.speaker.channels) != 1 or isinstance(sender, remembering.Sender):
            raise UserError("a sender can learn from a log only if it passes all its logits through one Channel")

    def check_senders(self, batch: Batch) -> None:
        if batch.messages.shape[1] != self.agents.message_length or batch.messages.max() >= self.agents.vocabulary:
            raise UserError("the log has other messages than this sender can say: give it their length and vocabulary")

    def forward(self, *parts: Any) -> tuple[Tensor, Tensor]:
        batch, (channel,) = Batch(*parts), self.speaker.channels
        channel.drawn, channel.dictated = [], batch.messages
        try:
            symbols = self.speaker(batch, batch.targets)
        finally:
            channel.dictated = None
        log_probs = (take_draws([channel])[0] * transmit(symbols, self.agents)[1]).sum(1)
        return -log_probs.mean(), log_probs.detach().exp()
