"""The decoders that a grid can name. A new one needs a function like those in `refgames.decoding`, and a line here."""

from collections.abc import Mapping
from typing import NamedTuple


class Decoder(NamedTuple):
    label: str
    function: str
    options: Mapping[str, str]
    """The function's own arguments, each with the setting that gives its value."""
    penalty_label: str = "penalty"


_SEARCH = {"alpha": "length_alpha", "top_k": "top_k"}
_SAMPLING = {"seed": "seed", "temperature": "temperature"}

DECODERS = {
    "multinomial": Decoder("Multinomial", "refgames.decoding.sampling:multinomial", _SAMPLING),
    "beam": Decoder("Beam", "refgames.decoding.beam:beam_search", _SEARCH),
    "diverse_beam": Decoder(
        "Diverse beam",
        "refgames.decoding.beam:diverse_beam_search",
        {**_SEARCH, "groups": "groups", "gamma": "penalty"},
        penalty_label="γ",
    ),
    "hamming_beam": Decoder(
        "Hamming beam",
        "refgames.decoding.beam:hamming_beam_search",
        {**_SEARCH, "groups": "groups", "penalty": "penalty"},
    ),
    "nucleus": Decoder("Nucleus", "refgames.decoding.sampling:nucleus", {**_SAMPLING, "top_p": "top_p"}),
    "stochastic_beam": Decoder(
        "Stochastic beam", "refgames.decoding.stochastic:stochastic_beam_search", {"seed": "seed"}
    ),
}
