"""A user's decoder, tried on a tiny speaker. A fault is a `UserError` that names the mend."""

import inspect
from typing import Any

import torch

from refgames.captioning.agents import Speaker
from refgames.captioning.matches import bind_decoder
from refgames.captioning.seats import asks_for_distractors
from refgames.captioning.vocabulary import BOS, EOS
from refgames.decoding.core import Found
from refgames.errors import UserError
from refgames.plugins import expect_shape

_GAMES, _TOKENS = 2, 200


@torch.no_grad()
def try_decoder(plug_in: str, options: dict[str, Any], offered: dict[str, Any]) -> None:
    torch.manual_seed(0)
    tokens = max(_TOKENS, 2 * options["samples"], offered.get("top_k") or 0)
    speaker, decode = Speaker(4, tokens, 8).eval(), bind_decoder(plug_in, options, offered)
    arguments = (speaker.step, speaker.start(torch.randn(_GAMES, 4)))
    given: dict[str, Any] = {"bos": BOS, "eos": EOS}
    if asks_for_distractors(decode):
        given["distractors"] = speaker.start(torch.randn(_GAMES, 2, 4))
    try:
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
