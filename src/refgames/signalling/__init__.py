"""Games in an invented language. These are the names with which one is set up, trained and played."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.signalling.agents import Receiver, Reconstructor, Sender
    from refgames.signalling.channel import Channel, at_the_end, gumbel_like
    from refgames.signalling.environments import Environment
    from refgames.signalling.learning.fitting import fit
    from refgames.signalling.measures import lag_controls, own_score, scores, transcript
    from refgames.signalling.objectives import Batch, Guess, Objective, Pick, Reconstruct
    from refgames.signalling.playing import CONTROLS, OnePair, play
    from refgames.signalling.population import Pair, Population, at_random, frozen, has_diverged, replacing
    from refgames.signalling.records import Log, read_logs, write_logs
    from refgames.signalling.remembering import ramp, remembering_pair
    from refgames.signalling.seeding import seeded
    from refgames.signalling.settings import Agents, Game, RememberingAgents
    from refgames.signalling.teaching import teach_receiver, teach_sender
    from refgames.signalling.transformer import TransformerReader, TransformerSender
    from refgames.signalling.worlds import Attributes, Images, Rounds, Vectors, World

__all__, __getattr__ = exports(__file__)
