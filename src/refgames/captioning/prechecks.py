"""A user's decoder, speaker or listener, tried on a tiny game. A fault is a `UserError` that names the mend.

A model that cannot take its seat is refused when the run is planned, if its folder is already there. In any case it is
tried on one picture as soon as it is fetched, before any long job. The decoders feed a speaker one token at a time, so
its scores must then be the same as when it reads the whole text at once. That rules out a model that needs the image
again at every step, and one that gives the image's tokens positions in a grid of rows and columns, and not in one
sequence.
"""

import inspect
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from refgames.captioning.agents import Speaker
from refgames.captioning.playing import bind_decoder
from refgames.captioning.seats import Candidates, asks_for_distractors
from refgames.captioning.vocabulary import BOS, EOS
from refgames.config.plugins import expect_shape, load_plug_in
from refgames.decoding.beam import beam_search
from refgames.decoding.core import Found
from refgames.runtime.errors import UserError

_GAMES, _TOKENS = 2, 200


@torch.no_grad()
def try_decoder(plug_in: str, options: dict[str, Any], offered: dict[str, Any]) -> None:
    torch.manual_seed(0)
    tokens = max(_TOKENS, 2 * options["samples"], offered.get("top_k") or 0)
    speaker, decode = Speaker(4, tokens, 8).eval(), bind_decoder(plug_in, options, offered)
    arguments = (speaker.step, speaker.start(torch.randn(_GAMES, 4)))
    given: dict[str, Any] = {"bos": BOS, "eos": EOS}
    try:
        if asks_for_distractors(decode):
            given["distractors"] = speaker.start(torch.randn(_GAMES, 2, 4))
        inspect.signature(decode).bind(*arguments, **given)
    except (TypeError, ValueError) as error:
        names = ", ".join([*options, *given])
        mend = "make its arguments and its entry in `decoders` agree"
        raise UserError(f"it cannot be called with (step, state, {names}), since {error}: {mend}") from None
    found = decode(*arguments, **given)
    if not all(isinstance(getattr(found, field, None), torch.Tensor) for field in Found._fields):
        raise UserError(f"it returned {type(found).__name__}: return {', '.join(Found._fields)}, as our decoders do")
    sizes, longest = {"games": _GAMES, "samples": options["samples"]}, options["max_length"]
    expect_shape("the tokens", found.tokens, **sizes, max_length=longest)
    for field in Found._fields[1:]:
        expect_shape(f"the values of {field}", getattr(found, field), **sizes)
    said = found.lengths > 0
    rules = {
        "tokens should be whole numbers within the vocabulary": torch.isin(found.tokens, torch.arange(tokens)),
        "lengths should run up to max_length": (found.lengths >= 0) & (found.lengths <= longest),
        "each game should get an utterance": said.any(1),
        "log_prob should be a logarithm of a probability, and so at most 0": found.log_prob[said] <= 1e-4,
        "entropy should be at least 0": found.entropy[said] >= -1e-4,
    }
    if broken := [rule for rule, holds in rules.items() if not holds.all()]:
        raise UserError(f"a value is out of range: {broken[0]}")


@torch.no_grad()
def try_speaker(plug_in: str) -> None:
    said = _seated(plug_in, "propose").propose(np.arange(_GAMES), partial(beam_search, samples=3, max_length=4), None)
    if not isinstance(said, Candidates):
        raise UserError(f"propose returned {type(said).__name__}: return refgames.captioning.seats.Candidates")
    for field, values in said._asdict().items():
        expect_shape(f"the {field}", np.asarray(values), games=_GAMES, samples=len(said.texts[0]))
    if not all(isinstance(text, str) for game in said.texts for text in game) or not np.any(said.lengths, 1).all():
        raise UserError("each game should get an utterance, as text, whose length is at least 1")


@torch.no_grad()
def try_listener(plug_in: str) -> None:
    texts, shown = [["a dog", "a red ball", "two cats"]] * _GAMES, np.arange(4 * _GAMES).reshape(_GAMES, 4)
    scores = np.asarray(_seated(plug_in, "score").score(texts, shown))
    expect_shape("the scores", scores, games=_GAMES, texts=3, images=4)
    if not np.isfinite(scores).all():
        raise UserError("the scores should be finite")


def _seated(plug_in: str, method: str) -> Any:
    seated = load_plug_in(plug_in)(lambda image: Image.new("RGB", (64, 48), (30 * image, 90, 160)), "cpu")
    if not hasattr(seated, method):
        raise UserError(f"it returned {type(seated).__name__}, which cannot take this seat: give it a method {method}")
    return seated
