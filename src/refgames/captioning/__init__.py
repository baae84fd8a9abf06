"""Games over images, in which a speaker and a listener exchange text. These names are for repeated games."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.captioning.repeated.loop import CONTROLS, Picture, Turn, play, strangers
    from refgames.captioning.repeated.replay import replay, sample_of
    from refgames.captioning.repeated.settings import Games, Player
    from refgames.captioning.similarity import TextEncoder

__all__, __getattr__ = exports(__file__)
